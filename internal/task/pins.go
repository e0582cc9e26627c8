package task

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

const pinVariable = "CUDA_VISIBLE_DEVICES"

var (
	// wrapperCommands run the command that follows their own arguments, on this machine and with our environment.
	wrapperCommands = shell.WordSet(`nohup env time timeout setsid nice ionice stdbuf unbuffer exec command taskset numactl
		xargs conda mamba micromamba uv poetry pipenv pixi pdm singularity apptainer srun nsys flock`)
	shellPrograms = shell.WordSet("bash sh dash zsh")
	// takesAssignments are the other commands among whose arguments a variable is set or unset.
	takesAssignments = shell.WordSet("unset make sudo")
	// runsArguments read each of their arguments as bash.
	runsArguments = shell.WordSet("eval parallel")
)

// A gpuUse is what some bash says about GPUs: where it pins them and which launchers it calls.
type gpuUse struct {
	code     *shell.Code
	stmts    []*syntax.Stmt
	pins     []gpuPin
	unpins   []shell.Edit // they keep unset, env -i and the like from dropping the assignment
	launches []launcherCall
	calls    [][]*syntax.Word // all that do work; any may be a function
	inner    []innerScript
}

// A gpuPin is an assignment to CUDA_VISIBLE_DEVICES.
type gpuPin struct {
	node    syntax.Node
	value   *syntax.Word
	whole   bool // value is all of NAME=value
	oneCall bool // it holds for one command only
}

// An innerScript is the text of bash -c, of eval, or of a heredoc for a shell.
type innerScript struct {
	at  int
	use *gpuUse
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
				u.unpins = append(u.unpins, shell.ReplaceNode(n.Name, unusedVariable))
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
			u.readPinWord(a.Value, oneCall)
		} else if a.Name.Value == pinVariable && !a.Naked {
			u.pins = append(u.pins, gpuPin{node: a, value: a.Value, oneCall: oneCall})
		}
	}
}

func (u *gpuUse) readPinWord(w *syntax.Word, oneCall bool) {
	if prefix, _ := shell.WordPrefix(w); strings.HasPrefix(prefix, pinVariable+"=") {
		u.pins = append(u.pins, gpuPin{node: w, value: w, whole: true, oneCall: oneCall})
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
	args := unwrapCall(call.Args)
	name := shell.ProgramName(args[0])
	before := call.Args[:len(call.Args)-len(args)]
	if wrapperCommands[name] || takesAssignments[name] {
		before = call.Args
	}
	u.readEnvWords(before)
	if launch, ok := findLauncher(args); ok {
		u.launches = append(u.launches, launch)
	}
	if depth == 0 || !shellPrograms[name] && !runsArguments[name] {
		return
	}
	for i, w := range args[1:] {
		flag := shell.ArgAt(args, i)
		if !shellPrograms[name] || strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--") && strings.Contains(flag, "c") {
			u.readQuoted(w, depth)
		}
	}
	for _, r := range redirs {
		if r.Hdoc != nil {
			// The node's end lies past the delimiter, so the body ends at the last line break.
			body := u.code.Source(r.Hdoc)
			u.readInner(shell.Offset(r.Hdoc.Pos()), body[:strings.LastIndexByte(body, '\n')+1], depth)
		}
	}
}

// readEnvWords reads the arguments of env, unset and their like.
func (u *gpuUse) readEnvWords(words []*syntax.Word) {
	for i, w := range words {
		u.readPinWord(w, true)
		switch word := shell.ArgAt(words, i); {
		case word == pinVariable && unsets(words[:i]):
			u.unpins = append(u.unpins, shell.ReplaceNode(w, unusedVariable))
		case word == "--unset="+pinVariable || word == "-u"+pinVariable:
			u.unpins = append(u.unpins, shell.ReplaceNode(w, "-u"+unusedVariable))
		case shell.ProgramName(w) == "env":
			if last := clearsEnvironment(words[i+1:]); last != nil {
				u.unpins = append(u.unpins, shell.InsertAt(shell.Offset(last.End()), " CUDA_DEVICE_ORDER=PCI_BUS_ID "+pinVariable+"="+assignedGPUs))
			}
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
// that edits can be made in place; they hold no quotes, and mean the same whichever shell expands them.
func (u *gpuUse) readQuoted(w *syntax.Word, depth int) {
	if source := u.code.Source(w); len(w.Parts) == 1 && len(source) >= 2 && (source[0] == '"' || source[0] == '\'') {
		u.readInner(shell.Offset(w.Pos())+1, source[1:len(source)-1], depth)
	} else {
		u.readPinWord(w, true)
	}
}

// readStoredCommand reads a pinned command that is kept in a variable, for eval.
func (u *gpuUse) readStoredCommand(w *syntax.Word, depth int) {
	if w == nil || len(w.Parts) != 1 || depth == 0 {
		return
	}
	if prefix, _ := shell.WordPrefix(w); strings.Contains(prefix, pinVariable+"=") && w.Lit() == "" {
		u.readQuoted(w, depth)
	}
}

func (u *gpuUse) readInner(at int, script string, depth int) {
	if b, err := shell.Parse(script); err == nil {
		u.inner = append(u.inner, innerScript{at, findGPUUseWithin(b, b.Stmts, depth-1)})
	}
}

// unwrapCall returns args from the program that matters to us, past nohup, conda run and the like.
func unwrapCall(args []*syntax.Word) []*syntax.Word {
	name := shell.ProgramName(args[0])
	if !wrapperCommands[name] || packageTools[name] && shell.ArgAt(args, 1) != "run" {
		return args
	}
	for i, w := range args[1:] {
		name := shell.ProgramName(w)
		if flag := shell.ArgAt(args, i); flag == "-n" || flag == "--name" || flag == "--with" || flag == "-p" {
			continue // an environment may be called deepspeed
		}
		if shellPrograms[name] || launchers[name] != nil || strings.HasPrefix(name, "python") || foreignCommands[name] {
			return args[i+1:]
		}
	}
	return args
}

var (
	packageTools = shell.WordSet("conda mamba micromamba uv poetry pipenv pixi pdm")
	// foreignCommands run their arguments where our variables do not reach.
	foreignCommands = shell.WordSet("ssh docker podman kubectl tmux screen tsp")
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
	return !shellCommands[name] && !plumbingCommands[name] && !isSetupCall(args)
}

// edits returns the changes that keep the code on the assigned GPUs.
func (u *gpuUse) edits(t *Task, l Launch, quote string) []shell.Edit {
	edits := slices.Clone(u.unpins)
	for _, pin := range u.pins {
		edits = append(edits, shell.ReplaceNode(pin.node, pinVariable+"="+quote+assignedGPUs+quote))
	}
	for _, launch := range u.launches {
		edits = append(edits, launch.edits(t, l)...)
	}
	for _, inner := range u.inner {
		for _, e := range inner.use.edits(t, l, "") {
			edits = append(edits, shell.Replace(inner.at+e.Start, inner.at+e.End, e.With))
		}
	}
	return edits
}
