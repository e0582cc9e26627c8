package screen

import (
	"testing"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

func TestWhoAndVerdict(t *testing.T) {
	for want, g := range map[string]gpustate.GPU{
		"|idle":                   {},
		"gdm display (200M)|idle": {Processes: []gpustate.Process{{User: "gdm", Graphics: true, Memory: 200 * text.MiB}}},
		"|settling for 40s":       {State: gpustate.Settling, Reason: "settling for 40s"},
		"u1|claimed by u1":        {Claims: []gpustate.Claim{{User: "u1"}}},
		"u1 tasks 3,4 (2G)|claimed by u1": {
			Claims:    []gpustate.Claim{{User: "u1", Task: 3, Used: text.GiB}, {User: "u1", Task: 4}},
			Processes: []gpustate.Process{{PID: 7, User: "u1", Memory: text.GiB}, {PID: 8, User: "u1", Memory: text.GiB}},
		},
		"unknown user pid 7, u2 2 processes (1G)|used by u2": {State: gpustate.Occupied, Reason: "used by u2", Processes: []gpustate.Process{
			{PID: 7, Memory: -1}, {PID: 8, User: "u2", Memory: text.GiB}, {PID: 9, User: "u2", Memory: -1},
		}},
	} {
		if got := Who(g) + "|" + Verdict(g); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
