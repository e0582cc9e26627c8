package proc

import (
	"slices"
	"time"
)

// warmUp is how long leftovers keep a claim before they have reached its GPU.
const warmUp = 2 * time.Minute

// A leftoverWatch decides how long a successful task's leftovers keep its claims.
type leftoverWatch struct {
	since time.Time // when they last used a GPU, or else when the task ended
	then  []int     // the leftovers at that use
}

// keeps reports whether the leftovers still need the claims. They do while they use a
// GPU. Otherwise only a process that was started since the last use may yet reach the
// GPU, as b does in (a; b) &, and it is given warmUp to get there.
func (w *leftoverWatch) keeps(now time.Time, pids []int, using, known bool) bool {
	switch {
	case !known || len(pids) == 0: // a scan can miss a process; linger learns of their end from wait4
		return true
	case using:
		w.since = now
		w.then = pids
		return true
	}
	newcomer := slices.ContainsFunc(pids, func(pid int) bool { return !slices.Contains(w.then, pid) })
	return newcomer && now.Sub(w.since) < warmUp
}

// linger holds the claims for a task's leftovers, and then ends them.
func (s *supervisor) linger(t *task) {
	defer t.hold.release()
	if len(t.hold.claims)+len(t.hold.markers) == 0 {
		return
	}
	// The GPUs are read on another goroutine, since a hung driver must not keep the claims of processes that have ended.
	idle := make(chan struct{})
	if s.using != nil {
		go func() {
			defer close(idle)
			for w := (leftoverWatch{since: time.Now()}); ; time.Sleep(upkeep) {
				var pids []int
				for _, p := range descendants() {
					pids = append(pids, p.PID)
				}
				if using, known := s.using(pids); !w.keeps(time.Now(), pids, using, known) {
					return
				}
			}
		}()
	}
	t.hold.during(func() {
		select {
		case <-t.gone:
		case <-idle:
		}
	})
}
