package pack

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

var began = time.Unix(1e9, 0)

// card has tasks 1, 2 and so on, with so many GiB each.
func card(load float64, used ...float64) gpustate.GPU {
	g := gpustate.GPU{Name: "A100", Total: 80 * text.GiB, Usable: 80 * text.GiB, Load: load}
	for i, gib := range used {
		bytes := int64(gib * float64(text.GiB))
		g.Claims = append(g.Claims, gpustate.Claim{Mine: true, Queue: "q", Task: int64(i + 1), Used: bytes, Packed: true})
		g.Processes = append(g.Processes, gpustate.Process{Queue: "q", Task: int64(i + 1), Memory: bytes})
		g.Used += bytes
	}
	return g
}

func reading(second int, g gpustate.GPU) Reading {
	return Reading{GPUs: []gpustate.GPU{g}, At: began.Add(time.Duration(second) * time.Second), Queue: "q", WarmUp: 10 * time.Second}
}

func lasting(seconds int, g gpustate.GPU) []gpustate.GPU {
	return slices.Repeat([]gpustate.GPU{g}, seconds)
}

// follow shows a book task 1, a reading a second.
func follow(b *Book, kind Kind, cards []gpustate.GPU) *Watch {
	w := new(Watch)
	for second, g := range cards {
		b.Learn(kind, Running{Task: 1, Watch: w}, reading(second, g))
	}
	return w
}

func TestWhatIsLearned(t *testing.T) {
	outside := card(0.9, 10)
	outside.State = gpustate.Occupied
	for name, c := range map[string]struct {
		cards []gpustate.GPU
		want  Share
	}{
		"steady":              {lasting(11, card(0.2, 10)), Share{11 * text.GiB, 20}},
		"not yet":             {lasting(10, card(0.2, 10)), Share{}},
		"never on the GPU":    {lasting(99, card(0.2, 0)), Share{}},
		"only opened it":      {lasting(99, card(0, 0.4)), Share{}},
		"still growing":       {slices.Concat(lasting(9, card(0.2, 5)), lasting(9, card(0.2, 10))), Share{}},
		"below its peak":      {slices.Concat(lasting(1, card(0.2, 20)), lasting(10, card(0.2, 10))), Share{22 * text.GiB, 20}},
		"beside another":      {lasting(99, card(0.4, 10, 10)), Share{}},
		"beside a stranger":   {lasting(99, outside), Share{}},
		"after a neighbour":   {slices.Concat(lasting(5, card(1, 10, 10)), lasting(2, card(1, 10)), lasting(9, card(0.2, 10))), Share{11 * text.GiB, 20}},
		"briefly alone again": {slices.Concat(lasting(11, card(0.2, 10)), lasting(5, card(1, 10, 10)), lasting(4, card(0.9, 10))), Share{11 * text.GiB, 20}},
		"no load is told":     {lasting(11, card(-1, 10)), Share{11 * text.GiB, 100}},
	} {
		var b Book
		follow(&b, 1, c.cards)
		if got, _ := b.Expect(1, &c.cards[0]); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestShortSuccessesCountTogether(t *testing.T) {
	var b Book
	for _, want := range []bool{false, true} {
		b.Succeeded(1, follow(&b, 1, lasting(7, card(0.2, 10))))
		if b.Knows(1) != want {
			t.Fatalf("known: %t, want %t", !want, want)
		}
	}
}

func TestTheBookIsStoredBoundedAndForOneModel(t *testing.T) {
	var b, read Book
	for kind := range Kind(mostKinds + 5) {
		follow(&b, kind+1, lasting(1, card(0.2, 1)))
	}
	follow(&b, 1000, lasting(11, card(0.2, 10)))
	data, _ := json.Marshal(&b)
	if err := json.Unmarshal(data, &read); err != nil || len(read.kinds) != mostKinds {
		t.Fatalf("read %d kinds: %v", len(read.kinds), err)
	}

	same := card(0)
	other := card(0)
	other.Name = "H100"
	if _, known := read.Expect(1000, &same); !known {
		t.Error("the kind is forgotten")
	}
	if _, known := read.Expect(1000, &other); known {
		t.Error("the kind is known on another model")
	}

	var newer Book
	if err := json.Unmarshal([]byte(`{"format":2,"kinds":{"1":{}}}`), &newer); err != nil || len(newer.kinds) > 0 {
		t.Errorf("a newer format gives %v, %v", newer.kinds, err)
	}
}

func TestWhatIsLeftOfACard(t *testing.T) {
	var b Book
	follow(&b, 1, lasting(11, card(0.2, 10)))
	untraced := card(0.2, 0, 0)
	untraced.Used = 50 * text.GiB
	for name, c := range map[string]struct {
		card gpustate.GPU
		want Share
	}{
		"just started": {card(0, 0, 0), Share{58 * text.GiB, 60}},
		"outgrown":     {card(0.9, 30, 0), Share{36 * text.GiB, 10}},
		"untraced":     {untraced, Share{25 * text.GiB, 60}},
	} {
		if got, _ := b.Left(&c.card, []Kind{1, 1}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWhoGivesWay(t *testing.T) {
	untraced := card(0, 40, 37)
	untraced.Processes = nil
	for name, c := range map[string]struct {
		card    gpustate.GPU
		younger Running
		want    []GiveWay
	}{
		"room is left":     {card: card(0, 40, 35)},
		"alone":            {card: card(0, 79)},
		"one is leaving":   {card: card(0, 40, 37), younger: Running{Leaving: true}},
		"nearly full":      {card: card(0, 70, 7), want: []GiveWay{{Task: 2}}},
		"the second time":  {card: card(0, 40, 37), younger: Running{Crowded: true}, want: []GiveWay{{Task: 2, Alone: true}}},
		"its use not told": {card: untraced, want: []GiveWay{{Task: 2, Alone: true}}},
	} {
		c.younger.Task = 2
		c.younger.Started = began
		c.younger.Watch = new(Watch)
		got := MustGiveWay(reading(0, c.card), []Running{c.younger, {Task: 1, Watch: new(Watch)}})
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestKinds(t *testing.T) {
	kind := KindOf("python train.py --lr 0.01 --seed 1", 1)
	if kind != KindOf("python train.py --lr 3e-4 --seed -12", 1) {
		t.Error("numbers make another kind")
	}
	if kind == KindOf("python eval.py --lr 0.01 --seed 1", 1) || kind == KindOf("python train.py --lr 0.01 --seed 1", 2) {
		t.Error("another program or count of GPUs makes the same kind")
	}
}
