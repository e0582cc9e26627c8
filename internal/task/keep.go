package task

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/container"
	"gpuqueue/internal/launcher"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A keeper makes the edits that keep a task on its GPUs and its port, and gathers what they need.
type keeper struct {
	task   *Task
	launch Launch

	guesses guesses
	files   launcher.Files

	functions []string // each changes the flags of one call when it runs
	repins    bool     // the script needs repinHelper
	exports   []string
	label     string // of the task's containers
	engines   []string
	problem   string
}

// helperPrefix starts the name of each function that is put before a command.
const helperPrefix = "__gq_run_"

// repinHelper runs its arguments with any pin among them overruled.
const repinHelper = helperPrefix + `pinned() {
  local __gq_word __gq_pinned=()
  for __gq_word; do
    if [[ $__gq_word == ` + pinVariable + `=* ]]; then __gq_word=` + pinVariable + "=" + assignedGPUs + `; fi
    __gq_pinned+=("$__gq_word")
  done
  "${__gq_pinned[@]}"
}
export -f ` + helperPrefix + "pinned\n"

// head returns the bash that the edits made so far need before them.
func (k *keeper) head() (script string) {
	for _, variable := range k.exports {
		script += "export " + variable + "\n"
	}
	if k.repins {
		script += repinHelper
	}
	if len(k.functions) > 0 {
		script += launcher.MendHelper + strings.Join(k.functions, "")
	}
	return script
}

// environment returns the variables by which whoever stops the task finds its containers.
func (k *keeper) environment() []string {
	if len(k.engines) == 0 {
		return nil
	}
	return []string{container.Variable(k.label, k.engines)}
}

// callsHelper reports whether the edits put a function before a word, which exec could not run.
func callsHelper(edits []shell.Edit, first *syntax.Word) bool {
	return slices.ContainsFunc(edits, func(e shell.Edit) bool {
		return e.Start == shell.Offset(first.Pos()) && strings.HasPrefix(e.With, helperPrefix)
	})
}

// keep returns the edits for one piece of set-up, or for the command.
func (k *keeper) keep(b *shell.Code) []shell.Edit {
	u := findGPUUse(b, b.Stmts)
	var before *shell.Scope
	if len(u.ports)+len(u.launches)+len(u.inner) > 0 {
		// This serves the set-up too: a function there runs when all of it has.
		before = k.guesses.of(k.task, k.launch.Dir)
	}
	return k.edits(u, before, innerShell{}, `"`)
}

var inDoubleQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (k *keeper) edits(u *gpuUse, before *shell.Scope, runner innerShell, quote string) (edits []shell.Edit) {
	for _, unpin := range u.unpins {
		if mask, ok := k.mask(max(runner.within, unpin.within)); ok {
			edits = append(edits, shell.Replace(unpin.Start, unpin.End, strings.ReplaceAll(unpin.With, assignedGPUs, mask)))
		}
	}
	for _, pin := range u.pins {
		if mask, ok := k.mask(max(runner.within, pin.within)); ok {
			edits = append(edits, shell.ReplaceNode(pin.node, pin.name+"="+quote+mask+quote))
		}
	}

	// Jobs that run side by side need the different ports that their writer gave them.
	sideBySide := len(u.ports) > 1 || len(u.launches) > 1
	sideBySide = sideBySide && shell.CountJobs(u.stmts) > 0
	for _, port := range u.ports {
		if _, ok := port.literal(u.scopeAt(port.node, before)); ok && !sideBySide && k.ownsPort() {
			edits = append(edits, shell.ReplaceNode(port.node, portVariable+"="+k.port()))
		}
	}
	for _, command := range u.launches {
		for _, call := range launcher.Find(command, u.scopeAt(command, before), runner.within, &k.files) {
			edits = append(edits, k.launchEdits(command, call, runner, sideBySide)...)
		}
	}
	for _, command := range u.spreads {
		if !runner.noFunctions {
			k.repins = true
			edits = append(edits, shell.InsertAt(shell.Offset(command.Args[0].Pos()), helperPrefix+"pinned "))
		}
	}

	for _, inner := range u.inner {
		entered := runner.enter(inner.shell)
		within := k.edits(inner.use, u.scopeBefore(inner.at, before), entered, "")
		for _, e := range append(within, k.restoreEdits(inner.use.code, entered)...) {
			if inner.quoted {
				e.With = inDoubleQuotes.Replace(e.With)
			}
			edits = append(edits, shell.Replace(inner.at+e.Start, inner.at+e.End, e.With))
		}
	}
	return edits
}

