package pitfall

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

const joinThem = "; put the lines that belong together in { }, which makes them one task"

var (
	stoppers = shell.WordSet("kill pkill killall")
	// probes are what a loop runs while it waits for another program, and what stands around a kill.
	probes = shell.WordSet(`sleep echo printf break continue exit return : true false [ test let date seq expr cat tail grep wc ls
		curl wget nc ncat ss netstat lsof ps pgrep pidof jq awk cut wait rm head find stat ping nvidia-smi squeue`)
)

// InOrder returns a warning if a statement counts on other lines of the file running in the same shell, or "".
func InOrder(b *shell.Code, known *shell.Scope) (warning string) {
	commands := false // one has ended before the place that the walk has reached
	var path []syntax.Node
	b.Walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case nil:
			if _, ok := path[len(path)-1].(*syntax.Stmt); ok {
				commands = true
			}
			path = path[:len(path)-1]
			return true
		case *syntax.FuncDecl:
			return false
		case *syntax.ParamExp:
			switch {
			case n.Param == nil:
			case n.Param.Value == "!" && shell.CountJobs(b.Stmts) == 0 && !callsFunction(b, known):
				warning = "$! names no job here, since each line runs in a shell of its own" + joinThem
			case n.Param.Value == "?" && !commands:
				warning = "$? is not the status of the line above, since each line runs in a shell of its own; use #gq after=prev, or join the lines with &&"
			}
		}
		path = append(path, n)
		return true
	})
	return warning
}

// callsFunction reports whether code calls one of the file's functions, which may start a job.
func callsFunction(b *shell.Code, known *shell.Scope) (found bool) {
	b.Walk(func(n syntax.Node) bool {
		if call, ok := n.(*syntax.CallExpr); ok && known.Function(shell.ArgAt(call.Args, 0)) != nil {
			found = true
		}
		return !found
	})
	return found
}

// OutOfTurn returns a warning if all that a task does is to stop, or to wait for, what another line starts.
func OutOfTurn(b *shell.Code, known *shell.Scope) string {
	stmts := b.Stmts
	if f := known.Function(shell.ArgAt(shell.Args(stmts[0]), 0)); f != nil && len(stmts) == 1 {
		stmts = []*syntax.Stmt{f.Body}
	}
	if shell.CountJobs(stmts) > 0 {
		return ""
	}
	u := useOf(stmts)
	switch {
	case u.loopSleeps && !u.works:
		return "the loop is a task of its own, so it does not hold back the lines below" + joinThem
	case u.stopper != "" && !u.works:
		return u.stopper + " is a task of its own, and may run before the lines above have done their work" + joinThem
	}
	return ""
}

// A use is what the commands of some code are for.
type use struct {
	loopSleeps bool
	stopper    string // the command that signals a process
	works      bool
}

func useOf(stmts []*syntax.Stmt) (u use) {
	var visit func(n syntax.Node, inLoop bool)
	visit = func(root syntax.Node, inLoop bool) {
		syntax.Walk(root, func(n syntax.Node) bool {
			switch n := n.(type) {
			case *syntax.WhileClause:
				// `until train; do sleep 9; done` tries its work again, and waits for no other line.
				visit(&syntax.Block{Stmts: slices.Concat(n.Cond, n.Do)}, true)
				return false
			case *syntax.ForClause:
				visit(&syntax.Block{Stmts: n.Do}, true)
				return false
			case *syntax.CmdSubst:
				return false
			case *syntax.Stmt:
				if pipe := shell.AsPipe(n); inLoop && pipe != nil && shell.CommandName(pipe.Y) == "grep" {
					return false // whatever it asks, it is a question
				}
			case *syntax.CallExpr:
				if inner := inlineBash(n.Args); inner != nil {
					visit(&syntax.Block{Stmts: inner.Stmts}, inLoop)
				} else {
					u.add(n.Args, inLoop)
				}
			}
			return true
		})
	}
	visit(&syntax.Block{Stmts: stmts}, false)
	return u
}

// inlineBash returns the code of `timeout 60 bash -c '...'`, the usual way to bound a wait, or nil.
func inlineBash(args []*syntax.Word) *shell.Code {
	n := len(args)
	if n < 5 || shell.ArgAt(args, 0) != "timeout" || shell.ArgAt(args, n-2) != "-c" || !strings.HasSuffix(shell.ArgAt(args, n-3), "sh") {
		return nil
	}
	b, err := shell.Parse(shell.ArgAt(args, n-1))
	if err != nil || len(b.Stmts) == 0 || shell.CountJobs(b.Stmts) > 0 {
		return nil
	}
	return b
}

func (u *use) add(args []*syntax.Word, inLoop bool) {
	if len(args) == 0 {
		return
	}
	name := shell.ProgramName(args[0])
	isStopper := func(w *syntax.Word) bool { return stoppers[shell.ProgramName(w)] }
	switch i := slices.IndexFunc(args, isStopper); {
	case i == 0, i > 0 && (name == "xargs" || name == "sudo"):
		u.stopper = shell.ProgramName(args[i])
	case name == "sleep":
		u.loopSleeps = u.loopSleeps || inLoop
	case inLoop && shell.ArgAt(args, 1) == "-c": // a line of Python, to try a port
	case !probes[name]:
		u.works = true
	}
}
