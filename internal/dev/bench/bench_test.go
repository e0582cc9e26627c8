// Package bench times the real binary, beside whichever of tsp, parallel and
// pueue are on PATH. Every time is read from the tasks' own clocks, so no
// runner reports on itself. `make bench` runs it.
package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
)

var rounds = flag.Int("rounds", 5, "how many times each figure is taken")

// A session is one runner on one fresh machine.
type session struct {
	*testgpu.Machine
	b      *testing.B
	binary string
	file   string
	env    []string
	runner *exec.Cmd
}

func build(b *testing.B) string {
	binary := filepath.Join(b.TempDir(), "gpuqueue")
	if out, err := exec.Command("go", "build", "-o", binary, "gpuqueue").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// with runs f on a new machine, and ends all that ran on it.
func with(b *testing.B, binary string, gpus int, f func(*session) float64) float64 {
	s := &session{Machine: testgpu.New(b, gpus), b: b, binary: binary}
	s.file = filepath.Join(s.Home, "task_queue.txt")
	defer func() {
		for _, pid := range s.PIDs() {
			if p, err := os.FindProcess(pid); err == nil {
				_ = p.Kill()
			}
		}
	}()
	return f(s)
}

func (s *session) command(name string, args ...string) *exec.Cmd {
	cmd := s.Command(name, args...)
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

func (s *session) check(err error) {
	s.b.Helper()
	if err != nil {
		s.b.Fatal(err)
	}
}

func (s *session) spawn(name string, args ...string) {
	cmd := s.command(name, args...)
	s.check(cmd.Start())
	s.runner = cmd
	go func() { _ = cmd.Wait() }()
}

func (s *session) append(lines []string) {
	f, err := os.OpenFile(s.file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	s.check(err)
	_, err = f.WriteString(strings.Join(lines, ""))
	s.check(err)
	s.check(f.Close())
}

// ended waits for n tasks to end. It looks seldom, so as to take no time from them.
func (s *session) ended(n int) []testgpu.Run {
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if runs := slices.DeleteFunc(s.Runs(), func(r testgpu.Run) bool { return r.End.IsZero() }); len(runs) >= n {
			return runs[:n]
		}
	}
	s.b.Fatalf("%d tasks did not end", n)
	return nil
}

// A contender is a way to queue commands.
type contender struct {
	name  string
	start func(s *session, slots string)
	one   func(s *session, line string) // nil if it takes only lists
	all   func(s *session, slots string, lines []string)
}

func contenders() []contender {
	all := []contender{
		{
			name:  "gpuqueue",
			start: func(s *session, _ string) { s.append(nil); s.spawn(s.binary) },
			one: func(s *session, line string) {
				s.check(s.command("sh", "-c", `printf %s "$0" >> "$1"`, line, s.file).Run())
			},
			all: func(s *session, _ string, lines []string) { s.append(lines) },
		},
		{
			name: "tsp",
			start: func(s *session, slots string) {
				s.env = []string{"TS_SOCKET=" + s.Dir + "/socket", "TMPDIR=" + s.Dir}
				s.check(s.command("tsp", "-S", slots).Run())
			},
			one: func(s *session, line string) { s.check(s.command("tsp", "bash", "-c", strings.TrimSpace(line)).Run()) },
		},
		{
			name:  "parallel",
			start: func(*session, string) {},
			all: func(s *session, slots string, lines []string) {
				s.append(lines)
				s.spawn("parallel", "--will-cite", "-j", slots, "-a", s.file)
			},
		},
		{
			name: "pueue",
			start: func(s *session, slots string) {
				s.env = []string{"XDG_RUNTIME_DIR=" + s.Dir}
				s.spawn("pueued")
				s.Until("pueued", func() bool { return s.command("pueue", "parallel", slots).Run() == nil })
			},
			one: func(s *session, line string) { s.check(s.command("pueue", "add", "--", strings.TrimSpace(line)).Run()) },
		},
	}
	// gpuqueue starts a plain command without bash. A set-up line makes it use bash, as the others do.
	withBash := all[0]
	withBash.name = "gpuqueue+bash"
	withBash.start = func(s *session, _ string) { s.append([]string{"export A=1\n"}); s.spawn(s.binary) }
	peers := slices.DeleteFunc(all[1:], func(c contender) bool {
		_, err := exec.LookPath(c.name)
		return err != nil
	})
	return append([]contender{all[0], withBash}, peers...)
}

func (c contender) queue(s *session, slots string, lines []string) {
	if c.all != nil {
		c.all(s, slots, lines)
		return
	}
	for _, line := range lines {
		c.one(s, line)
	}
}

func tasks(n int, seconds string) []string {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprintf("gpuwork t%d %s\n", i, seconds)
	}
	return lines
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// gaps is the median time for which one GPU stands idle between two tasks.
func gaps(runs []testgpu.Run) float64 {
	var idle []float64
	for i := 1; i < len(runs); i++ {
		idle = append(idle, ms(runs[i].Start.Sub(runs[i-1].End)))
	}
	return median(idle)
}

// Tasks last an odd time, so that they fall in step with no runner's timer.
const taskTime = "0.113"

func (c contender) handoff(s *session) float64 {
	c.start(s, "1")
	c.queue(s, "1", tasks(21, taskTime))
	return gaps(s.ended(21))
}

func (c contender) submit(s *session) float64 {
	if c.one == nil {
		return 0
	}
	c.start(s, "1")
	time.Sleep(time.Second)
	var delays []float64
	for i, line := range tasks(15, "0") {
		at := time.Now()
		c.one(s, line)
		time.Sleep(137 * time.Millisecond)
		delays = append(delays, ms(s.ended(i + 1)[i].Start.Sub(at)))
	}
	return median(delays)
}

func (c contender) perTask(s *session) float64 {
	const n = 400
	c.start(s, "8")
	time.Sleep(500 * time.Millisecond)
	at := time.Now()
	c.queue(s, "8", tasks(n, "0"))
	return ms(slices.MaxFunc(s.ended(n), func(a, b testgpu.Run) int { return a.End.Compare(b.End) }).End.Sub(at)) / n
}

// A table holds every round's value of each figure, and prints the medians.
type table map[string][3][]float64

func (t table) add(row string, values ...float64) {
	columns := t[row]
	for i, v := range values {
		columns[i] = append(columns[i], v)
	}
	t[row] = columns
}

func (t table) print(rows []string, header ...any) {
	fmt.Printf("\n%-14s%14s%14s%14s\n", header...)
	for _, row := range rows {
		c := t[row]
		fmt.Println(strings.ReplaceAll(fmt.Sprintf("%-14s%14.1f%14.1f%14.1f", row, median(c[0]), median(c[1]), median(c[2])), " 0.0", "   -"))
	}
}

// BenchmarkPeers takes the contenders in turn in each round, so that a slow spell hits them alike.
func BenchmarkPeers(b *testing.B) {
	binary, results := build(b), table{}
	var names []string
	for round := range *rounds {
		for _, c := range contenders() {
			results.add(c.name, with(b, binary, 1, c.handoff), with(b, binary, 1, c.submit), with(b, binary, 8, c.perTask))
			if round == 0 {
				names = append(names, c.name)
			}
		}
	}
	results.print(names, "ms", "handoff", "append", "per task")
}

// procStatus reads a number, such as VmHWM, from the status of a process or thread.
func (s *session) procStatus(path, key string) float64 {
	data, err := os.ReadFile(path)
	s.check(err)
	_, rest, _ := strings.Cut(string(data), "\n"+key+":")
	n, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	s.check(err)
	return n
}

func (s *session) runnerMiB(key string) float64 {
	return s.procStatus(fmt.Sprintf("/proc/%d/status", s.runner.Process.Pid), key) / 1024
}

// BenchmarkLongQueue starts a runner on a file that is already long.
func BenchmarkLongQueue(b *testing.B) {
	binary, results := build(b), table{}
	sizes := []string{"10000", "100000", "1000000"}
	for range *rounds {
		for _, size := range sizes {
			with(b, binary, 1, func(s *session) float64 {
				n, _ := strconv.Atoi(size)
				s.append(tasks(n, taskTime+" 20000 0 0 --config configs/sweep.yaml"))
				at := time.Now()
				s.spawn(binary)
				runs := s.ended(41)
				results.add(size, ms(runs[0].Start.Sub(at)), gaps(runs), s.runnerMiB("VmHWM"))
				return 0
			})
		}
	}
	results.print(sizes, "lines", "load, ms", "handoff, ms", "peak MiB")
}

// BenchmarkIdle watches a runner that has drained a few tasks and has nothing to do.
func BenchmarkIdle(b *testing.B) {
	const watched = 30 * time.Second
	with(b, build(b), 8, func(s *session) float64 {
		s.append(tasks(50, "0"))
		s.spawn(s.binary)
		s.ended(50)
		time.Sleep(40 * time.Second) // spare supervisors and the driver are let go first
		usage := func() (cpu time.Duration, wakeUps float64) {
			threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", s.runner.Process.Pid))
			for _, thread := range threads {
				data, err := os.ReadFile(thread + "/schedstat")
				s.check(err)
				nanos, _ := strconv.ParseInt(strings.Fields(string(data))[0], 10, 64)
				cpu, wakeUps = cpu+time.Duration(nanos), wakeUps+s.procStatus(thread+"/status", "voluntary_ctxt_switches")
			}
			return cpu, wakeUps
		}
		cpuBefore, wakeUpsBefore := usage()
		time.Sleep(watched)
		cpu, wakeUps := usage()
		fmt.Printf("\nidle for %v: %.4f%% of a core, %.0f thread wake-ups, %.1f MiB\n",
			watched, 100*float64(cpu-cpuBefore)/float64(watched), wakeUps-wakeUpsBefore, s.runnerMiB("VmRSS"))
		return 0
	})
}
