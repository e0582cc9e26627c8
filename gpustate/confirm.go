package gpustate

import (
	"slices"
	"time"
)

// readingLasts is how long after it was asked for a reading may carry a start.
const readingLasts = 250 * time.Millisecond

// A basis is what a claim's GPU looked like when it was chosen.
type basis struct {
	GPU
	read time.Time
}

// Expires is when the readings on which the claim was made become too old to start a task on.
func (h *Hold) Expires() time.Time {
	if len(h.bases) == 0 {
		return time.Time{}
	}
	oldest := slices.MinFunc(h.bases, func(a, b basis) int { return a.read.Compare(b.read) })
	return oldest.read.Add(readingLasts)
}

// Confirm reads the claim's GPUs once more, and reports whether they are still
// as free as when they were claimed. It waits for a slow card without holding up
// the Machine, and may be called from any goroutine, whoever has the files by then.
func (h *Hold) Confirm() bool {
	if len(h.bases) == 0 {
		return true
	}
	// A card may first have to finish an earlier reading.
	for asked := time.Now(); time.Since(asked) < 2*answerWithin; time.Sleep(10 * time.Millisecond) {
		if free, known := h.machine.reread(h, asked); known {
			return free
		}
	}
	return false
}

// reread judges the GPUs of a hold, once each has a reading that was begun after asked.
// One that only arrived since may be of any age, as when this process was stopped in the middle of it.
func (m *Machine) reread(h *Hold, asked time.Time) (free, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return false, true
	}
	unread := func(c *cardState) bool {
		return c.asked.Before(asked) && slices.ContainsFunc(h.bases, func(b basis) bool { return m.sensor.cards[b.Index] == c })
	}
	m.sensor.read(glanceWait, false, unread)
	if slices.ContainsFunc(m.sensor.cards, unread) {
		return false, false
	}

	// The hold's own claims are left out. The task has not begun, and with them a
	// process of this user's, or of an unknown user's, would be taken for it.
	posted, err := m.dir.scan()
	posted.claims = slices.DeleteFunc(posted.claims, func(c claim) bool { return slices.Contains(h.paths, m.dir.join(c.name)) })
	facts := m.gatherFacts(posted, err, glanceWait)
	for _, before := range h.bases {
		c := m.sensor.cards[before.Index]
		i := slices.IndexFunc(c.gpus, func(r reading) bool { return r.uuid == before.UUID })
		if i < 0 {
			return false, true
		}
		fresh := *c
		fresh.current = true // another survey may have collected the answer
		now, _, _ := m.judgeGPU(facts, identity{before.Index, before.UUID, c.uuid}, &fresh, c.gpus[i])
		if !asFree(before.GPU, now) {
			return false, true
		}
	}
	return true, true
}

// asFree reports whether a GPU suits a task as well as it did. One that had
// outside work was chosen for the room beside that work.
func asFree(before, now GPU) bool {
	if now.State == Quiet {
		return true
	}
	return before.State != Quiet && now.State <= Occupied && now.Outside < before.Outside+smallMemory
}

// noteBases keeps the readings on which a claim was won, for Confirm.
func (h *Hold) noteBases(m *Machine, uuids []string) {
	h.machine = m
	for i, uuid := range uuids {
		h.bases = append(h.bases, basis{m.latest[uuid], m.readAt[uuid]})
		h.paths = append(h.paths, h.Files[i].Name())
	}
}
