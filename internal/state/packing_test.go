package state

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpuqueue/gpustate"
	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/outcome"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

const cardSize = 80 * text.GiB

// A simTask imports for a while, takes some memory, and then grows by the second. It fits a card of its own.
type simTask struct {
	plan.Candidate
	imports, lasts int // seconds
	first, growth  int64
	load           float64
	broken         bool   // it fails at its end, wherever it runs
	hidden         bool   // its processes cannot be traced
	complaint      string // the hardware error that it prints when it gets no memory

	row   ledger.Task
	watch pack.Watch
	age   int
	holds int64
}

func (t *simTask) wants() int64 {
	if t.age < t.imports {
		return 0
	}
	return min(t.first+t.growth*int64(t.age-t.imports), cardSize)
}

func drawSimTask(t *rapid.T, id int64) *simTask {
	s := &simTask{imports: property.Between(t, 0, 3), lasts: property.Between(t, 1, 40), first: 8 * text.GiB, load: 0.1}
	s.Candidate = plan.Candidate{ID: id, Options: task.NewOptions(), Need: 1}
	s.broken = property.OneIn(t, 8)
	s.hidden = property.OneIn(t, 5)
	s.complaint = rapid.SampledFrom([]string{"", "uncorrectable ECC error"}).Draw(t, "complaint")
	s.Preemptible = property.OneIn(t, 5)
	if property.OneIn(t, 8) {
		s.Need = 2
	}
	if property.OneIn(t, 4) {
		s.first = int64(property.Between(t, 1, 80)) * text.GiB
		s.load = float64(property.Between(t, 0, 100)) / 100
	}
	if property.OneIn(t, 3) {
		s.growth = int64(property.Between(t, 1, 3)) * text.GiB
	}

	switch {
	case property.OneIn(t, 12): // it does not ask to share
	case property.OneIn(t, 12):
		s.growth = 0
		s.VRAM = s.first
	default:
		s.AutoVRAM = true
		s.NoShare = property.OneIn(t, 12)
		s.PackKind = pack.KindOf(rapid.SampledFrom([]string{"train", "eval"}).Draw(t, "command"), s.Need)
	}
	return s
}

// A simulation runs tasks by the real planner, package pack and the outcome rules, a second at a time.
type simulation struct {
	t       *rapid.T
	now     time.Time
	uuids   []string
	limits  plan.Limits
	tasks   []*simTask
	claims  map[int64]gpustate.Claim
	book    pack.Book
	reasons map[reason.Code]int // of attempts that another followed
}

func (s *simulation) in(state State) []*simTask {
	return slices.DeleteFunc(slices.Clone(s.tasks), func(t *simTask) bool { return t.row.State != string(state) })
}

func (s *simulation) on(uuid string) []*simTask {
	return slices.DeleteFunc(s.in(Running), func(t *simTask) bool { return !slices.Contains(t.row.UUIDs, uuid) })
}

func (s *simulation) read(uuid string) gpustate.GPU {
	g := gpustate.GPU{UUID: uuid, Name: "A100", Total: cardSize, Usable: cardSize}
	on := s.on(uuid)
	for _, t := range on {
		claim := s.claims[t.ID]
		if !t.hidden || len(on) == 1 {
			claim.Used = t.holds
		}
		if !t.hidden {
			g.Processes = append(g.Processes, gpustate.Process{Queue: "q", Task: t.ID, Memory: t.holds})
		}
		if t.holds > 0 {
			g.Load = min(g.Load+t.load, 1)
		}
		g.Claims = append(g.Claims, claim)
		g.Used += t.holds
		g.Mine = true
	}
	return g
}

func (s *simulation) survey() (gpus []gpustate.GPU) {
	for _, uuid := range s.uuids {
		gpus = append(gpus, s.read(uuid))
	}
	return gpus
}

func (s *simulation) work(t *simTask) {
	t.age++
	isFull := func(uuid string) bool { return s.read(uuid).Used-t.holds+t.wants() > cardSize }
	over := t.age > t.imports+t.lasts
	failure := Ending{State: Failed, Reason: reason.ExitStatus{Status: 1}}
	switch {
	case t.row.GivingWay != "":
		s.end(t, Ending{State: Cancelled}, "")
	case over && t.broken:
		s.end(t, failure, "")
	case over:
		s.end(t, Ending{State: Done}, "")
	case slices.ContainsFunc(t.row.UUIDs, isFull):
		s.end(t, failure, t.complaint)
	default:
		t.holds = t.wants()
	}
}

func (s *simulation) end(t *simTask, e Ending, hardware string) {
	e.Began = t.row.Started
	e.Ended = s.now
	e.OutOfMemory = func() bool { return false } // no log tells the truth
	e.HardwareError = func() string { return hardware }
	o := outcome.Of(&t.row, outcome.Chance{Packed: t.PackKind != 0}, e)
	if _, tells := outcome.Evidence(&t.row, e, o); tells && o.State == Failed && !t.broken {
		s.t.Fatalf("task %d blames its card", t.ID)
	}

	t.row.State = string(o.State)
	t.Alone = t.row.Alone || o.Alone
	t.row.Alone = t.Alone
	if o.State == Done {
		s.book.Succeeded(t.PackKind, &t.watch)
	}
	if o.Again {
		t.row.State = string(Waiting)
		s.reasons[o.Reason.Code()]++
	}
}

