package gpustate

import (
	"fmt"
	"os"
	"slices"
	"time"

	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/text"
)

const (
	smallMemory  = gpurule.SmallMemory    // less than this is no work
	desktopShare = 2 << 30                // what graphics processes may hold for free
	unsizedShare = 4 << 30                // the same where they do not tell their size, as Windows does not
	unsizedLoad  = 0.5                    // and the load that they may cause there
	moment       = 100 * time.Millisecond // how long a GPU is expected to stay slow, or held by a task that has ended
	loadLasts    = 2 * time.Second        // load is an average, so it outlasts a task
	memoryLasts  = 10 * time.Second       // as do its memory and its dying processes
	peakLasts    = time.Minute            // or Settle, if that is longer
)

// A reading is one GPU at one moment, as the driver tells it.
type reading struct {
	uuid, name          string
	slice, exclusive    bool
	forbids             string // why it takes no work
	recovery            string // what the driver says that it needs
	underWindows        bool   // its desktop may be in no list
	numaNode            bool   // its free memory holds the page cache, so used is that of its processes
	total, usable, used int64
	guessed             bool // the driver did not tell its reserve
	inUse               bool // it holds, or may hold, smallMemory or more
	load                float64
	processes           []process
}

// rules are the user's part of the idle rule.
type rules struct {
	maxLoad, maxMemory float64
	ignoreProcesses    bool
	settle             time.Duration
	accounts           []int  // whose processes are this user's
	queue              string // the caller's
}

func newRules(c Config) (rules, error) {
	r := rules{c.MaxLoad, c.MaxMemory, c.IgnoreProcesses, c.Settle, []int{os.Geteuid()}, c.Queue}
	for _, name := range c.Users {
		uid, err := userID(name)
		if err != nil {
			return r, err
		}
		r.accounts = append(r.accounts, uid)
	}
	return r, nil
}

// evidence is all that one survey found out about one GPU.
type evidence struct {
	reading
	now, at time.Time // at is when it was read
	old     bool      // it was read in an earlier survey
	claims  []claim   // on this GPU
	all     []claim   // on any GPU
	endings []ending  // from the lock directory
}

// An ending is the end of a user's claim on a GPU.
type ending struct {
	uid int
	at  time.Time
}

// history is what earlier surveys of a GPU left for later ones.
type history struct {
	surveyed  time.Time
	owners    []int     // whose claims the last survey saw
	endings   []ending  // that surveys have seen
	emptyAt   time.Time // when it last had no claim and no work
	workAt    time.Time // when it last had outside work
	strangers []int     // processes that belonged to no claim, and so cannot belong to a later one
	unlisted  int64     // memory that belonged to no claim and no listed process
	peaks     []peak    // falling in size, rising in time
}

type peak struct {
	bytes int64
	at    time.Time
}

// judge is the idle rule. Beside the GPU and its new history, it reports
// whether this user has a process at work there.
func (r rules) judge(e evidence, h history) (GPU, history, bool) {
	h = h.noteClaims(e)
	if e.old {
		e.reading = h.withoutEnded(e)
	}
	g := GPU{
		UUID: e.uuid, Name: e.name, Slice: e.slice, Exclusive: e.exclusive, Recovery: e.recovery,
		Total: e.total, Usable: e.usable, Used: e.used, Load: e.load,
	}
	ended, leaving := h.lastEnding(e)
	strangers, unlisted := r.attribute(&g, e, h, leaving)

	// What a task does, or leaves behind, is taken out; the rest is outside work.
	whole := e.reading
	if len(e.claims) > 0 || !e.inUse || e.at.Sub(ended) < loadLasts {
		whole.load = -1
	}
	outside := whole
	if len(e.claims) > 0 || leaving != nil {
		unlisted = min(unlisted, h.unlisted)
		outside.processes = strangers
		outside.used = memoryOf(strangers) + unlisted
		outside.load = -1
	}
	work := r.work(outside)
	left := work == "" && len(e.claims) == 0 && r.work(whole) != ""
	if !e.old {
		unsettles := work != "" && r.work(e.withoutTasks(outside)) != ""
		h = h.noteUse(e, outside, unlisted, unsettles, left || work != "")
	}

	switch settles := h.workAt.Add(r.settle).Sub(e.now); {
	case e.recovery != "":
		g.State = Unavailable
		g.Reason = "set aside (the driver says that it needs " + e.recovery + ")"
	case e.forbids != "":
		g.State = Unavailable
		g.Reason = e.forbids
	case work != "":
		g.State = Occupied
		g.Reason = work
	case left:
		g.State = Occupied
		g.Reason = "still held by a task that has just ended"
		g.Settles = max(settles, moment)
	case settles > 0:
		g.State = Settling
		g.Settles = settles
		g.Reason = "settling for " + text.Duration((settles + time.Second - 1).Truncate(time.Second))
	default:
		h.peaks = nil
	}
	g.Outside, h.peaks = r.peak(e, outside, h.peaks)
	if left {
		g.Outside = max(g.Outside, e.used)
	}
	working := slices.ContainsFunc(e.processes, func(p process) bool { return e.isWork(p) && r.owns(p) })
	g.Mine = working || slices.ContainsFunc(e.claims, func(c claim) bool { return c.Mine })
	return g, h, working
}

