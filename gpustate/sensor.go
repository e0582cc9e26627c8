package gpustate

import (
	"errors"
	"maps"
	"slices"
	"time"
)

const (
	answerWithin = 5 * time.Second        // a card that takes longer counts as hung
	surveyWait   = 500 * time.Millisecond // how long a survey waits for the driver
	glanceWait   = 100 * time.Millisecond
	freshFor     = time.Second // how long an answer that came late may still be used
	reopenAfter  = time.Minute // a lost card comes back only in a new session
	farthest     = 60          // the distance of cards whose link is unknown
)

var errDriverHangs = errors.New("the NVIDIA driver does not answer; check nvidia-smi")

// A driver is NVML, or the simulated one. Any of its methods may block for ever.
type driver interface {
	open() (version string, err error) // does nothing if already open
	count() (int, error)
	read(index int, known *card) card // known, if given, is this session's last answer
	distance(a, b card) int
	close()
}

// A card is the driver's answer about one physical card.
type card struct {
	handle any
	uuid   string
	mig    bool
	gpus   []reading // itself, or its slices
	err    error
}

// A cardState is what is known of the card at one index.
type cardState struct {
	card              // the last good answer
	at      time.Time // when that arrived
	asked   time.Time // when it was asked for, which is all that is certain of its age
	known   bool      // it is from this session, and nothing has failed since
	current bool      // it is from this survey
	fault   string    // why the card cannot be used
	call    *call[card]
}

// A cardCount is the driver's answer when a session is opened.
type cardCount struct {
	version string
	count   int
	err     error
}

// A sensor keeps a driver that hangs, fails or changes from holding up its caller.
type sensor struct {
	driver  driver
	late    func()
	version string
	problem error
	opened  time.Time // zero without a session
	count   int
	cards   []*cardState
	links   map[[2]string]int

	counting *call[cardCount]
	linking  *call[map[[2]string]int]
	closing  *call[bool]
}

func newSensor(d driver, late func()) *sensor {
	return &sensor{driver: d, late: late, links: map[[2]string]int{}}
}

// first takes the reading that tells which GPUs there are.
func (s *sensor) first() error {
	// Without persistence mode some drivers open every card, one by one, at the start.
	s.read(6*answerWithin, true, func(*cardState) bool { return false })
	switch {
	case s.problem != nil:
		return s.problem
	case s.count == 0:
		return errNoCards
	}
	s.read(answerWithin, false, func(*cardState) bool { return true })
	return nil
}

// read asks about the wanted cards; if thorough, as though they were new.
func (s *sensor) read(patience time.Duration, thorough bool, wanted func(*cardState) bool) {
	faulty := slices.ContainsFunc(s.cards, func(c *cardState) bool { return c.fault != "" })
	oldSession := !s.opened.IsZero() && time.Since(s.opened) > reopenAfter
	if thorough && faulty && oldSession {
		s.disconnect()
	}
	s.connect(patience, thorough)
	for _, c := range s.cards {
		c.current = false
	}
	if s.opened.IsZero() || s.problem != nil {
		return
	}
	present := s.cards[:s.count]
	for i, c := range present {
		if c.hasStaleAnswer() {
			c.call = nil
		}
		if c.call == nil && wanted(c) {
			var known *card
			if c.known && !thorough {
				known = new(c.card)
			}
			c.call = ask(s.late, func() card { return s.driver.read(i, known) })
		}
	}
	for _, c := range present {
		if c.call != nil {
			c.collect(patience)
		}
	}
	s.dropMoved()
	s.link(min(patience, surveyWait))
}

// hasStaleAnswer reports whether the card's answer came too long ago, or took too long, to be used.
func (c *cardState) hasStaleAnswer() bool {
	if c.call == nil || c.call.running() {
		return false
	}
	return time.Since(c.call.ended) > freshFor || c.call.ended.Sub(c.call.began) > answerWithin
}

