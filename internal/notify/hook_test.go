package notify

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func hookConfig(t *testing.T, command string) (c Config, out func() string) {
	path := filepath.Join(t.TempDir(), "out")
	return Config{Command: command, On: kinds, Environ: []string{"OUT=" + path, "PATH=" + os.Getenv("PATH")}}, func() string {
		data, _ := os.ReadFile(path)
		return string(data)
	}
}

func TestTheHookGetsFactsInOrderAndOnlyAsVariables(t *testing.T) {
	t.Setenv("GPUQUEUE_NOTIFY", "s3cret")
	c, out := hookConfig(t, `set -u; echo "$GPUQUEUE_EVENT|$GPUQUEUE_EVENT_TASK_ID|$GPUQUEUE_EVENT_EXIT_CODE|$GPUQUEUE_EVENT_GPUS|$GPUQUEUE_EVENT_COMMAND|$#${GPUQUEUE_NOTIFY-}" >>"$OUT"`)
	n, warnings := open(t, c)
	e := failure(7, "a\x00; $(echo ran) `echo ran`", "")
	n.Send(e)
	*e.Task.ExitCode = 9
	n.Send(Event{Kind: "empty"})
	n.Close()
	if want := "failed|7|3|1,2|a; $(echo ran) `echo ran`|0\nempty|||||0\n"; out() != want || warnings.String() != "" {
		t.Errorf("got %q, want %q; warnings: %s", out(), want, warnings)
	}
}

func TestAFailingHookWarnsOnce(t *testing.T) {
	c, _ := hookConfig(t, `printf '%9000s no such thing' >&2; exit 4`)
	n, warnings := open(t, c)
	for range 3 {
		n.Send(Event{Kind: "empty"})
	}
	n.Close()
	if want := "--on-event, for empty: exit status 4: no such thing"; warnings.String() != want {
		t.Errorf("got %q, want %q", warnings, want)
	}
}

func TestAHungHookIsKilledWithItsChildren(t *testing.T) {
	c, out := hookConfig(t, `sleep 600 & echo $! >"$OUT"; wait`)
	warned := make(chan string, 1)
	c.Warn = func(s string) { warned <- s }
	h := newHook(c)
	h.timeout = time.Second
	n := start(kinds, h)
	defer n.Close()
	n.Send(Event{Kind: "empty"})
	wantAll(t, <-warned, "took too long")
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(out()) + "/stat")
		if err != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal("the child lives on")
		}
	}
}

func TestASlowHookStillHearsTheLastEvent(t *testing.T) {
	c, out := hookConfig(t, `[ "$GPUQUEUE_EVENT" = empty ] || sleep 600; echo "$GPUQUEUE_EVENT" >>"$OUT"`)
	warnings := new(lines)
	c.Warn = warnings.add
	h := newHook(c)
	h.drain = time.Millisecond
	n := start(kinds, h)
	for id := range int64(5000) {
		n.Send(failure(id, "train", ""))
	}
	n.Send(Event{Kind: "empty"})
	n.Close()
	if out() != "empty\n" {
		t.Errorf("the hook wrote %q", out())
	}
	wantAll(t, warnings.String(), "could not keep up and missed")
}
