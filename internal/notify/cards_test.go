package notify

import (
	"strings"
	"testing"
	"time"
)

func TestABadCardIsNotToldAsAPausedQueue(t *testing.T) {
	d := digest{}
	for _, message := range []string{"GPU 1 is set aside", "GPU 2 is set aside"} {
		d.add(setAside, tally{count: 1, notes: []*note{newNote(Event{Kind: setAside, Message: message}, time.Now())}})
	}
	m := d.compose(&service{size: 4000, titled: true}, "host", time.Now(), nil)
	if m.title != "gpuqueue on host: 2 GPUs set aside" || strings.Count(m.body, "is set aside") != 2 || strings.Contains(m.body, "paused") {
		t.Errorf("%+v", m)
	}
}
