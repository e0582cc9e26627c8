package screen

import (
	"fmt"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

// LiveLine is what a runner shows below its log. It shortens the counts where the width would else cut off what the queue waits for.
func LiveLine(p dispatch.Progress, now time.Time, width int) string {
	n := p.Counts
	waited := ""
	unfinished := n[dispatch.Running] + n[dispatch.Waiting]
	switch {
	case p.Reason == "" && unfinished == 0:
		p.Reason = "append a line to the file to start a task"
	case p.Next != nil && !p.Since.IsZero():
		waited = "waited " + text.Duration(now.Sub(p.Since)) + ": "
	}
	bad := n[dispatch.Failed] + n[dispatch.Lost]
	ended := n[dispatch.Done] + n[dispatch.Skipped] + bad
	long := dispatch.Summary(n)
	short := fmt.Sprintf("%d/%d", ended, ended+unfinished)
	if bad > 0 {
		short += fmt.Sprintf(", %d failed", bad)
	}
	if n[dispatch.Invalid] > 0 {
		short += fmt.Sprintf(", %d invalid", n[dispatch.Invalid])
	}
	if p.Left > 0 {
		long += ", about " + text.Duration(p.Left) + " left"
		short += ", " + text.Duration(p.Left) + " left"
	}
	if p.Reason != "" {
		long += " | " + waited + p.Reason
	}
	if p.Next != nil {
		short += " | " + waited + p.Next.Reason
	} else if p.Reason != "" {
		short += " | " + p.Reason
	}
	if len(long) > width {
		return short
	}
	return long
}
