package tui

import (
	"fmt"

	"gpuqueue/dispatch"
	"gpuqueue/internal/reason"
)

// A taskKey is a key that does something to the chosen task.
type taskKey struct {
	key, label string
	fits       func(*dispatch.TaskStatus) bool
	otherwise  string // why it does not fit
	question   string // with the task's title, if it stops work and so asks first
	do         func(Source, int64) error
	done       string // with the task's title
}

func isRunning(t *dispatch.TaskStatus) bool { return t.State == dispatch.Running }
func isWaiting(t *dispatch.TaskStatus) bool { return t.State == dispatch.Waiting }
func isOnHold(t *dispatch.TaskStatus) bool  { return t.ReasonCode == string(reason.CodeOnHold) }
func hasEnded(t *dispatch.TaskStatus) bool  { return sectionOf(t) == ended }

// taskKeys are in the order of the last line. Of two with one key, the first that fits counts.
var taskKeys = []taskKey{
	{
		key: "c", label: "cancel", question: "Cancel %s?", do: Source.Cancel, done: "cancelled %s",
		fits: func(t *dispatch.TaskStatus) bool { return !hasEnded(t) }, otherwise: "there is nothing to cancel",
	},
	{
		key: "r", label: "retry", do: Source.Retry, done: "%s is queued again",
		fits: hasEnded, otherwise: "only a task that has ended can be retried",
	},
	{
		key: "w", label: "requeue", question: "Stop %s, to run again later?", do: Source.Requeue, done: "%s gives way, and will wait again",
		fits: isRunning, otherwise: "only a running task can give way",
	},
	{
		key: "b", label: "bump", do: Source.Bump, done: "%s is the next to start",
		fits: isWaiting, otherwise: "only a waiting task can be bumped",
	},
	{
		key: "B", label: "now", question: "Stop running tasks to start %s now?", do: Source.BumpNow, done: "%s starts as soon as it has room",
		fits: isWaiting, otherwise: "only a waiting task can be bumped",
	},
	{
		key: "h", label: "release", do: func(s Source, id int64) error { return s.Hold(id, false) }, done: "%s is released",
		fits: isOnHold,
	},
	{
		key: "h", label: "hold", do: func(s Source, id int64) error { return s.Hold(id, true) }, done: "%s is on hold",
		fits: func(t *dispatch.TaskStatus) bool { return isWaiting(t) && !isOnHold(t) }, otherwise: "only a waiting task can be held",
	},
}

// taskKeyFor returns what a key does to a task, or else something that it does to others. It returns nil for any other key.
func taskKeyFor(key string, t *dispatch.TaskStatus) (found *taskKey) {
	for i := range taskKeys {
		if k := &taskKeys[i]; k.key == key {
			found = k
			if k.fits(t) {
				break
			}
		}
	}
	return found
}

// labelsFor lists the keys that fit a task, which may be nil.
func labelsFor(t *dispatch.TaskStatus) (labels []string) {
	for _, k := range taskKeys {
		if t != nil && k.fits(t) {
			labels = append(labels, k.key+" "+k.label)
		}
	}
	return labels
}

// A step is a key with its task.
type step struct {
	*taskKey
	task *dispatch.TaskStatus
}

func (s step) action() action {
	return action{func(src Source) error { return s.do(src, *s.task.ID) }, fmt.Sprintf(s.done, title(s.task))}
}
