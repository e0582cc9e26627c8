package gpustate

import (
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
)

func TestACardThatNeedsRecoveryIsSetAside(t *testing.T) {
	w := newWorld(t, 3)
	w.SetGPU(0, func(g *testgpu.GPU) { g.Recovery = -1 })
	m := w.open()
	w.expect(m.Survey, "idle idle idle")

	// A glance reads an empty card the short way, and is what a start rests on.
	for action, words := range map[int]string{1: "a reset", 2: "a reboot", 99: "recovery"} {
		w.SetGPU(1, func(g *testgpu.GPU) { g.Recovery = action })
		if g := w.expect(m.Glance, "idle unavailable idle").GPUs[1]; g.Recovery != words && g.Reason != "slow to answer" {
			t.Errorf("action %d: %+v", action, g)
		}
	}
	w.SetGPU(1, func(g *testgpu.GPU) { g.Recovery = 0 })
	w.expect(m.Glance, "idle idle idle")
}

func TestATrainerThatAlsoRendersIsWork(t *testing.T) {
	w := newWorld(t, 2)
	w.Occupy(0, testgpu.Work{MiB: 1023, Renders: true, Idle: true})
	w.Occupy(1, testgpu.Work{MiB: 1024, Renders: true, Idle: true})
	if s := w.expect(w.open().Survey, "idle occupied"); s.GPUs[0].Mine || !s.GPUs[1].Mine {
		t.Errorf("only the trainer counts toward the cap: %+v", s.GPUs)
	}
}

func TestWhatIsNoWorkKeepsNoCardBusy(t *testing.T) {
	windows := func(used, load int) func(*testgpu.GPU) {
		return func(g *testgpu.GPU) {
			*g = testgpu.GPU{Name: "RTX 3070", Total: 8192, Used: used, Util: load, Windows: true}
		}
	}
	grace := func(name string, says bool, load int) func(*testgpu.GPU) {
		return func(g *testgpu.GPU) {
			*g = testgpu.GPU{Name: name, Total: 97871, Used: 30000, Util: load, NUMANode: says}
		}
	}
	exclusive := func(g *testgpu.GPU) { g.ComputeMode = 3 }
	const server = "/usr/bin/nvidia-cuda-mps-server"

	for name, c := range map[string]struct {
		card func(*testgpu.GPU)
		work *testgpu.Work
		want string
	}{
		"a desktop under WSL2":         {card: windows(2880, 49), want: "idle"},
		"a game under WSL2":            {card: windows(2880, 90), want: "occupied"},
		"unlisted work under WSL2":     {card: windows(7000, 0), want: "occupied"},
		"listed work under WSL2":       {card: windows(2880, 0), work: &testgpu.Work{MiB: 200, Idle: true}, want: "occupied"},
		"the page cache":               {card: grace("Future", true, 0), want: "idle"},
		"the same on an old driver":    {card: grace("NVIDIA GH200 480GB", false, 0), want: "idle"},
		"as much on another card":      {card: grace("NVIDIA H200", false, 0), want: "occupied"},
		"unlisted load beside a cache": {card: grace("Future", true, 90), want: "occupied"},
		"work beside a cache":          {card: grace("Future", true, 0), work: &testgpu.Work{Idle: true}, want: "occupied"},
		"an idle MPS server":           {card: exclusive, work: &testgpu.Work{MiB: 28, Idle: true, Program: server}, want: "idle"},
		"one that holds its clients":   {card: exclusive, work: &testgpu.Work{MiB: 900, Idle: true, Program: server}, want: "occupied"},
		"another small process":        {card: exclusive, work: &testgpu.Work{MiB: 28, Idle: true}, want: "occupied"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			w.SetGPU(0, c.card)
			if c.work != nil {
				w.Occupy(0, *c.work)
			}
			w.expect(w.open().Survey, c.want)
		})
	}
}

func TestIndicesStayBelowTheFirstOddCard(t *testing.T) {
	for name, odd := range map[string]func(*testgpu.GPU){
		"lost":     func(g *testgpu.GPU) { g.Lost = true },
		"sliced":   func(g *testgpu.GPU) { g.MIG = 1 },
		"to reset": func(g *testgpu.GPU) { g.Recovery = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 4)
			w.SetGPU(2, odd)
			gpus := w.open().Survey().GPUs
			got := []string{gpus[0].Visible, gpus[1].Visible, gpus[3].Visible}
			if !slices.Equal(got, []string{"0", "1", testgpu.UUID(3)}) {
				t.Error(got)
			}
		})
	}
}

func TestWhatPassesInMomentsIsExpectedToSettle(t *testing.T) {
	w := newWorld(t, 3)
	m := w.open()
	hold := w.claim(m, Request{Task: 1}, 0)
	w.Occupy(0, testgpu.Work{Env: []string{"GPUQUEUE_QUEUE=q", "GPUQUEUE_TASK_ID=1"}})
	w.Occupy(2, testgpu.Work{})
	w.expect(m.Survey, "claimed idle occupied")

	hold.Release()
	for _, slow := range []int{1, 2} {
		w.SetGPU(slow, func(g *testgpu.GPU) { g.Slow = time.Second })
	}
	gpus := m.Glance().GPUs
	if gpus[0].Idle() || gpus[0].Settles <= 0 {
		t.Errorf("a task that has just ended: %+v", gpus[0])
	}
	if !strings.Contains(gpus[1].Reason, "slow") || gpus[1].Settles <= 0 {
		t.Errorf("a slow card: %+v", gpus[1])
	}
	if gpus[2].Settles > 0 {
		t.Errorf("a slow card with outside work: %+v", gpus[2])
	}
}

func TestTheEndOfAStrayTaskNeedsNoSettling(t *testing.T) {
	w := newWorld(t, 2)
	m := w.open()
	w.claim(m, Request{Task: 1}, 0)
	stray := w.Occupy(1, testgpu.Work{Env: []string{"GPUQUEUE_QUEUE=q", "GPUQUEUE_TASK_ID=1"}})
	w.expect(m.Survey, "claimed occupied")
	stray.Stop()
	w.expect(m.Survey, "claimed idle")
}
