package unroll

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/pitfall"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

var errNoLoop = errors.New("#gq each needs a for loop, with nothing but set-up before it and no pipe or redirection after done; move the rest inside the loop")

// An eachLoop is a for loop made ready to unroll. It has either steps or a body.
type eachLoop struct {
	name  string
	items []*syntax.Word     // of for NAME in
	count *syntax.CStyleLoop // of for ((...))
	steps []loopStep
	body  *loopBody

	values []string // of its last run; the next shares them if they are the same
}

// A loopStep is an inner loop, a statement that is set-up for the steps after it, or in a split loop a task.
type loopStep struct {
	loop *eachLoop
	stmt *syntax.Stmt
	task *loopBody
}

// A loopBody is the code of one iteration, or of one statement of a split loop.
type loopBody struct {
	code       *shell.Code
	run        string
	special    *task.Special // has run, for all its tasks
	inspection task.Inspection
	uses       []*syntax.ParamExp // where a loop's value can be shown in place
	shown      map[string]bool    // the variables that are read nowhere else, so that no assignment need be shown
	layers     *layers            // the options of a statement
}

// An unroller makes the tasks of one `#gq each` entry.
type unroller struct {
	Loop
	words    string // the entry's options, if they use the loop's variables
	names    []string
	values   map[string]string
	counting bool // nothing is made yet, so that too many are refused at little cost
	count    int
	steps    int
	bytes    int
	tasks    []*task.Task
	assigned map[string]bool // set afresh in each iteration

	isSetup func(*syntax.Stmt) bool

	// In a split loop, prev is the tasks of the statement before, and none for a first one.
	prev   Span
	prevOf []Span // for each of tasks
}

func newUnroller(l Loop) *unroller {
	return &unroller{Loop: l, values: map[string]string{}, assigned: map[string]bool{}}
}

func (u *unroller) tooLarge() error {
	return fmt.Errorf("the loop's tasks come to over %d MiB; move its body into a script", u.Budget.MaxBytes>>20)
}

// run counts the tasks of some steps and, if they are within the limits, makes them.
func (u *unroller) run(steps []loopStep) ([]*task.Task, error) {
	u.counting = true
	if err := u.runSteps(steps, u.Scope, u.Model.Details); err != nil {
		u.Budget.Waste(u.steps)
		return nil, err
	}
	switch {
	case u.count == 0:
		return nil, errors.New("the loop has no iterations; give it values or remove it")
	case u.bytes > u.Budget.MaxBytes:
		u.Budget.Waste(u.steps)
		return nil, u.tooLarge()
	case !u.Budget.Admit(u.count, u.bytes, u.Code.Text):
		return nil, nil
	}
	u.bytes = 0
	u.counting = false
	u.steps = 0
	u.tasks = make([]*task.Task, 0, u.count)
	err := u.runSteps(steps, u.Scope, u.Model.Details)
	return u.tasks, err
}

