//go:build real

package real

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
)

// A training run is pre-empted twice by a higher priority, saves each time, and exits with 0.
func TestAPreemptedRunEndsAsAnUndisturbedOne(t *testing.T) {
	gpuqueue := filepath.Join(t.TempDir(), "gpuqueue")
	if output, err := exec.Command("go", "build", "-o", gpuqueue, "gpuqueue").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	for _, signal := range []string{"TERM", "USR1"} {
		t.Run(signal, func(t *testing.T) {
			m := testgpu.New(t, 2)
			read := func(name string) string {
				data, _ := os.ReadFile(filepath.Join(m.Home, name))
				return string(data)
			}
			command := func(args ...string) *exec.Cmd {
				cmd := m.Command(gpuqueue, args...)
				cmd.Env = append(cmd.Env, "PATH="+os.Getenv("REAL_BIN")+":"+os.Getenv("PATH"), "GPUQUEUE_FILE=tasks.txt")
				return cmd
			}
			await := func(name string) {
				for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
					if _, err := os.Stat(filepath.Join(m.Home, name)); err == nil {
						return
					}
					if time.Now().After(deadline) {
						t.Fatalf("%s never came:\n%s", name, must(command("logs", "1").CombinedOutput()))
					}
				}
			}

			write(t, m.Home+"/train.py", string(must(os.ReadFile("testdata/train.py"))))
			write(t, m.Home+"/tasks.txt", fmt.Sprintf(`INTERRUPTED=1,2 torchrun --nproc_per_node 2 train.py disturbed %[1]s && echo finished >>ends #gq name=disturbed preemptible=yes signal=%[1]s
torchrun --nproc_per_node 2 train.py calm %[1]s #gq after=disturbed
`, signal))
			runner := command("--exit-when-empty", "--settle", "0s")
			var log strings.Builder
			runner.Stderr = &log
			if err := runner.Start(); err != nil {
				t.Fatal(err)
			}
			for attempt := 1; attempt <= 2; attempt++ {
				await(fmt.Sprint("disturbed.ready.", attempt))
				must(command("add", "--priority", "1", "--", "echo urgent >>ends").Output())
			}
			await("calm.result")
			if err := runner.Wait(); err != nil {
				t.Fatalf("%v:\n%s", err, &log)
			}

			output := string(must(command("logs", "1").Output()))
			t.Logf("%s\n%s", &log, read("disturbed.result"))
			for what, c := range map[string][2]string{
				"the result":  {read("disturbed.result"), read("calm.result")},
				"the ends":    {read("ends"), "urgent\nurgent\nfinished\n"},
				"the signals": {read("disturbed.signals"), fmt.Sprintf("1 SIG%[1]s\n1 SIG%[1]s\n2 SIG%[1]s\n2 SIG%[1]s\n", signal)},
			} {
				if c[0] != c[1] {
					t.Errorf("%s: got %q, want %q", what, c[0], c[1])
				}
			}
			if !strings.Contains(output, "rank 0 begins at step 20") {
				t.Errorf("it did not resume twice:\n%s", output)
			}
		})
	}
}
