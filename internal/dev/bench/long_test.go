package bench

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var lines = flag.Int("lines", 100_000, "how many lines wait in BenchmarkHolds")

// A shape is a way to write a long queue. Its tasks are short, so that any hold shows as an idle GPU.
type shape struct {
	name, file string
	options    func(i int) []string
}

func shapes() (all []shape) {
	none := func(int) []string { return nil }
	chain := func(i int) []string { return slices.Repeat([]string{"after=prev"}, min(i, 1)) }
	groups := func(i int) []string {
		options := []string{fmt.Sprint("name=group", i/100)}
		if i >= 100 {
			options = append(options, fmt.Sprint("after=group", i/100-1))
		}
		return options
	}
	for _, format := range []string{"txt", "yaml"} {
		file := "task_queue." + format
		all = append(all, shape{"flat." + format, file, none}, shape{"chain." + format, file, chain}, shape{"groups." + format, file, groups})
	}
	return all
}

func (sh shape) entry(name string, options ...string) string {
	command := "gpuwork " + name + " 0.005 20000 0 0 --config configs/sweep.yaml"
	switch {
	case strings.HasSuffix(sh.file, ".yaml"):
		return strings.ReplaceAll(strings.Join(append([]string{"- run: " + command}, options...), "\n  "), "=", ": ") + "\n"
	case len(options) > 0:
		return command + " #gq " + strings.Join(options, " ") + "\n"
	}
	return command + "\n"
}

// An action is something that a user does to a running queue.
type action struct {
	name string
	do   func()
}

func (s *session) actions(sh shape, round int) []action {
	middle := *lines/2 + 1000*round
	gpuqueue := func(args ...string) func() {
		return func() { s.check(s.command(s.binary, append(args, "--file", s.file)...).Run()) }
	}
	return []action{
		{"nothing", func() {}},
		{"save", func() { s.saveWithout(sh.entry(fmt.Sprint("t", middle), sh.options(middle)...)) }},
		{"after", func() { s.append([]string{sh.entry(fmt.Sprint("more", round), fmt.Sprint("after=", *lines))}) }},
		{"bump", gpuqueue("bump", fmt.Sprint(middle+200))},
		{"retry", gpuqueue("retry", fmt.Sprint(round+1))},
		{"set", gpuqueue("set", fmt.Sprint(middle+300), "time=1h")},
		{"status", gpuqueue("status")},
		{"--json", gpuqueue("status", "--json")},
	}
}

// saveWithout deletes an entry as in an editor, whose text has lines that have started since it was loaded.
func (s *session) saveWithout(entry string) {
	data, err := os.ReadFile(s.file)
	s.check(err)
	above, below, found := strings.Cut(string(data), entry)
	if !found {
		s.b.Fatalf("the file lacks %q", entry)
	}
	time.Sleep(time.Second)
	s.check(os.WriteFile(s.file+".new", []byte(above+below), 0o644))
	s.check(os.Rename(s.file+".new", s.file))
}

// longestHold is the longest time between two tasks, from the beginning of an action until the file has been rewritten after it.
func (s *session) longestHold(do func()) float64 {
	from := time.Now()
	do()
	time.Sleep(1500 * time.Millisecond)
	runs := s.ended(len(s.Runs()) + 1)

	longest := 0.0
	for i := 1; i < len(runs); i++ {
		if runs[i].Start.After(from) {
			longest = max(longest, ms(runs[i].Start.Sub(runs[i-1].End)))
		}
	}
	return longest
}

