package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// A task is one that has not ended.
type task struct {
	plan.Candidate
	def     *queue.Task
	row     *ledger.Task // nil while its line is in the queue
	running *attempt     // nil while it waits
	problem string       // why it is invalid
	unfit   bool         // the cards or the limits make it so
	log     string       // taken in --log-dir for a start that has not happened yet
	hitch   hitch

	order  int // among waiting tasks of equal priority
	bump   int // higher for a later `gpuqueue bump`
	listed bool
	stage  *stage
	gates  []*gate // what it waits for
	feeds  []*gate // what waits for it
}

// A stage is the tasks between two `wait` lines.
type stage struct {
	number int   // counts from the top
	above  int64 // the id of the `wait` line above them, or 0
	tasks  []*task
	left   int         // valid ones that have not ended
	wait   *queue.Task // the line below them; nil for the last stage
}

// A board holds the unfinished tasks, in the order that Plan wants them.
type board struct {
	tasks    map[int64]*task
	running  map[string]*task // by token
	waiting  []*plan.Candidate
	light    []*plan.Candidate
	stages   []*stage
	gates    map[string]*gate
	farthest int64 // the highest id that a gate names
	invalid  int
	unfit    int     // of the invalid tasks, those that other cards could run
	cyclic   bool    // some wait for themselves
	mendable []*task // invalid ones that a change to a batch script could mend
	order    int
	dropped  []*task // still in waiting or light
}

func (b *board) runningIDs() map[int64]bool {
	ids := map[int64]bool{}
	for _, t := range b.running {
		ids[t.ID] = true
	}
	return ids
}

func (e *engine) newTask(def *queue.Task, now time.Time) *task {
	e.newest = max(e.newest, def.ID)
	need := def.GPUs
	if need < 0 {
		need = e.memory.DefaultGPUs
	}
	options := def.Options
	if options.Group != "" {
		own := *options
		own.Group = fmt.Sprint(def.Batch, " ", own.Group)
		options = &own
	}
	return &task{def: def, Candidate: plan.Candidate{ID: def.ID, Options: (*plan.Options)(options), Need: need, Since: now, Kind: plan.KindOf(def.Name, def.Command)}}
}

// judge says why a task can never run, or "".
func (e *engine) judge(t *task) string {
	if t.def.Problem != "" {
		return t.def.Problem
	}
	return reason.Text(plan.Impossible(&t.Candidate, e.memory.Cards, plan.Limits(e.memory.Limits)))
}

// extend adds appended tasks to the board, unless dependencies call for a rebuild.
func (e *engine) extend(defs []*queue.Task, now time.Time) bool {
	b := &e.board
	tied := func(def *queue.Task) bool {
		return def.ID < 0 || len(def.After) > 0 || def.ID <= b.farthest || b.gates[def.Name] != nil
	}
	if b.stages == nil || slices.ContainsFunc(defs, tied) {
		return false
	}
	added := make([]*task, len(defs))
	for i, def := range defs {
		t := e.newTask(def, now)
		t.problem = e.judge(t)
		b.place(t, b.stages[len(b.stages)-1])
		added[i] = t
		e.reportNew(t, "", false)
	}
	b.list(added)
	return true
}

// rebuild lays the board out afresh, from the file and the tasks that have left it.
// After an error the board is whole, but stale.
func (e *engine) rebuild(now time.Time) error {
	b := &e.board
	old := b.tasks
	*b = board{tasks: make(map[int64]*task, len(old)), running: b.running, stages: []*stage{{}}}
	e.stale, e.replan = false, true
	problems := map[int64]string{}
	var outside []*task
	for id, t := range old {
		if t.problem != "" {
			problems[id] = t.problem
		}
		if t.row != nil {
			outside = append(outside, t)
		}
	}
	inFile := e.placeFile(e.file.Waiting(), old, now)
	e.placeOutside(outside)
	all := append(outside, inFile...)
	for i, id := range e.memory.Bumped {
		if t := b.tasks[id]; t != nil {
			t.bump = i + 1
		}
	}
	b.tie(all)
	for _, t := range all {
		e.reportNew(t, problems[t.ID], old[t.ID] != nil)
	}
	doomed, err := e.consultAll()
	e.stale = e.stale || err != nil
	b.list(all)
	e.skipAll(doomed, now)
	return err
}

// placeOutside puts on the board the tasks that have left the file, each below
// the `wait` that it stood below, and ahead of the file's tasks.
func (e *engine) placeOutside(tasks []*task) {
	b := &e.board
	below := map[int64]*stage{}
	for _, s := range b.stages {
		below[s.above] = s
	}
	slices.SortFunc(tasks, func(a, b *task) int { return cmp.Compare(a.ID, b.ID) })
	for i, t := range tasks {
		if t.gates, t.feeds, t.listed = nil, nil, false; t.running == nil {
			t.problem = e.judge(t)
		}
		b.place(t, cmp.Or(below[t.row.Below], b.stages[0]))
		t.order = i - len(tasks)
	}
}

