// Package limiting works out what `gpuqueue limit` and --hours mean for the planner's input:
// which GPUs and how many are left, which tasks must wait, and which must give way. It does no I/O.
package limiting

import (
	"cmp"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
)

// A Limit is what `gpuqueue limit` has added to a runner's Limits for a while. The zero value adds nothing.
// The ledger stores it, and `limit --json` prints it.
type Limit struct {
	MaxPerUser *int      `json:"max_per_user"` // nil for no cap; 0 leaves no GPU at all
	Exclude    []string  `json:"exclude"`      // indices or UUIDs
	Until      time.Time `json:"until,omitzero"`
}

// None reports whether there is no limit.
func (l Limit) None() bool { return l.MaxPerUser == nil && len(l.Exclude) == 0 }

// Reason is that of a task which waits for the limit to end.
func (l Limit) Reason(until string) reason.Reason {
	return &reason.Limited{MaxPerUser: l.MaxPerUser, Exclude: l.Exclude, Until: until}
}

// Tighten returns a runner's limits with the lower of the two caps.
// Limits cannot say that no GPU is left, so that cap is for the caller to keep, with Blocks.
func (l Limit) Tighten(limits plan.Limits) plan.Limits {
	if l.Lowers(limits) {
		limits.MaxPerUser = max(*l.MaxPerUser, 1)
	}
	return limits
}

// Lowers reports whether the limit's cap is below a runner's.
func (l Limit) Lowers(limits plan.Limits) bool {
	return l.MaxPerUser != nil && (limits.MaxPerUser == 0 || *l.MaxPerUser < limits.MaxPerUser)
}

// Narrow returns GPUs with those excluded that the limit names. It does not change them.
func (l Limit) Narrow(gpus []gpustate.GPU) []gpustate.GPU {
	if len(l.Exclude) == 0 {
		return gpus
	}
	gpus = slices.Clone(gpus)
	for i := range gpus {
		if g := &gpus[i]; l.Excludes(g) {
			g.State = gpustate.Excluded
			g.Reason = "excluded by `gpuqueue limit`"
			g.Settles = 0
		}
	}
	return gpus
}

// Excludes reports whether the limit names a GPU.
func (l Limit) Excludes(g *gpustate.GPU) bool {
	return slices.ContainsFunc(l.Exclude, func(entry string) bool { return gpurule.Names(entry, g.Index, g.UUID) })
}

// Blocks returns a test of whether a task cannot start on some GPUs while the limit lasts.
func (l Limit) Blocks(gpus []gpustate.GPU, limits plan.Limits) func(*plan.Candidate) bool {
	gpus = l.Narrow(gpus)
	limits.MaxPerUser = 0 // a valid task is within it, or may borrow
	return func(c *plan.Candidate) bool {
		overCap := l.MaxPerUser != nil && c.Need > *l.MaxPerUser
		return overCap || len(l.Exclude) > 0 && plan.Impossible(c, gpus, limits) != nil
	}
}

// Beyond returns the running tasks that must give way for the limit to hold at once: those on a GPU that it
// excludes, and then the fewest that bring the user under its cap, or as near as this queue can. Of equally
// few it takes the youngest. elsewhere counts the GPUs of the user's other work.
func (l Limit) Beyond(running []plan.Occupant, gpus []gpustate.GPU, elsewhere int) (beyond []plan.Occupant) {
	excluded := func(uuid string) bool {
		return slices.ContainsFunc(gpus, func(g gpustate.GPU) bool { return g.UUID == uuid && l.Excludes(&g) })
	}
	var staying []plan.Occupant
	for _, o := range running {
		switch {
		case o.Leaving:
		case slices.ContainsFunc(o.UUIDs, excluded):
			beyond = append(beyond, o)
		default:
			staying = append(staying, o)
		}
	}
	if l.MaxPerUser == nil {
		return beyond
	}

	holdings := holdingsOf(staying)
	over := elsewhere - *l.MaxPerUser
	for _, h := range holdings {
		over += h.gpus
	}
	for _, h := range fewestFreeing(holdings, over) {
		beyond = append(beyond, h.tasks...)
	}
	return beyond
}

// A holding is tasks that share GPUs, which come free only if all of them go. Most are one task.
type holding struct {
	tasks []plan.Occupant
	uuids []string
	gpus  int
	began time.Time // of its oldest task
}

// holdingsOf groups the tasks that hold GPUs, youngest first.
func holdingsOf(running []plan.Occupant) (holdings []holding) {
	for _, o := range running {
		h := holding{tasks: []plan.Occupant{o}, uuids: o.UUIDs, began: o.Started}

		var apart []holding
		for _, earlier := range holdings {
			if slices.ContainsFunc(earlier.uuids, func(uuid string) bool { return slices.Contains(h.uuids, uuid) }) {
				h.join(earlier)
			} else {
				apart = append(apart, earlier)
			}
		}
		h.gpus = len(h.uuids)
		if len(o.UUIDs) == 0 {
			h.gpus = o.Need // a cluster does not name them
		}
		holdings = append(apart, h)
	}

	holdings = slices.DeleteFunc(holdings, func(h holding) bool { return h.gpus == 0 })
	slices.SortFunc(holdings, func(a, b holding) int {
		return cmp.Or(b.began.Compare(a.began), cmp.Compare(b.tasks[0].ID, a.tasks[0].ID))
	})
	return holdings
}

func (h *holding) join(with holding) {
	h.tasks = append(h.tasks, with.tasks...)
	h.uuids = slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.uuids, with.uuids))))
	if with.began.Before(h.began) {
		h.began = with.began
	}
}

// fewestFreeing picks the holdings with the fewest tasks that have some number of GPUs, or all if none have.
//
// It is a knapsack. best[n] is the best choice so far that frees at least n. The holdings come youngest
// first, and a later one replaces a choice only by a smaller one, so that an old task goes only if that spares others.
func fewestFreeing(holdings []holding, gpus int) []holding {
	type choice struct {
		holdings []holding
		tasks    int
	}
	if gpus <= 0 {
		return nil
	}

	best := map[int]choice{0: {}}
	for _, h := range holdings {
		for n := gpus; n > 0; n-- {
			rest, possible := best[max(n-h.gpus, 0)]
			old, known := best[n]
			if tasks := rest.tasks + len(h.tasks); possible && (!known || tasks < old.tasks) {
				best[n] = choice{append(slices.Clip(rest.holdings), h), tasks}
			}
		}
	}
	if found, possible := best[gpus]; possible {
		return found.holdings
	}
	return holdings
}

// AfterHours returns the running tasks that give way outside --hours.
func AfterHours(running []plan.Occupant) []plan.Occupant {
	return slices.DeleteFunc(slices.Clone(running), func(o plan.Occupant) bool { return o.Leaving || !o.Preemptible })
}
