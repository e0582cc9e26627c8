package board

import (
	"time"

	"gpuqueue/internal/reason"
)

// retryEvery spaces the tries at a start that the machine cannot carry.
const retryEvery = time.Second

// A hitch is a fault of the machine that keeps one task from starting, such as
// a full disk under its log. The task is held, so that others pass it and no GPU waits for it.
type hitch struct {
	why     reason.Reason
	mayTry  bool      // the task is offered to the planner again
	retryAt time.Time // the earliest time for that
}

func (h *hitch) holds() bool { return h != nil && !h.mayTry }

// Hitches lists the tasks that wait for each fault. One full disk may hold
// thousands, so one at a time tries again, and its success frees them all.
type Hitches struct {
	tasks   map[reason.Reason]map[int64]bool
	retryAt time.Time
}

// Any reports whether some task waits for a fault.
func (h *Hitches) Any() bool { return len(h.tasks) > 0 }

// Has reports whether some task waits for a given one.
func (h *Hitches) Has(why reason.Reason) bool { return h.tasks[why] != nil }

// Add holds a task back, to try again no sooner than until.
func (h *Hitches) Add(b *Board, t *Task, why reason.Reason, until time.Time) {
	if h.tasks == nil {
		h.tasks = map[reason.Reason]map[int64]bool{}
	}
	if !h.Has(why) {
		h.tasks[why] = map[int64]bool{}
	}
	h.tasks[why][t.ID] = true

	t.own().hitch = &hitch{why: why, retryAt: until}
	b.UpdateHeld(t)
}

// waitingFor returns the tasks that still wait for a fault, and forgets the others.
func (h *Hitches) waitingFor(b *Board, why reason.Reason) (tasks []*Task) {
	for id := range h.tasks[why] {
		if t := b.tasks.Get(id); t != nil && t.hitch != nil && t.hitch.why == why {
			tasks = append(tasks, t)
		} else {
			delete(h.tasks[why], id)
		}
	}
	if len(tasks) == 0 {
		delete(h.tasks, why)
	}
	return tasks
}

// Retry lets one task of each fault try again, if that is due. It returns when to call it next; zero for never.
func (h *Hitches) Retry(b *Board, now time.Time) (next time.Time) {
	if !now.Before(h.retryAt) {
		h.retryAt = now.Add(retryEvery)
		for why := range h.tasks {
			if first := firstDue(h.waitingFor(b, why), now); first != nil {
				letTry(b, first)
			}
		}
	}
	if !h.Any() {
		return time.Time{}
	}
	return h.retryAt
}

func firstDue(tasks []*Task, now time.Time) (first *Task) {
	for _, t := range tasks {
		due := t.hitch.holds() && !now.Before(t.hitch.retryAt)
		if due && (first == nil || compareTasks(t, first) < 0) {
			first = t
		}
	}
	return first
}

// Clear ends a task's hitch, and reports whether that lets others try.
func (h *Hitches) Clear(b *Board, t *Task) bool {
	if t.hitch == nil {
		return false
	}
	why := t.hitch.why
	t.own().hitch = nil

	others := h.waitingFor(b, why)
	for _, other := range others {
		letTry(b, other)
	}
	return len(others) > 0
}

func letTry(b *Board, t *Task) {
	t.hitch.mayTry = true
	b.UpdateHeld(t)
}
