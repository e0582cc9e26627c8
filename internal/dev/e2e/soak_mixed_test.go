//go:build soak

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
)

var (
	mixedSeed = flag.Uint64("soak.seed", 1, "seeds each actor's choices in the mixed soak; their timing still varies")
	mixedTime = flag.Duration("soak.time", time.Minute, "how long each mixed soak goes on")
)

func TestSoakMixed(t *testing.T) {
	t.Run("local", func(t *testing.T) { soakMixed(newSerialUser(t, 4)) })
	t.Run("bindfs", func(t *testing.T) { soakMixed(newSerialUser(t, 4).onBindfs()) })
}

// A crowd is everyone who uses one queue at once. Each of its actors is a
// goroutine that takes a step, waits a random time, and takes the next.
type crowd struct {
	user
	oracle
	steps  map[string]int // how often each thing was done
	runner *process
}

type actor struct {
	every time.Duration // on average
	step  func(*rand.Rand)
}

func soakMixed(u user) {
	c := &crowd{user: u, steps: map[string]int{}}
	c.lines = map[string]*history{}
	c.adding = map[string]bool{}
	u.add("# the soak")
	u.drain(0)
	c.startRunner()

	ctx, cancel := context.WithTimeout(u.t.Context(), *mixedTime)
	defer cancel()
	writer := &heldWriter{crowd: c}
	actors := []actor{
		{150 * time.Millisecond, c.echo},
		{200 * time.Millisecond, writer.write},
		{500 * time.Millisecond, c.addCommand},
		{2 * time.Second, (&editor{crowd: c}).edit},
		{3 * time.Second, (&editor{crowd: c}).edit},
		{500 * time.Millisecond, c.command},
		{2 * time.Second, c.harmRunner},
		{2 * time.Second, c.harmSupervisor},
	}
	var acting sync.WaitGroup
	for i, a := range actors {
		random := rand.New(rand.NewPCG(*mixedSeed, uint64(i)))
		acting.Go(func() {
			for ctx.Err() == nil {
				a.step(random)
				time.Sleep(upTo(random, 2*a.every))
			}
		})
	}
	acting.Wait()
	writer.close()

	c.killRunner()
	u.do("resume")
	c.finish()
	c.judge()
}

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

// check is must for an actor, which may not end the test.
func (c *crowd) check(err error) {
	if err != nil {
		c.t.Error(err)
	}
}

func (c *crowd) count(step string) {
	c.Lock()
	defer c.Unlock()
	c.steps[step]++
}

func (c *crowd) echo(*rand.Rand) {
	writer := heldWriter{crowd: c}
	writer.append("echo")
	writer.close()
}

// A heldWriter keeps the file open across rewrites and saves, as `gen.py >> FILE` does.
type heldWriter struct {
	*crowd
	held *os.File
}

func (w *heldWriter) write(random *rand.Rand) {
	w.append("held")
	if random.IntN(30) == 0 {
		w.close()
	}
}

