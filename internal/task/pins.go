package task

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/launcher"
	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
)

const (
	pinVariable  = "CUDA_VISIBLE_DEVICES"
	portVariable = "MASTER_PORT"
)

var (
	// takesAssignments are the commands, beside wrappers, among whose arguments a variable is set or unset.
	takesAssignments = shell.WordSet("unset make")
	// runsArguments read each of their arguments as bash.
	runsArguments = shell.WordSet("eval parallel sg")
)

// isPin reports whether a variable is the mask, or becomes it in a container.
func isPin(name string) bool {
	prefix, ok := strings.CutSuffix(name, pinVariable)
	return ok && (prefix == "" || slices.Contains(launcher.ContainerPrefixes, prefix))
}

// A gpuUse is what some bash says about GPUs: where it pins them and which launchers it may call.
type gpuUse struct {
	code     *shell.Code
	stmts    []*syntax.Stmt
	pins     []assignment
	ports    []assignment
	unpins   []unpin
	launches []*syntax.CallExpr // which launchers they call, if any, may depend on variables
	spreads  []*syntax.CallExpr // like env $(cat .env) cmd, they may pin GPUs through an expansion
	calls    [][]*syntax.Word   // all that do work; any may be a function
	inner    []innerScript
	foreign  string // a command such as docker exec, which nothing can keep on the task's GPUs
}

// An assignment sets the mask or the port.
type assignment struct {
	name    string
	node    syntax.Node
	value   *syntax.Word
	whole   bool // value is all of NAME=value
	oneCall bool // it holds for one command only
	within  launcher.Box
}

// literal returns the value assigned, if that is known.
func (a assignment) literal(known *shell.Scope) (value string, ok bool) {
	value, err := known.Literal(a.value)
	if a.whole {
		value = strings.TrimPrefix(value, a.name+"=")
	}
	return value, err == nil
}

// An unpin keeps unset, env -i or the like from dropping the mask.
type unpin struct {
	shell.Edit
	within launcher.Box
}

// An innerScript is the text of bash -c, of eval, or of a heredoc for a shell.
type innerScript struct {
	at     int
	use    *gpuUse
	shell  innerShell
	quoted bool // it stands in double quotes
}

// An innerShell is what runs some code.
type innerShell struct {
	within      launcher.Box
	noFunctions bool // it does not inherit those of the task's script
}

// enter returns what holds for a shell that s starts.
func (s innerShell) enter(next innerShell) innerShell {
	return innerShell{max(s.within, next.within), s.noFunctions || next.noFunctions}
}

func findGPUUse(b *shell.Code, stmts []*syntax.Stmt) *gpuUse { return findGPUUseWithin(b, stmts, 3) }

func findGPUUseWithin(b *shell.Code, stmts []*syntax.Stmt, depth int) *gpuUse {
	u := &gpuUse{code: b, stmts: stmts}
	visit := func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Stmt:
			if call, ok := n.Cmd.(*syntax.CallExpr); ok {
				u.readCall(call, n.Redirs, depth)
			}
		case *syntax.DeclClause:
			u.readAssigns(n.Args, false)
		case *syntax.Assign:
			u.readStoredCommand(n.Value, depth)
		case *syntax.ArrayElem:
			u.readStoredCommand(n.Value, depth)
		case *syntax.WordIter:
			if n.Name.Value == pinVariable {
				u.unpins = append(u.unpins, unpin{Edit: shell.ReplaceNode(n.Name, unusedVariable)})
			}
		}
		return true
	}
	for _, s := range stmts {
		syntax.Walk(s, visit)
	}
	return u
}

func (u *gpuUse) readAssigns(assigns []*syntax.Assign, oneCall bool) {
	for _, a := range assigns {
		if a.Name == nil {
			u.readAssigningWord(a.Value, oneCall, launcher.NoBox)
		} else if !a.Naked {
			u.note(assignment{name: a.Name.Value, node: a, value: a.Value, oneCall: oneCall})
		}
	}
}

func (u *gpuUse) readAssigningWord(w *syntax.Word, oneCall bool, within launcher.Box) {
	prefix, _ := shell.WordPrefix(w)
	if name, _, ok := strings.Cut(prefix, "="); ok {
		u.note(assignment{name: name, node: w, value: w, whole: true, oneCall: oneCall, within: within})
	}
}

func (u *gpuUse) note(a assignment) {
	if isPin(a.name) {
		u.pins = append(u.pins, a)
	} else if a.name == portVariable && a.within == launcher.NoBox {
		u.ports = append(u.ports, a)
	}
}