// planSteps returns nil unless stmts are loops, with only set-up, echo, wait and sleep beside them.
func (u *unroller) planSteps(stmts []*syntax.Stmt) (steps []loopStep, err error) {
	isLoop := func(s *syntax.Stmt) bool {
		_, ok := s.Cmd.(*syntax.ForClause)
		return ok && len(s.Redirs) == 0 && !s.Negated && !u.isSetup(s)
	}
	isPause := func(s *syntax.Stmt) bool {
		return slices.Contains([]string{"wait", "sleep"}, shell.ArgAt(shell.Args(s), 0))
	}
	isPreparation := func(s *syntax.Stmt) bool {
		return u.isSetup(s) || shell.ArgAt(shell.Args(s), 0) == "echo" && len(s.Redirs) == 0
	}
	if !slices.ContainsFunc(stmts, isLoop) || !shell.All(stmts, func(s *syntax.Stmt) bool { return isLoop(s) || isPause(s) || isPreparation(s) }) {
		return nil, nil
	}
	for i := len(stmts) - 1; !isLoop(stmts[i]); i-- {
		if name := shell.ArgAt(shell.Args(stmts[i]), 0); name == "source" || name == "." {
			return nil, nil // it could be work, and no task below would run it
		}
	}
	for _, s := range stmts {
		step := loopStep{stmt: s}
		switch {
		case isLoop(s):
			step.loop, err = u.planLoop(s.Cmd.(*syntax.ForClause))
		case isPause(s): // the queue does the pacing
			continue
		default:
			err = u.checkIndependent([]*syntax.Stmt{s})
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func (u *unroller) planLoop(c *syntax.ForClause) (*eachLoop, error) {
	loop, err := newEachLoop(c)
	if err != nil {
		return nil, err
	}
	u.assigned[loop.name] = true
	loop.steps, err = u.planSteps(c.Do)
	if err != nil || loop.steps != nil {
		return loop, err
	}
	if err := u.checkIndependent(c.Do); err != nil {
		return nil, err
	}
	loop.body, err = newLoopBody(u.Code, c)
	return loop, err
}

func newEachLoop(c *syntax.ForClause) (*eachLoop, error) {
	if count, ok := c.Loop.(*syntax.CStyleLoop); ok && len(c.Do) > 0 {
		name, err := shell.CounterOf(count)
		if err != nil {
			return nil, fmt.Errorf("#gq each needs %w", err)
		}
		for _, changed := range shell.VariablesOf(c.Do) {
			if changed == name || mentionsName(count.Cond, changed) || mentionsName(count.Post, changed) {
				return nil, fmt.Errorf("the loop's body changes $%s, on which the counting rests, so its tasks cannot be listed; use another variable there", changed)
			}
		}
		return &eachLoop{name: name, count: count}, nil
	}
	list, ok := c.Loop.(*syntax.WordIter)
	if !ok || c.Select || !list.InPos.IsValid() || len(c.Do) == 0 {
		return nil, errors.New("#gq each needs `for NAME in VALUES` or `for ((...))`; write the values out")
	}
	return &eachLoop{name: list.Name.Value, items: list.Items}, nil
}

func (l *eachLoop) valuesIn(known *shell.Scope) ([]string, error) {
	if l.count != nil {
		return known.Count(l.count, l.name, shell.MaxValues)
	}
	return known.Fields(l.items, shell.MaxValues)
}

// checkIndependent refuses what carries from one iteration to the next, since each runs in a shell of its own.
func (u *unroller) checkIndependent(stmts []*syntax.Stmt) (err error) {
	carried := func(name string) {
		if !u.assigned[name] && syntax.ValidName(name) && err == nil {
			err = fmt.Errorf("$%s carries over from one iteration to the next, which tasks that run side by side cannot do; work it out from the loop's values, or use {id}", name)
		}
	}
	visit := func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ForClause, *syntax.WhileClause, *syntax.FuncDecl:
			return false
		case *syntax.CallExpr:
			if shell.ArgAt(n.Args, 0) == "break" {
				err = errors.New("break cannot end a loop whose iterations run side by side; remove it, or remove #gq each")
			}
			for _, a := range n.Assigns {
				if len(n.Args) == 0 && !isSearchPath(a.Name.Value) && (a.Append || a.Value != nil && mentionsName(a.Value, a.Name.Value)) {
					carried(a.Name.Value)
				}
				u.assigned[a.Name.Value] = u.assigned[a.Name.Value] || len(n.Args) == 0
			}
		case *syntax.UnaryArithm:
			if w, ok := n.X.(*syntax.Word); ok && (n.Op == syntax.Inc || n.Op == syntax.Dec) {
				carried(w.Lit())
			}
		case *syntax.BinaryArithm:
			if w, ok := n.X.(*syntax.Word); ok && (n.Op == syntax.AddAssgn || n.Op == syntax.SubAssgn || n.Op == syntax.Assgn && mentionsName(n.Y, w.Lit())) {
				carried(w.Lit())
			}
		}
		return true
	}
	for _, s := range stmts {
		syntax.Walk(s, visit)
	}
	return err
}

func isSearchPath(name string) bool { return strings.HasSuffix(name, "PATH") }

// mentionsName reports whether n reads a variable, as $name or in arithmetic.
func mentionsName(n syntax.Node, name string) (found bool) {
	_, arithmetic := n.(*syntax.BinaryArithm)
	syntax.Walk(n, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ArithmExp:
			arithmetic = true
		case *syntax.ParamExp:
			found = found || n.Param != nil && n.Param.Value == name && n.Exp == nil
		case *syntax.Word:
			found = found || arithmetic && n.Lit() == name
		}
		return true
	})
	return found
}

