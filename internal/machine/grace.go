package machine

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// WithGrace tells torchrun of the grace, since it would kill its workers 30 s after a signal.
// The variable goes first, so that a value of the user's counts instead.
func WithGrace(environ []string, grace time.Duration) []string {
	timeout := fmt.Sprintf("TORCH_ELASTIC_SHUTDOWN_TIMEOUT=%.0f", math.Ceil(grace.Seconds()))
	return slices.Concat([]string{timeout}, environ)
}
