package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
)

// A line is all who wait for the machine's GPUs, as the caller sees them.
//
// Every runner sorts the same places by the same total order, and yields only to those strictly
// ahead, so the first in line never yields. Runners of other releases sort them too: if the order
// changed, two of them could each wait for the other.
type line struct {
	in      *Input
	holds   int                // the GPUs that the user holds, with the starts so far
	since   time.Time          // when the caller began to wait, or last got a GPU
	waiters []*gpustate.Waiter // those for whom no way has been made yet, in order
	givenUp []string           // the GPUs that the caller does not ask for, since it stands back
}

func newLine(in *Input) line {
	l := line{in: in, since: in.Since}
	if l.since.IsZero() {
		l.since = in.Now
	}
	for i := range in.Survey.GPUs {
		if seenToHold(&in.Survey.GPUs[i], in.User) {
			l.holds++
		}
	}
	for i := range in.Survey.Waiters {
		l.waiters = append(l.waiters, &in.Survey.Waiters[i])
	}
	slices.SortStableFunc(l.waiters, l.compare)
	return l
}

// Colleagues returns, for showing, the other users who wait for GPUs and not only for their own cap. The longest wait comes first.
func Colleagues(waiters []gpustate.Waiter) (colleagues []gpustate.Waiter) {
	for _, w := range waiters {
		if !w.Mine && !isCapped(&w) {
			w.UUIDs = nil
			colleagues = append(colleagues, w)
		}
	}
	slices.SortStableFunc(colleagues, func(a, b gpustate.Waiter) int { return a.Since.Compare(b.Since) })
	return colleagues
}

// seenToHold reports whether others count a GPU as the user's. Unlike GPU.Mine it leaves out the
// accounts of --user, which others do not know: two runners that each thought they held more would both yield.
func seenToHold(g *gpustate.GPU, user string) bool {
	claimed := func(c gpustate.Claim) bool { return c.Mine }
	byHand := func(p gpustate.Process) bool { return user != "" && p.User == user && isWork(g, p) }
	return slices.ContainsFunc(g.Claims, claimed) || slices.ContainsFunc(g.Processes, byHand)
}

// isAhead reports whether a waiter comes before the caller.
func (l *line) isAhead(w *gpustate.Waiter) bool {
	return l.compare(w, &gpustate.Waiter{Mine: true, Foreground: l.in.Foreground, Since: l.since}) < 0
}

// compare puts first the waiter who holds fewer, then the one who has waited longer.
func (l *line) compare(a, b *gpustate.Waiter) int {
	holds := func(w *gpustate.Waiter) int {
		if w.Mine {
			return l.holds
		}
		return w.Holds
	}
	foregroundFirst := func(w *gpustate.Waiter) int {
		if w.Foreground {
			return 0
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(holds(a), holds(b)),
		l.waitingSince(a).Compare(l.waitingSince(b)),
		cmp.Compare(foregroundFirst(a), foregroundFirst(b)),
		a.Since.Compare(b.Since),
	)
}

// waitingSince dates a queue no earlier than its user's latest `gpuqueue run`, which so goes before it.
// Swapping just those two in the order could make three waiters yield in a circle.
func (l *line) waitingSince(w *gpustate.Waiter) time.Time {
	since := w.Since
	if w.Foreground {
		return since
	}
	if w.Mine && l.in.Foreground && l.since.After(since) {
		since = l.since
	}
	for _, other := range l.in.Survey.Waiters {
		sameUser := other.Mine == w.Mine && (w.Mine || other.User == w.User)
		if sameUser && other.Foreground && other.Since.After(since) {
			since = other.Since
		}
	}
	return since
}

// Marks. A place is a file that runners of every release read, and its only open-ended part is the
// list of UUIDs. A reader matches the entries against its GPUs and ignores those that name none.
// So a place says more through entries that are no UUID, and an older reader takes it as before.
//
// These are entries of their own, and tell how the place's task may be passed.
const (
	overdueMark = "overdue"
	urgentMark  = "urgent"
	comingMark  = "coming" // the waiter starts once some tasks that are being stopped have ended
)

// recallMark goes before the UUID of a borrowed GPU that the waiter calls back.
//
// A borrower can tell from any place whether giving way would let its task start. But a place tells of one
// task only. So a runner that sees what is borrowed says for itself what it would use.
const (
	recallMark   = "recall-"
	noRecallMark = "no-recall" // it would use none of them
)

func recalls(w *gpustate.Waiter, g *gpustate.GPU) bool {
	return slices.Contains(w.UUIDs, recallMark+g.UUID)
}

// leaveMark goes before the waiter's --leave-free, without which others would free too few GPUs for it.
const leaveMark = "leave-"

// leftFreeBy says how many idle GPUs a waiter leaves beside those that it takes.
func leftFreeBy(w *gpustate.Waiter) int {
	for _, entry := range w.UUIDs {
		if number, marked := strings.CutPrefix(entry, leaveMark); marked {
			n, _ := strconv.Atoi(number) // anyone may have written it, and then it is 0
			return n
		}
	}
	return 0
}

// capMark goes before each UUID in the place of a waiter whose user's other queues fill the cap.
//
// Those queues must make way, or the waiter would never get its share of the cap. Other users must
// not, since the waiter could not take a GPU that they left. To them "cap2-GPU-5e1f" names no GPU,
// so the place asks for nothing; the user's own runners look for the marked form too. The mark holds
// the cap's number, so that a queue with another cap does not make way in vain.
func capMark(limits Limits) string { return "cap" + strconv.Itoa(limits.MaxPerUser) + "-" }

// isCapped reports whether a waiter asks only its own user's queues.
func isCapped(w *gpustate.Waiter) bool {
	return len(w.UUIDs) > 0 && strings.HasPrefix(w.UUIDs[0], "cap")
}

// asksFor reports whether a waiter wants a GPU from the caller, who has these limits.
func asksFor(w *gpustate.Waiter, g *gpustate.GPU, limits Limits) bool {
	return slices.Contains(w.UUIDs, g.UUID) || w.Mine && slices.Contains(w.UUIDs, capMark(limits)+g.UUID)
}

// busyForAll reports whether a GPU has outside work that any runner would see by default.
func busyForAll(g *gpustate.GPU) bool {
	outside := func(p gpustate.Process) bool { return p.Queue == "" && isWork(g, p) }
	return g.Outside >= gpurule.SmallMemory && slices.ContainsFunc(g.Processes, outside)
}

func isWork(g *gpustate.GPU, p gpustate.Process) bool {
	return gpurule.IsWork(p.Memory, p.Graphics, g.Exclusive)
}
