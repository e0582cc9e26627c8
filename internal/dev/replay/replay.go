package main

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/durations"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/task"
)

// A policy is what the user tells gpuqueue.
type policy struct {
	name     string
	patience time.Duration
	timed    bool // each task's time is its true duration
	kinds    bool // tasks with the same user and request look alike
	share    bool // gpu_milli becomes vram

	preemptible bool // every task is
	resumes     bool // a task that gave way goes on from its last checkpoint, and not from its beginning
}

// An outcome sums up one replay.
type outcome struct {
	meanWait   time.Duration
	longestBig time.Duration // the longest wait of a job for several GPUs
	span       time.Duration // until the last job ends
	busy       float64       // the jobs' GPU time over the machine's
	wasted     float64       // the share of the GPU time used that was lost to giving way
}

const (
	checkpointEvery = 30 * time.Minute
	restartTakes    = 2 * time.Minute
)

const cardSize = 1000 << 20

var epoch = time.Unix(0, 0)

// A machine is the state that a runner would pass to Plan.
type machine struct {
	plan.Input
	policy  policy
	jobs    []job           // a task's id is its position
	saved   []time.Duration // the work that each job's last checkpoint holds
	stopped map[int64]bool  // the jobs that have given way

	out                  outcome
	waited, work, wasted float64
}

// replay calls Plan at each arrival and each end. Plan learns a job's duration only when it has ended,
// unless the policy is timed. A job's wait is all the time from its arrival to its end, less its duration.
func replay(jobs []job, gpus int, p policy) (outcome, error) {
	m := machine{policy: p, jobs: jobs, saved: make([]time.Duration, len(jobs)), stopped: map[int64]bool{}}
	m.Input = plan.Input{Now: epoch, Limits: plan.Limits{Patience: p.patience}, History: &durations.History{}}
	for i := range gpus {
		m.Survey.GPUs = append(m.Survey.GPUs, gpustate.GPU{Index: i, UUID: strconv.Itoa(i), Total: cardSize, Usable: cardSize})
	}
	for next := 0; next < len(jobs) || len(m.Running) > 0; {
		m.advance(next)
		for ; next < len(jobs) && !epoch.Add(jobs[next].submit).After(m.Now); next++ {
			m.Waiting = append(m.Waiting, p.task(next, jobs[next]))
		}
		m.plan()
	}
	if len(m.Waiting) > 0 {
		return outcome{}, errors.New("a job needs more GPUs than the machine has; raise -gpus")
	}

	out := m.out
	out.meanWait = time.Duration(m.waited / float64(len(jobs)))
	out.span = m.Now.Sub(epoch)
	out.busy = m.work / float64(gpus) / float64(max(out.span, 1))
	out.wasted = m.wasted / max(m.work+m.wasted, 1)
	return out, nil
}

// plan carries out plans until one has nobody give way. A task that does so is gone at once.
func (m *machine) plan() {
	for {
		decision := plan.OnMachine(m.Input)
		for _, c := range decision.Fronts {
			c.Front = m.Now
		}
		for _, s := range decision.Starts {
			m.start(s)
		}
		for _, g := range decision.GiveWay {
			m.giveWay(g.Task)
		}
		if len(decision.GiveWay) == 0 {
			return
		}
	}
}

func (p policy) task(id int, j job) *plan.Candidate {
	c := &plan.Candidate{ID: int64(id), Options: &task.Options{Preemptible: p.preemptible}, Need: j.gpus}
	if p.timed {
		c.Time = max(j.took, time.Second)
	}
	if p.kinds {
		c.Kind = j.kind
	}
	if p.share && j.milli < 1000 {
		c.VRAM = int64(j.milli) * cardSize / 1000
	}
	return c
}

// restart says how long an attempt takes to get back to its job's last checkpoint.
func (m *machine) restart(id int64) time.Duration {
	if m.policy.resumes && m.stopped[id] {
		return restartTakes
	}
	return 0
}

func (m *machine) end(o plan.Occupant) time.Time {
	return o.Started.Add(m.restart(o.ID) + m.jobs[o.ID].took - m.saved[o.ID])
}

// advance moves the clock to the next arrival or end, and takes off what has ended.
func (m *machine) advance(next int) {
	var events []time.Time
	if next < len(m.jobs) {
		events = append(events, epoch.Add(m.jobs[next].submit))
	}
	for _, o := range m.Running {
		events = append(events, m.end(o))
	}
	m.Now = slices.MinFunc(events, time.Time.Compare)
	for _, o := range slices.Clone(m.Running) {
		if !m.end(o).After(m.Now) {
			m.finish(o)
		}
	}
}

func (m *machine) finish(o plan.Occupant) {
	m.takeOff(o.Candidate)
	m.History.Add(o.Kind, o.Need, m.Now.Sub(o.Started))

	took := m.jobs[o.ID].took
	wait := m.Now.Sub(epoch.Add(m.jobs[o.ID].submit)) - took
	m.waited += float64(wait)
	m.work += float64(took) * float64(o.Need)
	m.wasted += float64(m.restart(o.ID)) * float64(o.Need)
	if o.Need > 1 {
		m.out.longestBig = max(m.out.longestBig, wait)
	}
}

// giveWay puts a task back in its place, with what its checkpoints have saved.
func (m *machine) giveWay(c *plan.Candidate) {
	ran := m.Now.Sub(m.takeOff(c).Started)
	var saved time.Duration
	if m.policy.resumes {
		saved = max(ran-m.restart(c.ID), 0).Truncate(checkpointEvery)
	}
	m.saved[c.ID] += saved
	m.stopped[c.ID] = true
	m.wasted += float64(ran-saved) * float64(c.Need)

	c.Front = time.Time{}
	at, _ := slices.BinarySearchFunc(m.Waiting, c, func(a, b *plan.Candidate) int { return cmp.Compare(a.ID, b.ID) })
	m.Waiting = slices.Insert(m.Waiting, at, c)
}

func (m *machine) takeOff(task *plan.Candidate) plan.Occupant {
	for i := range m.Survey.GPUs {
		g := &m.Survey.GPUs[i]
		g.Claims = slices.DeleteFunc(g.Claims, func(c gpustate.Claim) bool { return c.Task == task.ID })
		g.Mine = len(g.Claims) > 0
	}
	at := slices.IndexFunc(m.Running, func(o plan.Occupant) bool { return o.Candidate == task })
	o := m.Running[at]
	m.Running = slices.Delete(m.Running, at, at+1)
	return o
}

func (m *machine) start(s plan.Start) {
	o := plan.Occupant{Candidate: s.Task, Started: m.Now}
	for _, i := range s.GPUs {
		g := &m.Survey.GPUs[i]
		g.Claims = append(g.Claims, gpustate.Claim{Mine: true, Task: o.ID, VRAM: o.VRAM, Shared: s.Shared, Since: m.Now})
		g.Mine = true
		o.UUIDs = append(o.UUIDs, g.UUID)
	}
	m.Running = append(m.Running, o)
	at := slices.Index(m.Waiting, s.Task)
	m.Waiting = slices.Delete(m.Waiting, at, at+1)
}
