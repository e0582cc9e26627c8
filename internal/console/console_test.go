package console

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// unreadConsole is a console on a pipe that nobody reads until read is called, which also ends it.
func unreadConsole(t *testing.T) (c *Console, read func() string) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	c = New(w)
	return c, func() string {
		go func() {
			c.Finish()
			w.Close()
		}()
		all, err := io.ReadAll(r)
		if err != nil {
			t.Fatal(err)
		}
		return string(all)
	}
}

func TestConsoleLosesNothingWithinItsBound(t *testing.T) {
	c, read := unreadConsole(t)
	var want strings.Builder
	for i := 0; want.Len() < heldBytes-100; i++ {
		fmt.Fprintf(io.MultiWriter(c, &want), "message %50d\n", i)
	}
	if c.FinishWithin(100 * time.Millisecond) {
		t.Error("all counts as written, though nobody has read the pipe")
	}
	if got := read(); got != want.String() {
		t.Errorf("got %d bytes, want the %d that were written", len(got), want.Len())
	}
}

func TestConsoleCountsWhatItDrops(t *testing.T) {
	const messages = 3 * heldBytes / 100
	c, read := unreadConsole(t)
	for i := range messages {
		fmt.Fprintf(c, "%99d\n", i)
	}
	output := read()

	notice := regexp.MustCompile(`^gpuqueue: dropped (\d+) messages? `)
	next := 0
	for line := range strings.Lines(output) {
		if m := notice.FindStringSubmatch(line); m != nil {
			dropped, _ := strconv.Atoi(m[1])
			next += dropped
			continue
		}
		if strings.TrimSpace(line) != strconv.Itoa(next) {
			t.Fatalf("got %q where message %d belongs", line, next)
		}
		next++
	}
	if next != messages || len(output) > 2*heldBytes {
		t.Errorf("%d of %d messages are accounted for, in %d bytes", next, messages, len(output))
	}
}
