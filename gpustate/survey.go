package gpustate

import (
	"slices"
	"strconv"
	"time"

	"gpuqueue/internal/text"
)

// Survey reads every card afresh.
func (m *Machine) Survey() Survey {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return Survey{Problem: errClosed.Error()}
	}
	return m.survey()
}

func (m *Machine) survey() Survey {
	// Claims are read last: a task that starts in between would otherwise pass for outside work.
	m.sensor.read(surveyWait, true, func(*cardState) bool { return true })
	posted, err := m.dir.scan()
	return m.assemble(posted, err, surveyWait)
}

// Glance is a cheaper Survey, for the moment after an append or an exit. It
// reads all claims, but only the GPUs that a task could start on. The others
// keep their last reading, so an idle GPU is always one that has just been read.
func (m *Machine) Glance() Survey {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return Survey{Problem: errClosed.Error()}
	}
	posted, err := m.dir.scan()
	m.sensor.read(glanceWait, false, func(c *cardState) bool {
		return slices.ContainsFunc(c.readings(), func(r reading) bool { return joinable(posted.on(r.uuid)) })
	})
	// Whatever was found may be a task that was claimed only after the scan.
	if err == nil && slices.ContainsFunc(m.sensor.cards, func(c *cardState) bool {
		return c.current && slices.ContainsFunc(c.gpus, func(r reading) bool { return r.inUse })
	}) {
		earlier := posted.claims
		posted, err = m.dir.scan()
		for _, c := range earlier {
			if !slices.ContainsFunc(posted.claims, func(d claim) bool { return d.name == c.name }) {
				posted.claims = append(posted.claims, c) // its GPU may not have been read
			}
		}
	}
	return m.assemble(posted, err, glanceWait)
}

// joinable reports whether these claims leave room for a task of this user's.
func joinable(claims []claim) bool {
	return !slices.ContainsFunc(claims, func(c claim) bool { return !c.Mine || !c.Shared && !c.Packed })
}

// machineFacts are what one survey knows about the whole machine.
type machineFacts struct {
	listing
	now       time.Time
	countable int    // below this index, CUDA counts as nvidia-smi does
	problem   string // as in Survey
	blocked   string // why no GPU can be used
	grants    []grant
	grantsErr error
}

func (m *Machine) gatherFacts(posted listing, dirErr error, patience time.Duration) machineFacts {
	m.rest.Reset(restAfter)
	facts := machineFacts{listing: posted}
	if m.config.AvoidContainers {
		facts.grants, facts.grantsErr = m.containers.read(m.signal, patience)
	}
	facts.now = time.Now()
	facts.countable = countable(m.sensor.cards)
	if err := m.sensor.problem; err != nil {
		facts.problem = err.Error()
		facts.blocked = "out of reach without the driver"
	} else if dirErr != nil {
		facts.problem = dirErr.Error()
		facts.blocked = "out of reach without the lock directory"
	}
	return facts
}

// countable returns the index of the first card that CUDA may leave out or split, which would shift those after it.
func countable(cards []*cardState) int {
	for i, c := range cards {
		if c.fault != "" || c.mig || c.readings()[0].recovery != "" {
			return i
		}
	}
	return len(cards)
}

// assemble judges every GPU, and keeps what it finds for later surveys and for Claim.
func (m *Machine) assemble(posted listing, dirErr error, patience time.Duration) Survey {
	facts := m.gatherFacts(posted, dirErr, patience)
	s := Survey{Problem: facts.problem}
	m.latest = map[string]GPU{}
	m.readAt = map[string]time.Time{}
	m.working = map[string]bool{}
	for i, c := range m.sensor.cards {
		for _, r := range c.readings() {
			g, h, working := m.judgeGPU(facts, identity{i, r.uuid, c.uuid}, c, r)
			s.GPUs = append(s.GPUs, g)
			m.history[g.UUID] = h
			m.latest[g.UUID] = g
			m.readAt[g.UUID] = c.asked
			if working {
				m.working[g.UUID] = true
			}
		}
	}
	for i := range s.GPUs {
		g := &s.GPUs[i]
		g.Distance = make([]int, len(s.GPUs))
		for j := range s.GPUs {
			g.Distance[j] = m.sensor.distance(g.Index, s.GPUs[j].Index)
		}
	}
	posted.markServed()
	for _, p := range posted.places {
		p.Holds = m.holds(p.uid, posted, s.GPUs)
		s.Waiters = append(s.Waiters, p.Waiter)
	}
	return s
}

// judgeGPU judges one GPU, and then applies what outranks the idle rule.
func (m *Machine) judgeGPU(facts machineFacts, id identity, c *cardState, r reading) (g GPU, h history, working bool) {
	if c.fault != "" {
		// The reading is old. Processes that have ended since must not count toward the cap.
		r.processes = slices.DeleteFunc(slices.Clone(r.processes), func(p process) bool { return !exists(p.PID) })
	}
	e := evidence{reading: r, now: facts.now, at: c.at, old: !c.current, claims: facts.on(r.uuid), all: facts.claims}
	if c.current && (r.inUse || len(r.processes) > 0) {
		e.endings = m.dir.endings(facts.listing, r.uuid)
	}
	g, h, working = m.rules.judge(e, m.history[r.uuid])
	g.Index = id.index
	g.Visible = strconv.Itoa(id.index)
	if renumbered := m.choice.pin(id).index != id.index; renumbered || id.index >= facts.countable {
		g.Visible = g.UUID
	}
	overrule := func(state State, reason string) {
		if reason != "" && state >= g.State {
			g.State = state
			g.Reason = reason
			g.Settles = 0
		}
	}
	overrule(Reserved, m.dir.reservedByFile(markerPath(m.config.LockFiles, id.index), m.config.Queue, e.claims))
	overrule(Reserved, reservedByContainer(id, facts.grants, facts.grantsErr))
	if e.old && joinable(e.claims) {
		settles := g.Settles
		if g.State == Quiet {
			settles = moment
		}
		overrule(Unavailable, "slow to answer")
		g.Settles = settles
	}
	overrule(Unavailable, c.fault)
	overrule(Unavailable, facts.blocked)
	overrule(Excluded, m.choice.excludes(id))
	return g, h, working
}

// holds counts the GPUs that a user has claimed or works on.
func (m *Machine) holds(uid int, posted listing, gpus []GPU) int {
	held := map[string]bool{}
	for _, c := range posted.claims {
		if c.uid == uid {
			held[c.uuid] = true
		}
	}
	name := text.User(uid)
	for _, g := range gpus {
		works := func(p Process) bool {
			return p.User == name && reading{exclusive: g.Exclusive}.isWork(process{Process: p})
		}
		if g.Mine && uid == m.dir.uid || slices.ContainsFunc(g.Processes, works) {
			held[g.UUID] = true
		}
	}
	return len(held)
}
