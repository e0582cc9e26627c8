package board

import (
	"cmp"
	"slices"
	"time"

	"gpuqueue/internal/idmap"
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// This file puts tasks on the board.

// JudgeAgain finds the problems of tasks, cycles aside, wherever they may have changed, and under afresh everywhere.
// It returns the tasks that have left the file, by id, and the problems as they were.
func (b *Board) JudgeAgain(j Judge, afresh bool, now time.Time) (outside []*Task, oldProblems map[int64]reason.Reason) {
	oldProblems = map[int64]reason.Reason{}
	for t := range b.tasks.Values() {
		if t.problem != nil {
			oldProblems[t.ID] = t.problem
		}
		if t.row != nil {
			outside = append(outside, t)
		}
		if afresh && (t.row != nil || t.Snapshot) {
			j.GiveOptions(t, now) // it may have been restored under other settings, or its snapshot refused
		}
		if t.live == nil && (afresh || t.row != nil || t.problem != nil) {
			t.setProblem(j.ProblemOf(t))
		}
	}
	return outside, oldProblems
}

// A Layout is what a board is laid out from.
type Layout struct {
	Outside []*Task       // those that have left the file, by id
	File    []*queue.Task // the file's tasks and `wait` lines
	Bumped  []int64       // the last goes first
	Judge   Judge
	Ledger  Ledger
}

// LayOut places and links all tasks anew, and returns them. None is listed.
func (b *Board) LayOut(l Layout, now time.Time) []*Task {
	b.clear()
	all := b.placeFile(slices.Clip(l.Outside), l.File, l.Judge, now)
	b.placeOutside(l.Outside)
	b.keepOnly(all)
	b.markBumped(l.Bumped)
	b.gates.link(all, &b.tasks, l.Ledger.hasEnded)
	b.breakCycles()
	return all
}

// Extend places appended tasks at the end, if CanExtend allows that, and returns them. None is listed.
func (b *Board) Extend(defs []*queue.Task, j Judge, now time.Time) []*Task {
	return b.placeFile(nil, defs, j, now)
}

// clear readies the board for its tasks to be placed anew. It keeps them, and their gates.
func (b *Board) clear() {
	*b = Board{
		tasks:      b.tasks,
		underWay:   b.underWay,
		restrained: b.restrained,
		waiting:    b.waiting[:0],
		light:      b.light[:0],
		stages:     []*stage{{}},
		gates:      b.gates,
	}
}

// LaidOut reports whether the board has ever been laid out.
func (b *Board) LaidOut() bool { return b.stages != nil }

// CanExtend reports whether appended tasks can simply go at the end, since no dependency touches them.
func (b *Board) CanExtend(defs []*queue.Task) bool {
	linked := func(def *queue.Task) bool {
		waits := len(def.After) > 0 || len(def.AfterAny) > 0
		return def.ID < 0 || waits || def.ID <= b.gates.farthest || b.gates.awaitsName(def.Name)
	}
	return b.LaidOut() && !slices.ContainsFunc(defs, linked)
}

// placeFile puts tasks of the file at the end of the board, in the stages that its `wait` lines make, and appends them to tasks.
func (b *Board) placeFile(tasks []*Task, defs []*queue.Task, j Judge, now time.Time) []*Task {
	tasks = slices.Grow(tasks, len(defs))
	for _, def := range defs {
		last := b.stages[len(b.stages)-1]
		if def.ID < 0 {
			last.wait = def
			b.stages = append(b.stages, &stage{number: last.number + 1, above: def.ID, previous: last})
			continue
		}

		t := b.tasks.Get(def.ID)
		if t == nil || t.Def != def || t.edited {
			t = b.renew(t, def, j, now)
		}
		b.place(t, last)
		tasks = append(tasks, t)
	}
	return tasks
}

// renew makes a task in place of one that may be nil. It keeps how long that has waited, and for what.
func (b *Board) renew(before *Task, def *queue.Task, j Judge, now time.Time) *Task {
	t := NewTask(def, j, now)
	t.setProblem(j.ProblemOf(t))
	if before != nil {
		t.Front = before.Front
		t.told = before.told
	}
	if before != nil && before.hitch != nil {
		t.own().hitch = before.hitch
	}
	b.tasks.Set(t.ID, t)
	return t
}

// placeOutside puts on the board the tasks that have left the file, each below the `wait` that it stood
// below, and ahead of the file's tasks but those that it has passed. They must be sorted by id.
func (b *Board) placeOutside(tasks []*Task) {
	below := map[int64]*stage{}
	for _, s := range b.stages {
		below[s.above] = s
	}
	for i, t := range tasks {
		b.place(t, cmp.Or(below[t.row.Below], b.stages[0]))
		t.order = int32(i - len(tasks))
	}
	returnToPlaces(b, tasks)
}

func (b *Board) place(t *Task, s *stage) {
	b.placed++
	t.order = b.placed
	t.behind = 0
	t.bump = 0
	t.listed = false
	t.stage = s
	t.unfit = t.problem != nil && t.Def.Problem == ""

	b.keyed.add(t)
	if t.Def.Mended != nil {
		b.mendable = append(b.mendable, t)
	}
	if s != b.stages[0] { // only passWait needs the list
		s.tasks = append(s.tasks, t)
	}
	b.count(t, +1)
}

// keepOnly drops any other tasks than those that were placed. A file that was opened anew may have lost some without a word.
func (b *Board) keepOnly(placed []*Task) {
	if b.tasks.Len() == len(placed) {
		return
	}
	b.tasks = idmap.Map[*Task]{}
	for _, t := range placed {
		b.tasks.Set(t.ID, t)
	}
}

// markBumped ranks the tasks that were bumped. The last of ids goes first.
func (b *Board) markBumped(ids []int64) {
	for i, id := range ids {
		if t := b.tasks.Get(id); t != nil {
			t.bump = int32(i + 1)
		}
	}
}
