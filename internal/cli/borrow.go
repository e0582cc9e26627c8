package cli

import (
	"errors"
	"fmt"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/setting"
	"gpuqueue/queue"
)

// applyCap brings --max-per-user under the machine's cap, and keeps --borrow within what the machine allows.
func (s *settings) applyCap(machine setting.Machine) {
	own := s.Limits.MaxPerUser
	if machine.Cap > 0 && (own == 0 || machine.Cap < own) {
		s.Limits.MaxPerUser = machine.Cap
	}

	borrowing := &s.Rules.Borrowing
	if !borrowing.On {
		return
	}
	if !s.flags.Changed("leave-free") {
		borrowing.LeaveFree = 1
	}
	if machine.AllowsBorrowing {
		return
	}
	borrowing.Most = machine.Cap
	if machine.GaveMaxPerUser {
		borrowing.Most = s.Limits.MaxPerUser
	}
}

func (s *settings) vetBorrowing() error {
	if s.Rules.Borrowing.On && s.backend == "slurm" {
		return errors.New("--borrow needs to see idle GPUs and who waits for them, which Slurm does not show; leave it out, or give --borrow=false")
	}
	return nil
}

// vainBorrowing says why --borrow has no effect, if it has none.
func (s *settings) vainBorrowing() string {
	switch borrowing := s.Rules.Borrowing; {
	case !borrowing.On:
	case s.Limits.MaxPerUser == 0:
		return "--borrow does nothing without a cap, since any idle GPU may be taken; set --max-per-user to your share"
	case borrowing.Most == s.Limits.MaxPerUser:
		return fmt.Sprintf("--borrow does nothing, since the cap of %d is from %s, which does not say `borrow: true`", borrowing.Most, machineConfig)
	}
	return ""
}

// preview is dispatch.Preview, but lets a preemptible task need more than the cap if it may borrow.
func (s *settings) preview(tasks []*queue.Task, dir string) []dispatch.TaskStatus {
	statuses := dispatch.Preview(tasks, s.DefaultGPUs, s.Limits, dir)
	if !s.Rules.Borrowing.On {
		return statuses
	}
	wider := s.Limits
	wider.MaxPerUser = s.Rules.Borrowing.Most
	preemptible := map[int]bool{} // by line
	for _, t := range tasks {
		preemptible[t.Line] = t.Preemptible
	}
	for i, borrowing := range dispatch.Preview(tasks, s.DefaultGPUs, wider, dir) {
		if preemptible[borrowing.Line] {
			statuses[i] = borrowing
		}
	}
	return statuses
}

// A waiterRecord is a colleague in line, as `gpus --json` and `status --json` print them. Fields may be added, never changed.
type waiterRecord struct {
	User  string    `json:"user"`
	GPUs  int       `json:"gpus"`
	Since time.Time `json:"since"`
}

func waiterRecords(waiters []gpustate.Waiter) []waiterRecord {
	records := []waiterRecord{}
	for _, w := range waiters {
		records = append(records, waiterRecord{w.User, w.Need, w.Since})
	}
	return records
}
