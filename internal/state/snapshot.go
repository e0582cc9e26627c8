package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/task"
	"gpuqueue/queue"
)

// A Snapshot is a queue at one moment. No later change affects it, so any goroutine may read it.
type Snapshot struct {
	Obstacle reason.Reason   // why nothing starts; nil if tasks may
	SetAside []reason.Reason // one for each bad card
	Limited  []reason.Reason // --hours and `gpuqueue limit`, while they hold
	Reading  bool            // some of the file is not yet whole, and may bring more tasks
	Counts   map[State]int   // unfinished tasks, and those that ended in this run
	Left     time.Duration   // expected until the queue is empty; 0 if unknown
	Tasks    []TaskView      // by id
}

// A TaskView is one task at one moment.
type TaskView struct {
	ID       int64
	Name     string
	Command  string
	Line     int
	State    State
	Reason   reason.Reason // why it waits or how it ended, or nil
	Need     int
	Dir      string
	Warnings []string
	Place    int           // among the waiting tasks shown; 1 is the next to start
	Stored   *ledger.Task  // nil while it is only in the file
	Source   ledger.Source // the code of its last attempt, or of its snapshot
	Params   task.ParamList
	Learned  string // of its kind, if it has vram=auto
}

// ViewOfRow shows a task as the ledger has it. The row must not change afterwards.
func ViewOfRow(row *ledger.Task) TaskView {
	view := TaskView{ID: row.ID, Name: row.Name, Command: row.Command, Line: row.Line, State: State(row.State), Need: row.WantGPUs, Dir: row.Dir, Stored: row}
	view.Source = row.Source
	view.Params = row.Params
	view.Warnings = slices.Concat(row.Warnings, row.Notes, strayWarnings(row))
	if row.Reason != "" {
		view.Reason = reason.Stored{Kind: reason.Code(row.ReasonCode), Words: row.Reason}
	}
	return view
}

// strayWarnings tells of the GPUs that a task's last attempt took without being given them. row may be nil.
func strayWarnings(row *ledger.Task) (warnings []string) {
	if row == nil {
		return nil
	}
	for _, gpu := range row.GPUs[len(row.GPUs)-len(row.Taken):] {
		warnings = append(warnings, fmt.Sprintf("it used GPU %d, which was idle but not its own; look for where it sets CUDA_VISIBLE_DEVICES", gpu))
	}
	return warnings
}

// View shows a task without saying why it waits, which only a Snapshot can.
func (t *Task) View() TaskView {
	if t.row != nil {
		return ViewOfRow(new(*t.row))
	}
	return TaskView{ID: t.ID, Name: t.Name, Command: t.Def.Command, Line: t.Def.Line, State: t.State(), Reason: t.problem, Need: t.Need, Params: task.ParamsOf(t.Def)}
}

// A Look says what a Snapshot is to show.
type Look struct {
	Selection Selection
	// How many tasks to show. Zero means no limit, and a negative number none.
	Waiting int // the next to start, and as many invalid ones
	Ended   int // the last to end, and as many of those that failed or were lost

	// Plan returns the planner's reasons. Where no runner can ask it, Unattended is each task's reason.
	Plan       func() map[int64]reason.Reason
	Unattended reason.Reason
}

// At takes a snapshot of a queue, and changes nothing.
func (l Look) At(q *Queue, now time.Time) (Snapshot, error) {
	sketch, err := l.Sketch(q, now)
	return sketch.Finish(), err
}

// allCanStart reports whether every waiting task will start as the queue's own work ends.
func allCanStart(b *board, why *explainer) bool {
	for t := range b.tasks.Values() {
		if t.State() == Waiting && !reason.Foreseeable(why.reasonOf(t)) {
			return false
		}
	}
	return true
}

func viewOfUnfinished(q *Queue, t *Task, why reason.Reason) TaskView {
	return t.viewIn(q.DirOf(t), why)
}

// viewIn shows an unfinished task. base is the directory of the runner that first read it, or "".
func (t *Task) viewIn(base string, why reason.Reason) TaskView {
	view := t.View()
	view.State = t.State()
	view.Reason = why
	view.Warnings = slices.Clip(t.Def.Warnings)
	if t.row != nil {
		view.Warnings = slices.Concat(view.Warnings, t.row.Notes, strayWarnings(t.row))
	}
	t.showSnapshot(&view)
	if view.Dir == "" && base != "" {
		view.Dir = t.InForce().WorkDir(base)
	}
	return view
}

// ended costs the same however long the history, if there is a limit.
func (l Look) ended(s *store) ([]*ledger.Task, error) {
	if l.Ended < 0 {
		return nil, nil
	}
	if l.Ended == 0 {
		return l.Selection.ended(s, ledger.Query{})
	}

	var rows []*ledger.Task
	for _, state := range l.Selection.endedStates() {
		one := l.Selection
		one.States = []State{state}
		found, err := one.ended(s, ledger.Query{Latest: l.Ended})
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	return latest(rows, l.Ended, s.memory.Run), nil
}

// latest keeps the n rows that ended last, and the last n failures of a run.
func latest(rows []*ledger.Task, n int, run int64) (kept []*ledger.Task) {
	slices.SortFunc(rows, func(a, b *ledger.Task) int { return cmp.Or(b.Ended.Compare(a.Ended), cmp.Compare(b.ID, a.ID)) })
	failures := 0
	for i, row := range rows {
		failed := (State(row.State) == Failed || State(row.State) == Lost) && row.Run == run
		if failed {
			failures++
		}
		if i < n || failed && failures <= n {
			kept = append(kept, row)
		}
	}
	return kept
}

// Attempts returns every attempt of a queue, those that run now too.
func Attempts(q *Queue) ([]ledger.Attempt, error) {
	attempts, err := q.store.ledger.Attempts()
	for _, t := range (Selection{States: []State{Running}}).unfinished(q.board) {
		attempts = append(attempts, attemptOf(t.row, Outcome{State: Running}, time.Time{}))
	}
	return attempts, err
}

// Preview says how a new queue would take the tasks of queue.Check, as far as that can
// be told without GPUs or a ledger. dir is their default directory.
func Preview(defs []*queue.Task, settings Settings, dir string) []TaskView {
	b := newBoard()
	b.clear()
	all := b.placeFile(nil, defs, &memory{Settings: settings}, time.Time{})
	b.link(all, func(string) bool { return false })
	b.breakCycles()

	views := make([]TaskView, len(all))
	for i, t := range all {
		view := t.View()
		view.Warnings = slices.Clone(t.Def.Warnings)
		if t.problem == nil {
			view.Dir = t.InForce().WorkDir(dir)
			if missing := t.InForce().Missing(dir); missing != "" {
				view.Warnings = append(view.Warnings, missing)
			}
		}
		for _, g := range t.gates() {
			if !g.byID() && g.pending == 0 {
				view.Warnings = append(view.Warnings, "no task in this file is named "+g.ref+"; unless one has run before, "+reason.AfterOption(g.ref, g.anyEnd)+" waits for it")
			}
		}
		views[i] = view
	}
	return views
}
