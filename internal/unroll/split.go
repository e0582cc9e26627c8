package unroll

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/pitfall"
	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// This file plans a `#gq each split` loop, whose body reads as the lines of a file do.

// A splitter turns statements into the steps of an unroller.
type splitter struct{ *unroller }

// A block is a list of statements, with what is said about them.
type block struct {
	stmts   []*syntax.Stmt
	end     int      // of the code in which they stand
	remarks []Remark // those that lie in it
	layers  []string // the words of the loops around it, from the outside in
}

func (s splitter) plan(b block) (steps []loopStep, err error) {
	shares, loose, err := s.share(b)
	if err != nil {
		return nil, err
	}
	b.layers = append(slices.Clip(b.layers), loose)

	var warnings []string // of set-up, for the next task
	var waits, sources bool
	for i, stmt := range b.stmts {
		step, err := s.planStatement(b, i, shares[i])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", text.Clip(text.Line(s.Code.Between(shell.Span(stmt))), 40), err)
		}
		switch name := shell.ArgAt(shell.Args(stmt), 0); {
		case step == nil:
			waits = true
			continue
		case step.stmt != nil:
			sources = sources || name == "source" || name == "."
			warnings = append(warnings, s.warningsOfSetup(stmt, shares[i])...)
		case waits:
			return nil, errors.New("wait holds nothing back in a split loop; remove it, and give the statements below it #gq after=prev")
		case step.task != nil:
			step.task.inspection.Warnings = append(step.task.inspection.Warnings, warnings...)
			warnings = nil
			fallthrough
		default:
			sources = false
		}
		steps = append(steps, *step)
	}
	if sources {
		return nil, errors.New("no task follows the sourced file, which is set-up; add #gq task to run it")
	}
	return steps, nil
}

// A share is the remarks that belong to one statement.
type share struct {
	words  string   // of those above it and at its end
	inside []Remark // these are a loop's to share out, and any other statement's own
}

func (s share) allWords() string {
	var words strings.Builder
	words.WriteString(s.words)
	for _, r := range s.inside {
		words.WriteString(r.Words)
	}
	return words.String()
}

// share gives each remark to the statement in which it stands, which ends on its
// line, or which stands below it. Those after a loop's `for` or `do` are left loose.
func (s splitter) share(b block) (shares []share, loose string, err error) {
	shares = make([]share, len(b.stmts))
	for _, r := range b.remarks {
		next := sort.Search(len(b.stmts), func(i int) bool { return shell.Offset(b.stmts[i].Pos()) >= r.At })
		lastEnd := 0
		if next > 0 {
			lastEnd = shell.End(b.stmts[next-1])
		}
		switch {
		case r.At < lastEnd:
			shares[next-1].inside = append(shares[next-1].inside, r)
		case r.OwnLine && next < len(b.stmts):
			shares[next].words += r.Words
		case r.OwnLine:
			return nil, "", errors.New("no statement follows a #gq line in the loop; move it above its statement")
		case next > 0:
			shares[next-1].words += r.Words
		default:
			loose += r.Words
		}
	}
	return shares, loose, nil
}

// planStatement returns the step for one of a block's statements, or nil for a `wait`.
func (s splitter) planStatement(b block, i int, mine share) (*loopStep, error) {
	stmt := b.stmts[i]
	loop, isLoop := stmt.Cmd.(*syntax.ForClause)
	words := mine.allWords()
	if isLoop {
		words = mine.words
	}
	d := task.ReadDirective(words, nil)
	isSetup := d.Setup || !d.Task && !d.Each && setup.Is(stmt, s.Scope)
	unrolls := isLoop && !isSetup && !d.Task && len(stmt.Redirs) == 0 && !stmt.Negated

	switch {
	case d.Err != nil && !d.UsesVariables: // else they are read again with the loop's values
		return nil, d.Err
	case d.Reset, d.NoSetup && !unrolls:
		return nil, errors.New("#gq: set-up cannot be left out of one statement of a loop; write setup=no above the loop")
	case unrolls:
		inner := block{stmts: loop.Do, end: shell.Offset(loop.DonePos), remarks: mine.inside, layers: append(slices.Clip(b.layers), words)}
		return s.planLoop(loop, inner)
	case continues(stmt):
		return nil, errors.New("continue cannot pass over statements that are tasks of their own; remove it, or remove the word split")
	case isSetup && d.HasOptions:
		return nil, errors.New("this is set-up, so its #gq has no effect; move that to a task, or add the word task to run it as one")
	}
	if err := s.checkIndependent([]*syntax.Stmt{stmt}); err != nil {
		return nil, err
	}
	switch {
	case isSetup:
		return &loopStep{stmt: stmt}, nil
	case !d.Task && shell.StartsWithWait(stmt):
		return nil, s.checkWait(stmt)
	}

	code, err := s.codeOf(b, i)
	if err != nil {
		return nil, err
	}
	body, err := statementBody(code, d.Task)
	if err != nil {
		return nil, err
	}
	body.layers = &layers{words: append(slices.Clip(b.layers), mine.allWords())}
	return &loopStep{task: body}, nil
}

