package gpustate

import (
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
)

func TestConfirmSeesWorkThatWouldPassForTheClaimsOwn(t *testing.T) {
	for name, change := range map[string]func(*testgpu.GPU){
		"a process of this user's": func(*testgpu.GPU) {},
		"no process is listed":     func(g *testgpu.GPU) { g.NoProcs = true },
		"a slow card":              func(g *testgpu.GPU) { g.Slow = 3 * glanceWait },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2)
			m := w.open()
			before := time.Now()
			m.Survey()
			h := w.claim(m, Request{Task: 1}, 1)
			if expires := h.Expires(); expires.Before(before) || time.Until(expires) > readingLasts {
				t.Errorf("a reading after %v expires at %v", before, expires)
			}

			w.SetGPU(1, change)
			w.Occupy(0, testgpu.Work{})
			if !h.Confirm() {
				t.Error("an idle GPU is refused")
			}
			w.Occupy(1, testgpu.Work{})
			m.Survey()
			if h.Confirm() {
				t.Error("a GPU in use is confirmed")
			}
		})
	}
}

func TestASharedGPUIsConfirmedWhileItsOutsideWorkHasNotGrown(t *testing.T) {
	w := newWorld(t, 1)
	w.Occupy(0, testgpu.Work{MiB: 1000})
	m := w.open()
	h := w.claim(m, Request{Task: 1}, 0)
	if !h.Confirm() {
		t.Error("work that the plan knew of is in the way")
	}
	w.Occupy(0, testgpu.Work{})
	if h.Confirm() {
		t.Error("more work is not in the way")
	}
}

func TestASlowAnswerIsOldWhenItArrives(t *testing.T) {
	w := newWorld(t, 1)
	m := w.open()
	w.SetGPU(0, func(g *testgpu.GPU) { g.Slow = readingLasts + glanceWait })
	w.Until("an answer", func() bool { return m.Survey().GPUs[0].Idle() })
	if h := w.claim(m, Request{Task: 1}, 0); time.Until(h.Expires()) > 0 {
		t.Error("a start could rest on it without another reading")
	}
}