// restoreEdits is scriptWriter.restoreAfter for an inner script, where $? might be expanded too early.
func (k *keeper) restoreEdits(b *shell.Code, runner innerShell) (edits []shell.Edit) {
	mask, ok := k.mask(runner.within)
	if !ok || k.task.NoMask {
		return nil
	}
	restore := "export " + pinVariable + "=" + mask
	b.Walk(func(n syntax.Node) bool {
		s, ok := n.(*syntax.Stmt)
		if !ok {
			return true
		}
		if name := shell.ArgAt(shell.Args(s), 0); name == "source" || name == "." || assignsUnseen(s) {
			start, end := shell.Span(s)
			edits = append(edits, shell.InsertAt(start, " { "), shell.InsertAt(end, " && "+restore+" || { "+restore+"; false; }; }"))
		}
		return true
	})
	return edits
}

func (k *keeper) launchEdits(command *syntax.CallExpr, call *launcher.Call, runner innerShell, sideBySide bool) []shell.Edit {
	if !k.task.NoMask && !k.launch.Cluster {
		k.problem = cmp.Or(k.problem, call.Problem()) // a hostfile may have changed since the task was read
	}
	if k.label == "" {
		k.label = container.NewLabel()
	}
	mask, _ := k.mask(min(call.Within, launcher.AllGPUs))
	change := call.Change(launcher.Place{
		GPUs: k.launch.GPUs, Mask: mask, Port: k.port(), Label: k.label,
		NoMask: k.task.NoMask, Cluster: k.launch.Cluster, IsRank: isRank(k.task), SharesPort: sideBySide,
	})
	k.engines = appendNew(k.engines, change.Engine)
	k.exports = appendNew(k.exports, change.Exports...)

	if change.IsNone() || call.IsTyped() || runner.noFunctions {
		return call.Edits(change)
	}
	name := helperPrefix + strconv.Itoa(len(k.functions)+1)
	k.functions = append(k.functions, call.Function(name, change))
	return []shell.Edit{shell.InsertAt(shell.Offset(command.Args[0].Pos()), name+" ")}
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if item != "" && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// mask returns the bash for the task's GPUs as they are named within a container. It reports false where pins are to stay.
func (k *keeper) mask(within launcher.Box) (mask string, ok bool) {
	switch within {
	case launcher.NoBox:
		return assignedGPUs, true
	case launcher.AllGPUs: // the shell that expands this may have lost our variables, as behind sudo
		return assignedPrefix + "-" + text.Ints(k.launch.GPUs) + "}", true
	}
	return launcher.FirstDevices(len(k.launch.GPUs)), !k.task.NoMask && !k.launch.Cluster
}

func (k *keeper) port() string {
	if k.launch.Port == 0 {
		return "${" + portVariable + "}"
	}
	return strconv.Itoa(k.launch.Port)
}

// ownsPort reports whether a MASTER_PORT that the task sets is to become the task's own.
func (k *keeper) ownsPort() bool { return k.launch.Port != 0 && !isRank(k.task) }

func isRank(t *Task) bool {
	return launcher.IsRank(strings.Join(slices.Concat(t.Setup.Statements(), t.Env, []string{t.Command}), "\n"))
}

// assignsUnseen reports whether a statement sets variables that its text does not name, as export $(xargs < .env) does.
func assignsUnseen(s *syntax.Stmt) bool {
	isUnseen := func(w *syntax.Word) bool {
		prefix, whole := shell.WordPrefix(w)
		return !whole && !strings.Contains(prefix, "=")
	}
	if c, ok := s.Cmd.(*syntax.DeclClause); ok {
		return slices.ContainsFunc(c.Args, func(a *syntax.Assign) bool { return a.Name == nil && isUnseen(a.Value) })
	}
	args := shell.Args(s)
	return shell.ArgAt(args, 0) == "eval" && slices.ContainsFunc(args, isUnseen)
}
