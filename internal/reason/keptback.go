package reason

import (
	"fmt"
	"strings"
)

// The codes of a task that its user keeps back. Their times are in words, as package when writes them.
const (
	CodeOnHold       Code = "on_hold"
	CodeBeforeBegin  Code = "before_begin"
	CodeOutsideHours Code = "outside_hours"
	CodeLimited      Code = "limited"
)

// OnHold says that a task has hold=yes.
type OnHold struct {
	Release string // what to type to let it go
}

func (OnHold) Code() Code { return CodeOnHold }

func (r OnHold) String() string { return "on hold; `" + r.Release + "` lets it go" }

// BeforeBegin says that a task's `begin` is yet to come.
type BeforeBegin struct {
	Until string
}

func (BeforeBegin) Code() Code { return CodeBeforeBegin }

func (r BeforeBegin) String() string { return "waits until " + r.Until + ", its `begin`" }

// OutsideHours says that --hours lets no task start now.
type OutsideHours struct {
	Hours string
	Until string
}

func (OutsideHours) Code() Code { return CodeOutsideHours }

func (r OutsideHours) String() string {
	return fmt.Sprintf("outside --hours %s until %s", r.Hours, r.Until)
}

// Limited says what `gpuqueue limit` has set.
type Limited struct {
	MaxPerUser *int
	Exclude    []string
	Until      string // "" for good
}

func (*Limited) Code() Code { return CodeLimited }

func (r *Limited) String() string {
	var flags []string
	if r.MaxPerUser != nil {
		flags = append(flags, fmt.Sprint("--max-per-user ", *r.MaxPerUser))
	}
	if len(r.Exclude) > 0 {
		flags = append(flags, "--exclude "+strings.Join(r.Exclude, ","))
	}
	until := r.Until
	if until == "" {
		until = "`gpuqueue limit --clear`"
	}
	return fmt.Sprintf("limited by %s until %s", strings.Join(flags, " "), until)
}

// Why a task gives way that the user's rules have caught up with.
var (
	HoursEnded  = GaveWay{Why: "it is preemptible, and --hours ended"}
	BeyondLimit = GaveWay{Why: "it was beyond `gpuqueue limit`"}
	Resubmitted = GaveWay{Why: "its job was taken back from Slurm, since its options changed"}
)
