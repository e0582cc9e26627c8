// Package slurm runs jobs on a Slurm cluster, through sbatch, squeue and scancel.
//
// Slurm may accept a job without saying so, and soon forgets one that has ended.
// So the truth about a job is kept in a folder that the nodes share, named after
// its token. Before a job runs its task it takes the folder's mark, which can be
// taken once; afterwards it writes a result. Before the backend reports that a
// job never began, it takes the mark itself. Whatever Slurm does with that job
// later, the task does not run. squeue only tells when to stop waiting, and why.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/text"
	"gpuqueue/internal/wake"
)

// Config is what New needs. Only Dir is required.
type Config struct {
	Dir        string        // in the queue's state; the nodes must see it under the same path
	Args       []string      // the site's options for sbatch
	Interval   time.Duration // the least time between calls of squeue; default 10 s
	MaxPending int           // jobs submitted but not yet running; default 20
	Environ    []string      // for Slurm's commands; default the process's own
	Warn       func(string)  // may be called from any goroutine, and must not call back
}

const (
	pollEvery    = 200 * time.Millisecond // how often the jobs' folders are read
	closeTimeout = 15 * time.Second
)

type cluster struct {
	Config
	programs   map[string]string
	cacheDelay time.Duration

	ctx                          context.Context // ends when Close begins
	cancel                       context.CancelFunc
	detached                     context.Context // ends when Close no longer waits for an sbatch
	detach                       context.CancelFunc
	loops                        sync.WaitGroup
	asking                       chan struct{} // held while squeue or scancel runs
	changed, wakeSubmit, wakeAsk chan struct{}

	// mu guards what follows, and the jobs' fields. The runner waits for it, so no
	// file is touched and no command is run while it is held.
	mu      sync.Mutex
	jobs    []*job // the unfinished ones, oldest first
	updates []dispatch.Update
	ended   map[string]bool // tokens of finished jobs that squeue may still show
	warned  map[string]bool

	rows              []*row
	strays            []string  // ids of pending jobs that have been given up
	listing           time.Time // when the squeue that gave rows was started
	listed, asked     time.Time // when it ended, and when the last squeue of any outcome did
	listErr           error     // of the last squeue
	wanted            bool      // Room has been called since
	obstacle          string    // what the last sbatch ran into
	backoff           time.Duration
	retryAt, cancelAt time.Time // no sbatch, and no scancel, before these
}

type job struct {
	dispatch.Job
	folder

	// reviewing is held from the reading of the folder to the report on it, and is taken before mu.
	reviewing sync.Mutex
	refreshed time.Time // the listing after which the folder was last read past the client's cache
	forgotten bool

	stage   stage
	settled time.Time // a listing made before this may lack it
	id      string
	fresh   bool // id came from our own sbatch, and no listing has been made since
	refusal string
	row     *row

	stopped          bool
	told             time.Time // when scancel succeeded
	mark             *mark
	resultAt, overAt time.Time // when these were first seen
	last             dispatch.Update
}

// New returns a backend for the cluster that Slurm's commands reach.
func New(cfg Config) (dispatch.Cluster, error) {
	if err := checkArgs(cfg.Args); err != nil {
		return nil, fmt.Errorf("--sbatch-args: %w", err)
	}
	if name := sbatch.FindFlag(cfg.Args, sbatch.GPUCountFlags...); name != "" {
		return nil, fmt.Errorf("--sbatch-args: %s would overrule every task's GPU count; use gpuqueue's --gpus, and --gres=gpu:TYPE for a type", name)
	}
	if cfg.Environ == nil {
		cfg.Environ = os.Environ()
	}
	cfg.Environ = slurmEnviron(cfg.Environ)
	cfg.Interval = cmp.Or(cfg.Interval, 10*time.Second)
	cfg.MaxPending = cmp.Or(cfg.MaxPending, 20)
	c := &cluster{
		Config: cfg, programs: map[string]string{}, ended: map[string]bool{}, warned: map[string]bool{},
		asking: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		wakeSubmit: make(chan struct{}, 1), wakeAsk: make(chan struct{}, 1),
	}
	var err error
	for _, name := range []string{"sbatch", "squeue", "scancel"} {
		c.programs[name], err = findProgram(name, cfg.Environ)
		if err != nil {
			return nil, err
		}
	}
	c.Dir, err = filepath.Abs(cfg.Dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	c.cacheDelay = cacheDelay(c.Dir)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.detached, c.detach = context.WithCancel(context.Background())
	c.loops.Go(c.submitLoop)
	c.loops.Go(c.askLoop)
	c.loops.Go(c.watchLoop)
	return c, nil
}

func (c *cluster) folder(token string) folder { return folder(filepath.Join(c.Dir, token)) }

func (c *cluster) Start(spec dispatch.Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if spec.Options.VRAM > 0 || spec.Options.AutoVRAM || len(spec.Options.Devices) > 0 {
		c.warn("Slurm picks the GPUs, so vram and device are ignored; ask for a model with sbatch=--gres=gpu:TYPE:COUNT or sbatch=--constraint=FEATURE")
	}
	j := &job{Job: spec, folder: c.folder(spec.Token)}
	c.jobs = append(c.jobs, j)
	c.report(j, evidence{delay: c.delay()}.update()) // it has no folder yet
	wake.Up(c.wakeSubmit)
}

func (c *cluster) Adopt(spec dispatch.Job) {
	if c.find(spec.Token) != nil {
		return
	}
	j := &job{Job: spec, folder: c.folder(spec.Token), stage: inherited}
	j.refresh()
	j.stopped = !j.lacks(stopFile)
	if j.lacks(idFile) {
		j.stage = unsent
	}

	c.mu.Lock()
	c.jobs = append(c.jobs, j)
	c.mu.Unlock()
	c.review(j)
}

func (c *cluster) find(token string) *job {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.jobs, func(j *job) bool { return j.Token == token }); i >= 0 {
		return c.jobs[i]
	}
	return nil
}

