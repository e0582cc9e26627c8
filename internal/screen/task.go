package screen

import (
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