func (s splitter) checkWait(stmt *syntax.Stmt) error {
	if shell.Args(stmt) == nil {
		return errors.New("wait holds nothing back in a split loop; remove it, and add #gq after=prev")
	}
	return nil
}

func (s splitter) planLoop(c *syntax.ForClause, body block) (*loopStep, error) {
	loop, err := newEachLoop(c)
	if err != nil {
		return nil, err
	}
	s.assigned[loop.name] = true
	loop.steps, err = s.plan(body)
	return &loopStep{loop: loop}, err
}

func (s splitter) warningsOfSetup(stmt *syntax.Stmt, mine share) []string {
	b, err := shell.Parse(s.Code.Between(shell.Span(stmt)))
	if err != nil || task.ReadDirective(mine.allWords(), nil).Setup {
		return nil
	}
	return pitfall.InSetup(b)
}

// codeOf returns the text of one of a block's statements, with the bodies of its heredocs.
func (s splitter) codeOf(b block, i int) (string, error) {
	stmt := b.stmts[i]
	start := shell.Offset(stmt.Pos())
	if !hasHeredoc(stmt) {
		return s.Code.Between(start, shell.End(stmt)), nil
	}

	limit := b.end
	if i+1 < len(b.stmts) {
		limit = shell.Offset(b.stmts[i+1].Pos())
	}
	rest := s.Code.Between(start, limit) + "\n"
	x := shell.Scan(rest)
	if x.Open || x.Problem != "" {
		return "", errors.New("nothing may follow a statement with a heredoc on its line; move the rest below the heredoc")
	}
	return task.TrimCommand(rest[:x.Size]), nil
}

func hasHeredoc(stmt *syntax.Stmt) bool {
	for n := range syntax.Preorder(stmt) {
		if r, ok := n.(*syntax.Redirect); ok && (r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc) {
			return true
		}
	}
	return false
}

// continues reports whether a statement may go on to the next iteration of the loop around it.
func continues(stmt *syntax.Stmt) (found bool) {
	syntax.Walk(stmt, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ForClause, *syntax.WhileClause, *syntax.FuncDecl:
			return false
		case *syntax.CallExpr:
			found = found || shell.ArgAt(n.Args, 0) == "continue"
		}
		return true
	})
	return found
}

// statementBody reads a statement that is a task. Unless it is forced to be one, it is checked as a line of the file is.
func statementBody(code string, forced bool) (*loopBody, error) {
	b, err := shell.Parse(code)
	if err != nil {
		return nil, err
	}
	body := bodyOf(b)
	body.run = b.Text
	body.inspection = task.Inspect(b)
	if forced {
		return body, nil
	}
	problem, warnings := pitfall.ScriptLine(b)
	if problem != "" {
		return nil, errors.New(problem)
	}
	body.inspection.Warnings = append(body.inspection.Warnings, warnings...)
	return body, nil
}

// layers are the #gq words for a statement: those of the loops around it, and last its own.
// A later value replaces an earlier one, unless the option's values add up.
type layers struct {
	words []string
	fixed *task.Options // once they are read, if they use no variable
}

func (l *layers) size() (bytes int) {
	for _, words := range l.words {
		bytes += len(words)
	}
	return bytes
}

func (l *layers) options(loopValues map[string]string) (*task.Options, error) {
	if l.fixed != nil {
		return l.fixed, nil
	}
	o := task.NewOptions()
	varies := false
	for _, words := range l.words {
		d := task.ReadDirectiveTo(o.Set, words, loopValues)
		if d.Err != nil {
			return nil, d.Err
		}
		varies = varies || d.UsesVariables
	}
	if !varies {
		l.fixed = o
	}
	return o, nil
}

// addStatement makes the task of one statement in one iteration.
func (u *unroller) addStatement(body *loopBody, known *shell.Scope, bound task.Details) error {
	u.steps++
	u.bytes += body.layers.size()
	if u.counting {
		u.count++
		u.bytes += len(body.code.Text)
		if u.count > shell.MaxValues {
			return shell.ErrTooMany
		}
		return nil
	}

	first := len(u.tasks)
	if err := u.addTask(body, known, bound); err != nil {
		return err
	}
	for range u.tasks[first:] {
		u.prevOf = append(u.prevOf, u.prev)
	}
	u.prev = Span{first, len(u.tasks)}
	return nil
}
