package state

import (
	"time"

	"gpuqueue/internal/reason"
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
	why     reason.Reason
	mayTry  bool      // the task is offered to the planner again
	retryAt time.Time // the earliest time for that
}

func (h *hitch) holds() bool { return h != nil && !h.mayTry }

// reason is what a status shows, or nil.
func (h *hitch) reason() reason.Reason {
	if !h.holds() {
		return nil
	}
	return h.why
}

// hitches lists the tasks that wait for each fault. One full disk may hold
// thousands, so one at a time tries again, and its success frees them all.
type hitches struct {
	tasks   map[reason.Reason]map[int64]bool
	retryAt time.Time
}

func (h *hitches) any() bool { return len(h.tasks) > 0 }

func (h *hitches) has(why reason.Reason) bool { return h.tasks[why] != nil }

func (h *hitches) add(b *board, t *Task, why reason.Reason, until time.Time) {
	if h.tasks == nil {
		h.tasks = map[reason.Reason]map[int64]bool{}
	}
	if !h.has(why) {
		h.tasks[why] = map[int64]bool{}
	}
	h.tasks[why][t.ID] = true

	t.own().hitch = &hitch{why: why, retryAt: until}
	b.updateHeld(t)
}

// waitingFor returns the tasks that still wait for a fault, and forgets the others.
func (h *hitches) waitingFor(b *board, why reason.Reason) (tasks []*Task) {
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

func (h *hitches) retry(b *board, now time.Time) (next time.Time) {
	if !now.Before(h.retryAt) {
		h.retryAt = now.Add(retryEvery)
		for why := range h.tasks {
			if first := firstDue(h.waitingFor(b, why), now); first != nil {
				letTry(b, first)
			}
		}
	}
	if !h.any() {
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

// clear ends a task's hitch, and reports whether that lets others try.
func (h *hitches) clear(b *board, t *Task) bool {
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

func letTry(b *board, t *Task) {
	t.hitch.mayTry = true
	b.updateHeld(t)
}
