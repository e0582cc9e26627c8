package reason

import (
	"fmt"

	"gpuqueue/internal/text"
)

// The codes that tell of a bad card.
const (
	CodeHardwareError Code = "hardware_error"
	CodeSetAside      Code = "set_aside"
)

// HardwareError says that an attempt failed, and its output ends with an error that only a card can cause.
type HardwareError struct {
	Error    string
	GPUs     []int
	Repeated bool // it has done so on other cards before
}

func (*HardwareError) Code() Code { return CodeHardwareError }

func (r *HardwareError) String() string {
	s := fmt.Sprintf("hardware error on GPU %s (%s)", text.Ints(r.GPUs), r.Error)
	if r.Repeated {
		s += "; it failed that way on another card too, so neither is blamed"
	}
	return s
}

// A BadCard is why a queue has set a card aside.
type BadCard struct {
	Task     int64
	Hardware string // the error of that task, or "" after failures in a row
	Failures int
	Among    int // how many cards share the blame
}

// String reads well after a count, and after "GPU 1 is".
func (c BadCard) String() string {
	switch {
	case c.Hardware == "":
		return fmt.Sprintf("set aside (%s in a row failed on it while their like succeeded elsewhere)", text.Count(c.Failures, "task"))
	case c.Among > 1:
		return fmt.Sprintf("set aside (task %d had a hardware error on one of its %d GPUs: %s)", c.Task, c.Among, c.Hardware)
	}
	return fmt.Sprintf("set aside (task %d had a hardware error on it: %s)", c.Task, c.Hardware)
}

// SetAside says that the queue starts nothing on a card.
type SetAside struct {
	GPU int
	Why BadCard
}

func (SetAside) Code() Code { return CodeSetAside }

func (r SetAside) String() string {
	return fmt.Sprintf("GPU %d is %s; `gpuqueue resume` takes it back", r.GPU, r.Why)
}

// NeedsRecovery says that the driver has asked for a card's recovery.
type NeedsRecovery struct {
	GPU    int
	Action string
}

func (NeedsRecovery) Code() Code { return CodeSetAside }

func (r NeedsRecovery) String() string {
	return fmt.Sprintf("GPU %d is set aside (the driver says that it needs %s); tell the machine's administrator, and it comes back by itself after that", r.GPU, r.Action)
}

// Stranded says that a task cannot do without a card that is set aside.
type Stranded struct {
	Card SetAside // one that would suit it
}

func (Stranded) Code() Code { return CodeSetAside }

func (r Stranded) String() string {
	return "paused, since too few good GPUs suit it: " + r.Card.String()
}
