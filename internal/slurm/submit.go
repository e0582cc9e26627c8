package slurm

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/dispatch"
	"gpuqueue/internal/crash"
	"gpuqueue/internal/wake"
)

// A stage is how far a job's submission has come.
type stage uint8

const (
	queued    stage = iota // it waits for its turn
	sending                // our sbatch is at work
	inherited              // an earlier runner's sbatch may be
	sent                   // sbatch has ended; Slurm may or may not have the job
	unsent                 // Slurm does not have it and never will
)

// An answer is what one sbatch call came to. One field is set.
type answer struct {
	id      string
	refusal string // for good
	later   string // certainly not accepted, but worth another try
	doubt   string // it may have been accepted all the same
}

var (
	tryLater = regexp.MustCompile(`(?i)(Max|Grp)Submit|temporarily|standby mode|try again|` +
		`authentication|munge|MaxJobCount|inactive or drain|Unable to create job record|rate limit|submissions disabled`)
	inDoubt = regexp.MustCompile(`(?i)timed out|Zero Bytes|Unable to contact|Communication|Connection re|` +
		`Unexpected (message|missing socket)|Transport endpoint|Broken pipe|Insane message`)
)

// classify reads the complaint of an sbatch that exited with an error.
func classify(message string) answer {
	switch {
	case strings.Contains(message, "(connect failure)"):
		return answer{later: message}
	case inDoubt.MatchString(message):
		return answer{doubt: message}
	case tryLater.MatchString(message):
		return answer{later: message}
	}
	return answer{refusal: message}
}

// submitLoop gives jobs to sbatch one at a time, so that Slurm gets them in order.
func (c *cluster) submitLoop() {
	for c.sleep(c.wakeSubmit, pollEvery) {
		for j := c.nextToSubmit(); j != nil; j = c.nextToSubmit() {
			a := c.sbatch(j.Job, j.folder)
			crash.At("slurm-answered")
			if c.detached.Err() != nil {
				return // whoever adopts the job finds the answer in its folder
			}
			c.answered(j, a)
			c.review(j)
			wake.Up(c.changed)
			wake.Up(c.wakeAsk)
		}
	}
}

func (c *cluster) nextToSubmit() *job {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil || c.listErr != nil || time.Now().Before(c.retryAt) {
		return nil
	}
	for _, j := range c.jobs {
		if j.stage == queued {
			j.stage = sending
			return j
		}
	}
	return nil
}

func (c *cluster) answered(j *job, a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if j.mark.isTheJobs() {
		a = answer{id: j.mark.id} // it runs, whatever sbatch says
	}
	j.id = a.id
	j.refusal = a.refusal
	j.fresh = a.id != ""
	j.stage = sent
	j.settled = time.Now()
	if a.later != "" && j.stopped {
		j.stage = unsent
	} else if a.later != "" {
		j.stage = queued
	}
	c.obstacle = cmp.Or(a.later, a.doubt)
	if c.obstacle != "" {
		c.backoff = min(max(2*c.backoff, c.Interval), max(time.Minute, c.Interval))
		c.retryAt = time.Now().Add(c.backoff)
	} else {
		c.backoff = 0
	}
}

// sbatch writes a job's files and submits it.
func (c *cluster) sbatch(job dispatch.Job, f folder) answer {
	batch, err := batchScript(job, string(f))
	if err == nil {
		err = checkArgs(job.Options.Sbatch)
	}
	if err != nil {
		return answer{refusal: err.Error()}
	}
	crash.At("slurm-start")
	stdout, stderr, err := f.prepare(job.Program.Script, batch)
	if err != nil {
		return answer{later: err.Error()}
	}
	defer stdout.Close()
	defer stderr.Close()
	crash.At("slurm-prepared")

	// In a session of its own and writing to files, sbatch finishes its work
	// and leaves the job's id whatever becomes of the runner.
	cmd := exec.Command(c.programs["sbatch"], sbatchArgs(job, c.Args, f)...)
	cmd.Env = c.Environ
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	if job.Environ != nil {
		cmd.Env = slurmEnviron(job.Environ)
	}
	cmd.Dir = job.Program.Dir
	if info, err := os.Stat(cmd.Dir); err != nil || !info.IsDir() {
		cmd.Dir = "/" // it may exist on the nodes alone
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	if errors.Is(err, unix.E2BIG) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EACCES) {
		return answer{refusal: err.Error()}
	}
	if err != nil {
		return answer{later: err.Error()}
	}
	crash.At("slurm-sending")
	ended := make(chan error, 1)
	go func() {
		timer := time.AfterFunc(callTimeout, func() { _ = cmd.Process.Kill() })
		defer timer.Stop()
		ended <- cmd.Wait()
	}()
	select {
	case err = <-ended:
	case <-c.detached.Done():
		return answer{doubt: "sbatch is still at work"}
	}
	crash.At("slurm-sent")

	if id := f.readID(); id != "" {
		_ = stdout.Sync() // without the id, the token still finds the job
		return answer{id: id}
	}
	if err == nil || cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return answer{doubt: "sbatch ended without giving a job id"}
	}
	message, _ := os.ReadFile(f.path(errorFile))
	return classify(complaint("sbatch", cmp.Or(string(message), err.Error())))
}

// prepare writes the scripts and returns the files for sbatch's output. The id
// file comes last, and is on disk before sbatch starts: where it is missing, nothing was sent.
func (f folder) prepare(script, batch string) (stdout, stderr *os.File, err error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(f.write(scriptFile, script), f.write(batchFile, batch)); err != nil {
		return nil, nil, err
	}
	crash.At("slurm-written")
	const flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	stderr, err1 := os.OpenFile(f.path(errorFile), flags, 0o600)
	stdout, err2 := os.OpenFile(f.path(idFile), flags, 0o600)
	if err := cmp.Or(err1, err2, syncDir(string(f)), syncDir(f.path(".."))); err != nil {
		stdout.Close()
		stderr.Close()
		return nil, nil, err
	}
	// Where locks do not work, the mark alone keeps a job in flight from running twice.
	_ = unix.Flock(int(stdout.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	return stdout, stderr, nil
}

// anyAt reports whether some job is in the given stage.
func (c *cluster) anyAt(s stage) bool {
	return slices.ContainsFunc(c.jobs, func(j *job) bool { return j.stage == s })
}
