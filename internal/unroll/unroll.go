// Package unroll makes the tasks of a `#gq each` loop: one for each iteration or,
// with `split`, one for each statement in each iteration. It runs nothing.
//
// The loop's variables reach a task as set-up, so its code runs as it was typed.
// The tasks are counted before any is made, so that too many are refused at little cost.
// Their commands and set-up identify stored tasks, and for a given loop must never change.
package unroll

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
)

// A Loop is the statement of a `#gq each` entry, with what it takes to read it.
type Loop struct {
	Code   *shell.Code
	Model  *task.Task   // each task starts as a copy of it
	Scope  *shell.Scope // what the set-up above has defined
	Reader *task.Reader
	Budget Budget
}

// A Budget holds the loops of one file to the file's limits.
type Budget struct {
	MaxBytes int // of the text of one loop's tasks
	// Admit reports whether some code's tasks are to be made. If not, the loop gives none, and no error.
	Admit func(tasks, bytes int, code string) bool
	// Waste is told how many values were listed for a loop that then turned out invalid.
	Waste func(values int)
	// Stopped reports whether the file is past a limit.
	Stopped func() bool
}

// Each returns one task for each iteration. Words are the loop's #gq words if they use its
// variables, and else "". An inner loop is unrolled too if only set-up, by isSetup, stands beside it.
func (l Loop) Each(words string, isSetup func(*syntax.Stmt) bool) ([]*task.Task, error) {
	u := newUnroller(l)
	u.isSetup = isSetup
	u.words = words
	steps, err := u.planSteps(l.Code.Stmts)
	switch {
	case err != nil:
		return nil, err
	case steps == nil:
		return nil, errNoLoop
	}
	return u.run(steps)
}

// A Remark is a #gq comment within a statement.
type Remark struct {
	At      int // where it stood in the statement's code
	OwnLine bool
	Words   string
}

// A Span is some of a loop's tasks, from one index to just before another.
type Span struct{ From, To int }

// Split returns one task for each statement in each iteration, and for each of them the tasks
// that `prev` means. Above has the words of the #gq lines above the loop.
func (l Loop) Split(above string, remarks []Remark) (tasks []*task.Task, prev []Span, err error) {
	s := splitter{newUnroller(l)}
	steps, err := s.plan(block{stmts: l.Code.Stmts, end: len(l.Code.Text), remarks: remarks, layers: []string{above}})
	if err != nil {
		return nil, nil, err
	}
	if !slices.ContainsFunc(steps, func(step loopStep) bool { return step.loop != nil }) {
		return nil, nil, errNoLoop
	}

	tasks, err = s.run(steps)
	if err != nil {
		return nil, nil, err
	}
	return tasks, s.prevOf, nil
}
