package screen

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

// InLine says which colleagues wait, as "in line: ana for 2 GPUs (5m)", or "" if none does.
func InLine(waiters []gpustate.Waiter, now time.Time) string {
	if len(waiters) == 0 {
		return ""
	}
	parts := make([]string, len(waiters))
	for i, w := range waiters {
		waited := max(now.Sub(w.Since), 0).Truncate(time.Second)
		parts[i] = fmt.Sprintf("%s for %s (%s)", cmp.Or(text.Line(w.User), "unknown user"), text.Count(w.Need, "GPU"), text.Duration(waited))
	}
	return "in line: " + strings.Join(parts, ", ")
}