func (u *gpuUse) readCall(call *syntax.CallExpr, redirs []*syntax.Redirect, depth int) {
	u.readAssigns(call.Assigns, len(call.Args) > 0)
	if len(call.Args) == 0 {
		return
	}
	if doesWork(call.Args) {
		u.calls = append(u.calls, call.Args)
	}
	words := launcher.TypedWords(call.Args)
	program := launcher.Unwrap(words)
	name := path.Base(words[program])
	if launcher.MayLaunch(words, program) {
		u.launches = append(u.launches, call)
	}

	wrappers := program
	if words[0] == "eval" {
		wrappers = 0 // its arguments are read as code
	} else if launcher.Wrappers[name] || takesAssignments[name] {
		wrappers = len(words)
	}
	u.readEnvWords(call.Args[:wrappers], launcher.NoBox)
	if spreadsVariables(call.Args[:wrappers]) {
		u.spreads = append(u.spreads, call)
	}

	u.foreign = cmp.Or(u.foreign, launcher.ForeignContainer(words[program:]))
	runner := innerShell{within: launcher.BoxOf(words[program:])}
	if runner.within != launcher.NoBox {
		// Up to its shell, if it has one, a container's arguments are read like a wrapper's.
		start := program
		for program < len(words) && !launcher.Shells[path.Base(words[program])] {
			program++
		}
		u.readEnvWords(call.Args[start:program], runner.within)
	} else if slices.Contains(words[:program], "sudo") || slices.Contains(words[:program], "env") && slices.Contains(words[:program], "-i") {
		runner.within = launcher.AllGPUs // like such a container, these leave our variables behind
	}
	if depth == 0 {
		return
	}
	if words[0] == "eval" {
		u.readScripts(call.Args, redirs, innerShell{}, depth)
	} else if program < len(words) {
		u.readScripts(call.Args[program:], redirs, runner, depth)
	}
}

// spreadsVariables reports whether env, among some wrappers, takes an argument that is all expansion.
func spreadsVariables(wrappers []*syntax.Word) bool {
	words := launcher.TypedWords(wrappers)
	env := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == "env" })
	return env >= 0 && slices.ContainsFunc(words[env:], func(word string) bool { return strings.HasPrefix(word, shell.Unknown) })
}

// readScripts reads the code that a shell, eval or the like is given.
func (u *gpuUse) readScripts(args []*syntax.Word, redirs []*syntax.Redirect, runner innerShell, depth int) {
	name := shell.ProgramName(args[0])
	if !launcher.Shells[name] && !runsArguments[name] {
		return
	}
	runner.noFunctions = runner.within != launcher.NoBox || name != "bash" && name != "eval"
	for i, w := range args[1:] {
		flag := shell.ArgAt(args, i)
		if runsArguments[name] || strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--") && strings.Contains(flag, "c") {
			u.readQuoted(w, runner, depth)
		}
	}
	for _, r := range redirs {
		if r.Hdoc != nil {
			// The node's end lies past the delimiter, so the body ends at the last line break.
			body := u.code.Source(r.Hdoc)
			u.readInner(innerScript{at: shell.Offset(r.Hdoc.Pos()), shell: runner}, body[:strings.LastIndexByte(body, '\n')+1], depth)
		}
	}
}

// pinAmongMore matches a word that holds more than a pin: "PIN=0 cmd", and apptainer's --env A=1,PIN=0.
var pinAmongMore = regexp.MustCompile(`^"?(?:--env=)?` + pinVariable + `=([\d,]*\d)[ ,]+[A-Za-z_./]|^[^']*,` + pinVariable + `=([\d,]*\d)`)