// BenchmarkHolds finds how long each thing that a user may do keeps the next task of a long queue from its GPU.
func BenchmarkHolds(b *testing.B) {
	binary := build(b)
	for _, sh := range shapes() {
		b.Run(sh.name, func(b *testing.B) {
			with(b, binary, 1, func(s *session) float64 {
				s.file = filepath.Join(s.Home, sh.file)
				entries := make([]string, *lines)
				for i := range entries {
					entries[i] = sh.entry(fmt.Sprint("t", i), sh.options(i)...)
				}
				s.append(entries)
				s.spawn(binary, "--file", s.file)
				s.ended(200)

				holds := map[string][]float64{}
				for round := range *rounds {
					for _, a := range s.actions(sh, round) {
						holds[a.name] = append(holds[a.name], s.longestHold(a.do))
					}
				}
				fmt.Printf("\n%-14s%14s%14s\n", sh.name, "hold, ms", "worst")
				for _, a := range s.actions(sh, 0) {
					fmt.Printf("%-14s%14.0f%14.0f\n", a.name, median(holds[a.name]), slices.Max(holds[a.name]))
				}
				return 0
			})
		})
	}
}

// BenchmarkMillion takes the peak memory of a runner with a million lines, on a new queue and after a restart.
func BenchmarkMillion(b *testing.B) {
	with(b, build(b), 1, func(s *session) float64 {
		s.append(tasks(1_000_000, taskTime+" 20000 0 0 --config configs/sweep.yaml"))
		fmt.Printf("\n%-14s%14s%14s\n", "a million", "load, ms", "peak MiB")
		for _, start := range []string{"new", "restarted"} {
			before := len(s.Runs())
			at := time.Now()
			s.spawn(s.binary)
			first := s.ended(before + 100)[before] // by then the file has been rewritten twice
			fmt.Printf("%-14s%14.0f%14.0f\n", start, ms(first.Start.Sub(at)), s.runnerMiB("VmHWM"))

			s.check(s.runner.Process.Signal(syscall.SIGTERM))
			s.Until("the runner's end", func() bool { return s.runner.Process.Signal(syscall.Signal(0)) != nil })
		}
		return 0
	})
}

// BenchmarkRefusals times each way to read a small file that is past a limit.
func BenchmarkRefusals(b *testing.B) {
	binary := build(b)
	values := "[" + strings.Repeat("1,", 899) + "1]"
	files := [][2]string{
		{"lines.txt", strings.Repeat("abc\n", 2_000_000)},
		{"blanks.txt", strings.Repeat("\n", 8_000_000)},
		{"loops.txt", strings.Repeat("for i in {1..900000}; do train $i; done #gq each\n", 3)},
		{"seq.txt", strings.Repeat("for i in $(seq 900000); do train $i; done #gq each\n", 3)},
		{"decimals.txt", strings.Repeat("for i in $(seq -w 0.1 0.1 90000); do train $i; done #gq each\n", 3)},
		{"arrays.txt", strings.Repeat("sbatch --array=1-900000 --wrap train\n", 300)},
		{"lines.yaml", strings.Repeat("- a\n", 2_000_000)},
		{"aliases.yaml", "- &a {run: 'train " + strings.Repeat("a ", 100_000) + "'}\n" + strings.Repeat("- *a\n", 80_000)},
		{"matrices.yaml", strings.Repeat("- {run: 'train {a} {b}', matrix: {a: "+values+", b: "+values+"}}\n", 3)},
	}

	results := table{}
	var names []string
	for _, file := range files {
		name, text := file[0], file[1]
		names = append(names, name)
		with(b, binary, 1, func(s *session) float64 {
			s.file = filepath.Join(s.Home, name)
			s.append([]string{text})
			for range *rounds {
				results.add(name, s.refusal("check", s.file), s.refusal("status", "--file", s.file), s.refusal("--exit-when-empty", "--file", s.file))
			}
			if data, err := os.ReadFile(s.file); err != nil || string(data) != text {
				b.Errorf("%s has been changed (%v)", name, err)
			}
			return 0
		})
	}
	results.print(names, "ms to refuse", "check", "status", "runner")
}

// refusal times a command that must name the line at which the file passes a limit.
func (s *session) refusal(args ...string) float64 {
	at := time.Now()
	out, err := s.command(s.binary, args...).CombinedOutput()
	took := time.Since(at)
	if !strings.Contains(string(out), filepath.Base(s.file)+":") || !strings.Contains(string(out), " here; ") {
		s.b.Fatalf("%v did not refuse the file: %v\n%.500s", args, err, out)
	}
	return ms(took)
}
