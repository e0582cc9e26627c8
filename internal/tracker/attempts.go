package tracker

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/git"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/snapshot"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
	"gpuqueue/internal/workcopy"
	"gpuqueue/queue"
)

// This file is the two ends of an attempt.

// Prepare has an attempt run its task's snapshot, if there is one. The attempt must have its token. It touches no file.
func (t *Tracker) Prepare(task *state.Task, attempt *ledger.LastAttempt, program *queue.Program) {
	frozen := task.Frozen()
	if frozen == nil {
		return
	}
	attempt.Source = frozen.Source
	attempt.InCopy = true

	order := workcopy.Order{Snapshot: *frozen, Own: t.own, Task: task.ID, Token: attempt.Token, WorkDir: frozen.Dir}
	order.Follows = len(task.After)+len(task.AfterAny) > 0
	order.Warnings = nil
	order.Own.Paths = append(slices.Clip(order.Own.Paths), program.Log, program.ErrLog)
	program.Env = append(slices.Clip(program.Env), order.Variable())
	program.Argv = nil
}

// Started follows the start of an attempt, which was handed to its site just after a moment.
func (t *Tracker) Started(task *state.Task, dir string, moment snapshot.Moment) {
	row := task.Stored()
	if row.InCopy {
		t.queue.SetSource(task, dir, row.Commit)
		t.code.Note(task, task.Frozen().Warnings...)
		return
	}

	t.queue.SetSource(task, dir, git.Commit(dir))
	t.sources.follow(task, dir, moment)
}

// EndAttempt ends an attempt: at once or, if it had a working copy, once that has been looked at.
// So its outputs are in the project before anything that waits for it can start.
func (t *Tracker) EndAttempt(task *state.Task, ending state.Ending, now time.Time) {
	row := task.Stored()
	if !row.InCopy {
		t.queue.EndAttempt(task, ending, now)
		return
	}

	t.finishCopy(row.Token, func(besides []workcopy.Beside, err error, now time.Time) {
		if t.queue.Attempt(row.Token) != task {
			return // it was given up meanwhile
		}
		for _, note := range notesOn(besides) {
			t.narrator.Warnf("%s: %s", task.Label(), note)
			t.code.Note(task, note)
		}
		if err != nil {
			left := reason.OutputsLeft{Why: text.Line(err.Error())}
			if ending.State == state.Done {
				ending.State = state.Failed
				ending.Reason = left
			} else {
				t.narrator.Warnf("%s: %s", task.Label(), left)
				t.code.Note(task, left.String())
			}
		}
		t.queue.EndAttempt(task, ending, now)
	})
}

func (t *Tracker) finishCopy(token string, then func([]workcopy.Beside, error, time.Time)) {
	if t.ending[token] {
		return
	}
	t.ending[token] = true
	stateDir := t.own.StateDir
	go func() {
		besides, err := workcopy.Finish(stateDir, token)
		t.mail.post(func(now time.Time) {
			delete(t.ending, token)
			then(besides, err, now)
		})
	}()
}

// sweep collects the copies of attempts that have ended: those that were given up, or whose outputs could not be moved.
func (t *Tracker) sweep() {
	for _, token := range workcopy.Tokens(t.own.StateDir) {
		if t.queue.Attempt(token) != nil {
			continue
		}
		t.finishCopy(token, func(besides []workcopy.Beside, err error, _ time.Time) {
			for _, note := range notesOn(besides) {
				t.narrator.Warnf("%s", note)
			}
			if err != nil {
				t.narrator.Warnf("a task has ended, and %s", text.Line(err.Error()))
			}
		})
	}
}

func notesOn(besides []workcopy.Beside) (notes []string) {
	for i, b := range besides {
		if i == narrator.MostListed {
			return append(notes, fmt.Sprintf("%s more went beside files that had changed, under such names", text.Count(len(besides)-i, "output")))
		}
		as := b.As
		if filepath.Dir(b.As) == filepath.Dir(b.Path) {
			as = filepath.Base(b.As)
		}
		notes = append(notes, fmt.Sprintf("%s had changed meanwhile and was left alone; the task's is beside it as %s", text.Line(b.Path), text.Line(as)))
	}
	return notes
}

// OldCodeNote tells whoever has retried some tasks that they keep their snapshots. It is "" if none has one.
func OldCodeNote(q *state.Queue, retried []*state.Task) string {
	var ids []int64
	for _, t := range retried {
		if t.Frozen() != nil {
			ids = append(ids, t.ID)
		}
	}
	if len(ids) == 0 {
		return ""
	}
	chosen := strings.Split(text.Ranges(ids), ",")
	command := state.CodeOf(q).Command(slices.Concat([]string{"set"}, chosen, []string{"snapshot=yes"})...)
	return fmt.Sprintf("the snapshot stays, so the old code runs again; `%s` takes the code as it is now while the task waits, so pause the queue before a retry that would start at once", command)
}