// readEnvWords reads the arguments of env, unset and their like.
func (u *gpuUse) readEnvWords(words []*syntax.Word, within launcher.Box) {
	keep := func(e shell.Edit) { u.unpins = append(u.unpins, unpin{e, within}) }
	for i, w := range words {
		switch word := shell.ArgAt(words, i); {
		case pinAmongMore.MatchString(u.code.Source(w)):
			at := shell.Offset(w.Pos())
			list := pinAmongMore.FindStringSubmatchIndex(u.code.Source(w))
			keep(shell.Replace(at+max(list[2], list[4]), at+max(list[3], list[5]), assignedGPUs))
		case strings.HasPrefix(u.code.Source(w), "'"+pinVariable+"=") && strings.Contains(strings.ReplaceAll(word, ", ", ","), " "):
			u.readQuoted(w, innerShell{within, true}, 1) // as in flock -c
		case word == pinVariable && unsets(words[:i]):
			keep(shell.ReplaceNode(w, unusedVariable))
		case word == "--unset="+pinVariable || word == "-u"+pinVariable:
			keep(shell.ReplaceNode(w, "-u"+unusedVariable))
		case shell.ProgramName(w) == "env":
			if last := clearsEnvironment(words[i+1:]); last != nil {
				keep(shell.InsertAt(shell.Offset(last.End()), " CUDA_DEVICE_ORDER=PCI_BUS_ID "+pinVariable+"="+assignedGPUs))
			}
		default:
			u.readAssigningWord(w, true, within)
		}
	}
}

// clearsEnvironment reads the arguments of env. If they start it with no variables,
// it returns the last of its options, after which assignments may stand.
func clearsEnvironment(args []*syntax.Word) *syntax.Word {
	clears := false
	n := 0
	for n < len(args) && strings.HasPrefix(shell.ArgAt(args, n), "-") {
		option := shell.ArgAt(args, n)
		n++
		if option == "-" || option == "--" {
			clears = clears || option == "-"
			break
		}
		if long, ok := strings.CutPrefix(option, "--"); ok {
			clears = clears || len(long) >= len("ignore-e") && strings.HasPrefix("ignore-environment", long)
			if long == "unset" || long == "chdir" {
				n++
			}
			continue
		}
		switches := option
		if valued := strings.IndexAny(option, "uCS"); valued >= 0 {
			switches = option[:valued]
			if valued == len(option)-1 {
				n++
			}
		}
		clears = clears || strings.Contains(switches, "i")
	}
	if !clears || n > len(args) {
		return nil
	}
	return args[n-1]
}

// unsets reports whether a variable's name after these words is being unset, and not merely mentioned.
func unsets(before []*syntax.Word) bool {
	last := shell.ArgAt(before, max(0, len(before)-1))
	return last == "-u" || last == "--unset" || slices.ContainsFunc(before, func(w *syntax.Word) bool { return shell.ProgramName(w) == "unset" })
}

// readQuoted reads a word as a script. It reads what was typed and not the word's value, so
// that edits can be made in place; they hold no single quote, and mean the same whichever shell expands them.
func (u *gpuUse) readQuoted(w *syntax.Word, runner innerShell, depth int) {
	source := u.code.Source(w)
	if len(w.Parts) != 1 || len(source) < 2 || source[0] != '"' && source[0] != '\'' {
		u.readAssigningWord(w, true, runner.within)
		return
	}
	u.readInner(innerScript{at: shell.Offset(w.Pos()) + 1, shell: runner, quoted: source[0] == '"'}, source[1:len(source)-1], depth)
}

// readStoredCommand reads a pinned command that is kept in a variable, for eval.
func (u *gpuUse) readStoredCommand(w *syntax.Word, depth int) {
	if w == nil || len(w.Parts) != 1 || depth == 0 {
		return
	}
	if prefix, _ := shell.WordPrefix(w); strings.Contains(prefix, pinVariable+"=") && w.Lit() == "" {
		u.readQuoted(w, innerShell{noFunctions: true}, depth)
	}
}

func (u *gpuUse) readInner(inner innerScript, script string, depth int) {
	if b, err := shell.Parse(script); err == nil {
		inner.use = findGPUUseWithin(b, b.Stmts, depth-1)
		u.inner = append(u.inner, inner)
	}
}

// unwrapCall returns args from the program that matters to us, past nohup, conda run and the like.
func unwrapCall(args []*syntax.Word) []*syntax.Word {
	return args[launcher.Unwrap(launcher.TypedWords(args)):]
}

var (
	// plumbingCommands take no GPU and no arguments of ours.
	plumbingCommands = shell.WordSet(`mkdir rmdir rm cp mv ln touch chmod ls cat tee head tail grep sed awk sort uniq wc cut tr
		yes seq sleep date tar gzip git rsync scp curl wget mail nvidia-smi`)
)

// doesWork reports whether a call may be the work of its task, and not set-up or housekeeping.
func doesWork(args []*syntax.Word) bool {
	name := shell.ProgramName(args[0])
	if name == "exec" || name == "command" {
		return len(args) > 1
	}
	return !setup.OtherBuiltins[name] && !plumbingCommands[name] && !setup.IsCall(args)
}
