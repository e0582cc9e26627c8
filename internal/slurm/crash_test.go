//go:build crashpoints

package slurm

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/dev/testslurm"
)

type doomedRunner struct {
	Dir string
	Job dispatch.Job
}

func TestKilledAtEachStep(t *testing.T) {
	if spec := os.Getenv("DOOMED_RUNNER"); spec != "" {
		var r doomedRunner
		check(t, json.Unmarshal([]byte(spec), &r))
		backend, err := New(Config{Dir: r.Dir, Environ: r.Job.Environ})
		check(t, err)
		backend.Start(r.Job)
		time.Sleep(time.Minute) // until the crash point
		return
	}
	slurm := testslurm.Start(t, 1)
	for step, submitted := range map[string]bool{
		"slurm-start": false, "slurm-written": false, "slurm-prepared": false,
		"slurm-sending": true, "slurm-sent": true, "slurm-answered": true,
	} {
		t.Run(step, func(t *testing.T) {
			u := newUser(t, slurm)
			spec, err := json.Marshal(doomedRunner{u.cfg.Dir, u.job("a", 1, "echo ran >>ran")})
			check(t, err)
			runner := exec.Command(os.Args[0], "-test.run=^TestKilledAtEachStep$")
			runner.Env = append(os.Environ(), "DOOMED_RUNNER="+string(spec), "GPUQUEUE_CRASH_AT="+step)
			if out, err := runner.CombinedOutput(); runner.ProcessState.Exited() {
				t.Fatalf("the runner was not killed: %v\n%s", err, out)
			}
			u.restart().Adopt(dispatch.Job{Token: "a"})
			want := ""
			if submitted {
				u.exits("a", 0)
				want = "ran\n"
			} else {
				u.await("a", dispatch.JobUnbegun, "")
			}
			u.until("an empty cluster", func() bool { return slurm.Run("squeue", "-h") == "" })
			if got := u.read("ran"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
