package state

import (
	"cmp"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/task"
)

// This file connects a queue's attempts to package pack, which has the rules of vram=auto.

// packKindOf is 0 for a task that is not measured.
func (m *memory) packKindOf(t *Task) pack.Kind {
	if !t.AutoVRAM || t.Need == 0 || m.Cluster {
		return 0
	}
	return pack.KindOf(cmp.Or(task.SweepCommand(t.Def), t.Def.Command), t.Need)
}

// Measure learns from a reading what the tasks with vram=auto use, and has some give way if their card is nearly full.
func Measure(q *Queue, r pack.Reading) {
	var running []pack.Running
	for _, t := range q.UnderWay() {
		if t.PackKind == 0 || t.Whereabouts().Elsewhere != nil {
			continue
		}
		one := runningOf(board.Row(t), &board.Live(t).Watch)
		q.store.learned.Learn(t.PackKind, one, r)
		running = append(running, one)
	}

	for _, g := range pack.MustGiveWay(r, running) {
		t := q.Task(g.Task)
		q.GiveWay(t, crowdOut(board.Row(t), g))
	}
}

func runningOf(row *ledger.Task, watch *pack.Watch) pack.Running {
	return pack.Running{Task: row.ID, Started: row.Started, Watch: watch, Shared: row.Shared, Leaving: board.MustStop(row), Crowded: row.Crowded}
}

// crowdOut notes that a task must leave a full card, and returns the reason.
func crowdOut(row *ledger.Task, g pack.GiveWay) reason.Reason {
	row.Crowded = true
	row.Alone = g.Alone
	return reason.CardFull(g.GPU)
}

// lessons say in words what has been learned of some kinds.
type lessons map[pack.Kind]string

func (l lessons) note(q *Queue, kind pack.Kind) {
	if kind != 0 && l[kind] == "" {
		l[kind] = q.store.learned.Describe(kind)
	}
}