// placeFile puts the file's tasks on the board, in the stages that its `wait` lines make.
func (e *engine) placeFile(defs []*queue.Task, old map[int64]*task, now time.Time) (tasks []*task) {
	b := &e.board
	for _, def := range defs {
		last := b.stages[len(b.stages)-1]
		if def.ID < 0 {
			last.wait, b.stages = def, append(b.stages, &stage{number: last.number + 1, above: def.ID})
			continue
		}
		t := e.newTask(def, now)
		if before := old[t.ID]; before != nil {
			t.Since, t.Front, t.log = before.Since, before.Front, before.log
			t.hitch = before.hitch
		}
		t.problem = e.judge(t)
		b.place(t, last)
		tasks = append(tasks, t)
	}
	return tasks
}

// reportNew logs an invalid task once, and keeps a new one for its warnings.
func (e *engine) reportNew(t *task, oldProblem string, known bool) {
	if t.problem != "" && t.problem != oldProblem {
		e.tell(true, t.def.Line, fmt.Sprintf("task %d is invalid: %s", t.ID, t.problem))
	}
	if t.problem == "" && oldProblem != "" {
		e.tell(false, t.def.Line, fmt.Sprintf("task %d is no longer invalid", t.ID))
	}
	if t.problem == "" && (!known || oldProblem != "") && !e.guest {
		e.unwarned = append(e.unwarned, t)
	}
}

func (b *board) place(t *task, s *stage) {
	b.order++
	t.order, t.stage, t.unfit = b.order, s, false
	b.tasks[t.ID] = t
	s.tasks = append(s.tasks, t)
	if t.def.Mended != nil {
		b.mendable = append(b.mendable, t)
	}
	if t.problem == "" {
		s.left++
	} else if b.invalid++; t.def.Problem == "" {
		t.unfit = true
		b.unfit++
	}
}

func (b *board) compare(x, y *plan.Candidate) int { return compareTasks(b.tasks[x.ID], b.tasks[y.ID]) }

func compareTasks(x, y *task) int {
	return cmp.Or(cmp.Compare(y.bump, x.bump), cmp.Compare(y.Priority, x.Priority), cmp.Compare(x.order, y.order))
}

func (b *board) listOf(t *task) *[]*plan.Candidate {
	if t.Need == 0 {
		return &b.light
	}
	return &b.waiting
}

// list offers those of tasks that are valid and waiting to Plan.
func (b *board) list(tasks []*task) {
	b.tidy()
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.problem != "" || t.running != nil })
	slices.SortFunc(tasks, compareTasks)
	unsorted := map[*[]*plan.Candidate]bool{}
	for _, t := range tasks {
		t.listed = true
		b.refresh(t)
		list := b.listOf(t)
		switch n := len(*list); {
		case len(tasks) <= 8:
			i, _ := slices.BinarySearchFunc(*list, &t.Candidate, b.compare)
			*list = slices.Insert(*list, i, &t.Candidate)
			continue
		case n > 0 && b.compare((*list)[n-1], &t.Candidate) > 0:
			unsorted[list] = true
		}
		*list = append(*list, &t.Candidate)
	}
	for list := range unsorted {
		slices.SortFunc(*list, b.compare)
	}
}

// refresh works out whether anything but GPUs keeps a task back.
func (b *board) refresh(t *task) {
	t.Held = t.hitch.holds || t.stage != b.stages[0] && t.bump == 0 || slices.ContainsFunc(t.gates, t.stoppedAt)
}

// unlist takes a task out of Plan's sight, at the next tidy.
func (b *board) unlist(t *task) {
	if t.listed {
		t.listed = false
		b.dropped = append(b.dropped, t)
	}
}

// tidy removes unlisted tasks. A task that starts is near the front, where that costs next to nothing.
func (b *board) tidy() {
	if len(b.dropped) > 64 {
		unlisted := func(c *plan.Candidate) bool { t := b.tasks[c.ID]; return t == nil || !t.listed }
		b.waiting, b.light, b.dropped = slices.DeleteFunc(b.waiting, unlisted), slices.DeleteFunc(b.light, unlisted), nil
	}
	for _, t := range b.dropped {
		list := b.listOf(t)
		if i := slices.Index(*list, &t.Candidate); i >= 0 {
			copy((*list)[1:], (*list)[:i])
			(*list)[0], *list = nil, (*list)[1:]
		}
	}
	b.dropped = nil
}

// remove takes a task that has ended off the board.
func (b *board) remove(t *task) {
	if b.tasks[t.ID] != t {
		return
	}
	b.unlist(t)
	delete(b.tasks, t.ID)
	if t.unfit {
		b.unfit--
	}
	if t.problem != "" {
		b.invalid--
	} else if t.stage != nil {
		t.stage.left--
	}
	// The last stage lives as long as the runner, and only later ones need their list.
	if len(b.stages) > 0 {
		b.stages[0].tasks = nil
	}
}

// advance lets the tasks below each `wait` go once those above it have ended.
func (e *engine) advance() {
	b := &e.board
	for b.stages[0].left == 0 && b.stages[0].wait != nil {
		e.file.Take(b.stages[0].wait.ID)
		b.stages, e.replan = b.stages[1:], true
		e.stale = e.stale || b.cyclic // the `wait` may have been part of the cycle
		for _, t := range b.stages[0].tasks {
			b.refresh(t)
		}
		b.stages[0].tasks = nil
	}
	b.tidy()
}

// ready reports whether some task waits for nothing but GPUs.
func (b *board) ready() bool {
	free := func(c *plan.Candidate) bool { return !c.Held }
	return slices.ContainsFunc(b.waiting, free) || slices.ContainsFunc(b.light, free)
}
