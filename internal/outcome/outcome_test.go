package outcome

import (
	"testing"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

func TestOutcomeOfAnAttempt(t *testing.T) {
	failed := Ending{State: board.Failed, Reason: reason.ExitStatus{Status: 1}}
	timedOut := Ending{State: board.Failed, Reason: reason.TimedOut{}}
	spent := ledger.Details{Failures: 1}
	cancelled := ledger.Details{LastAttempt: ledger.LastAttempt{Cancelled: true}}
	shared := ledger.Details{Failures: 1, LastAttempt: ledger.LastAttempt{Shared: true}}
	alone := shared
	alone.Alone = true

	for name, c := range map[string]struct {
		row    ledger.Details
		ending Ending
		want   board.State
		code   reason.Code
		again  bool
	}{
		"success":                    {ending: Ending{State: board.Done}, want: board.Done},
		"success despite a cancel":   {row: cancelled, ending: Ending{State: board.Done}, want: board.Done},
		"a time-out":                 {row: spent, ending: timedOut, want: board.Failed, code: reason.CodeTimedOut},
		"a failure with a retry":     {ending: failed, want: board.Failed, code: reason.CodeExitStatus, again: true},
		"the last failure":           {row: spent, ending: failed, want: board.Failed, code: reason.CodeExitStatus},
		"a failure after a cancel":   {row: cancelled, ending: failed, want: board.Cancelled, code: reason.CodeCancelled},
		"no result":                  {ending: Ending{State: board.Lost, Reason: reason.NoResult{}}, want: board.Lost, code: reason.CodeNoResult},
		"a reboot":                   {ending: Ending{State: board.Lost, Rebooted: true}, want: board.Lost, code: reason.CodeRebooted, again: true},
		"no begun mark":              {row: spent, ending: Ending{State: board.Waiting}, want: board.Waiting, again: true},
		"no begun mark and a reboot": {row: spent, ending: Ending{State: board.Waiting, Rebooted: true}, want: board.Lost, code: reason.CodeRebooted},
		"out of memory, sharing":     {row: shared, ending: failed, want: board.Failed, code: reason.CodeOutOfMemory, again: true},
		"out of memory once more":    {row: alone, ending: failed, want: board.Failed, code: reason.CodeExitStatus},
	} {
		c.ending.OutOfMemory = func() bool { return true }
		got := Of(&ledger.Task{Details: c.row}, Chance{Retries: 1}, c.ending)
		if got.State != c.want || got.Again != c.again || reason.CodeOf(got.Reason) != c.code {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
