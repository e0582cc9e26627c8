package show

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/results"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/text"
)

// Text tells of the task for people. It leaves out what is not known, and cuts nothing.
func (t *Task) Text(s screen.Screen, now time.Time) string {
	var out strings.Builder
	tell := func(subject string, lines ...string) {
		for _, line := range lines {
			if line != "" {
				out.WriteString(s.Hang(fmt.Sprintf("%-10s", subject), text.Line(line)) + "\n")
				subject = ""
			}
		}
	}

	tell("task", t.title())
	tell("state", t.standing())
	tell("command", strings.Split(t.Command, "\n")...)
	if t.AsRun != t.Command {
		tell("as run", strings.Split(t.AsRun, "\n")...)
	}
	tell("params", t.Params.String())
	tell("options", t.Options.String())
	tell("learned", t.Learned)
	tell("dir", t.Dir)
	tell("set-up", strings.Split(strings.Join(t.Setup, "\n"), "\n")...)
	tell("env", t.Env...)
	tell("python", t.pythonWords())
	tell("code", t.codeWords())
	tell("log", t.Log, t.stored.ErrLog)
	tell("warning", t.Warnings...)
	tell("metrics", t.metricLines()...)
	for _, a := range t.History {
		tell(fmt.Sprint("attempt ", a.Number, " "), a.lines(now)...)
	}
	return out.String()
}

func (t *Task) title() string {
	if t.Name == "" {
		return fmt.Sprint(*t.ID)
	}
	return fmt.Sprintf("%d (%s)", *t.ID, t.Name)
}

func (t *Task) standing() string {
	switch {
	case t.State == dispatch.Invalid:
		return fmt.Sprintf("%s: line %d: %s", t.State, t.Line, t.Reason)
	case t.Reason == "" || t.Reason == string(t.State):
		return string(t.State)
	}
	return string(t.State) + ": " + t.Reason
}

func (t *Task) pythonWords() string {
	if t.Python == "" {
		return ""
	}
	from := "from the runner"
	if t.ownPython {
		from = "from its env"
	}
	if len(t.Setup) > 0 {
		from += ", unless its set-up chose another"
	}
	return t.Python + " (" + from + ")"
}

func (t *Task) codeWords() string {
	switch {
	case t.Code == "" && t.Commit == "":
		return ""
	case t.Code == "":
		return fmt.Sprintf("commit %.12s; whether it had changes is not known", t.Commit)
	case t.Commit == "":
		return fmt.Sprintf("%.12s, from before the first commit", t.Code)
	case *t.Dirty:
		return fmt.Sprintf("%.12s: commit %.12s, with changes that --diff shows", t.Code, t.Commit)
	}
	return fmt.Sprintf("%.12s: commit %.12s, unchanged", t.Code, t.Commit)
}

// metricLines gives each metric, and below it the line of the log that it was read from.
func (t *Task) metricLines() (lines []string) {
	for i, m := range t.metrics {
		lines = append(lines, m.Name+" = "+results.Number(m.Value, 15))
		// Metrics that stand in one line share it.
		if i+1 == len(t.metrics) || t.metrics[i+1].Line != m.Line {
			lines = append(lines, "└ "+m.Line)
		}
	}
	return lines
}

func (a Attempt) lines(now time.Time) []string {
	outcome := strings.ReplaceAll(a.State, "_", " ")
	if a.Reason != "" && a.Reason != a.State {
		outcome += ": " + a.Reason
	}
	when := fmt.Sprintf("from %s, for %s", a.Started.Local().Format(time.DateTime), text.Duration(cmp.Or(a.Ended, &now).Sub(a.Started)))

	var where []string
	if a.Host != "" {
		where = append(where, "on "+a.Host)
	}
	if len(a.GPUs) > 0 {
		gpus := "GPU " + text.Ints(a.GPUs)
		if models := slices.Compact(slices.Clone(a.Models)); len(models) > 0 {
			gpus += " (" + strings.Join(models, ", ") + ")"
		}
		where = append(where, gpus)
	}
	if a.PeakVRAMMiB != nil {
		where = append(where, "at most "+text.Size(*a.PeakVRAMMiB*text.MiB))
	}
	return []string{outcome, when, strings.Join(where, ", ")}
}
