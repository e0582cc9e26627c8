package dispatch

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/gpustate"
	"gpuqueue/proc"
	"gpuqueue/queue"
)

func TestMain(m *testing.M) {
	proc.Main(nil)
	os.Exit(m.Run())
}

// tester is what testing.T, testing.B and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// A puppet is a cluster whose jobs end when a test says so. It outlives runners, as a cluster does.
type puppet struct {
	slots   int
	jobs    map[string]Update // the latest about each
	tasks   map[string]int64
	news    []Update
	started []int64
	asked   int // calls of Room
	onStart func(id int64)
}

func (p *puppet) tell(u Update) { p.jobs[u.Token], p.news = u, append(p.news, u) }

func (p *puppet) Start(job Job) {
	p.tasks[job.Token], p.started = job.Task, append(p.started, job.Task)
	p.tell(Update{Token: job.Token, Phase: JobRunning})
	if p.onStart != nil {
		p.onStart(job.Task)
	}
}

func (p *puppet) Adopt(job Job) {
	if u, known := p.jobs[job.Token]; known {
		p.tell(u)
	} else {
		p.tell(Update{Token: job.Token, Phase: JobUnbegun})
	}
}

func (p *puppet) Poll() (news []Update) {
	news, p.news = p.news, nil
	return news
}

func (p *puppet) Stop(token string) {
	if p.jobs[token].Phase == JobRunning {
		p.tell(Update{Token: token, Phase: JobCancelled})
	}
}

func (p *puppet) running() (ids []int64) {
	for token, u := range p.jobs {
		if u.Phase == JobRunning {
			ids = append(ids, p.tasks[token])
		}
	}
	slices.Sort(ids)
	return ids
}

func (p *puppet) Room() Room {
	p.asked++
	return Room{Held: len(p.running()), Jobs: p.slots - len(p.running()), Reason: "the cluster is full"}
}

func (p *puppet) Forget(token string)        { delete(p.jobs, token) }
func (p *puppet) Changed() <-chan struct{}   { return nil }
func (p *puppet) Sync(context.Context) error { return nil }
func (p *puppet) Close() error               { p.news = nil; return nil }

// A desk is a real file and ledger under a Runner that the test steps by hand, so that nothing depends on timing.
type desk struct {
	*puppet
	t      tester
	config Config
	r      *Runner // nil while no runner is up
	log    bytes.Buffer
	events []string
}

func deskIn(t tester, dir string, slots int) *desk {
	d := &desk{t: t, puppet: &puppet{slots: slots, jobs: map[string]Update{}, tasks: map[string]int64{}}}
	d.config = Config{
		File: filepath.Join(dir, "tasks.txt"), Dir: dir, DefaultGPUs: 1, Limits: Limits{Patience: time.Hour}, Log: zerolog.New(&d.log),
		Environ: os.Environ(), Grace: time.Second,
		NewCluster: func(string) (Cluster, error) { return d.puppet, nil },
		OnEvent:    func(e Event) { d.events = append(d.events, e.Kind) },
	}
	return d
}

func newDesk(t testing.TB, slots int, lines ...string) *desk {
	d := deskIn(t, t.TempDir(), slots)
	t.Cleanup(d.stop)
	d.add(lines...)
	return d
}

// simulate puts pretend GPUs and real processes in the puppet's place.
func (d *desk) simulate() *desk {
	d.config.NewCluster, d.config.Machine = nil, gpustate.Config{Simulate: d.slots, MaxLoad: 0.1, MaxMemory: 0.1}
	return d
}

// start replaces the runner, if one is up.
func (d *desk) start() *desk {
	d.t.Helper()
	d.stop()
	r, err := Open(d.config)
	check(d.t, err)
	d.r = r
	d.settle()
	return d
}

// stop ends the runner as a kill would: nothing more is written.
func (d *desk) stop() {
	if d.r != nil {
		check(d.t, d.r.Close())
		d.r = nil
	}
}

// settle steps the runner until nothing more is due.
func (d *desk) settle() {
	d.t.Helper()
	if d.r == nil {
		return
	}
	l := d.r.loop
	l.readDue = true
	l.queue.Replan = true
	for range 1000 {
		check(d.t, l.step(time.Now()))
		if l.rewriter.draft != nil {
			l.finishRewrite(<-l.rewriter.written)
		}
		if len(d.news) > 0 {
			l.queue.Replan = true
		} else if l.queue.Unwritable != nil || !l.queue.Replan && !l.queue.Stale() && !l.readDue {
			return
		}
	}
	d.t.Fatalf("the runner spins")
}

