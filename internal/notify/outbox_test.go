package notify

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
)

type request struct {
	at time.Time
	message
}

// pretend runs a service's outbox on synctest's clock. The requests may be read after Close.
func pretend(name string, answer func(nth int) error) (*Notifier, *[]request, *lines) {
	s := serviceNamed(name)
	requests := new([]request)
	warnings := new(lines)
	s.post = func(_ context.Context, m message) error {
		*requests = append(*requests, request{time.Now(), m})
		return answer(len(*requests))
	}
	return start(kinds, newOutbox(s, warnings.add)), requests, warnings
}

func most(requests []request, window time.Duration) (n int) {
	for i, j := 0, 0; j < len(requests); j++ {
		for requests[j].at.Sub(requests[i].at) > window {
			i++
		}
		n = max(n, j-i+1)
	}
	return n
}

func TestDaysOfFailuresStayWithinTheLimitsAndAreAllCounted(t *testing.T) {
	failed := regexp.MustCompile(`(\d+) failed`)
	for name, limits := range map[string]map[time.Duration]int{
		"pushplus": {time.Minute: 5, 24 * time.Hour: 200},
		"ntfy":     {time.Minute: 14, 24 * time.Hour: 250},
		"wecom":    {time.Minute: 20},
		"telegram": {999 * time.Millisecond: 1},
	} {
		for _, sweep := range []struct {
			events int
			every  time.Duration
		}{{500, 100 * time.Millisecond}, {3000, time.Minute}} {
			synctest.Test(t, func(t *testing.T) {
				n, requests, _ := pretend(name, func(int) error { return nil })
				began := time.Now()
				for id := range sweep.events {
					time.Sleep(sweep.every)
					n.Send(failure(int64(id), "train", ""))
				}
				n.Close()
				for window, limit := range limits {
					if got := most(*requests, window); got > limit {
						t.Errorf("%s: %d requests in %v", name, got, window)
					}
				}
				total, last := 0, began
				for i, r := range *requests {
					count, _ := strconv.Atoi(failed.FindStringSubmatch(r.title)[1])
					total += count
					if wait := r.at.Sub(last); wait > 10*time.Minute || i == 0 && wait > sweep.every+10*time.Second {
						t.Errorf("%s: message %d came after %v", name, i, wait)
					}
					last = r.at
				}
				if total != sweep.events {
					t.Errorf("%s: %d of %d failures were told", name, total, sweep.events)
				}
			})
		}
	}
}

func TestAnOutageLosesNothingAndWarnsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, requests, warnings := pretend("pushplus", func(nth int) error {
			if nth <= 8 {
				return errors.New("down")
			}
			return nil
		})
		n.Send(failure(1, "first", ""))
		time.Sleep(time.Minute)
		n.Send(failure(2, "second", ""))
		time.Sleep(48 * time.Hour)
		n.Close()
		if len(*requests) != 9 || len(warnings.all) != 1 {
			t.Fatalf("%d requests; warnings: %s", len(*requests), warnings)
		}
		if (*requests)[0].body == (*requests)[1].body {
			t.Error("a second try repeats the first, which PushPlus limits")
		}
		wantAll(t, (*requests)[8].body, "$ first", "$ second")
	})
}

func TestPushPlusRefusalsAreObeyed(t *testing.T) {
	for code, want := range map[int]string{900: "[00:00:01 16:00:00]", 903: "[00:00:01]", 905: "[00:00:01]", 500: "[00:00:01 00:00:17 01:00:01]"} {
		synctest.Test(t, func(t *testing.T) { // its clock starts at midnight UTC, which is 08:00 in China
			n, requests, _ := pretend("pushplus", func(nth int) error {
				if nth > 1 {
					return nil
				}
				return pushPlusReply{Code: code}.verdict(time.Now())
			})
			n.Send(failure(1, "a", ""))
			time.Sleep(time.Hour)
			n.Send(failure(2, "b", ""))
			time.Sleep(48 * time.Hour)
			n.Close()
			var times []string
			for _, r := range *requests {
				times = append(times, r.at.UTC().Format(time.TimeOnly))
			}
			if got := fmt.Sprint(times); got != want {
				t.Errorf("code %d: requests at %s, want %s", code, got, want)
			}
		})
	}
}

