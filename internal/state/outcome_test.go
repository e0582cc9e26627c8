package state

import (
	"testing"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

func TestOutcomeOfAnAttempt(t *testing.T) {
	failed := Ending{State: Failed, Reason: reason.ExitStatus{Status: 1}}
	timedOut := Ending{State: Failed, Reason: reason.TimedOut{}}
	spent := ledger.Details{Failures: 1}
	cancelled := ledger.Details{LastAttempt: ledger.LastAttempt{Cancelled: true}}
	shared := ledger.Details{Failures: 1, LastAttempt: ledger.LastAttempt{Shared: true}}
	alone := shared
	alone.Alone = true

	for name, c := range map[string]struct {
		row    ledger.Details
		ending Ending
		want   State
		code   reason.Code
		again  bool
	}{
		"success":                    {ending: Ending{State: Done}, want: Done},
		"success despite a cancel":   {row: cancelled, ending: Ending{State: Done}, want: Done},
		"a time-out":                 {row: spent, ending: timedOut, want: Failed, code: reason.CodeTimedOut},
		"a failure with a retry":     {ending: failed, want: Failed, code: reason.CodeExitStatus, again: true},
		"the last failure":           {row: spent, ending: failed, want: Failed, code: reason.CodeExitStatus},
		"a failure after a cancel":   {row: cancelled, ending: failed, want: Cancelled, code: reason.CodeCancelled},
		"no result":                  {ending: Ending{State: Lost, Reason: reason.NoResult{}}, want: Lost, code: reason.CodeNoResult},
		"a reboot":                   {ending: Ending{State: Lost, Rebooted: true}, want: Lost, code: reason.CodeRebooted, again: true},
		"no begun mark":              {row: spent, ending: Ending{State: Waiting}, want: Waiting, again: true},
		"no begun mark and a reboot": {row: spent, ending: Ending{State: Waiting, Rebooted: true}, want: Lost, code: reason.CodeRebooted},
		"out of memory, sharing":     {row: shared, ending: failed, want: Failed, code: reason.CodeOutOfMemory, again: true},
		"out of memory once more":    {row: alone, ending: failed, want: Failed, code: reason.CodeExitStatus},
	} {
		c.ending.OutOfMemory = func() bool { return true }
		got := outcomeOf(&ledger.Task{Details: c.row}, chance{retries: 1}, c.ending)
		if got.State != c.want || got.Again != c.again || reason.CodeOf(got.Reason) != c.code {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
