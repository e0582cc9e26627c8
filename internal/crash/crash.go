//go:build crashpoints

package crash

import (
	"os"
	"syscall"
)

// At kills the process if $GPUQUEUE_CRASH_AT names this step.
func At(step string) {
	if os.Getenv("GPUQUEUE_CRASH_AT") == step {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
