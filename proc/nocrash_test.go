//go:build !crashpoints

package proc

import (
	"os/exec"
	"strings"
	"testing"
)

// Supervisors are this binary, so the tests that kill them at each step need another build.
func TestWithCrashPoints(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "test", "-tags=crashpoints", "-vet=off", "-count=1", "-v", "-run=^TestKilled", ".").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "PASS: TestKilledAtEachStep") {
		t.Fatalf("%v\n%s", err, out)
	}
}
