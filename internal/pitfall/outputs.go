package pitfall

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// These bound the work: a slip shows among a file's first tasks as well as among a million.
const (
	maxTasks = 2000
	maxSetup = 500
)

// clock stands, within a value, for the output of date.
const clock = "\ufffe"

// Outputs finds tasks that would write one file. Its zero value is ready for a file's first task.
type Outputs struct {
	tasks   int
	written map[string]bool
	shells  map[*task.Setup]place
}

// A place is what is known of a shell: its variables, and where it has gone from the task's directory.
type place struct {
	scope *shell.Scope
	dir   string // may hold shell.Unknown
	// loaded names the last code, such as a sourced file, that may have changed what the shell inherited.
	loaded string
}

// below returns a place that starts as p, and can change without changing p.
func (p place) below() place {
	p.scope = &shell.Scope{Outer: p.scope}
	return p
}

// Wait says that the tasks so far end before those below start.
func (o *Outputs) Wait() { o.written = nil }

// Add takes the file's next task, and returns a warning if it writes what one above it does, or "".
func (o *Outputs) Add(t *task.Task) (warning string) {
	if o.tasks >= maxTasks || t.Problem != "" || t.Job() != nil || len(t.After)+len(t.AfterAny) > 0 {
		return ""
	}
	o.tasks++
	if !worthALook(t) {
		return ""
	}
	b, err := shell.Parse(t.Command)
	if err != nil {
		return ""
	}
	w := walker{place: o.after(t.Setup).below()}
	w.noteLoading(t.Command, t)
	for _, variable := range t.Env {
		name, value, _ := strings.Cut(variable, "=")
		if _, set := w.scope.Value(name); !set {
			w.scope.Assign(name, value)
		}
	}
	w.walk(b, b.Stmts)

	var own []string
	for _, name := range w.names {
		key := name.path
		if !path.IsAbs(key) {
			key = path.Join(t.Dir, key)
		}
		if !shell.IsKnown(key) || strings.Contains(key, "{id}") || strings.Contains(key, "{gpu}") {
			continue
		}
		own = append(own, key)
		if o.written[key] {
			warning = cmp.Or(warning, name.warning())
		}
	}
	if o.written == nil {
		o.written = map[string]bool{}
	}
	for _, key := range own {
		o.written[key] = true
	}
	return warning
}

func mayWrite(code string) bool {
	return strings.Contains(code, ">") || strings.Contains(code, "tee ") || strings.Contains(code, "date")
}

// worthALook reports whether a task, or a function of its set-up, may write a file.
// It says no below very long set-up, which takes quadratic time to follow.
func worthALook(t *task.Task) bool {
	writes := mayWrite(t.Command)
	lines := 0
	for s := t.Setup; s != nil && lines <= maxSetup; s = s.Above {
		writes = writes || strings.HasSuffix(s.Code, "}") && mayWrite(s.Code)
		lines++
	}
	return writes && lines <= maxSetup
}

// after returns the place that a chain of set-up leaves.
func (o *Outputs) after(s *task.Setup) place {
	if s == nil {
		return place{scope: &shell.Scope{}}
	}
	if p, ok := o.shells[s]; ok {
		return p
	}
	above := o.after(s.Above)
	w := walker{place: above.below()}
	w.noteLoading(s.Code, s)
	if b, err := shell.Parse(s.Code); err == nil {
		w.walk(b, b.Stmts)
	}
	if !shell.IsKnown(w.dir) && w.dir != above.dir {
		w.dir = fmt.Sprintf("/%p", s) // wherever it is, it is the same for the tasks below
	}
	if o.shells == nil {
		o.shells = map[*task.Setup]place{}
	}
	o.shells[s] = w.place
	return w.place
}

// A name is that of a file which a task overwrites, or any that it makes from the clock.
type name struct{ value, path string }

func (n name) warning() string {
	if strings.Contains(n.value, clock) {
		return "tasks that start together get the same name from the clock, and would write one file; put {id} in the name, outside quotes"
	}
	return fmt.Sprintf("several tasks write %s, and each would overwrite the others; put {id} in the name, outside quotes", text.Clip(n.value, 60))
}

// A walker collects the names of some code.
type walker struct {
	place
	names []name
	calls int
}

func (w *walker) noteLoading(code string, owner any) {
	if shell.ChangesOf(code).Environment {
		w.loaded = fmt.Sprintf("%p", owner)
	}
}

func (w *walker) walk(b *shell.Code, stmts []*syntax.Stmt) {
	for _, s := range stmts {
		for _, r := range s.Redirs {
			if r.Op == syntax.RdrOut || r.Op == syntax.RdrAll || r.Op == syntax.RdrClob || r.Op == syntax.DplOut && !isDescriptor(w.value(r.Word)) {
				w.add(w.value(r.Word))
			}
		}
		switch c := s.Cmd.(type) {
		case *syntax.CallExpr:
			w.call(b, s, c)
		case *syntax.DeclClause:
			w.assign(b, s, c.Args)
		case *syntax.BinaryCmd, *syntax.Block, *syntax.Subshell, *syntax.TimeClause:
			w.walk(b, shell.InnerStmts(s))
		default: // what a branch or loop writes is in doubt
			w.scope.Follow(b, s)
			if _, defines := c.(*syntax.FuncDecl); !defines && shell.ChangesOf(b.Between(shell.Span(s))).Dir {
				w.dir = shell.Unknown + b.Between(shell.Span(s))
			}
		}
	}
}

