package queue

import (
	"slices"
	"time"

	"gpuqueue/internal/task"
)

// reread is read for text whose lines may have been read before.
//
// A batch script on a mount that hangs makes its line one invalid task. But if
// the script has an array, the line was several tasks, and some may have
// started. They would be forgotten, and run again once the script answers. So
// reread waits for the script, unless its line is known to be that one task.
func (d *document) reread(text string, earlier ...[]mark) ([]*entry, error) {
	for {
		entries, err := d.read(text, 1, earlier...)
		if err != nil {
			return nil, err
		}
		t := firstUnread(entries, earlier)
		if t == nil {
			return entries, nil
		}
		for !t.Mended() {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// firstUnread returns a task whose script has not answered and that no earlier mark stands for, or nil.
func firstUnread(entries []*entry, earlier [][]mark) *Task {
	for _, e := range entries {
		for i, t := range e.tasks {
			holds := func(marks []mark) bool {
				return slices.ContainsFunc(marks, func(m mark) bool { return m.exact == e.marks[i].exact })
			}
			if t.Mended != nil && task.DetailsOf(t).Unread && !slices.ContainsFunc(earlier, holds) {
				return t
			}
		}
	}
	return nil
}
