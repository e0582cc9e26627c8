// Replay runs the scheduler over a trace of GPU jobs in virtual time.
//
//	go run ./internal/dev/replay [-gpus 8] [-load 0.7] [-patience 24h] TRACE.csv
//
// docs/performance.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

func main() {
	gpus := flag.Int("gpus", 8, "GPUs in the machine")
	load := flag.Float64("load", 0.7, "share of the machine's time that arriving jobs ask for")
	patience := flag.Duration("patience", 24*time.Hour, "the runner's --patience")
	flag.Parse()
	err := errors.New("usage: replay [-gpus 1..1024] [-load 0.01..] [-patience D] TRACE.csv")
	inRange := *gpus >= 1 && *gpus <= 1024 && *load >= 0.01 && *patience >= 0
	if flag.NArg() == 1 && inRange {
		err = run(os.Stdout, flag.Arg(0), *gpus, *load, *patience)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(2)
	}
}

func run(w io.Writer, path string, gpus int, load float64, patience time.Duration) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	jobs, err := readTrace(f)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	policies := []policy{
		{name: "strict order"},
		{name: "no durations", patience: patience},
		{name: "no durations, kinds", patience: patience, kinds: true},
		{name: "time given", patience: patience, timed: true},
		{name: "preemptible", patience: patience, preemptible: true},
		{name: "preemptible, resumes", patience: patience, preemptible: true, resumes: true},
	}
	if slices.ContainsFunc(jobs, func(j job) bool { return j.milli < 1000 }) {
		policies = append(policies,
			policy{name: "no durations, vram", patience: patience, share: true},
			policy{name: "time given, vram", patience: patience, timed: true, share: true})
	}
	fmt.Fprintf(w, "%-22s%11s%24s%22s%10s\n", "", "mean wait", "longest multi-GPU wait", "all at once: busy", "wasted")
	for _, p := range policies {
		spread, err := replay(shape(jobs, gpus, load), gpus, p)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		atOnce, err := replay(shape(jobs, gpus, 0), gpus, p)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		fmt.Fprintf(w, "%-22s%9.1f h%22.0f h%21.1f%%%9.1f%%\n", p.name, spread.meanWait.Hours(), spread.longestBig.Hours(), 100*atOnce.busy, 100*spread.wasted)
	}
	return nil
}
