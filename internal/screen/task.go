package screen

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"gpuqueue/dispatch"
	"gpuqueue/internal/params"
	"gpuqueue/internal/text"
)

// This file has what `status` and `top` both say of a task.

// Labels returns, for each task of a listing, what tells it from the others of its sweep.
func Labels(tasks []dispatch.TaskStatus) []params.Label {
	compared := make([]params.Task, len(tasks))
	for i, t := range tasks {
		compared[i] = params.Task{Command: t.Command, Variables: t.Params}
	}
	return params.Labels(compared)
}

// shortestCommand is the least room in which a cut command still says something.
const shortestCommand = 12

// Labelled fits a task's label and then its command, which must be safe to print, into w columns. The command gives way first.
func Labelled(label params.Label, command string, w int) string {
	words := text.Line(text.Clip(label.Full, 2000))
	if ansi.StringWidth(words) > w {
		words = text.Line(text.Clip(label.Short, 2000))
	}
	if words == "" {
		return Squeeze(command, w)
	}

	room := w - ansi.StringWidth(words) - columnGap
	if room < min(shortestCommand, ansi.StringWidth(command)) {
		return Squeeze(words, w)
	}
	return words + "  " + ansi.Truncate(command, room, "…")
}

// DateIfOld returns the day on which a task ended if that was over a day ago, and else "".
func DateIfOld(t *dispatch.TaskStatus, now time.Time) string {
	if t.Ended == nil || now.Sub(*t.Ended) < 24*time.Hour {
		return ""
	}
	return t.Ended.Local().Format(time.DateOnly)
}

// worthTelling is the shortest silence that is shown, in seconds. Any task has shorter ones between two lines.
const worthTelling = 3

// Going says how a running task is going, as "25%, about 4m left, silent for 30s", or is "".
func Going(t *dispatch.TaskStatus) string {
	var parts []string
	switch {
	case t.Progress != nil && t.WholeRun:
		parts = append(parts, percent(*t.Progress))
	case t.Progress != nil:
		parts = append(parts, "a bar at "+percent(*t.Progress))
	}
	if t.SecondsLeft != nil {
		parts = append(parts, "about "+seconds(*t.SecondsLeft)+" left")
	}
	if t.SilentSeconds != nil && *t.SilentSeconds >= worthTelling {
		parts = append(parts, "silent for "+seconds(*t.SilentSeconds))
	}
	return strings.Join(parts, ", ")
}

// percent rounds down, so that 100% means the end. The small term keeps 0.29 from becoming 28%.
func percent(fraction float64) string { return fmt.Sprintf("%d%%", int(100*fraction+1e-9)) }

func seconds(n int64) string { return text.Duration(time.Duration(n) * time.Second) }

// Join joins the parts that are not empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