func TestALongStopOfPushPlusCostsOneTryADayAndNoMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lifted := time.Now().Add(7 * 24 * time.Hour)
		n, requests, _ := pretend("pushplus", func(int) error {
			if time.Now().After(lifted) {
				return nil
			}
			return pushPlusReply{Code: 900}.verdict(time.Now())
		})
		n.Send(failure(1, "first", ""))
		time.Sleep(10 * 24 * time.Hour)
		n.Close()
		if len(*requests) != 9 {
			t.Fatalf("%d requests, want the first and one at each of 8 midnights", len(*requests))
		}
		wantAll(t, (*requests)[8].body, "$ first")
	})
}

func TestAHungServiceHoldsUpNeitherOthersNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		calls := new(lines)
		heard := new(lines)
		defer close(release)
		hung, well := serviceNamed("generic"), serviceNamed("generic")
		hung.post = func(context.Context, message) error { calls.add("call"); <-release; return nil }
		well.post = func(_ context.Context, m message) error { heard.add(m.body); return nil }
		stuck := newOutbox(hung, func(string) {})
		n := start(kinds, stuck, newOutbox(well, nil))
		for id := range int64(1000) {
			n.Send(failure(id, "train", ""))
			time.Sleep(time.Minute)
		}
		n.Send(Event{Kind: "empty"})
		if kept := len(stuck.removePending()["failed"].notes); kept > keptPerKind {
			t.Errorf("%d events are kept", kept)
		}
		if got := strings.Count(calls.String(), "call"); got != cap(hung.calls) {
			t.Errorf("%d calls hang", got)
		}
		n.Close()
		wantAll(t, heard.String(), "task 999 ", "the queue is empty")

		fresh := serviceNamed("generic")
		fresh.post = hung.post
		n, began := start(kinds, newOutbox(fresh, func(string) {})), time.Now()
		n.Send(Event{Kind: "empty"})
		n.Close()
		if took := time.Since(began); took != closeWait {
			t.Errorf("Close took %v", took)
		}
	})
}

func TestAnyTextFitsAndStaysText(t *testing.T) {
	piece := rapid.SampledFrom([]string{"@here", "<!here>", "<@U1>", "`", "```", "&", "](", "\n", "\x1b[2J", "\xff", "\u202e", "😀", "a", strings.Repeat("损@<&", 300)})
	words := rapid.Custom(func(t *rapid.T) string { return strings.Join(rapid.SliceOfN(piece, 0, 8).Draw(t, "pieces"), "") })
	property.Check(t, func(t *rapid.T) {
		s := serviceNamed(rapid.SampledFrom([]string{"pushover", "wecom", "discord", "slack", "pushplus"}).Draw(t, "service"))
		d, log := digest{}, []string{words.Draw(t, "line"), words.Draw(t, "line"), "last" + words.Draw(t, "line")}
		for _, kind := range append([]string{"failed"}, rapid.SliceOfN(rapid.SampledFrom(kinds), 0, 12).Draw(t, "kinds")...) {
			e := failure(1, words.Draw(t, "command"), "")
			e.Kind = kind
			e.File = words.Draw(t, "file")
			e.Message = words.Draw(t, "message")
			e.Task.Reason = words.Draw(t, "reason")
			d.add(kind, tally{1, []*note{newNote(e, time.Now())}})
		}
		m := d.compose(s, strings.Repeat("h", 64), time.Now(), func(string, int) []string { return log })
		if len(m.body) > s.size || !utf8.ValidString(m.body) || utf8.RuneCountInString(m.title) > 100 {
			t.Fatalf("%d bytes, or not UTF-8: %q", len(m.body), m)
		}
		if !strings.Contains(m.body, "exit status 3") || !strings.Contains(m.body, "| last") {
			t.Fatalf("the failure is not told: %s", m.body)
		}
		for _, live := range []string{"@here", "<!", "<@", "](", "\x1b", "\u202e"} {
			if strings.Contains(m.body, live) {
				t.Fatalf("%q in %q", live, m.body)
			}
		}
		for line := range strings.Lines(m.body) {
			if ticks := strings.Count(line, "`"); s.markup != noMarkup && ticks != 0 && (ticks != 2 || !strings.HasSuffix(line, "`\n")) {
				t.Fatalf("text leaves its code span: %q", line)
			}
		}
	})
}
