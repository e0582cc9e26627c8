// Package timeleft estimates how long a whole queue will take, from what the planner is given. It does no I/O.
package timeleft

import (
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
)

// Of estimates how long the running and waiting tasks will take; 0 if nothing is known, or if a task that is late would end last.
// It deals the tasks out in order to the GPUs that the user can expect, and ignores dependencies.
// It counts in seconds, since a million long tasks would overflow a Duration.
func Of(in plan.Input) time.Duration {
	usual := usualSeconds(&in)
	if usual == 0 {
		return 0
	}
	count, size := capacity(&in)
	gpus := make(lanes, count)
	light := make(lanes, min(max(in.LightLimit, 1), len(in.Light)+len(in.Running)+1))
	longest := 0.0
	deal := func(c *plan.Candidate, need int, seconds float64) {
		longest = max(longest, seconds)
		if need == 0 {
			light.add(1, seconds)
		} else {
			gpus.add(need, seconds/float64(perCard(c, size, &in)))
		}
	}

	late := 0.0 // the longest guess for a task that should have ended by now, and may hang
	for _, o := range in.Running {
		left, isLate := plan.Remaining(o, &in)
		seconds := left.Seconds()
		deal(o.Candidate, max(o.Need, len(o.UUIDs)), seconds)
		if isLate {
			late = max(late, seconds)
		}
	}
	for _, list := range [][]*plan.Candidate{in.Waiting, in.Light} {
		for _, c := range list {
			seconds := usual
			if takes := plan.Takes(c, in.History); takes > 0 {
				seconds = takes.Seconds()
			}
			deal(c, c.Need, seconds)
		}
	}

	const century = 100 * 365 * 24 * 3600
	seconds := max(longest, slices.Max(gpus), slices.Max(light))
	if seconds <= late {
		return 0
	}
	return time.Duration(min(seconds, century) * float64(time.Second))
}

// usualSeconds is the mean of the expectations there are. It stands in for tasks that have none.
func usualSeconds(in *plan.Input) float64 {
	sum := 0.0
	count := 0
	note := func(c *plan.Candidate) {
		if takes := plan.Takes(c, in.History); takes > 0 {
			sum += takes.Seconds()
			count++
		}
	}
	for _, o := range in.Running {
		note(o.Candidate)
	}
	for _, c := range slices.Concat(in.Waiting, in.Light) {
		note(c)
	}
	return sum / float64(max(count, 1))
}

// maxLanes keeps an absurd cap from costing memory.
const maxLanes = 4096

// capacity says how many GPUs the queue can expect to use, and the largest one's memory.
func capacity(in *plan.Input) (count int, size int64) {
	limit := min(in.Limits.MaxPerUser, maxLanes)
	if len(in.Survey.GPUs) == 0 {
		// On a cluster there is only the cap to go by, or else what runs now.
		if limit > 0 {
			return limit, 0
		}
		for _, o := range in.Running {
			count += o.Need
		}
		return max(count, 1), 0
	}

	for _, g := range in.Survey.GPUs {
		if g.State == gpustate.Quiet && (len(g.Claims) == 0 || g.Claims[0].Mine) {
			count++
			size = max(size, g.Usable)
		}
	}
	count -= in.Limits.LeaveFree
	if limit > 0 {
		count = min(count, limit)
	}
	return max(count, 1), size
}

// perCard says how many tasks like c run side by side on a card of this size.
func perCard(c *plan.Candidate, size int64, in *plan.Input) int {
	limits := in.Limits
	if c.NoShare || c.Alone || size == 0 {
		return 1
	}
	if c.VRAM == 0 && !c.AutoVRAM {
		return max(limits.PerGPU, 1)
	}
	fit := plan.PackedPerCard(c, in)
	if c.VRAM > 0 {
		fit = max(int(size/c.VRAM), 1)
	}
	if limits.PerGPU > 1 {
		return min(fit, limits.PerGPU)
	}
	return fit
}

// lanes holds, in ascending order, when each GPU, or each place for a light task, will be free.
type lanes []float64

// add puts a task on the first lanes to be free.
func (l lanes) add(need int, seconds float64) {
	need = min(need, len(l))
	end := l[need-1] + seconds
	at, _ := slices.BinarySearch(l[need:], end)
	copy(l, l[need:need+at])
	for i := range need {
		l[at+i] = end
	}
}
