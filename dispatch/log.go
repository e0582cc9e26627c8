package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// tell logs something about a line of the file, or about the whole of it.
func (e *engine) tell(warning bool, line int, message string) {
	place, event := e.shown, e.log.Info()
	if line > 0 {
		place += ":" + strconv.Itoa(line)
	}
	if warning {
		event = e.log.Warn()
	}
	event.Msg(text.Line(place + ": " + text.Clip(message, 1000)))
}

func (e *engine) logEnd(t *task) {
	row := t.row
	took := text.Duration(row.Ended.Sub(row.Started))
	switch State(row.State) {
	case Done:
		e.log.Info().Msgf("%s done in %s", t.label(), took)
	case Failed, Lost:
		e.log.Error().Msgf("%s %s after %s: %s%s", t.label(), row.State, took, text.Line(row.Reason), aboutLog(row))
	default:
		e.log.Info().Msgf("%s %s: %s", t.label(), howEnded(row), text.Clip(text.Line(row.Command), 200))
	}
}

// aboutLog points to a failed task's output, and quotes its last line.
func aboutLog(row *ledger.Task) string {
	if row.Log == "" {
		return ""
	}
	about := "; its log is " + text.Line(row.Log)
	if last := tail(cmp.Or(row.ErrLog, row.Log), 1); len(last) == 1 && strings.TrimSpace(last[0]) != "" && !strings.HasPrefix(last[0], attemptRule) {
		about += ", and ends: " + text.Clip(text.Line(last[0]), 200)
	}
	return about
}

func howEnded(row *ledger.Task) string {
	if strings.HasPrefix(row.Reason, row.State) {
		return text.Line(row.Reason)
	}
	return fmt.Sprintf("%s (%s)", row.State, text.Line(row.Reason))
}

// logEach is the most tasks that get a line each when one thing happens to them all.
const logEach = 10

// logEnds logs tasks that have ended together, and for the same reason.
func (e *engine) logEnds(tasks []*task) {
	if len(tasks) > logEach {
		e.log.Info().Msgf("%d tasks %s: %s", len(tasks), howEnded(tasks[0].row), idSpans(tasks))
		return
	}
	for _, t := range tasks {
		e.logEnd(t)
	}
}

// idSpans writes the ids of tasks as "3-5,9".
func idSpans(tasks []*task) string {
	ids := make([]int64, len(tasks))
	for i, t := range tasks {
		ids[i] = t.ID
	}
	return text.Clip(text.Ranges(ids), 200)
}

func (t *task) label() string {
	if t.Name == "" {
		return fmt.Sprintf("task %d", t.ID)
	}
	return fmt.Sprintf("task %d (%s)", t.ID, text.Line(t.Name))
}

func (e *engine) emit(kind string, t *task, message string) {
	if e.onEvent == nil {
		return
	}
	event := Event{Kind: kind, Message: message}
	if t != nil {
		status := statusOfRow(t.row)
		event.Task = &status
	}
	e.onEvent(event)
}

// first reports whether a warning is new to this run.
func (r *Runner) first(message string) bool {
	if r.said[message] {
		return false
	}
	if len(r.said) > 10_000 {
		clear(r.said)
	}
	r.said[message] = true
	return true
}

func (r *Runner) sayOnce(message string) {
	if r.first(message) {
		r.log.Warn().Msg(text.Line(message))
	}
}

// warn logs the warnings of new tasks, a batch in each step so that no start waits for a long list.
func (r *Runner) warn() {
	n := min(len(r.unwarned), 200)
	missing := r.missingPrograms(r.unwarned[:n])
	for i, t := range r.unwarned[:n] {
		warnings := t.def.Warnings
		if i < len(missing) && missing[i] != "" {
			warnings = append(slices.Clone(warnings), missing[i])
		}
		for _, warning := range warnings {
			if r.first(warning) {
				r.tell(true, t.def.Line, warning)
			}
		}
	}
	clear(r.unwarned[:n])
	r.unwarned = r.unwarned[n:]
}

// missingPrograms returns a warning or "" for each task, or nothing while a directory or PATH hangs.
func (r *Runner) missingPrograms(tasks []*task) []string {
	if len(tasks) == 0 || r.machine == nil {
		return nil
	}
	// The search may outlast this call, so it gets copies.
	defs := make([]queue.Task, len(tasks))
	dirs := make([]string, len(tasks))
	for i, t := range tasks {
		defs[i] = *t.def
		dirs[i] = r.memory.dirOf(t.ID)
	}
	warnings, _ := aside.Do("the search for programs", func() ([]string, error) {
		warnings := make([]string, len(defs))
		for i := range defs {
			warnings[i] = defs[i].Missing(dirs[i])
		}
		return warnings, nil
	})
	return warnings
}
