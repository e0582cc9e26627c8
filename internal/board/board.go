package board

import (
	"iter"
	"maps"
	"slices"

	"gpuqueue/internal/idmap"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/queue"
)

// A Board holds the unfinished tasks, in the order in which they would start.
type Board struct {
	tasks    idmap.Map[*Task]
	underWay map[string]*Task // by token
	keyed    keyIndex

	restrained func(*Task) bool

	// What the planner is offered: the valid tasks that wait, with GPUs and without.
	waiting  []*plan.Candidate
	light    []*plan.Candidate
	unlisted []*Task // they are still in those two until the next Tidy
	allHeld  bool    // Ready has found none that is not, and no task has been let go since

	stages []*stage // nil until the board is first laid out
	gates  Gates
	cyclic bool // some tasks wait for themselves

	placed   int32   // counts the tasks that were placed, which gives each its order
	invalid  int     // counts the tasks that have a problem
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

// New returns an empty board. restrained reports whether the user keeps a task back, and may be nil if none is ever listed.
func New(restrained func(*Task) bool) *Board {
	return &Board{restrained: restrained, underWay: map[string]*Task{}, gates: Gates{byKey: map[gateKey]*gate{}}}
}

// Task returns the unfinished task with an id, or nil.
func (b *Board) Task(id int64) *Task { return b.tasks.Get(id) }

// Len counts the unfinished tasks.
func (b *Board) Len() int { return b.tasks.Len() }

// All yields them, by id.
func (b *Board) All() iter.Seq[*Task] { return b.tasks.Values() }

// Between yields those from one id to another, both included.
func (b *Board) Between(from, to int64) iter.Seq[*Task] { return b.tasks.Between(from, to) }

// UnderWay returns those that have an attempt under way, by its token. The map is the board's own.
func (b *Board) UnderWay() map[string]*Task { return b.underWay }

// Gates returns those of the tasks' `after` and `after-any`.
func (b *Board) Gates() *Gates { return &b.gates }

// Invalid counts the tasks that have a problem.
func (b *Board) Invalid() int { return b.invalid }

// HasUnfit reports whether other cards could run one of those.
func (b *Board) HasUnfit() bool { return b.unfit > 0 }

// Cyclic reports whether some tasks wait for themselves.
func (b *Board) Cyclic() bool { return b.cyclic }

// count adds a task to the numbers of valid and invalid ones, or takes it off.
func (b *Board) count(t *Task, by int) {
	if t.unfit {
		b.unfit += by
	}
	if t.problem != nil {
		b.invalid += by
	} else if t.stage != nil {
		t.stage.left += by
	}
}

// Has reports whether a task is on the board.
func (b *Board) Has(t *Task) bool { return b.tasks.Get(t.ID) == t }

// Remove takes a task that has ended off the board.
func (b *Board) Remove(t *Task) {
	if !b.Has(t) {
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

// PassWait frees the tasks below the first `wait` if all above it have ended, and returns that line. Otherwise it returns nil.
func (b *Board) PassWait() *queue.Task {
	first := b.stages[0]
	if first.left > 0 || first.wait == nil {
		return nil
	}
	b.stages = b.stages[1:]
	b.stages[0].previous = nil
	for _, t := range b.stages[0].tasks {
		b.UpdateHeld(t)
	}
	b.stages[0].tasks = nil
	return first.wait
}

// UpdateHeld works out whether anything but GPUs keeps a task back.
func (b *Board) UpdateHeld(t *Task) {
	t.Held = b.restrained(t) || t.hitch.holds() || t.AwaitsSnapshot() || b.WaitsForOthers(t)
	b.allHeld = b.allHeld && t.Held
}

// WaitsForOthers reports whether a task stands below a `wait`, or at a closed gate.
func (b *Board) WaitsForOthers(t *Task) bool {
	belowWait := t.stage != b.stages[0] && t.bump == 0
	return belowWait || t.closedGate() != nil
}

// IDsStarted returns the tasks that have had an attempt and have not ended: those that run, and those that wait to run again.
func (b *Board) IDsStarted() map[int64]bool {
	ids := map[int64]bool{}
	for t := range b.tasks.Values() {
		if t.row != nil && t.row.Attempts > 0 {
			ids[t.ID] = true
		}
	}
	return ids
}

// Mendable returns up to most of the invalid tasks that a change to a batch script could mend.
func (b *Board) Mendable(most int) []*Task {
	if most >= len(b.mendable) {
		b.mendable = slices.DeleteFunc(b.mendable, func(t *Task) bool { return !b.Has(t) })
	}
	return b.mendable[:min(most, len(b.mendable))]
}

// Names returns the names of up to a thousand unfinished tasks.
func (b *Board) Names() []string {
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

// Awaited returns a test of whether some unfinished task's `after` or `after-any` names an ended one.
func (b *Board) Awaited() func(*ledger.Task) bool {
	var refs []string
	for t := range b.tasks.Values() {
		refs = append(refs, t.After...)
		refs = append(refs, t.AfterAny...)
	}
	set := NewRefs(refs)
	fits := fitsAny(refs)
	return func(row *ledger.Task) bool { return set.Has(row.ID, row.Name) || fits(row.Name) }
}

// Keyed returns the tasks that have a key. Some may have left the board.
func (b *Board) Keyed(key string) []*Task { return b.keyed[key] }
