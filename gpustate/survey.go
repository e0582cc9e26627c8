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
	m.sensor.read(surveyWait, true, func(*slot) bool { return true })
	b, err := m.dir.scan()
	return m.assemble(b, err, surveyWait)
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
	b, err := m.dir.scan()
	m.sensor.read(glanceWait, false, func(c *slot) bool {
		return slices.ContainsFunc(c.readings(), func(r reading) bool { return joinable(b.on(r.uuid)) })
	})
	// Whatever was found may be a task that was claimed only after the scan.
	if err == nil && slices.ContainsFunc(m.sensor.slots, func(c *slot) bool {
		return c.current && slices.ContainsFunc(c.gpus, func(r reading) bool { return r.inUse })
	}) {
		earlier := b.claims
		b, err = m.dir.scan()
		for _, c := range earlier {
			if !slices.ContainsFunc(b.claims, func(d claim) bool { return d.name == c.name }) {
				b.claims = append(b.claims, c) // its GPU may not have been read
			}
		}
	}
	return m.assemble(b, err, glanceWait)
}

// joinable reports whether these claims leave room for a task of this user's.
func joinable(claims []claim) bool {
	return !slices.ContainsFunc(claims, func(c claim) bool { return !c.Mine || !c.Shared })
}

// A look is what one survey knows about the whole machine.
type look struct {
	board
	now       time.Time
	byUUID    bool   // CUDA's count may differ from nvidia-smi's
	problem   string // as in Survey
	blocked   string // why no GPU can be used
	grants    []grant
	grantsErr error
}

func (m *Machine) newLook(b board, dirErr error, patience time.Duration) look {
	m.rest.Reset(restAfter)
	l := look{board: b}
	if m.config.AvoidContainers {
		l.grants, l.grantsErr = m.containers.read(m.signal, patience)
	}
	l.now = time.Now()
	l.byUUID = slices.ContainsFunc(m.sensor.slots, func(c *slot) bool { return c.fault != "" || c.mig })
	if err := m.sensor.problem; err != nil {
		l.problem, l.blocked = err.Error(), "out of reach without the driver"
	} else if dirErr != nil {
		l.problem, l.blocked = dirErr.Error(), "out of reach without the lock directory"
	}
	return l
}

// assemble judges every GPU, and keeps what it finds for later looks and for Claim.
func (m *Machine) assemble(b board, dirErr error, patience time.Duration) Survey {
	l := m.newLook(b, dirErr, patience)
	s := Survey{Problem: l.problem}
	m.latest = map[string]GPU{}
	m.readAt = map[string]time.Time{}
	m.working = map[string]bool{}
	for i, c := range m.sensor.slots {
		for _, r := range c.readings() {
			g, h, working := m.describe(l, identity{i, r.uuid, c.uuid}, c, r)
			s.GPUs = append(s.GPUs, g)
			m.history[g.UUID] = h
			m.latest[g.UUID] = g
			m.readAt[g.UUID] = c.at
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
	for _, p := range b.places {
		p.Holds = m.holds(p.uid, b, s.GPUs)
		s.Waiters = append(s.Waiters, p.Waiter)
	}
	return s
}

// describe judges one GPU, and then applies what outranks the idle rule.
func (m *Machine) describe(l look, id identity, c *slot, r reading) (g GPU, h history, working bool) {
	if c.fault != "" {
		// Or work that has long ended would count toward the cap while the card is away.
		r.processes = slices.DeleteFunc(slices.Clone(r.processes), func(p process) bool { return !exists(p.PID) })
	}
	e := evidence{reading: r, now: l.now, at: c.at, old: !c.current, claims: l.on(r.uuid), all: l.claims}
	if c.current && (r.inUse || len(r.processes) > 0) {
		e.endings = m.dir.endings(l.board, r.uuid)
	}
	g, h, working = m.rules.judge(e, m.history[r.uuid])
	g.Index, g.Visible = id.index, strconv.Itoa(id.index)
	if l.byUUID {
		g.Visible = g.UUID
	}
	overrule := func(state State, reason string) {
		if reason != "" && state >= g.State {
			g.State, g.Reason, g.Settles = state, reason, 0
		}
	}
	overrule(Reserved, m.reservedByFile(id.index, e.claims))
	overrule(Reserved, reservedByContainer(id, l.grants, l.grantsErr))
	if e.old && joinable(e.claims) {
		overrule(Unavailable, "slow to answer")
	}
	overrule(Unavailable, c.fault)
	overrule(Unavailable, l.blocked)
	overrule(Excluded, m.choice.excludes(id))
	return g, h, working
}

// holds counts the GPUs that a user has claimed or works on.
func (m *Machine) holds(uid int, b board, gpus []GPU) int {
	held := map[string]bool{}
	for _, c := range b.claims {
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
