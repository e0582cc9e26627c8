package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gpuqueue/internal/idmap"
	"gpuqueue/internal/plan"
	"gpuqueue/queue"
)

// A board holds the unfinished tasks, in the order in which they would start.
type board struct {
	tasks    idmap.Map[*Task]
	underWay map[string]*Task // by token
	keyed    keyIndex

	restraints *Restraints // nil on a board whose tasks are never listed

	// What the planner is offered: the valid tasks that wait, with GPUs and without.
	waiting  []*plan.Candidate
	light    []*plan.Candidate
	unlisted []*Task // they are still in those two until the next tidy

	stages   []*stage // nil until the board is first laid out
	gates    map[gateKey]*gate
	linked   []*gate // the same, in a list
	starred  []*gate // those whose ref has a *
	farthest int64   // the highest id that a gate names
	cyclic   bool    // some tasks wait for themselves

	placed   int32   // counts the tasks that were placed, which gives each its order
	invalid  int     // how many tasks are
	unfit    int     // of the invalid tasks, those that other cards could run
	mendable []*Task // invalid ones that a change to a batch script could mend
}

// A stage is the tasks between two `wait` lines.
type stage struct {
	number int32       // counts from the top
	above  int64       // the id of the `wait` line above them, or 0
	tasks  []*Task     // nil for the first stage
	left   int         // valid ones that have not ended
	wait   *queue.Task // the line below them; nil for the last stage

	previous *stage
	visit
}

func newBoard() *board {
	return &board{underWay: map[string]*Task{}, gates: map[gateKey]*gate{}}
}

// clear readies the board for its tasks to be placed anew. It keeps them, and their gates.
func (b *board) clear() {
	*b = board{
		tasks:      b.tasks,
		underWay:   b.underWay,
		restraints: b.restraints,
		waiting:    b.waiting[:0],
		light:      b.light[:0],
		stages:     []*stage{{}},
		gates:      b.gates,
		linked:     b.linked,
	}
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

// placeFile puts tasks of the file at the end of the board, in the stages that its `wait` lines make, and appends them to tasks.
func (b *board) placeFile(tasks []*Task, defs []*queue.Task, m *memory, now time.Time) []*Task {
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
			t = b.renew(t, def, m, now)
		}
		b.place(t, last)
		tasks = append(tasks, t)
	}
	return tasks
}

// renew makes a task in place of one that may be nil. It keeps how long that has waited, and for what.
func (b *board) renew(before *Task, def *queue.Task, m *memory, now time.Time) *Task {
	t := newTask(def, m, now)
	t.setProblem(m.problemOf(t))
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
func (b *board) placeOutside(tasks []*Task) {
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

func (b *board) place(t *Task, s *stage) {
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
func (b *board) keepOnly(placed []*Task) {
	if b.tasks.Len() == len(placed) {
		return
	}
	b.tasks = idmap.Map[*Task]{}
	for _, t := range placed {
		b.tasks.Set(t.ID, t)
	}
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
		if t := b.tasks.Get(id); t != nil {
			t.bump = int32(i + 1)
		}
	}
}

func (b *board) has(t *Task) bool { return b.tasks.Get(t.ID) == t }

// remove takes a task that has ended off the board.
func (b *board) remove(t *Task) {
	if !b.has(t) {
		return
	}
	b.unlist(t)
	b.tasks.Delete(t.ID)
	b.keyed.trim(t.Def.Key, b)
	b.count(t, -1)
	for _, g := range t.feeds() {
		g.ended = nil
	}
}

// passWait frees the tasks below the first `wait` if all above it have ended, and returns that line. Otherwise it returns nil.
func (b *board) passWait() *queue.Task {
	first := b.stages[0]
	if first.left > 0 || first.wait == nil {
		return nil
	}
	b.stages = b.stages[1:]
	b.stages[0].previous = nil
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

// idsStarted returns the tasks that have had an attempt and have not ended: those that run, and those that wait to run again.
func (b *board) idsStarted() map[int64]bool {
	ids := map[int64]bool{}
	for t := range b.tasks.Values() {
		if t.row != nil && t.row.Attempts > 0 {
			ids[t.ID] = true
		}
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
	for t := range b.tasks.Values() {
		if len(found) == 1000 {
			break
		}
		if t.Name != "" {
			found[t.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}