func (r rules) owns(p process) bool { return slices.Contains(r.accounts, p.uid) }

// isWork allows small processes, except on a card that has room for only one.
func (u reading) isWork(p process) bool {
	return gpurule.IsWork(p.Memory, p.Graphics, u.exclusive)
}

// work says what keeps a GPU with this use from being idle, or "".
func (r rules) work(u reading) string {
	for _, p := range u.processes {
		switch {
		case r.ignoreProcesses || !u.isWork(p):
		case r.owns(p):
			return fmt.Sprintf("used by your own process (pid %d)", p.PID)
		case p.uid == nobody:
			return fmt.Sprintf("used by an unknown process (pid %d)", p.PID)
		default:
			return fmt.Sprintf("used by another user (pid %d)", p.PID)
		}
	}
	desktopMemory, desktopLoad := u.desktop()
	if u.total > 0 && float64(u.used-desktopMemory) > r.maxMemory*float64(u.total) {
		return fmt.Sprintf("with %s of memory in use (over --max-memory)", text.Size(u.used))
	}
	if u.load > max(r.maxLoad, desktopLoad) {
		return fmt.Sprintf("at %.0f%% load (over --max-load)", 100*u.load)
	}
	return ""
}

// desktop returns the memory and the load that are put down to the display.
func (u reading) desktop() (memory int64, load float64) {
	unsized := u.underWindows
	for _, p := range u.processes {
		if p.Graphics {
			memory += max(p.Memory, 0)
			unsized = unsized || p.Memory < 0
		}
	}
	if unsized && u.total > 0 {
		return min(unsizedShare, u.total/2), unsizedLoad
	}
	return min(memory, desktopShare), 0
}

// runsUnder reports whether a process says that it is part of a claim's task.
func (p process) runsUnder(c claim) bool {
	return c.Mine && p.Queue != "" && c.Queue == p.Queue && c.Task == p.Task
}

// descendsFrom reports whether a process was started by the `gpuqueue run` of a claim.
func (p process) descendsFrom(c claim) bool {
	return c.Mine && c.Queue == gpurule.ForegroundTag && slices.Contains(p.lineage, int(c.Task))
}

// withoutTasks takes out of some use the tasks that have strayed from their GPUs. Their end needs no settling.
func (e evidence) withoutTasks(u reading) reading {
	all := u.processes
	u.processes = slices.DeleteFunc(slices.Clone(all), func(p process) bool { return slices.ContainsFunc(e.all, p.runsUnder) })
	if len(u.processes) < len(all) {
		u.used -= memoryOf(all) - memoryOf(u.processes)
		u.load = -1
	}
	return u
}

