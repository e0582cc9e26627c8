package state

import (
	"cmp"
	"slices"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/outcome"
	"gpuqueue/internal/reason"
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

// A Look says what a Snapshot is to show.
type Look struct {
	Selection Selection
	// How many tasks to show. Zero means no limit, and a negative number none.
	Waiting int // the next to start, and as many invalid ones
	Ended   int // the last to end, and as many of those that failed or were lost

	// Plan returns the planner's reasons. Where no runner can ask it, Unattended is each task's reason.
	Plan       func() reason.ByID
	Unattended reason.Reason
}

// At takes a snapshot of a queue, and changes nothing.
func (l Look) At(q *Queue, now time.Time) (Snapshot, error) {
	sketch, err := l.Sketch(q, now)
	return sketch.Finish(), err
}

// allCanStart reports whether every waiting task will start as the queue's own work ends.
func allCanStart(b *board.Board, why *explainer) bool {
	for t := range b.All() {
		if t.State() == Waiting && !reason.Foreseeable(why.reasonOf(t)) {
			return false
		}
	}
	return true
}

func viewOfUnfinished(q *Queue, t *Task, why reason.Reason) TaskView {
	return t.ViewIn(q.DirOf(t), why)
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
		attempts = append(attempts, outcome.Attempt(board.Row(t), Outcome{State: Running}, time.Time{}))
	}
	return attempts, err
}

// ViewOfRow shows a task as the ledger has it. The row must not change afterwards.
func ViewOfRow(row *ledger.Task) TaskView { return board.ViewOfRow(row) }

// Preview says how a new queue with some settings would take the tasks of queue.Check. dir is their default directory.
func Preview(defs []*queue.Task, settings Settings, dir string) []TaskView {
	return board.Preview(defs, &memory{Settings: settings}, dir)
}