func newLoopBody(whole *shell.Code, c *syntax.ForClause) (*loopBody, error) {
	end := shell.Offset(c.DonePos)
	last := c.Do[len(c.Do)-1]
	if !strings.Contains(whole.Between(shell.Offset(c.DoPos), end), "<<") { // a heredoc's body lies past the statement's end
		end = shell.End(last)
		if last.Background {
			end = shell.Offset(last.Semicolon) + 1
		}
	}
	b, err := shell.Parse(task.TrimCommand(whole.Between(shell.Offset(c.Do[0].Pos()), end)))
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(b.Stmts, pitfall.LoopStartsJobs) {
		return nil, errors.New("an inner loop starts & jobs, but is not unrolled because other commands stand beside it; move those out of the loop")
	}
	return bodyOf(b), nil
}

func bodyOf(b *shell.Code) *loopBody {
	body := &loopBody{code: b, run: b.Text, inspection: task.Inspect(b), shown: map[string]bool{}}
	hidden := map[string]bool{}
	computes := strings.Contains(b.Text, "((") || strings.Contains(b.Text, "[")
	b.Walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ParamExp:
			if n.Param == nil {
				break
			}
			name := n.Param.Value
			if source := b.Source(n); source == "$"+name || source == "${"+name+"}" {
				body.uses = append(body.uses, n)
				body.shown[name] = true
				return false
			}
		case *syntax.Lit: // a name that is assigned, or read in another way
			hidden[n.Value] = hidden[n.Value] || syntax.ValidName(n.Value) && (computes || !isArgument(b, n))
		case *syntax.ForClause:
			body.inspection.Warnings = append(body.inspection.Warnings, "an inner loop runs in turn inside each task, because other commands stand beside it")
		case *syntax.CallExpr:
			if shell.ArgAt(n.Args, 0) == "continue" {
				body.run = "for _ in once; do\n" + b.Text + "\ndone"
			}
		}
		return true
	})
	for name := range body.shown {
		body.shown[name] = !hidden[name]
	}
	return body
}

// isArgument reports whether a literal is plain text, and not the name in an assignment, a loop or ${...}.
func isArgument(b *shell.Code, lit *syntax.Lit) bool {
	before, after := b.Between(0, shell.Offset(lit.Pos())), b.Between(shell.Offset(lit.End()), len(b.Text))
	return !strings.HasPrefix(after, "=") && !strings.HasPrefix(after, "+=") && !strings.HasSuffix(before, "{") && !strings.HasSuffix(before, "for ")
}

// runSteps makes the tasks of some steps. Above holds the set-up and parameters that they start with.
func (u *unroller) runSteps(steps []loopStep, outer *shell.Scope, above task.Details) error {
	known := &shell.Scope{Outer: outer}
	for _, step := range steps {
		if step.loop != nil {
			if err := u.runLoop(step.loop, known, above); err != nil {
				return err
			}
			continue
		}
		if step.task != nil {
			if err := u.addStatement(step.task, known, above); err != nil {
				return err
			}
			continue
		}
		known.Follow(u.Code, step.stmt)
		code := u.Code.Between(shell.Span(step.stmt))
		above.Setup = &task.Setup{Above: above.Setup, Code: code}
		u.steps += 1 + len(code)/100
	}
	return nil
}