func (w *heldWriter) append(author string) {
	w.Lock()
	defer w.Unlock()
	var err error
	if w.held == nil {
		w.held, err = os.OpenFile(w.queue(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		w.check(err)
	}
	_, command := w.newLine(author)
	_, err = w.held.WriteString(command + "\n")
	w.check(err)
}

func (w *heldWriter) close() {
	if w.held != nil {
		w.check(w.held.Close())
		w.held = nil
	}
}

// try runs a command that may fail, as when the runner dies under it.
func (c *crowd) try(args ...string) (output string, ok bool) {
	u := c.with("GPUQUEUE_FILE=" + c.queue())
	u.file = "" // a flag after the command would be the task's
	p := u.prepare(args...)
	err := p.cmd.Run()
	c.count(args[0])
	if p.cmd.ProcessState == nil || p.cmd.ProcessState.ExitCode() > 1 {
		c.count("commands that failed")
		c.t.Logf("gpuqueue %s: %v: %s", args[0], err, &p.stderr)
	}
	return p.stdout.String(), err == nil
}

func (c *crowd) addCommand(*rand.Rand) {
	c.Lock()
	name, command := c.newLine("add")
	c.adding[name] = true
	c.Unlock()

	id, ok := c.try("add", "--", command)
	c.note(command, func(h *history) {
		delete(c.adding, name)
		h.refused = !ok
		h.shown = h.shown || id != ""
	})
}

// command looks at the queue, and then does something to it.
func (c *crowd) command(random *rand.Rand) {
	output, ok := c.try("status", "--all", "--json")
	if !ok {
		return
	}
	var status struct{ Tasks []task }
	c.check(json.Unmarshal([]byte(output), &status))
	for _, t := range status.Tasks {
		c.note(t.Command, func(h *history) { h.shown = true })
	}

	// The oracle hears first, since a command that fails may still have taken effect.
	toOne := func(verb string, record func(*history), states ...string) {
		among := slices.DeleteFunc(status.Tasks, func(t task) bool { return !slices.Contains(states, t.State) })
		if len(among) > 0 {
			t := among[random.IntN(len(among))]
			c.note(t.Command, record)
			c.try(verb, fmt.Sprint(t.ID))
		}
	}
	switch random.IntN(8) {
	case 0, 1:
		toOne("cancel", func(h *history) { h.cancelled = true }, "waiting", "running")
	case 2:
		toOne("retry", func(h *history) { h.retries++ }, "done", "cancelled", "lost")
	case 3:
		toOne("bump", func(*history) {}, "waiting")
	case 4:
		c.try("pause")
		time.Sleep(upTo(random, 3*time.Second))
		c.try("resume")
	case 5:
		c.try("prune", "--state", "done") // the oracle needs the other states
	case 6:
		toOne("requeue", func(h *history) { h.retries++ }, "running")
	}
}

// An editor saves its buffer again and again, and seldom reloads it.
type editor struct {
	*crowd
	buffer []string // its lines, the revision comment first
}

func (e *editor) edit(random *rand.Rand) {
	if e.buffer == nil || random.IntN(4) == 0 {
		e.load()
		time.Sleep(upTo(random, 2*time.Second))
	}
	for again := e.buffer != nil; again; again = random.IntN(3) == 0 {
		e.changeAndSave(random)
		time.Sleep(upTo(random, 500*time.Millisecond))
	}
}

func (e *editor) load() {
	e.Lock()
	defer e.Unlock()
	// In the middle of a swap the file may be missing, or hold only appends.
	text := e.read(e.queue())
	if revisionComment.MatchString(text) && strings.HasSuffix(text, "\n") {
		e.buffer = slices.Collect(strings.Lines(text))
	}
}

func (e *editor) changeAndSave(random *rand.Rand) {
	e.Lock()
	defer e.Unlock()
	for range random.IntN(3) {
		i := 1 + random.IntN(len(e.buffer))
		change := []string{"add", "add at the end", "delete", "replace"}[random.IntN(4)]
		if change == "add at the end" {
			i = len(e.buffer)
		}
		if i < len(e.buffer) && change != "add" {
			for _, name := range namesIn(e.buffer[i]) {
				e.lines[name].deleted = true
			}
			e.buffer = slices.Delete(e.buffer, i, i+1)
		}
		if change != "delete" {
			_, command := e.newLine("typed")
			e.buffer = slices.Insert(e.buffer, i, command+"\n")
		}
	}
	e.check(e.save(strings.Join(e.buffer, ""), random.IntN(2) == 0))
}

// save tells the oracle what it overwrites. The caller holds the lock.
func (e *editor) save(text string, inPlace bool) error {
	e.steps[map[bool]string{true: "saves in place", false: "saves by rename"}[inPlace]]++
	file, err := os.OpenFile(e.queue(), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	before, err := io.ReadAll(file)
	var info syscall.Stat_t
	err = errors.Join(err, syscall.Fstat(int(file.Fd()), &info))
	e.saved(overwrite{before: string(before), after: text, inPlace: inPlace, linked: info.Nlink > 1})

	if inPlace {
		err = errors.Join(err, file.Truncate(0))
		_, failure := file.WriteAt([]byte(text), 0)
		return errors.Join(err, failure, file.Close())
	}
	temporary := e.queue() + ".new"
	return errors.Join(err, file.Close(), os.WriteFile(temporary, []byte(text), 0o644), os.Rename(temporary, e.queue()))
}

var mixedFlags = []string{"--pause-after", "0", "--grace", "1s"}

func (c *crowd) startRunner() { c.runner = c.prepare(mixedFlags...).start() }

func (c *crowd) killRunner() {
	if c.runner.over() {
		said := c.runner.stderr.String()
		c.t.Errorf("the runner ended by itself:\n%s", said[max(0, len(said)-1000):])
	}
	c.runner.kill()
}

func (c *crowd) harmRunner(random *rand.Rand) {
	if random.IntN(2) == 0 {
		c.count("runners stopped")
		stopFor(c.runner.cmd.Process, upTo(random, 2*time.Second))
		return
	}
	c.count("runners killed")
	c.killRunner()
	time.Sleep(upTo(random, 2*time.Second)) // commands stand in meanwhile
	c.startRunner()
}

func stopFor(p *os.Process, d time.Duration) {
	_ = p.Signal(syscall.SIGSTOP) // it may have ended
	time.Sleep(d)
	_ = p.Signal(syscall.SIGCONT)
}

func (c *crowd) harmSupervisor(random *rand.Rand) {
	supervisors := slices.DeleteFunc(c.PIDs(), func(pid int) bool {
		return c.read(fmt.Sprintf("/proc/%d/cmdline", pid)) != "gpuqueue-supervisor\x00"
	})
	if len(supervisors) == 0 {
		return
	}
	p, _ := os.FindProcess(supervisors[random.IntN(len(supervisors))]) // it never fails on Linux
	if random.IntN(2) == 0 {
		c.count("supervisors stopped")
		stopFor(p, upTo(random, 2*time.Second))
		return
	}
	c.count("supervisors killed")
	_ = p.Kill() // it may have ended
}

// finish runs what is left. Tasks that were lost make the runner's status 1.
func (c *crowd) finish() {
	runner := c.start(append(mixedFlags, "--exit-when-empty")...)
	awaitAtLength(c.user, runner)
	if runner.exit() > 1 {
		c.t.Errorf("the last runner failed:\n%s", &runner.stderr)
	}
}

func (c *crowd) judge() {
	runs := c.Runs()
	times := map[string]int{}
	for _, r := range runs {
		times[r.Name]++
	}
	states := map[string][]string{}
	for _, t := range c.tasks() {
		for _, name := range namesIn(t.Command) {
			states[name] = append(states[name], t.State)
		}
	}

	fates := map[string]int{}
	for name, h := range c.lines {
		fate, allowed := h.fate(times[name], states[name])
		fates[fate]++
		if !allowed {
			c.t.Errorf("%s: %s; it ran %d times, its tasks are %q, and its history is %+v", name, fate, times[name], states[name], *h)
		}
	}
	c.t.Logf("%d lines; %v", len(c.lines), c.steps)
	for _, fate := range slices.Sorted(maps.Keys(fates)) {
		c.t.Logf("%6d %s", fates[fate], fate)
	}

	ended := slices.DeleteFunc(runs, func(r testgpu.Run) bool { return r.End.IsZero() }) // a cancelled one records no end
	if shared := testgpu.Overlaps(ended); len(shared) > 0 {
		c.t.Errorf("on one GPU at once: %q", shared)
	}
	if left := namesIn(c.left()); len(left) > 0 {
		c.t.Errorf("left in the file: %q", left)
	}
	if fates["ran once"] < len(c.lines)/2 {
		c.t.Error("too few lines ran for this to prove anything")
	}
}
