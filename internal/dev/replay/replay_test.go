package main

import (
	"strings"
	"testing"
	"time"
)

func TestReplay(t *testing.T) {
	jobs, err := readTrace(strings.NewReader("submit_s,duration_s,gpus,gpu_milli\n0,100,1,500\n0,100,2,1000\n0,40,1,500\n0,40,1,500\n"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		policy
		meanWait, span time.Duration
	}{
		{policy{name: "strict"}, 125, 240},
		{policy{name: "no durations", patience: time.Hour}, 125, 240},
		{policy{name: "timed", patience: time.Hour, timed: true}, 35, 200},
		{policy{name: "shared", patience: time.Hour, timed: true, share: true}, 25, 200},
	} {
		got, err := replay(jobs, 2, c.policy)
		if err != nil || got.meanWait != c.meanWait*time.Second || got.span != c.span*time.Second || got.longestBig != 100*time.Second {
			t.Errorf("%s: %+v, %v", c.name, got, err)
		}
	}
	if _, err := replay(jobs, 1, policy{}); err == nil {
		t.Error("a job for two GPUs ran on one")
	}
}

func TestShape(t *testing.T) {
	got := shape([]job{{submit: time.Hour, took: 99 * time.Hour, gpus: 1}, {submit: 2 * time.Hour, took: 3 * time.Hour, gpus: 2}}, 2, 0.5)
	if got[0].submit != 0 || got[0].took != 24*time.Hour || got[1].submit != 30*time.Hour {
		t.Errorf("got %+v", got)
	}
}

func TestBadTraces(t *testing.T) {
	for trace, want := range map[string]string{
		"":                                    "no jobs",
		"submit_s,gpus\n0,1\n":                `line 2: duration_s is ""`,
		"submit_s,duration_s,gpus\n0,NaN,1\n": `duration_s is "NaN"`,
		"submit_s,duration_s,gpus\n0,1\n":     "wrong number of fields",
	} {
		if _, err := readTrace(strings.NewReader(trace)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", trace, err, want)
		}
	}
}