func (w *walker) call(b *shell.Code, s *syntax.Stmt, c *syntax.CallExpr) {
	if len(c.Args) == 0 {
		w.assign(b, s, c.Assigns)
		return
	}
	var values []string
	for _, arg := range c.Args[1:] {
		values = append(values, w.value(arg))
	}
	program := shell.ProgramName(c.Args[0])
	f := w.scope.Function(program)
	switch {
	case f != nil && w.calls < 20:
		w.calls++
		for i, value := range values {
			w.scope.Assign(fmt.Sprint(i+1), value)
		}
		w.walk(f.Code, []*syntax.Stmt{f.Body})
	case program == "cd" || program == "pushd" || program == "popd":
		w.dir = w.resolve(cmp.Or(strings.Join(values, " "), shell.Unknown))
	case program == "echo" || program == "printf":
	default:
		overwrites := program == "tee" && !slices.ContainsFunc(values, isAppendFlag)
		for _, value := range values {
			if overwrites && !strings.HasPrefix(value, "-") || strings.Contains(value, clock) {
				w.add(value)
			}
		}
		w.scope.Follow(b, s)
	}
}

// isDescriptor reports whether what follows >& may be a file descriptor. Anything else is a file's name.
func isDescriptor(value string) bool {
	return strings.Trim(value, "0123456789-") == "" || strings.HasPrefix(value, "$")
}

func isAppendFlag(word string) bool {
	return strings.HasPrefix(word, "-") && strings.Contains(word, "a")
}

func (w *walker) assign(b *shell.Code, s *syntax.Stmt, assigns []*syntax.Assign) {
	marked := map[string]string{}
	for _, a := range assigns {
		if a.Name == nil || a.Value == nil || a.Append {
			continue
		}
		if value := w.value(a.Value); strings.ContainsAny(value, clock+"$") {
			marked[a.Name.Value] = value
		}
	}
	w.scope.Follow(b, s)
	for variable, value := range marked {
		w.scope.Assign(variable, value)
	}
}

func (w *walker) add(value string) {
	if value != "" && !strings.HasPrefix(value, "/dev/") {
		w.names = append(w.names, name{value, w.resolve(value)})
	}
}

func (w *walker) resolve(value string) string {
	switch {
	case !shell.IsKnown(value):
		return shell.Unknown + w.dir
	case strings.Contains(value, "$"):
		return path.Join(w.dir, value) + w.loaded
	case path.IsAbs(value):
		return path.Clean(value)
	case !shell.IsKnown(w.dir):
		return w.dir + "/" + value
	}
	return path.Join(w.dir, value)
}

// value expands a word, with clock for a date that is no finer than
// a second, and with $NAME for a variable that all tasks inherit alike.
func (w *walker) value(word *syntax.Word) string {
	marked := &syntax.Word{Parts: w.mark(word.Parts)}
	value, err := w.scope.Literal(marked)
	if err != nil {
		return shell.Unknown
	}
	return value
}

func (w *walker) mark(parts []syntax.WordPart) []syntax.WordPart {
	parts = slices.Clone(parts)
	for i, part := range parts {
		switch part := part.(type) {
		case *syntax.DblQuoted:
			parts[i] = &syntax.DblQuoted{Parts: w.mark(part.Parts)}
		case *syntax.ParamExp:
			if part.Param != nil && w.inherits(part.Param.Value) {
				parts[i] = &syntax.Lit{Value: "$" + part.Param.Value + defaultOf(part)}
			}
		case *syntax.CmdSubst:
			if len(part.Stmts) == 1 && readsClock(shell.Args(part.Stmts[0])) {
				parts[i] = &syntax.Lit{Value: clock}
			}
		}
	}
	return parts
}

var differsByTask = regexp.MustCompile(`^(?:\W|\d|_$|S?RANDOM|SECONDS|EPOCH|BASH|PPID|PWD|GPUQUEUE_|SLURM_|CUDA_|MASTER_|PET_)`)

func (w *walker) inherits(variable string) bool {
	_, set := w.scope.Value(variable)
	return !set && variable != "HOME" && !differsByTask.MatchString(variable)
}

// defaultOf returns the :-value of ${NAME:-value}, or "" for a plain variable.
func defaultOf(p *syntax.ParamExp) string {
	if p.Exp == nil || p.Exp.Word == nil {
		return ""
	}
	value, whole := shell.WordPrefix(p.Exp.Word)
	if !whole {
		return shell.Unknown
	}
	return p.Exp.Op.String() + value
}

// readsClock reports whether a command is date, with the time of day and without nanoseconds.
// A name with only the day in it is meant to be shared.
func readsClock(args []*syntax.Word) bool {
	format := shell.ArgAt(args, max(len(args)-1, 0))
	if shell.ArgAt(args, 0) != "date" || strings.Contains(format, "N") {
		return false
	}
	return !strings.HasPrefix(format, "+") || strings.ContainsAny(format, "sSMTRXrc")
}