// collect waits for the card's answer, and records it or the fault.
func (c *cardState) collect(patience time.Duration) {
	if !c.call.wait(patience) {
		if time.Since(c.call.began) >= answerWithin {
			c.fault = "not answering"
			c.known = false
		}
		return
	}
	answer := c.call
	// An answer that took longer than a survey waits is left for the next survey,
	// which would otherwise find a slow card unread right after Open.
	if answer.ended.Sub(answer.began) <= surveyWait || patience <= surveyWait {
		c.call = nil
	}
	if err := answer.value.err; err != nil {
		c.fault = "not readable (" + err.Error() + ")"
		c.known = false
		return
	}
	c.card = answer.value
	c.at = answer.ended
	c.asked = answer.began
	c.fault = ""
	c.known = true
	c.current = true
}

// connect opens a session if there is none, and counts the cards.
func (s *sensor) connect(patience time.Duration, recount bool) {
	if s.counting == nil {
		if !recount && !s.opened.IsZero() && s.problem == nil {
			return
		}
		closing := s.closing
		s.counting = ask(s.late, func() (c cardCount) {
			if closing != nil {
				<-closing.done
			}
			c.version, c.err = s.driver.open()
			if c.err == nil {
				c.count, c.err = s.driver.count()
			}
			return c
		})
	}
	if !s.counting.wait(patience) {
		if time.Since(s.counting.began) >= answerWithin {
			s.problem = errDriverHangs
		}
		return
	}
	c := s.counting.value
	s.counting = nil
	s.problem = c.err
	if c.err != nil {
		s.disconnect()
		return
	}
	if s.opened.IsZero() {
		s.opened = time.Now()
	}
	s.version = c.version
	s.count = c.count
	for len(s.cards) < s.count {
		s.cards = append(s.cards, &cardState{})
	}
	// A card that has gone stays listed, so that tasks which need it wait for it.
	for _, gone := range s.cards[s.count:] {
		gone.fault = "gone from the driver's list"
		gone.known = false
	}
}

// dropMoved forgets an old answer whose card now answers at another index.
func (s *sensor) dropMoved() {
	for _, old := range s.cards {
		if !old.current && slices.ContainsFunc(s.cards, func(c *cardState) bool { return c.current && c.uuid == old.uuid }) {
			old.card = card{}
			old.known = false
		}
	}
}

// link learns the distances between cards that have just answered. It has a
// call of its own, since either card of a pair can hang it.
func (s *sensor) link(patience time.Duration) {
	if s.linking == nil {
		var pairs [][2]card
		for i, a := range s.cards {
			for _, b := range s.cards[:i] {
				if !a.current || !b.current {
					continue
				}
				if _, ok := s.links[[2]string{a.uuid, b.uuid}]; !ok {
					pairs = append(pairs, [2]card{a.card, b.card})
				}
			}
		}
		if pairs == nil {
			return
		}
		s.linking = ask(s.late, func() map[[2]string]int {
			links := map[[2]string]int{}
			for _, p := range pairs {
				d := s.driver.distance(p[0], p[1])
				links[[2]string{p[0].uuid, p[1].uuid}] = d
				links[[2]string{p[1].uuid, p[0].uuid}] = d
			}
			return links
		})
	}
	if s.linking.wait(patience) {
		maps.Copy(s.links, s.linking.value)
		s.linking = nil
	}
}

func (s *sensor) distance(a, b int) int {
	if a == b {
		return 0
	}
	if d, ok := s.links[[2]string{s.cards[a].uuid, s.cards[b].uuid}]; ok {
		return d
	}
	return farthest
}

// disconnect ends the session, unless a call is still inside the driver.
func (s *sensor) disconnect() bool {
	sessionBusy := s.counting.running() || s.linking.running() || s.closing.running()
	cardBusy := slices.ContainsFunc(s.cards, func(c *cardState) bool { return c.call.running() })
	if sessionBusy || cardBusy {
		return false
	}
	for _, c := range s.cards {
		c.known = false
		c.call = nil
	}
	s.opened = time.Time{}
	s.counting = nil
	s.closing = ask(s.late, func() bool { s.driver.close(); return true })
	return true
}

// identities lists every GPU, with one entry for a card that has never answered.
func (s *sensor) identities() []identity {
	var all []identity
	for i, c := range s.cards {
		for _, r := range c.readings() {
			all = append(all, identity{index: i, uuid: r.uuid, card: c.uuid})
		}
	}
	return all
}

func (c *cardState) readings() []reading {
	if len(c.gpus) == 0 {
		return []reading{{load: -1}}
	}
	return c.gpus
}
