package dispatch

import (
	"time"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/text"
)

const (
	// retryEvery spaces the tries at a start that the machine cannot carry.
	retryEvery = time.Second
	// retryUnbegun is the pause after a fault that only the supervisor met. Each such try costs a commit.
	retryUnbegun = 10 * time.Second
)

// A hitch is a fault of the machine that keeps one task from starting, such as
// a full disk under its log. The task is held, so that others pass it and no GPU waits for it.
type hitch struct {
	reason  string
	holds   bool      // false once the task may try again
	retryAt time.Time // the earliest time for that

	// The looks at the task's places, whose answers may come late.
	dir         aside.Question[bool]
	dirAnswered bool
	log         aside.Question[string]
}

// hitches lists the tasks that wait for each reason. One full disk may hold
// thousands, so one at a time tries again, and its success frees them all.
type hitches struct {
	tasks   map[string]map[int64]bool
	retryAt time.Time
}

// holdBack has a task wait for the machine.
func (e *engine) holdBack(t *task, reason string, until time.Time) {
	if e.hitches.tasks == nil {
		e.hitches.tasks = map[string]map[int64]bool{}
	}
	if e.hitches.tasks[reason] == nil {
		e.hitches.tasks[reason] = map[int64]bool{}
		e.log.Warn().Msgf("%s cannot begin yet: %s", t.label(), text.Line(reason))
	}
	e.hitches.tasks[reason][t.ID] = true

	t.hitch.reason = reason
	t.hitch.holds = true
	t.hitch.retryAt = until
	e.board.refresh(t)
	e.replan = true // another task may have its GPUs
}

// hitched returns the tasks that still wait for a reason, and forgets the others.
func (e *engine) hitched(reason string) (tasks []*task) {
	for id := range e.hitches.tasks[reason] {
		if t := e.board.tasks[id]; t != nil && t.hitch.reason == reason {
			tasks = append(tasks, t)
		} else {
			delete(e.hitches.tasks[reason], id)
		}
	}
	if len(tasks) == 0 {
		delete(e.hitches.tasks, reason)
	}
	return tasks
}

// retryHitched lets the first task of each reason try again, when that is due.
func (e *engine) retryHitched(now time.Time) {
	if now.Before(e.hitches.retryAt) {
		return
	}
	e.hitches.retryAt = now.Add(retryEvery)
	for reason := range e.hitches.tasks {
		var first *task
		for _, t := range e.hitched(reason) {
			due := t.hitch.holds && !now.Before(t.hitch.retryAt)
			if due && (first == nil || compareTasks(t, first) < 0) {
				first = t
			}
		}
		if first != nil {
			e.letTry(first)
		}
	}
}

// clearHitch ends the hitch of a task that can start, and lets those like it try.
func (e *engine) clearHitch(t *task) {
	reason := t.hitch.reason
	t.hitch = hitch{}
	for _, other := range e.hitched(reason) {
		e.letTry(other)
		e.replan = true
	}
}

func (e *engine) letTry(t *task) {
	t.hitch.holds = false
	e.board.refresh(t)
}

// why is the reason that a status shows, or "".
func (h *hitch) why() string {
	if !h.holds {
		return ""
	}
	return h.reason
}
