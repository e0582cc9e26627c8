// Package redirect finds the file to which a task's command sends its own output, as `python fit.py > fit.log` does.
package redirect

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// Of returns the absolute path to which the last program of a task's command prints, and whether it appends.
// The path is "" if there is none, if it cannot be told in advance, or if the file may hold data and not a log.
// base is the directory of the runner that first read the task.
func Of(def *queue.Task, base string, gpus []int) (file string, appends bool) {
	t := &task.Task{ID: def.ID, Command: def.Command, Options: (*task.Options)(def.Options), Details: *task.DetailsOf(def)}
	if !strings.Contains(t.Command, ">") || t.Job() != nil {
		return "", false
	}
	scope := task.ShellAtCommand(t, base)
	code, err := shell.Parse(t.Command)
	if scope == nil || err != nil || len(code.Stmts) == 0 {
		return "", false
	}

	before, last := lastProgram(code.Stmts)
	target, withErrors := outputOf(last)
	if target == nil {
		return "", false
	}
	scope.Follow(code, before...)
	name, err := scope.Literal(target.Word)
	if err != nil || strings.ContainsAny(name, "*?") || !withErrors && !namedLikeLog(name) {
		return "", false
	}

	file = scope.Resolve(name)
	if !shell.IsKnown(file) || !path.IsAbs(file) || strings.HasPrefix(file, "/dev/") && !strings.HasPrefix(file, "/dev/shm/") {
		return "", false
	}
	file = strings.NewReplacer("{id}", strconv.FormatInt(t.ID, 10), "{gpu}", text.Ints(gpus)).Replace(file)
	return file, target.Op == syntax.AppOut || target.Op == syntax.AppAll
}

// lastProgram returns the last statement of a list such as "a; b && c", and those that have run before it.
func lastProgram(stmts []*syntax.Stmt) (before []*syntax.Stmt, last *syntax.Stmt) {
	before = slices.Clone(stmts[:len(stmts)-1])
	last = stmts[len(stmts)-1]
	if both, ok := last.Cmd.(*syntax.BinaryCmd); ok && both.Op == syntax.AndStmt {
		return append(before, both.X), both.Y
	}
	return before, last
}

// outputOf returns what sends a statement's standard output to a file, or nil, and whether its errors go there too.
func outputOf(s *syntax.Stmt) (target *syntax.Redirect, withErrors bool) {
	for _, r := range s.Redirs {
		descriptor := "1"
		if r.N != nil {
			descriptor = r.N.Value
		}
		switch {
		case r.Op == syntax.RdrAll || r.Op == syntax.AppAll:
			target = r
			withErrors = true
		case descriptor == "1" && (r.Op == syntax.RdrOut || r.Op == syntax.AppOut || r.Op == syntax.RdrClob):
			target = r
			withErrors = false
		case descriptor == "2":
			withErrors = r.Op == syntax.DplOut && r.Word.Lit() == "1"
		}
	}
	return target, withErrors
}

func namedLikeLog(name string) bool {
	return slices.Contains([]string{".log", ".out", ".txt"}, path.Ext(name))
}
