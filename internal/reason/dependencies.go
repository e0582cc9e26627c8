package reason

import (
	"fmt"

	"gpuqueue/internal/text"
)

// The codes of a task that waits for other tasks, or is invalid or skipped because of them.
const (
	CodeBelowWait    Code = "below_wait"
	CodeAfterPending Code = "after_pending"
	CodeAfterInvalid Code = "after_invalid"
	CodeAfterUnknown Code = "after_unknown"
	CodeAfterCycle   Code = "after_cycle"
	CodeAfterFailed  Code = "after_failed"
)

// BelowWait says that tasks above a `wait` line have not ended.
type BelowWait struct {
	Line int
}

func (BelowWait) Code() Code { return CodeBelowWait }

func (r BelowWait) String() string {
	return fmt.Sprintf("waits for the tasks above the `wait` on line %d to end", r.Line)
}

// AfterPending says that tasks in a task's `after` have not ended.
type AfterPending struct {
	Ref    string // a name, a pattern, an id or a range of ids
	ByID   bool
	AnyEnd bool // they need not succeed
	Left   int
}

func (AfterPending) Code() Code { return CodeAfterPending }

func (r AfterPending) String() string {
	verb := "succeed"
	if r.AnyEnd {
		verb = "end"
	}
	if r.ByID {
		return fmt.Sprintf("waits for task %s to %s", r.Ref, verb)
	}
	return fmt.Sprintf("waits for %s to %s (%s to go)", r.Ref, verb, text.Count(r.Left, "task"))
}

// AfterInvalid says that a task in a task's `after` is invalid.
type AfterInvalid struct {
	Task int64
	Line int
}

func (AfterInvalid) Code() Code { return CodeAfterInvalid }

func (r AfterInvalid) String() string {
	return fmt.Sprintf("waits for task %d on line %d, which is invalid; mend that one", r.Task, r.Line)
}

// AfterUnknown says that a task's `after` names no task.
type AfterUnknown struct {
	Ref        string
	ByID       bool
	Suggestion string // as text.Suggest gives it
}

func (AfterUnknown) Code() Code { return CodeAfterUnknown }

func (r AfterUnknown) String() string {
	if r.ByID {
		return fmt.Sprintf("waits for task %s, which was deleted or is not queued yet", r.Ref)
	}
	return fmt.Sprintf("waits for %q, but no task has that name yet%s", r.Ref, r.Suggestion)
}

// AfterCycle says that a task waits for itself.
type AfterCycle struct {
	Ref    string
	AnyEnd bool // it is in `after-any`
}

func (AfterCycle) Code() Code { return CodeAfterCycle }

func (r AfterCycle) String() string {
	return fmt.Sprintf("%s makes a cycle, in which the task waits for itself; remove one of the dependencies", AfterOption(r.Ref, r.AnyEnd))
}

// AfterOption writes the option by which a task waits for ref.
func AfterOption(ref string, anyEnd bool) string {
	if anyEnd {
		return "after-any=" + ref
	}
	return "after=" + ref
}

// AfterFailed says that a task in a task's `after` did not succeed.
type AfterFailed struct {
	Task  int64
	State string
}

func (AfterFailed) Code() Code { return CodeAfterFailed }

func (r AfterFailed) String() string {
	return fmt.Sprintf("it needs task %d, which ended as %s; `gpuqueue retry %[1]d` revives both", r.Task, r.State)
}
