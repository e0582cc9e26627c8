//go:build soak

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
)

func TestSoakAppendsAndKills(t *testing.T) {
	t.Run("local", func(t *testing.T) { soakOneQueue(newSerialUser(t, 8), 5000, 500) })
	t.Run("bindfs", func(t *testing.T) { soakOneQueue(newSerialUser(t, 8).onBindfs(), 1000, 100) })
}

// Writers keep pace with the kills, so that appends meet kills from the first to the last however fast the machine is.
func soakOneQueue(u user, linesEach, kills int) {
	const writers, limit = 4, 6
	t, began := u.t, time.Now()
	// Where writers cannot be seen, a new file counts as a save in progress for longer than these runners live.
	u.add("# the soak", "gpuwork first")
	u.drain(0)
	var killsDone atomic.Int64
	var writing sync.WaitGroup
	want := []string{"first"}
	for w := range writers {
		names, lines := works(fmt.Sprintf("w%d-", w), linesEach, "0.01 100")
		want = append(want, names...)
		// Two open the file for each line, as echo does. The others hold it across rewrites and kills.
		perOpen := []int{1, 1, 50, linesEach}[w]
		writing.Go(func() {
			appendPaced(t, u.queue(), lines, perOpen, func(i int) bool { return int64(i*kills/linesEach) <= killsDone.Load() })
		})
	}
	defer writing.Wait()
	defer killsDone.Store(int64(kills))

	random, atWork := rand.New(rand.NewPCG(1, 2)), 0
	for range kills {
		runner := u.prepare("--max-per-user", fmt.Sprint(limit)).start()
		// Most live long enough to start tasks and rewrite the file. The rest die while they recover.
		if random.IntN(5) > 0 {
			runner.says("running ")
			time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond)
		} else {
			time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		}
		killsDone.Add(1)
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		runner.kill()
		if strings.Contains(runner.exits(killed), " started: ") {
			atWork++
		}
	}
	writing.Wait()
	amid := len(u.Runs())
	drainAtLength(u, "--max-per-user", fmt.Sprint(limit))

	runs := judgeSoak(u, want)
	u.equal("the file", u.left(), "# the soak\n")
	judgeQueue(u, len(want), runs, limit)
	if atWork < kills/4 {
		t.Error("too few kills met a runner at work for this to prove anything")
	}
	t.Logf("%d kills, %d of a runner that had started tasks; %d tasks began before the last kill; %s", kills, atWork, amid, time.Since(began).Round(time.Second))
}

// appendPaced writes each line once it is due, opening the file anew after every perOpen lines.
func appendPaced(t *testing.T, path string, lines []string, perOpen int, due func(line int) bool) {
	for from := 0; from < len(lines); from += perOpen {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		for i := from; i < from+perOpen && err == nil; i++ {
			for time.Sleep(rand.N(40 * time.Millisecond)); !due(i); {
				time.Sleep(5 * time.Millisecond)
			}
			_, err = f.WriteString(lines[i] + "\n")
		}
		if f.Close(); err != nil {
			t.Error(err)
			return
		}
	}
}

// Eight runners want more GPUs than there are. Under root they are four users' with a cap each, otherwise one user's.
func TestSoakRunnersShareGPUs(t *testing.T) {
	const runners, linesEach, kills = 8, 500, 100
	first, began := newSerialUser(t, 8), time.Now()
	accounts, limit := 1, 6
	if os.Geteuid() == 0 {
		accounts, limit = 4, 3
	}
	flags := []string{"--max-per-user", fmt.Sprint(limit)}
	users, live := make([]user, runners), make([]*process, runners)
	var want []string
	for i := range runners {
		u := first
		if accounts > 1 {
			u = u.colleague(61000 + i%accounts)
		}
		users[i] = u.onFile(fmt.Sprintf("queue%d.txt", i))
		// A task is invisible to the driver for half its life, when only its claim protects it.
		names, lines := works(fmt.Sprintf("u%d-q%d-", i%accounts, i), linesEach, "0.03 100 0.03")
		for n := 0; n < linesEach; n += 5 {
			lines[n] += " #gq gpus=2"
		}
		want = append(want, names...)
		users[i].add(lines...)
	}
	for i, u := range users {
		live[i] = u.prepare(flags...).start()
	}
	random := rand.New(rand.NewPCG(3, 4))
	for k := range kills {
		first.Until("more tasks to start", func() bool {
			time.Sleep(50 * time.Millisecond)
			return len(first.Runs()) >= k*len(want)/kills
		})
		i := random.IntN(runners)
		live[i].kill()
		live[i].exits(killed)
		live[i] = users[i].prepare(flags...).start()
	}
	for _, u := range users {
		u.do("wait")
	}

	runs := judgeSoak(first, want)
	for i, u := range users {
		own := slices.DeleteFunc(slices.Clone(runs), func(r testgpu.Run) bool { return !strings.HasPrefix(r.Name, fmt.Sprintf("u%d-", i%accounts)) })
		u.untilLeft("")
		judgeQueue(u, linesEach, own, limit)
	}
	t.Logf("%d runners of %d users, %d kills; at most %d GPUs in use; %s", runners, accounts, kills, testgpu.Peak(runs), time.Since(began).Round(time.Second))
}

// drainAtLength is drain for a queue that may take minutes, as long as it moves.
func drainAtLength(u user, args ...string) {
	runner := u.start(append(args, "--exit-when-empty")...)
	awaitAtLength(u, runner)
	runner.exits(0)
}

func awaitAtLength(u user, runner *process) {
	for !runner.over() {
		said := len(runner.stderr.String())
		u.Until("the runner to get on", func() bool {
			time.Sleep(time.Second)
			return runner.over() || len(runner.stderr.String()) > said
		})
	}
}

// judgeSoak holds the tasks' own records against the lines that were written.
func judgeSoak(u user, want []string) []testgpu.Run {
	runs, times := u.Runs(), map[string]int{}
	for _, r := range runs {
		times[r.Name]++
	}
	var lost, twice []string
	for _, name := range want {
		if times[name] == 0 {
			lost = append(lost, name)
		} else if times[name] > 1 {
			twice = append(twice, name)
		}
	}
	shared := testgpu.Overlaps(runs)
	u.t.Logf("%d lines, %d runs: %d lost, %d twice, %d pairs on one GPU", len(want), len(runs), len(lost), len(twice), len(shared))
	if faults := slices.Concat(lost, twice, shared); len(faults) > 0 || len(runs) != len(want) {
		u.t.Errorf("the first faults: %q", faults[:min(len(faults), 20)])
	}
	return runs
}

// judgeQueue checks a queue's ledger, and its user's runs against the cap.
func judgeQueue(u user, lines int, runs []testgpu.Run, limit int) {
	outcomes := map[string]int{}
	for _, t := range u.tasks() {
		outcomes[t.outcome()]++
	}
	peak := testgpu.Peak(runs)
	u.t.Logf("%v; the user held at most %d GPUs under a cap of %d", outcomes, peak, limit)
	if len(outcomes) != 1 || outcomes["done 0"] != lines || peak > limit {
		u.t.Errorf("want %d tasks done, within the cap", lines)
	}
}
