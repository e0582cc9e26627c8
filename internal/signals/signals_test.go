package signals

import (
	"maps"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	usr1       = 1 << (unix.SIGUSR1 - 1)
	term       = 1 << (unix.SIGTERM - 1)
	interrupt  = 1 << (unix.SIGINT - 1)
	everything = ^uint64(0)
)

// underTorchrun is a shell, torchrun, a rank, the rank's data loader, and a logger written in Go.
var underTorchrun = []Process{
	{PID: 1, Shell: true, Command: "bash", Caught: interrupt},
	{PID: 2, Parent: 1, Command: "torchrun", Caught: term | interrupt},
	{PID: 3, Parent: 2, Command: "train", Rank: true, Caught: usr1 | term | interrupt},
	{PID: 4, Parent: 3, Command: "train", Rank: true, Caught: usr1 | term | interrupt},
	{PID: 5, Parent: 3, Command: "logger", Rank: true, Caught: everything},
}

func TestHandlers(t *testing.T) {
	for _, c := range []struct {
		signal string
		want   []int
		sure   bool
	}{
		{"USR1", []int{3}, true},
		{"TERM", []int{3}, true},
		{"USR2", []int{5}, false},
	} {
		if got, sure := Handlers(underTorchrun, Named(c.signal)); !slices.Equal(got, c.want) || sure != c.sure {
			t.Errorf("%s goes to %v (sure: %t), want %v (%t)", c.signal, got, sure, c.want, c.sure)
		}
	}
	if got := ShellsAbove(underTorchrun, []int{3}); !slices.Equal(got, []int{1}) {
		t.Errorf("the shells above are %v", got)
	}
}

func TestWhoIsSparedTERM(t *testing.T) {
	unhandled := []Process{{PID: 3, Command: "train"}, {PID: 4, Parent: 3, Command: "train"}}
	for name, c := range map[string]struct {
		got  map[int]bool
		want []int
	}{
		"ranks":                    {Spared(underTorchrun, unix.SIGTERM), []int{3, 4, 5}},
		"a data loader":            {Spared(underTorchrun[2:], unix.SIGTERM), []int{4}},
		"not by a cancel":          {Ranks(underTorchrun[2:], unix.SIGTERM), nil},
		"not if nobody would save": {Spared(unhandled, unix.SIGTERM), nil},
	} {
		if got := slices.Sorted(maps.Keys(c.got)); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v are spared, want %v", name, got, c.want)
		}
	}
}
