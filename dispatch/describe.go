package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/text"
)

// A View says how much of a queue a Status shows. Zero means no limit, and a negative number none.
type View struct {
	Waiting int // the next to start, and as many invalid ones
	Ended   int // the last to end, and as many of those that failed or were lost
}

// status describes the queue. reasons returns Plan's, and is nil without a runner.
func (e *engine) status(s Selection, view View, reasons func() map[int64]string) (Status, error) {
	now := time.Now()
	status := Status{File: e.shown, Paused: e.paused(), Counts: e.countAll(), Tasks: []TaskStatus{}}
	saving, incomplete := e.file.Unsettled()
	status.Reading = saving || incomplete || e.unwritable != nil && !e.guest // such a runner reads nothing
	if view.Waiting >= 0 {
		status.Left = plan.TimeLeft(e.input(now)).Round(time.Second)
		status.Tasks = e.describe(status.Tasks, s, view.Waiting, reasons)
	}
	rows, err := e.endedRows(s, view.Ended)
	for _, row := range rows {
		status.Tasks = append(status.Tasks, statusOfRow(row))
	}
	slices.SortFunc(status.Tasks, func(a, b TaskStatus) int { return cmp.Compare(*a.ID, *b.ID) })
	return status, err
}

// endedRows costs the same however long the history, if there is a limit.
func (e *engine) endedRows(s Selection, limit int) ([]*ledger.Task, error) {
	if limit < 0 {
		return nil, nil
	} else if limit == 0 {
		return e.finished(s, ledger.Query{})
	}
	var rows []*ledger.Task
	for _, state := range States() {
		if len(s.States) > 0 && !slices.Contains(s.States, state) {
			continue
		}
		one := s
		one.States = []State{state}
		found, err := e.finished(one, ledger.Query{Latest: limit})
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	slices.SortFunc(rows, func(a, b *ledger.Task) int { return cmp.Or(b.Ended.Compare(a.Ended), cmp.Compare(b.ID, a.ID)) })
	var shown []*ledger.Task
	failures := 0
	for i, row := range rows {
		failed := (row.State == string(Failed) || row.State == string(Lost)) && row.Run == e.memory.Run
		if failed {
			failures++
		}
		if i < limit || failed && failures <= limit {
			shown = append(shown, row)
		}
	}
	return shown, nil
}

// describe appends the unfinished tasks, each with the reason why it waits.
func (e *engine) describe(list []TaskStatus, s Selection, limit int, reasons func() map[int64]string) []TaskStatus {
	general := e.paused()
	var planned map[int64]string
	if saving, _ := e.file.Unsettled(); saving && general == "" {
		general = "the file is being saved"
	} else if general == "" && reasons == nil {
		general = e.unattended
	} else if general == "" && e.board.ready() {
		planned = reasons()
	}
	held, shown := holdups{board: &e.board, known: map[*gate]string{}}, map[State]int{}
	place := 0
	for _, t := range e.unfinished(s) {
		if t.running == nil {
			if shown[t.state()]++; limit > 0 && shown[t.state()] > limit {
				continue
			}
		}
		status := TaskStatus{ID: &t.def.ID, Name: t.Name, Command: t.def.Command, Line: t.def.Line, WantGPUs: t.Need, GPUs: []int{}}
		if t.row != nil {
			status = statusOfRow(t.row)
		}
		if dir := e.memory.dirOf(t.ID); status.Dir == "" && dir != "" {
			status.Dir = t.def.WorkDir(dir)
		}
		status.State, status.Warnings = t.state(), t.def.Warnings
		switch {
		case t.problem != "":
			status.Reason = t.problem
		case t.running != nil && t.row.Cancelled:
			status.Reason = t.stopping()
		case t.running != nil:
			status.Reason = cmp.Or(t.running.elsewhere, t.running.pending)
		default:
			status.Reason = cmp.Or(held.reason(t), general, t.hitch.why(), planned[t.ID], "about to start")
		}
		if status.State == Waiting {
			status.Started = nil
			place++
			status.Place = place
		}
		list = append(list, status)
	}
	return list
}

// holdups words what, other than GPUs, keeps tasks back. Thousands may wait at one gate.
type holdups struct {
	*board
	known map[*gate]string
	names []string
}

// reason returns "" for a task that nothing but GPUs keeps back.
func (h *holdups) reason(t *task) string {
	if i := slices.IndexFunc(t.gates, t.stoppedAt); i >= 0 {
		g := t.gates[i]
		if h.known[g] == "" {
			h.known[g] = h.gateReason(g)
		}
		return h.known[g]
	}
	// Only a runner passes a `wait`, so a guest may find stages with nothing left.
	for _, s := range h.stages {
		if !t.Held || s == t.stage {
			break
		} else if s.left > 0 {
			return fmt.Sprintf("waits for the tasks above the `wait` on line %d to end", s.wait.Line)
		}
	}
	return ""
}

func (h *holdups) gateReason(g *gate) string {
	if i := slices.IndexFunc(g.members, func(m *task) bool { return m.problem != "" && h.tasks[m.ID] == m }); i >= 0 {
		return fmt.Sprintf("waits for task %d on line %d, which is invalid; mend that one", g.members[i].ID, g.members[i].def.Line)
	}
	switch {
	case g.pending > 0 && g.to != 0:
		return fmt.Sprintf("waits for task %s to succeed", g.ref)
	case g.pending > 0:
		return fmt.Sprintf("waits for %s to succeed (%s to go)", g.ref, text.Count(g.pending, "task"))
	case g.to != 0:
		return fmt.Sprintf("waits for task %s, which was deleted or is not queued yet", g.ref)
	}
	reason := fmt.Sprintf("waits for %q, but no task has that name yet", g.ref)
	if len(h.known) > 100 {
		return reason // a suggestion compares it with every name
	}
	if h.names == nil {
		h.names = h.board.names()
	}
	return reason + text.Suggest(g.ref, h.names)
}

func statusOfRow(row *ledger.Task) TaskStatus {
	when := func(t time.Time) *time.Time {
		if t.IsZero() {
			return nil
		}
		return &t
	}
	id := row.ID
	status := TaskStatus{
		ID: &id, Name: row.Name, Command: row.Command, Line: row.Line, State: State(row.State), Reason: row.Reason,
		WantGPUs: row.WantGPUs, GPUs: append([]int{}, row.GPUs...), ExitCode: row.ExitCode, Attempts: row.Attempts,
		Dir: row.Dir, Log: row.Log, Started: when(row.Started), Ended: when(row.Ended), Commit: row.Commit,
	}
	if peak := row.PeakVRAM / text.MiB; peak > 0 {
		status.PeakVRAMMiB = &peak
	}
	return status
}

// attempts returns every attempt, those under way too.
func (e *engine) attempts() ([]Attempt, error) {
	rows, err := e.ledger.Attempts()
	var attempts []Attempt
	for _, a := range rows {
		attempts = append(attempts, Attempt{Task: a.Task, Number: a.Number, State: State(a.State), GPUs: a.GPUs, Count: a.Count, Started: a.Started, Ended: a.Ended})
	}
	for _, t := range e.unfinished(Selection{States: []State{Running}}) {
		attempts = append(attempts, Attempt{Task: t.ID, Number: t.row.Attempts, State: Running, GPUs: t.row.GPUs, Count: t.row.Count, Started: t.row.Started})
	}
	return attempts, err
}