func (u *unroller) runLoop(loop *eachLoop, outer *shell.Scope, above task.Details) error {
	values, err := loop.valuesIn(outer)
	if errors.Is(err, shell.ErrTooMany) {
		if loop.count != nil {
			u.steps += shell.MaxValues // it has counted that far
		}
		return shell.ErrTooMany
	} else if err != nil {
		return fmt.Errorf("#gq each cannot list the values of %s: %s; write them out, or use a YAML matrix", loop.name, text.Line(err.Error()))
	}
	u.steps += len(values) + len(loop.items)
	if u.steps > 8*shell.MaxValues {
		return shell.ErrTooMany
	}
	if u.counting && loop.body != nil {
		u.count += len(values)
		u.bytes += u.sizeOf(loop, values)
		if u.count > shell.MaxValues {
			return shell.ErrTooMany
		}
		return nil
	}
	known := &shell.Scope{Outer: outer}
	outerValue, shadows := u.values[loop.name]
	if !shadows {
		u.names = append(u.names, loop.name)
	}
	if slices.Equal(values, loop.values) {
		values = loop.values
	}
	loop.values = values
	sweep := &task.Sweep{Outer: above.Params, Axes: []task.Axis{{Name: loop.name, Values: values}}}
	beforeLoop := u.prev
	first := len(u.tasks)
	for i, value := range values {
		u.prev = beforeLoop
		known.Assign(loop.name, value)
		u.values[loop.name] = value
		bound := task.Details{
			Setup:  &task.Setup{Above: above.Setup, Code: loop.name + "=" + shell.Word(value)},
			Params: task.Params{Sweep: sweep, Row: i},
		}
		if loop.body != nil {
			err = u.addTask(loop.body, known, bound)
		} else {
			err = u.runSteps(loop.steps, known, bound)
		}
		if err != nil {
			return err
		}
	}
	if len(u.tasks) > first {
		u.prev = Span{first, len(u.tasks)}
	}
	u.values[loop.name] = outerValue
	if !shadows {
		u.names = u.names[:len(u.names)-1]
		delete(u.values, loop.name)
	}
	return nil
}

// sizeOf is about how many bytes the tasks of an innermost loop come to.
func (u *unroller) sizeOf(loop *eachLoop, values []string) int {
	own := 0
	for _, value := range values {
		own += len(value)
	}
	bytes := len(values) * (len(loop.body.code.Text) + len(u.words))
	for _, use := range loop.body.uses {
		bytes -= len(values) * len(loop.body.code.Source(use))
		if use.Param.Value == loop.name {
			bytes += own
		} else {
			bytes += len(values) * len(u.values[use.Param.Value])
		}
	}
	return bytes
}

func (u *unroller) addTask(body *loopBody, known *shell.Scope, bound task.Details) error {
	t := *u.Model
	t.Details = bound
	if body.special == nil {
		body.special = &task.Special{Code: body.run}
	}
	t.Special = body.special
	if u.words != "" {
		d := task.ReadDirective(u.words, u.values)
		t.Options = d.Options
		if d.Err != nil {
			return d.Err
		}
	}
	var err error
	if body.layers != nil {
		t.Options, err = body.layers.options(u.values)
		if err != nil {
			return err
		}
	}
	t.Command, err = u.visible(body)
	if err != nil {
		return err
	}
	if body.run == body.code.Text && strings.Contains(body.run, "sbatch") {
		t.Special = nil // its reader needs the values in the text
	}
	u.tasks = append(u.tasks, u.Reader.Finish(&t, body.inspection, known)...)
	if len(u.tasks) > shell.MaxValues || u.Budget.Stopped() {
		return shell.ErrTooMany
	}
	return nil
}

// visible returns the body with this iteration's values in place. Those that cannot be
// shown so are assigned in front, so that the text tells the iterations apart and still runs.
func (u *unroller) visible(body *loopBody) (string, error) {
	inPlace := func(name string) bool { return body.shown[name] && shell.NeedsNoQuotes(u.values[name]) }
	var b strings.Builder
	for _, name := range u.names {
		if !inPlace(name) {
			b.WriteString(name + "=" + shell.Word(u.values[name]) + "; ")
		}
	}
	done := 0
	for _, use := range body.uses {
		if start := shell.Offset(use.Pos()); inPlace(use.Param.Value) && start >= done && b.Len() <= shell.MaxBytes {
			b.WriteString(body.code.Text[done:start])
			b.WriteString(u.values[use.Param.Value])
			done = shell.Offset(use.End())
		}
	}
	b.WriteString(body.code.Text[done:])
	if b.Len() > shell.MaxBytes {
		return "", shell.ErrTooLong
	}
	u.bytes += b.Len() + len(u.words)
	if u.bytes > u.Budget.MaxBytes {
		return "", u.tooLarge()
	}
	return strings.Clone(b.String()), nil
}