func (c *cluster) Poll() []dispatch.Update {
	c.mu.Lock()
	defer c.mu.Unlock()
	updates := c.updates
	c.updates = nil
	return updates
}

// Stop leaves the request in the job's folder, where the next runner finds it if Slurm cannot be reached.
func (c *cluster) Stop(token string) {
	j := c.find(token)
	if j == nil {
		return
	}
	// The request is on disk before any review can act on it.
	err := cmp.Or(os.MkdirAll(string(j.folder), 0o700), j.write(stopFile, ""))

	c.mu.Lock()
	j.stopped = true
	if j.stage == queued {
		j.stage = unsent
	}
	if err != nil {
		c.warn(err.Error())
	}
	c.mu.Unlock()

	c.review(j)
	wake.Up(c.wakeAsk)
}

func (c *cluster) Forget(token string) {
	if token == "" {
		return
	}
	if j := c.find(token); j != nil {
		j.reviewing.Lock() // a review could make the folder again
		j.forgotten = true
		j.reviewing.Unlock()
	}
	err := c.folder(token).remove()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs = slices.DeleteFunc(c.jobs, func(j *job) bool { return j.Token == token })
	if err != nil {
		c.warn(err.Error())
	}
}

func (c *cluster) Changed() <-chan struct{} { return c.changed }

// Room also asks for the next listing, which signals Changed. So squeue is
// called for as long as the caller keeps asking.
func (c *cluster) Room() dispatch.Room {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted = true
	wake.Up(c.wakeAsk)

	var room dispatch.Room
	pending := 0
	mine := map[*row]bool{}
	for _, j := range c.jobs {
		gpus := j.GPUs
		if j.row != nil {
			gpus = max(gpus, j.row.gpus)
			mine[j.row] = true
		}
		room.Held += gpus
		if j.mark == nil {
			pending++
		}
	}
	for _, r := range c.rows {
		reportedEnded := c.ended[r.token()] && c.ours(r)
		if !mine[r] && !r.finished() && !reportedEnded {
			room.Held += r.gpus
		}
	}
	stillTrying := time.Now().Before(c.retryAt) || c.anyAt(queued) || c.anyAt(sending)
	switch {
	case c.listErr != nil:
		room.Reason = c.delay()
	case time.Since(c.listed) > c.Interval+max(c.Interval, 2*time.Second):
		room.Reason = "waiting for Slurm to answer squeue"
	case c.obstacle != "" && stillTrying:
		room.Reason = c.delay()
	case pending >= c.MaxPending:
		room.Reason = text.Count(pending, "job") + " already pending in Slurm"
	default:
		room.Jobs = c.MaxPending - pending
	}
	room.Reason = text.Line(room.Reason)
	return room
}

// delay says why a job that waits for its turn is not submitted, or "".
func (c *cluster) delay() string {
	switch {
	case c.listErr != nil:
		return "Slurm does not answer: " + c.listErr.Error()
	case c.obstacle != "":
		return "Slurm takes no job now: " + c.obstacle
	}
	return ""
}

func (c *cluster) Sync(ctx context.Context) error {
	if err := c.list(ctx); err != nil {
		return err
	}
	return c.scancel(ctx)
}

// Close leaves unsubmitted jobs as they are: whoever adopts them finds them unbegun.
// Once it has returned the backend writes nothing more, though an sbatch may go on.
func (c *cluster) Close() error {
	c.cancel()
	err := c.sendStops()
	c.detach()

	ended := make(chan struct{})
	go func() {
		c.loops.Wait()
		close(ended)
	}()
	select {
	case <-ended:
		return err
	case <-time.After(closeTimeout):
		return errors.Join(err, fmt.Errorf("%s or a task's directory does not answer; check their file systems", c.Dir))
	}
}

// sendStops tells Slurm of the stopped jobs that it has not been told of.
func (c *cluster) sendStops() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	untold := func(stages ...stage) bool {
		c.reviewAll()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cancelAt = time.Time{}
		return slices.ContainsFunc(c.jobs, func(j *job) bool {
			cancelIsDue := j.stopped && j.told.IsZero() && j.overAt.IsZero()
			return cancelIsDue && slices.Contains(stages, j.stage)
		})
	}
	for untold(sending, inherited) && ctx.Err() == nil {
		time.Sleep(pollEvery / 10)
	}
	err := c.scancel(ctx)
	if err == nil && untold(sending, inherited, sent) {
		err = c.Sync(ctx)
	}
	if err != nil && untold(sending, inherited, sent) {
		return fmt.Errorf("cannot cancel in Slurm now (%w); the next runner will try again", err)
	}
	return nil
}

// warn needs c.mu.
func (c *cluster) warn(message string) {
	if c.Warn != nil && !c.warned[message] {
		c.warned[message] = true
		c.Warn(text.Line(message))
	}
}

// sleep waits for a wake-up or for d, and reports whether the backend is still open.
func (c *cluster) sleep(woken <-chan struct{}, d time.Duration) bool {
	select {
	case <-c.ctx.Done():
	case <-woken:
	case <-time.After(d):
	}
	return c.ctx.Err() == nil
}
