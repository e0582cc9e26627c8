package health

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// A job is a task of the simulation. Its kind says how it ends on a good card.
type job struct {
	id      int64
	kind    uint64
	faulted int // the card of its first hardware error, or -1
}

const (
	good uint64 = iota
	alsoGood
	crashes
	criesEarly // of a hardware error, on any card
	criesLate
)

// A lab drains jobs as a queue does, and ends their attempts in a random order.
type lab struct {
	*rand.Rand
	record  Record
	running []*job // by card
	waiting []*job

	bad      int    // the card that fails everything, or -1
	symptom  string // with this hardware error, or ""
	lostToIt int
}

func newLab(seed uint64, kinds ...uint64) *lab {
	l := &lab{Rand: rand.New(rand.NewPCG(seed, 0)), bad: -1}
	l.running = make([]*job, 2+l.IntN(7))
	for id := range int64(200) {
		l.waiting = append(l.waiting, &job{id: id, kind: kinds[l.IntN(len(kinds))], faulted: -1})
	}
	return l
}

func (l *lab) start() {
	allAside := len(l.record.SetAside()) == len(l.running)
	for card := range l.running {
		i := slices.IndexFunc(l.waiting, func(j *job) bool {
			if allAside && j.faulted >= 0 {
				return !l.record.ForRerun(j.id).Has(fmt.Sprint(card))
			}
			return !l.record.Has(fmt.Sprint(card))
		})
		if i >= 0 && l.running[card] == nil {
			l.running[card] = l.waiting[i]
			l.waiting = slices.Delete(l.waiting, i, i+1)
		}
	}
}

func (l *lab) end(card int) {
	j := l.running[card]
	l.running[card] = nil
	a := Attempt{Task: j.id, Kind: j.kind, Cards: []Card{{UUID: fmt.Sprint(card), Index: card}}, Failed: j.kind > alsoGood || card == l.bad}
	switch {
	case card == l.bad:
		a.Hardware = l.symptom
	case j.kind >= criesEarly:
		a.Hardware = "Xid 79"
	}
	a.Repeated = a.Hardware != "" && j.faulted >= 0 && j.faulted != card
	a.Rerun = a.Hardware != "" && j.faulted < 0 && j.kind != criesLate
	if a.Rerun {
		j.faulted = card
		l.waiting = slices.Insert(l.waiting, 0, j)
	} else if card == l.bad {
		l.lostToIt++
	}

	l.record = l.record.After(a)
	if restarts := l.IntN(20) == 0; restarts {
		stored, _ := json.Marshal(l.record)
		l.record = Record{}
		_ = json.Unmarshal(stored, &l.record)
	}
}

func (l *lab) drain() {
	for l.start(); slices.ContainsFunc(l.running, func(j *job) bool { return j != nil }); l.start() {
		if card := l.IntN(len(l.running)); l.running[card] != nil {
			l.end(card)
		}
	}
}

func TestABadScriptCondemnsNoCard(t *testing.T) {
	for seed := range uint64(60) {
		for _, kinds := range [][]uint64{{crashes}, {criesEarly}, {criesLate}, {good, crashes}, {good, alsoGood, crashes, criesEarly, criesLate}} {
			l := newLab(seed, kinds...)
			l.drain()
			if len(l.record.Blames) > 0 || len(l.waiting) > 0 {
				t.Fatalf("seed %d, kinds %v: %d tasks are left, and %+v", seed, kinds, len(l.waiting), l.record.Blames)
			}
		}
	}
}

func TestABadCardIsSetAsideAndNoOther(t *testing.T) {
	for seed := range uint64(100) {
		for symptom, mostLost := range map[string]int{"Xid 79": 0, "": 15} {
			l := newLab(seed, good, alsoGood)
			l.bad = l.IntN(len(l.running))
			l.symptom = symptom
			l.drain()
			if aside := l.record.SetAside(); len(aside) != 1 || aside[0].Index != l.bad || l.lostToIt > mostLost || len(l.waiting) > 0 {
				t.Fatalf("seed %d, %q: card %d failed %d tasks, and %+v", seed, symptom, l.bad, l.lostToIt, aside)
			}
		}
	}
}

// Each step is a task of one sweep: a card, and + or - for how it ended there.
func TestStreaks(t *testing.T) {
	for name, c := range map[string]struct {
		steps []string
		want  int
	}{
		"three while their like succeed": {[]string{"1-", "0+", "1-", "1-"}, 1},
		"two":                            {[]string{"1-", "0+", "1-"}, 0},
		"not in a row":                   {[]string{"1-", "0+", "1-", "1+", "1-", "0+", "1-"}, 0},
		"a script broken since":          {[]string{"0+", "1-", "1-", "1-", "1-"}, 0},
		"and broken elsewhere too":       {[]string{"1-", "0+", "0-", "1-", "1-"}, 0},
		"as its witness shows":           {[]string{"1-", "0+", "1-", "1-", "0-"}, 0},
		"a witness that succeeds":        {[]string{"1-", "0+", "1-", "1-", "0+", "0-"}, 1},
		"a sweep that often fails":       {[]string{"0-", "0+", "1-", "0+", "1-", "1-", "1-"}, 0},
		"two bad cards":                  {[]string{"1-", "2-", "0+", "1-", "2-", "1-", "2-"}, 2},
	} {
		var r Record
		for i, step := range c.steps {
			r = r.After(Attempt{Task: int64(i), Cards: []Card{{UUID: step[:1]}}, Failed: step[1] == '-'})
		}
		if got := len(r.SetAside()); got != c.want {
			t.Errorf("%s: %d cards are set aside, want %d", name, got, c.want)
		}
	}
}
