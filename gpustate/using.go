package gpustate

import (
	"errors"
	"slices"
	"sync"
)

type usage struct{ using, known bool }

// lastUsing keeps a driver that hangs from gaining a thread with every question.
var lastUsing struct {
	sync.Mutex
	call *call[usage]
}

// Using reports whether any of these processes is on a GPU. The answer is not
// known when the driver fails, takes over five seconds, or hides who is on a
// GPU, as it may in a container. It opens a short session of its own.
func Using(pids []int) (using, known bool) {
	lastUsing.Lock()
	defer lastUsing.Unlock()
	if lastUsing.call.running() {
		return false, false
	}
	pids = slices.Clone(pids)
	c := ask(func() {}, func() usage { return readUsage(pids) })
	lastUsing.call = c
	if !c.wait(answerWithin) {
		return false, false
	}
	return c.value.using, c.value.known
}

func readUsage(pids []int) usage {
	var d nvmlDriver
	if _, err := d.open(); err != nil {
		return usage{known: errors.Is(err, errNoDriver)}
	}
	defer d.close()
	n, err := d.count()
	known := err == nil
	for i := range n {
		c := d.read(i, nil)
		known = known && c.err == nil
		for _, r := range c.gpus {
			for _, p := range r.processes {
				if slices.Contains(pids, p.PID) {
					return usage{true, true}
				}
				known = known && (exists(p.PID) || !r.isWork(p))
			}
			known = known && (len(r.processes) > 0 || r.used < smallMemory)
		}
	}
	return usage{false, known}
}