func (d *desk) add(lines ...string) {
	d.t.Helper()
	f, err := os.OpenFile(d.config.File, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(d.t, err)
	if len(lines) > 0 {
		_, err = f.WriteString(strings.Join(lines, "\n") + "\n")
	}
	check(d.t, errors.Join(err, f.Close()))
	d.settle()
}

func (d *desk) text() string {
	data, err := os.ReadFile(d.config.File)
	check(d.t, err)
	return string(data)
}

// edit saves the file with some of its text replaced.
func (d *desk) edit(old, replacement string) {
	d.t.Helper()
	check(d.t, d.r.loop.flush())
	if !strings.Contains(d.text(), old) {
		d.t.Fatalf("the file lacks %q:\n%s", old, d.text())
	}
	check(d.t, os.WriteFile(d.config.File, []byte(strings.Replace(d.text(), old, replacement, 1)), 0o600))
	d.until("the save is read", func() bool { saving, _ := d.r.loop.queue.File().Unsettled(); return !saving })
}

func (d *desk) until(what string, holds func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		if d.settle(); holds() {
			return
		} else if time.Now().After(deadline) {
			d.t.Fatalf("still waiting until %s; the log:\n%s", what, &d.log)
		}
	}
}

func (d *desk) exit(code int, ids ...int64) {
	d.t.Helper()
	for _, id := range ids {
		if !slices.Contains(d.running(), id) {
			d.t.Fatalf("task %d is not running: %s", id, d.states())
		}
		for token, u := range d.jobs {
			if d.tasks[token] == id && u.Phase == JobRunning {
				d.tell(Update{Token: token, Phase: JobExited, ExitCode: &code})
			}
		}
		d.settle()
	}
}

func (d *desk) client() Client { return Client{File: d.config.File, NewCluster: d.config.NewCluster} }

// ask puts a request to the runner or, if none is up, visits as a guest.
func (d *desk) ask(q request) (reply, error) {
	if d.r == nil {
		return d.client().ask(q)
	}
	defer d.settle()
	a, err := d.r.loop.serve(q)
	a.finish()
	return a, err
}

func (d *desk) do(verb string, tasks ...string) Result {
	d.t.Helper()
	a, err := d.ask(request{Verb: verb, Selection: Selection{Tasks: tasks, LastBatch: verb == "retry"}, Before: time.Now()})
	check(d.t, err)
	return a.Result
}

func (d *desk) status(tasks ...string) Status {
	d.t.Helper()
	a, err := d.ask(request{Verb: "status", Selection: Selection{Tasks: tasks}})
	check(d.t, err)
	return a.Status
}

// states lists every task's state, in the order of their ids.
func (d *desk) states() string {
	var words []string
	for _, task := range d.status().Tasks {
		words = append(words, string(task.State))
	}
	return strings.Join(words, " ")
}

func (d *desk) expect(states string) {
	d.t.Helper()
	if got := d.states(); got != states {
		d.t.Fatalf("got  %s\nwant %s\nthe log:\n%s", got, states, &d.log)
	}
}

func (d *desk) expectReason(task, part string) {
	d.t.Helper()
	if got := d.status(task).Tasks[0].Reason; !strings.Contains(got, part) {
		d.t.Fatalf("task %s has the reason %q, which lacks %q", task, got, part)
	}
}

func (d *desk) expectLogged(times int, part string) {
	d.t.Helper()
	if got := strings.Count(d.log.String(), part); got != times {
		d.t.Fatalf("%q is logged %d times, not %d:\n%s", part, got, times, &d.log)
	}
}

func (d *desk) state(elem ...string) string {
	at, err := queue.Locate(d.config.File)
	check(d.t, err)
	return filepath.Join(append([]string{at.State}, elem...)...)
}

func (d *desk) sql(statements string) {
	d.t.Helper()
	db, err := sql.Open("sqlite", d.state("ledger.db"))
	check(d.t, err)
	_, err = db.Exec(statements)
	check(d.t, errors.Join(err, db.Close()))
}

// jam makes every commit that holds a task fail, until unjam.
func (d *desk) jam() {
	d.sql("CREATE TRIGGER jam BEFORE INSERT ON tasks BEGIN SELECT RAISE(ABORT, 'no room'); END")
}

func (d *desk) unjam() {
	d.sql("DROP TRIGGER jam")
	d.hurry()
}

// hurry lets a runner's next try come at once.
func (d *desk) hurry() {
	if d.r != nil {
		d.r.loop.alarms.mend = time.Now()
		d.settle()
	}
}

func repeat(n int, line string) []string { return slices.Repeat([]string{line}, n) }
