// Package watchdog finds the running tasks that have stalled, or that print too much.
//
// A log may be on a mount that hangs, so each attempt has a goroutine that measures
// its logs from time to time. The runner's loop only takes the last measurement.
// Silence is timed on this process's clock, from when a change was last seen, so the
// clock of a file server does not matter, and a new runner starts counting afresh.
package watchdog

import (
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
)

// A Watchdog watches the attempts of one queue. Its methods are for the loop's goroutine.
type Watchdog struct {
	narrator *narrator.Narrator
	maxLog   int64         // 0 for no limit
	interval time.Duration // between readings of the GPUs

	watched map[string]*attempt // by token
	alarm   chan struct{}
}

// An attempt is what is known of one that is watched.
type attempt struct {
	meter  *meter
	idle   time.Duration // for which every reading has shown its GPUs idle
	readAt time.Time     // of the last of those
	told   told
}

// New returns a watchdog that watches nothing yet. Close must follow.
func New(n *narrator.Narrator, maxLog int64, interval time.Duration) *Watchdog {
	return &Watchdog{narrator: n, maxLog: maxLog, interval: interval, watched: map[string]*attempt{}, alarm: make(chan struct{}, 1)}
}

// Alarm is signalled when a log has passed its limit, which cannot wait for the next reading of the GPUs.
func (w *Watchdog) Alarm() <-chan struct{} { return w.alarm }

// Observe takes a reading of all GPUs.
func (w *Watchdog) Observe(q *state.Queue, gpus []gpustate.GPU, now time.Time) {
	for token, a := range w.watched {
		if t := q.Attempt(token); t != nil && allIdle(gpus, t.Stored().UUIDs) {
			a.idle += min(now.Sub(a.readAt), 2*w.interval) // a runner that was suspended has seen nothing meanwhile
		} else {
			a.idle = 0
		}
		a.readAt = now
	}
}

// Check judges the running tasks, and condemns those that must stop.
func (w *Watchdog) Check(q *state.Queue, now time.Time) {
	for token, a := range w.watched {
		if q.Attempt(token) == nil {
			a.meter.stop()
			delete(w.watched, token)
		}
	}
	for _, t := range q.UnderWay() {
		if t.State() == state.Running && !t.MustStop() && !t.Whereabouts().OutOfReach {
			w.check(q, t, now)
		}
	}
}

func (w *Watchdog) check(q *state.Queue, t *state.Task, now time.Time) {
	row := t.Stored()
	limits := limits{stall: t.Stall, maxLog: w.maxLog}
	a := w.watched[row.Token]
	if a == nil {
		a = &attempt{meter: startMeter(row.Files, w.maxLog, w.alarm), readAt: now}
		w.watched[row.Token] = a
	}
	a.meter.setPeriod(limits.period(row.Cluster))

	measured := a.meter.last()
	seen := facts{bytes: measured.Bytes, silent: measured.silent(), holdsGPUs: row.Count > 0, idle: a.idle}

	var v verdict
	v, a.told = judge(seen, limits, a.told)
	if v.stop != nil {
		q.Condemn(t, v.stop)
		w.narrator.Warnf("%s is being stopped: %s", t.Label(), v.stop)
	}
	if v.stalled {
		why := reason.Stalled{For: stalledAfter}
		w.narrator.Warnf("%s has %s; `gpuqueue cancel %d` stops it, as stall=30m would have", t.Label(), why, t.ID)
		w.narrator.Emit("stalled", t, why.String())
	}
	if v.large {
		w.narrator.Warnf("%s has printed %s to %s; --max-log would stop such a task", t.Label(), text.Size(measured.Bytes), measured.Log)
	}
}

// allIdle reports whether a reading shows no load at all on any of some GPUs. Unknown means busy.
func allIdle(gpus []gpustate.GPU, uuids []string) bool {
	for _, uuid := range uuids {
		i := slices.IndexFunc(gpus, func(gpu gpustate.GPU) bool { return gpu.UUID == uuid })
		if i < 0 || gpus[i].Load != 0 || gpus[i].State == gpustate.Unavailable {
			return false
		}
	}
	return len(uuids) > 0 // a cluster names none
}

// Close stops all watching.
func (w *Watchdog) Close() {
	for _, a := range w.watched {
		a.meter.stop()
	}
	clear(w.watched)
}