func (s *simulation) measure() {
	r := pack.Reading{GPUs: s.survey(), At: s.now, Queue: "q", WarmUp: 3 * time.Second}
	var running []pack.Running
	for _, t := range s.in(Running) {
		if t.PackKind != 0 {
			running = append(running, runningOf(&t.row, &t.watch))
			s.book.Learn(t.PackKind, running[len(running)-1], r)
		}
	}
	for _, g := range pack.MustGiveWay(r, running) {
		t := s.tasks[g.Task]
		if t.row.Alone {
			s.t.Fatalf("task %d gives way on a full card once more", t.ID)
		}
		t.row.GivingWay = crowdOut(&t.row, g).String()
	}
}

func (s *simulation) plan() {
	in := plan.Input{Now: s.now, Survey: gpustate.Survey{GPUs: s.survey()}, Limits: s.limits, Learned: &s.book, Explain: true}
	for _, t := range s.in(Waiting) {
		in.Waiting = append(in.Waiting, &t.Candidate)
	}
	for _, t := range s.in(Running) {
		in.Running = append(in.Running, plan.Occupant{Candidate: &t.Candidate, Started: t.row.Started, UUIDs: t.row.UUIDs, Leaving: t.row.GivingWay != ""})
	}
	d := plan.OnMachine(in)
	for _, g := range d.GiveWay {
		s.tasks[g.Task.ID].row.GivingWay = g.Why.String()
	}
	for _, start := range d.Starts {
		s.start(s.tasks[start.Task.ID], start)
	}
}

func (s *simulation) start(t *simTask, start plan.Start) {
	attempt := ledger.LastAttempt{Shared: start.Joins, GPUs: start.GPUs}
	for _, i := range start.GPUs {
		attempt.UUIDs = append(attempt.UUIDs, s.uuids[i])
		neighbours := s.on(s.uuids[i])
		if s.limits.PerGPU > 1 && len(neighbours) >= s.limits.PerGPU {
			s.t.Fatalf("task %d passes --per-gpu", t.ID)
		}
		for _, other := range neighbours {
			other.row.Shared = true
			if other.AutoVRAM != t.AutoVRAM || other.NoShare || other.Alone || t.NoShare || t.Alone {
				s.t.Fatalf("task %d joins task %d", t.ID, other.ID)
			}
		}
	}
	setAttempt(&t.row, Running, attempt, s.now)
	s.claims[t.ID] = gpustate.Claim{Mine: true, Queue: "q", Task: t.ID, VRAM: t.VRAM, Shared: start.Shared, Packed: start.Packed, Since: s.now}
	t.watch = pack.Watch{}
	t.age = 0
	t.holds = 0
}

func TestNoTaskFailsBecauseOfAGuess(t *testing.T) {
	reasons := map[reason.Code]int{}
	property.Check(t, func(t *rapid.T) {
		s := &simulation{t: t, now: time.Unix(1e9, 0), claims: map[int64]gpustate.Claim{}, reasons: reasons}
		s.uuids = []string{"a", "b", "c"}[:property.Between(t, 2, 3)]
		s.limits = plan.Limits{Patience: time.Hour, MaxPerUser: 2, PerGPU: rapid.SampledFrom([]int{1, 1, 3}).Draw(t, "per GPU")}
		for id := range int64(property.Between(t, 8, 24)) {
			task := drawSimTask(t, id)
			task.NoShare = task.NoShare || !task.AutoVRAM && s.limits.PerGPU > 1 // sharing by count is the user's own guess
			task.row = ledger.Task{ID: id, State: string(Waiting)}
			s.tasks = append(s.tasks, task)
		}

		for seconds := 0; len(s.in(Waiting))+len(s.in(Running)) > 0; seconds++ {
			if seconds > 5000 {
				t.Fatalf("the tasks never end")
			}
			s.now = s.now.Add(time.Second)
			for _, task := range s.in(Running) {
				s.work(task)
			}
			s.measure()
			s.plan()
		}
		for _, task := range s.in(Failed) {
			if !task.broken {
				t.Fatalf("task %d has failed", task.ID)
			}
		}
	})
	if reasons[reason.CodeFailedSharing] == 0 || reasons[reason.CodeGaveWay] == 0 {
		t.Errorf("too few guesses were wrong to show anything: %v", reasons)
	}
	t.Log(reasons)
}

func TestWhichEndsOfAPackedTaskEarnARerunAlone(t *testing.T) {
	exited := Ending{State: Failed, Reason: reason.ExitStatus{Status: 1}}
	stopped := Ending{State: Cancelled}
	for name, c := range map[string]struct {
		attempt ledger.LastAttempt
		ending  Ending
		want    bool
	}{
		"any exit status":   {ledger.LastAttempt{Shared: true}, exited, true},
		"a time-out":        {ledger.LastAttempt{Shared: true}, Ending{State: Failed, Reason: reason.TimedOut{}}, true},
		"a stall":           {ledger.LastAttempt{Shared: true, Condemned: "x", CondemnedCode: string(reason.CodeStalled)}, stopped, true},
		"straying":          {ledger.LastAttempt{Shared: true, Condemned: "x", CondemnedCode: "other"}, stopped, false},
		"a cancel":          {ledger.LastAttempt{Shared: true, Cancelled: true}, exited, false},
		"no result":         {ledger.LastAttempt{Shared: true}, Ending{State: Lost, Reason: reason.NoResult{}}, false},
		"outputs left":      {ledger.LastAttempt{Shared: true}, Ending{State: Failed, Reason: reason.OutputsLeft{}}, false},
		"a failure, alone,": {ledger.LastAttempt{}, exited, false},
	} {
		c.ending.OutOfMemory = func() bool { return false }
		got := outcome.Of(&ledger.Task{Details: ledger.Details{LastAttempt: c.attempt}}, outcome.Chance{Packed: true}, c.ending)
		if got.Again != c.want || got.Alone != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
