package slurm

import (
	"os"
	"strings"
	"testing"

	"gpuqueue/dispatch"
)

// These endings take minutes, cgroups or a second host to bring about.
func TestJudge(t *testing.T) {
	killed, term := &result{how: "exit", code: 137}, &result{how: "signal", code: 143}
	said := func(line string) []string { return []string{"slurmstepd: error: " + line} }
	for name, c := range map[string]struct {
		evidence
		phase dispatch.Phase
		words string
	}{
		"time limit":            {evidence{result: term, said: said("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***")}, dispatch.JobFailed, "timed out"},
		"clean exit at the end": {evidence{result: &result{how: "signal"}, over: true, row: &row{state: "TIMEOUT"}}, dispatch.JobFailed, "TIMEOUT"},
		"killed, cause unknown": {evidence{result: killed, row: &row{state: "COMPLETING"}}, dispatch.JobRunning, ""},
		"out of memory":         {evidence{result: killed, over: true, row: &row{state: "OUT_OF_MEMORY"}}, dispatch.JobFailed, "host memory"},
		"the same, forgotten":   {evidence{result: killed, over: true, said: said("Detected 1 oom-kill event(s) in StepId=7.batch.")}, dispatch.JobFailed, "host memory"},
		"node failure":          {evidence{over: true, row: &row{state: "NODE_FAIL"}}, dispatch.JobFailed, "NODE_FAIL"},
		"requeued":              {evidence{result: term, said: said("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO JOB REQUEUE ***")}, dispatch.JobFailed, "REQUEUE"},
		"scancel in 25.05":      {evidence{result: term, said: said("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE to SIGNAL Terminated ***")}, dispatch.JobCancelled, "cancelled"},
		"the same in capitals":  {evidence{result: term, said: said("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO SIGNAL Terminated ***")}, dispatch.JobCancelled, "cancelled"},
		"result still cached":   {evidence{over: true}, dispatch.JobRunning, ""},
		"result never came":     {evidence{over: true, overdue: true}, dispatch.JobLost, "no result"},
		"failed before it":      {evidence{result: &result{how: "exit", code: 3}, stopped: true}, dispatch.JobExited, ""},
		"saved on the stop":     {evidence{result: &result{how: "signal"}, stopped: true}, dispatch.JobCancelled, ""},
		"done before the stop":  {evidence{result: &result{how: "exit"}, stopped: true}, dispatch.JobExited, ""},
	} {
		c.mark = &mark{}
		if got := c.update(); got.Phase != c.phase || !strings.Contains(got.Reason, c.words) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestStrangeListingIsNotAnEmptyOne(t *testing.T) {
	if rows, err := parseRows("JOBID PARTITION NAME\n"); err == nil {
		t.Errorf("got %v", rows)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	f := folder(t.TempDir())
	check(t, os.Symlink("2 job", f.path(markFile)))
	check(t, f.write(resultFile, "2 exit 0 0\n"))
	_, err1 := f.readMark()
	_, err2 := f.readResult()
	for _, err := range []error{err1, err2} {
		if err == nil || !strings.Contains(err.Error(), "newer gpuqueue") {
			t.Errorf("got %v", err)
		}
	}
}
