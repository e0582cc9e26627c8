package testgpu

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const outside = "outside" // the name of work that Occupy starts

// A Run is one execution of gpuwork, from its own record.
type Run struct {
	Name       string
	PID        int
	Devices    string    // its CUDA_VISIBLE_DEVICES, or "unset"
	Start, End time.Time // End is zero while it runs, or if it was killed
	OOM        bool
}

// GPUs lists a run's cards by index, however they were named, and its slices by UUID.
func (r Run) GPUs() (gpus []string) {
	for entry := range strings.SplitSeq(r.Devices, ",") {
		if hex, ok := strings.CutPrefix(entry, "GPU-"); ok {
			index, _ := strconv.ParseInt(hex[:min(8, len(hex))], 16, 0)
			entry = strconv.Itoa(int(index))
		}
		if entry != "" && entry != "unset" && entry != "-1" {
			gpus = append(gpus, entry)
		}
	}
	return gpus
}

func (r Run) runsAt(t time.Time) bool {
	return !t.Before(r.Start) && (r.End.IsZero() || t.Before(r.End))
}

// Runs lists gpuwork's runs in the order of their starts, without those of Occupy.
func (m *Machine) Runs() (runs []Run) {
	m.t.Helper()
	data, err := os.ReadFile(m.state("audit"))
	m.must(err)
	open := map[int]int{}
	for line := range strings.Lines(string(data)) {
		line, whole := strings.CutSuffix(line, "\n")
		f := strings.SplitN(line, "\t", 5) // event, time, pid, devices, name
		if !whole || len(f) < 5 || f[4] == outside {
			continue
		}
		micros, _ := strconv.ParseInt(strings.Replace(f[1], ".", "", 1), 10, 64)
		pid, _ := strconv.Atoi(f[2])
		if f[0] == "start" {
			open[pid] = len(runs)
			runs = append(runs, Run{Name: f[4], PID: pid, Devices: f[3], Start: time.UnixMicro(micros)})
		} else {
			runs[open[pid]].End = time.UnixMicro(micros)
			runs[open[pid]].OOM = f[0] == "oom"
		}
	}
	return runs
}

// Names lists the names of all runs, sorted.
func (m *Machine) Names() (names []string) {
	for _, r := range m.Runs() {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return names
}

// Started waits for the first run of a name.
func (m *Machine) Started(name string) (run Run) {
	m.t.Helper()
	m.Until(name+" to start", func() bool {
		return slices.ContainsFunc(m.Runs(), func(r Run) bool { run = r; return r.Name == name })
	})
	return run
}

// Finish makes the first run of a name end as if its time were up, and waits until it has left its GPUs.
func (m *Machine) Finish(name string) {
	m.t.Helper()
	m.must(syscall.Kill(m.Started(name).PID, syscall.SIGUSR1))
	m.Until(name+" to end", func() bool { return !m.Started(name).End.IsZero() })
}

// atEachStart visits the runs in the order of their starts, each with the earlier ones that still ran.
func atEachStart(runs []Run, visit func(starting Run, running []Run)) {
	var running []Run
	for _, r := range slices.SortedStableFunc(slices.Values(runs), func(a, b Run) int { return a.Start.Compare(b.Start) }) {
		running = slices.DeleteFunc(running, func(earlier Run) bool { return !earlier.runsAt(r.Start) })
		visit(r, running)
		running = append(running, r)
	}
}

// Overlaps describes each pair of runs that were on one GPU at one time.
func Overlaps(runs []Run) (pairs []string) {
	atEachStart(runs, func(starting Run, running []Run) {
		for _, r := range running {
			for _, gpu := range starting.GPUs() {
				if slices.Contains(r.GPUs(), gpu) {
					pairs = append(pairs, r.Name+" and "+starting.Name+" on GPU "+gpu)
				}
			}
		}
	})
	return pairs
}

// Peak is the most GPUs that the runs held at one time.
func Peak(runs []Run) (most int) {
	atEachStart(runs, func(starting Run, running []Run) {
		held := starting.GPUs()
		for _, r := range running {
			held = append(held, r.GPUs()...)
		}
		slices.Sort(held)
		most = max(most, len(slices.Compact(held)))
	})
	return most
}
