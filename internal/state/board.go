package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gpuqueue/internal/plan"
	"gpuqueue/queue"
)

// A board holds the unfinished tasks, in the order in which they would start.
type board struct {
	tasks    map[int64]*Task
	underWay map[string]*Task // by token
	keyed    keyIndex

	restraints *Restraints // nil on a board whose tasks are never listed

	// What the planner is offered: the valid tasks that wait, with GPUs and without.
	waiting  []*plan.Candidate
	light    []*plan.Candidate
	unlisted []*Task // they are still in those two until the next tidy

	stages   []*stage // nil until the board is first laid out
	gates    map[gateKey]*gate
	starred  []*gate // those whose ref has a *
	farthest int64   // the highest id that a gate names
	cyclic   bool    // some tasks wait for themselves

	placed   int     // counts the tasks that were placed, which gives each its order
	invalid  int     // how many tasks are
	unfit    int     // of the invalid tasks, those that other cards could run
	mendable []*Task // invalid ones that a change to a batch script could mend
}

// A stage is the tasks between two `wait` lines.
type stage struct {
	number int   // counts from the top
	above  int64 // the id of the `wait` line above them, or 0
	tasks  []*Task
	left   int         // valid ones that have not ended
	wait   *queue.Task // the line below them; nil for the last stage
}

func newBoard() *board {
	return &board{tasks: map[int64]*Task{}, underWay: map[string]*Task{}}
}

// emptied returns a board on which to place the tasks anew.
func (b *board) emptied() *board {
	return &board{tasks: make(map[int64]*Task, len(b.tasks)), underWay: b.underWay, restraints: b.restraints, stages: []*stage{{}}}
}

func (b *board) laidOut() bool { return b.stages != nil }

// canExtend reports whether appended tasks can simply go at the end, since no dependency touches them.
func (b *board) canExtend(defs []*queue.Task) bool {
	linked := func(def *queue.Task) bool {
		waits := len(def.After) > 0 || len(def.AfterAny) > 0
		return def.ID < 0 || waits || def.ID <= b.farthest || b.awaitsName(def.Name)
	}
	return b.laidOut() && !slices.ContainsFunc(defs, linked)
}

// placeFile puts tasks of the file at the end of the board, in the stages that its `wait`
// lines make. One that is among old keeps how long it has waited, and for what.
func (b *board) placeFile(defs []*queue.Task, old map[int64]*Task, m *memory, now time.Time) []*Task {
	tasks := make([]*Task, 0, len(defs))
	for _, def := range defs {
		last := b.stages[len(b.stages)-1]
		if def.ID < 0 {
			last.wait = def
			b.stages = append(b.stages, &stage{number: last.number + 1, above: def.ID})
			continue
		}

		t := newTask(def, m, now)
		if before := old[t.ID]; before != nil {
			t.Since = before.Since
			t.Front = before.Front
			t.hitch = before.hitch
		}
		t.problem = m.problemOf(t)
		b.place(t, last)
		tasks = append(tasks, t)
	}
	return tasks
}

// placeOutside puts on the board the tasks that have left the file, each below
// the `wait` that it stood below, and ahead of the file's tasks but those that it has passed.
func (b *board) placeOutside(tasks []*Task, m *memory, now time.Time) {
	below := map[int64]*stage{}
	for _, s := range b.stages {
		below[s.above] = s
	}
	slices.SortFunc(tasks, compareIDs)
	for i, t := range tasks {
		t.gates = nil
		t.feeds = nil
		t.listed = false
		m.giveOptions(t, now)
		if t.live == nil {
			t.problem = m.problemOf(t)
		}
		b.place(t, cmp.Or(below[t.row.Below], b.stages[0]))
		t.order = i - len(tasks)
		t.behind = 0
	}
	returnToPlaces(b, tasks)
}

func (b *board) place(t *Task, s *stage) {
	b.placed++
	t.order = b.placed
	t.stage = s
	t.unfit = t.problem != nil && t.Def.Problem == ""

	b.tasks[t.ID] = t
	b.keyed.add(t)
	s.tasks = append(s.tasks, t)
	if t.Def.Mended != nil {
		b.mendable = append(b.mendable, t)
	}
	b.count(t, +1)
}

// count adds a task to the numbers of valid and invalid ones, or takes it off.
func (b *board) count(t *Task, by int) {
	if t.unfit {
		b.unfit += by
	}
	if t.problem != nil {
		b.invalid += by
	} else if t.stage != nil {
		t.stage.left += by
	}
}

// markBumped ranks the tasks that were bumped. The last of ids goes first.
func (b *board) markBumped(ids []int64) {
	for i, id := range ids {
		if t := b.tasks[id]; t != nil {
			t.bump = i + 1
		}
	}
}

func (b *board) has(t *Task) bool { return b.tasks[t.ID] == t }

// remove takes a task that has ended off the board.
func (b *board) remove(t *Task) {
	if !b.has(t) {
		return
	}
	b.unlist(t)
	delete(b.tasks, t.ID)
	b.keyed.trim(t.Def.Key, b)
	b.count(t, -1)

	// The last stage lives as long as the runner, and only later ones need their list.
	if b.laidOut() {
		b.stages[0].tasks = nil
	}
}

// passWait frees the tasks below the first `wait` if all above it have ended, and returns that line. Otherwise it returns nil.
func (b *board) passWait() *queue.Task {
	first := b.stages[0]
	if first.left > 0 || first.wait == nil {
		return nil
	}
	b.stages = b.stages[1:]
	for _, t := range b.stages[0].tasks {
		b.updateHeld(t)
	}
	b.stages[0].tasks = nil
	return first.wait
}

// updateHeld works out whether anything but GPUs keeps a task back.
func (b *board) updateHeld(t *Task) {
	t.Held = b.restraints.judge(t) || t.hitch.holds() || t.awaitsSnapshot() || b.waitsForOthers(t)
}

func (b *board) waitsForOthers(t *Task) bool {
	belowWait := t.stage != b.stages[0] && t.bump == 0
	return belowWait || t.closedGate() != nil
}

func (b *board) idsUnderWay() map[int64]bool {
	ids := map[int64]bool{}
	for _, t := range b.underWay {
		ids[t.ID] = true
	}
	return ids
}

func (b *board) mendableNow(most int) []*Task {
	if most >= len(b.mendable) {
		b.mendable = slices.DeleteFunc(b.mendable, func(t *Task) bool { return !b.has(t) })
	}
	return b.mendable[:min(most, len(b.mendable))]
}

// names returns the names of up to a thousand unfinished tasks.
func (b *board) names() []string {
	found := map[string]bool{}
	for _, t := range b.tasks {
		if t.Name != "" && len(found) < 1000 {
			found[t.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}
