package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/text"
)

const (
	mostRunning = 64
	mostWaiting = 8
	runningTail = 3
)

// A Machine is the GPUs beside a page that is served.
type Machine struct {
	GPUs    []gpustate.GPU
	Problem error // why there are none, as on a login node
}

// live is the part of the page that only a served one has: what is going on now.
type live struct {
	Notices    []string
	GPUs       []gpu
	Running    []running
	Waiting    []task
	AllRunning int
	AllWaiting int
}

type gpu struct {
	Index        int
	Name, Says   string
	Memory, Load gauge
	Idle, Mine   bool
}

type gauge struct {
	Percent float64
	Text    string
}

type running struct {
	task
	Going    string
	Progress *float64
}

func newLive(s dispatch.Status, m Machine, labels map[int64]string, now time.Time) *live {
	l := &live{Notices: noticesOf(s, m, now)}
	for _, g := range m.GPUs {
		l.GPUs = append(l.GPUs, newGPU(g))
	}

	var waiting []*dispatch.TaskStatus
	for i := range s.Tasks {
		t := &s.Tasks[i]
		if t.State == dispatch.Waiting {
			waiting = append(waiting, t)
		}
		if t.State != dispatch.Running {
			continue
		}
		l.AllRunning++
		if len(l.Running) < mostRunning {
			row := running{task: newTask(t, labels, now), Going: screen.Going(t), Progress: t.Progress}
			row.Tail = tailOf(t.Log, runningTail)
			l.Running = append(l.Running, row)
		}
	}

	l.AllWaiting = len(waiting)
	slices.SortFunc(waiting, func(a, b *dispatch.TaskStatus) int { return cmp.Compare(a.Place, b.Place) })
	for _, t := range waiting[:min(len(waiting), mostWaiting)] {
		l.Waiting = append(l.Waiting, newTask(t, labels, now))
	}
	return l
}

func noticesOf(s dispatch.Status, m Machine, now time.Time) (notices []string) {
	all := slices.Concat(s.Limited, s.SetAside, []string{screen.InLine(s.Waiters, now)})
	if s.Runner == "" {
		all = append(all, "no runner is up, so nothing starts")
	}
	if m.Problem != nil {
		all = append(all, "GPUs: "+m.Problem.Error())
	}
	for _, notice := range all {
		if notice != "" {
			notices = append(notices, plain(notice, 300))
		}
	}
	return notices
}

func newGPU(g gpustate.GPU) gpu {
	card := gpu{Index: g.Index, Name: plain(g.Name, 60), Idle: g.Idle(), Mine: g.Mine}
	card.Says = plain(cmp.Or(screen.Who(g), screen.Verdict(g)), 200)
	if g.Total > 0 {
		card.Memory = gauge{percent(float64(g.Used), float64(g.Total)), text.Size(g.Used) + " of " + text.Size(g.Total)}
	}
	if g.Load >= 0 {
		card.Load = gauge{percent(g.Load, 1), fmt.Sprintf("%.0f%% load", 100*g.Load)}
	}
	return card
}
