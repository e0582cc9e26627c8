package main

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"gpuqueue/gpustate"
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
}

// An outcome sums up one replay.
type outcome struct {
	meanWait   time.Duration
	longestBig time.Duration // the longest wait of a job for several GPUs
	span       time.Duration // until the last job ends
	busy       float64       // the jobs' GPU time over the machine's
}

const cardSize = 1000 << 20

var epoch = time.Unix(0, 0)

// A machine is the state that a runner would pass to Plan.
type machine struct {
	plan.Input
	jobs []job // a task's id is its position
}

// replay calls Plan at each arrival and each end. Plan learns a job's duration
// only when it has ended, unless the policy is timed.
func replay(jobs []job, gpus int, p policy) (outcome, error) {
	m := machine{jobs: jobs, Input: plan.Input{Now: epoch, Limits: plan.Limits{Patience: p.patience}, History: &plan.History{}}}
	for i := range gpus {
		m.Survey.GPUs = append(m.Survey.GPUs, gpustate.GPU{Index: i, UUID: strconv.Itoa(i), Total: cardSize, Usable: cardSize})
	}
	var out outcome
	var waited, work float64
	for next := 0; next < len(jobs) || len(m.Running) > 0; {
		m.advance(next)
		for ; next < len(jobs) && !epoch.Add(jobs[next].submit).After(m.Now); next++ {
			m.Waiting = append(m.Waiting, p.task(next, jobs[next]))
		}
		decision := plan.OnMachine(m.Input)
		for _, c := range decision.Fronts {
			c.Front = m.Now
		}
		for _, s := range decision.Starts {
			m.start(s)
			wait := m.Now.Sub(s.Task.Since)
			waited += float64(wait)
			work += float64(jobs[s.Task.ID].took) * float64(len(s.GPUs))
			if len(s.GPUs) > 1 {
				out.longestBig = max(out.longestBig, wait)
			}
		}
	}
	if len(m.Waiting) > 0 {
		return out, errors.New("a job needs more GPUs than the machine has; raise -gpus")
	}
	out.meanWait = time.Duration(waited / float64(len(jobs)))
	out.span = m.Now.Sub(epoch)
	out.busy = work / float64(gpus) / float64(max(out.span, 1))
	return out, nil
}

func (p policy) task(id int, j job) *plan.Candidate {
	c := &plan.Candidate{ID: int64(id), Options: &task.Options{}, Need: j.gpus, Since: epoch.Add(j.submit)}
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

// advance moves the clock to the next arrival or end, and takes off what has ended.
func (m *machine) advance(next int) {
	end := func(o plan.Occupant) time.Time { return o.Started.Add(m.jobs[o.ID].took) }
	var events []time.Time
	if next < len(m.jobs) {
		events = append(events, epoch.Add(m.jobs[next].submit))
	}
	for _, o := range m.Running {
		events = append(events, end(o))
	}
	m.Now = slices.MinFunc(events, time.Time.Compare)
	m.Running = slices.DeleteFunc(m.Running, func(o plan.Occupant) bool {
		if end(o).After(m.Now) {
			return false
		}
		m.History.Add(o.Kind, o.Need, m.jobs[o.ID].took)
		for i := range m.Survey.GPUs {
			g := &m.Survey.GPUs[i]
			g.Claims = slices.DeleteFunc(g.Claims, func(c gpustate.Claim) bool { return c.Task == o.ID })
			g.Mine = len(g.Claims) > 0
		}
		return true
	})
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