// attribute fills in g's processes and claims. It returns the processes that
// belong to no task, and the memory that belongs to no listed process.
func (r rules) attribute(g *GPU, e evidence, h history, leaving []int) (strangers []process, unlisted int64) {
	var owners []int
	for _, c := range e.claims {
		g.Claims = append(g.Claims, c.Claim)
		owners = append(owners, c.uid)
	}
	for _, p := range e.processes {
		// Under a `run` within a task, a process that has cleared its environment would pass for that task's.
		if i := slices.IndexFunc(e.all, p.descendsFrom); i >= 0 && p.Queue != "" {
			p.Queue = e.all[i].Queue
			p.Task = e.all[i].Task
		}
		tagged := slices.ContainsFunc(e.all, p.runsUnder)
		seen := slices.Contains(h.strangers, p.PID)
		switch i := slices.IndexFunc(e.claims, p.runsUnder); {
		case i >= 0:
			g.Claims[i].Used += max(p.Memory, 0)
		case !seen && r.mayBelong(p, owners):
			if len(e.claims) == 1 && !tagged {
				g.Claims[0].Used += max(p.Memory, 0)
			}
		case !seen && !p.byHand && r.mayBelong(p, leaving):
		default:
			strangers = append(strangers, p)
		}
		if !tagged && (p.Queue == "" || p.Queue != r.queue) {
			p.Queue = ""
			p.Task = 0
		}
		g.Processes = append(g.Processes, p.Process)
	}
	unlisted = max(e.used-memoryOf(e.processes), 0)
	if rest := unlisted - h.unlisted; len(e.claims) == 1 && g.Claims[0].Used == 0 && rest >= smallMemory {
		g.Claims[0].Used = rest // the driver lists no processes, as in some containers
	}
	return strangers, unlisted
}

// mayBelong reports whether p could be part of a task of one of these users.
func (r rules) mayBelong(p process, owners []int) bool {
	return slices.ContainsFunc(owners, func(uid int) bool {
		otherAccountOfMine := uid == r.accounts[0] && r.owns(p)
		return p.uid == uid || p.uid == nobody || otherAccountOfMine
	})
}

func memoryOf(processes []process) (sum int64) {
	for _, p := range processes {
		sum += max(p.Memory, 0)
	}
	return sum
}

// peak returns the most memory that outside work has held of late.
func (r rules) peak(e evidence, outside reading, before []peak) (int64, []peak) {
	now := peak{outside.used, e.at}
	if slices.ContainsFunc(outside.processes, func(p process) bool { return p.Memory < 0 && !p.Graphics }) {
		now.bytes = max(now.bytes, e.usable)
	}
	peaks := append(slices.DeleteFunc(slices.Clone(before), func(p peak) bool {
		return p.bytes <= now.bytes || e.now.Sub(p.at) > max(r.settle, peakLasts)
	}), now)
	return peaks[0].bytes, peaks
}

// noteClaims records the ends of claims that the last survey saw. After a long gap
// between surveys they may have ended at any time, so only the stamps in the lock directory count.
func (h history) noteClaims(e evidence) history {
	var owners []int
	for _, c := range e.claims {
		owners = append(owners, c.uid)
	}
	h.endings = slices.DeleteFunc(slices.Clone(h.endings), func(x ending) bool { return e.now.Sub(x.at) > memoryLasts })
	for _, uid := range h.owners {
		if !slices.Contains(owners, uid) && e.now.Sub(h.surveyed) < memoryLasts/2 {
			h.endings = append(slices.DeleteFunc(h.endings, func(x ending) bool { return x.uid == uid }), ending{uid, e.now})
		}
	}
	h.surveyed = e.now
	h.owners = owners
	return h
}

// lastEnding returns when a claim last ended, and the users whose tasks may still be leaving.
func (h history) lastEnding(e evidence) (last time.Time, leaving []int) {
	for _, x := range slices.Concat(h.endings, e.endings) {
		if x.at.After(last) {
			last = x.at
		}
		if e.at.Sub(x.at) < memoryLasts && !h.emptyAt.After(x.at) {
			leaving = append(leaving, x.uid)
		}
	}
	return last, leaving
}

func (h history) noteUse(e evidence, outside reading, unlisted int64, work, taken bool) history {
	h.unlisted = unlisted
	h.strangers = nil
	for _, p := range outside.processes {
		h.strangers = append(h.strangers, p.PID)
	}
	if work {
		h.workAt = e.at
	} else if !taken && len(e.claims) == 0 {
		h.emptyAt = e.at
	}
	return h
}

// withoutEnded takes out of an old reading the processes whose claim has ended since.
func (h history) withoutEnded(e evidence) reading {
	r := e.reading
	if !slices.ContainsFunc(e.claims, func(c claim) bool { return c.Since.Before(e.at) }) {
		r.processes = slices.DeleteFunc(slices.Clone(r.processes), func(p process) bool { return !slices.Contains(h.strangers, p.PID) })
		r.used = min(r.used, memoryOf(r.processes)+h.unlisted)
	}
	return r
}
