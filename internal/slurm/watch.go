package slurm

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/crash"
	"gpuqueue/internal/text"
)

// watchLoop notices marks and results without troubling the controller. It
// polls, because inotify does not see what other hosts write.
func (c *cluster) watchLoop() {
	for c.sleep(nil, pollEvery) {
		c.mu.Lock()
		if c.ctx.Err() == nil {
			c.reviewAll()
		}
		c.mu.Unlock()
	}
}

// askLoop makes the calls to squeue and scancel. Their failures show in Room.
func (c *cluster) askLoop() {
	for c.sleep(c.wakeAsk, min(pollEvery, c.Interval)) {
		c.mu.Lock()
		due := (c.wanted || len(c.jobs) > 0) && time.Since(c.asked) >= c.Interval
		c.mu.Unlock()
		if due {
			_ = c.list(c.ctx)
		}
		_ = c.scancel(c.ctx)
	}
}

// turn waits until no other squeue or scancel runs. The caller must receive from c.asking afterwards.
func (c *cluster) turn(ctx context.Context) error {
	select {
	case c.asking <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errors.New("no answer from Slurm in time")
	}
}

// list calls squeue and reviews every job in its light.
func (c *cluster) list(ctx context.Context) error {
	if err := c.turn(ctx); err != nil {
		return err
	}
	defer func() { <-c.asking }()
	began := time.Now()
	rows, err := c.squeue(ctx)
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wanted {
		signal(c.changed)
	}
	c.asked, c.listErr, c.wanted = time.Now(), err, false
	if err == nil {
		c.rows, c.listing, c.listed = rows, began, c.asked
		c.match()
	}
	for _, j := range c.jobs {
		j.refresh()
	}
	c.reviewAll()
	signal(c.wakeSubmit)
	return err
}

// match gives each job its row. An id alone does not do: Slurm may reuse it.
func (c *cluster) match() {
	byToken := map[string][]*row{}
	c.strays = nil
	for _, r := range c.rows {
		byToken[r.token()] = append(byToken[r.token()], r)
		if r.state == "PENDING" && c.ours(r) && c.folder(r.token()).lacks(scriptFile) {
			c.strays = append(c.strays, r.id)
		}
	}
	for token := range c.ended {
		if byToken[token] == nil {
			delete(c.ended, token)
		}
	}
	for _, j := range c.jobs {
		j.row = nil
		j.fresh = j.fresh && c.listing.Before(j.settled)
		for _, r := range byToken[j.Token] {
			// Slurm keeps a record of some jobs that it refuses, so a token can have several.
			if r.id == j.id || j.id == "" && j.stage == sent && c.ours(r) && !r.finished() {
				j.row, j.id = r, r.id
			}
		}
	}
}

// ours reports whether a job was submitted from this queue.
func (c *cluster) ours(r *row) bool {
	return r.token() != "" && filepath.Dir(filepath.Dir(r.batch)) == c.Dir
}

// scancel cancels, in one call, the jobs that were stopped, and those that
// reached Slurm after they had been given up, which would only wait in vain.
func (c *cluster) scancel(ctx context.Context) error {
	if err := c.turn(ctx); err != nil {
		return err
	}
	defer func() { <-c.asking }()
	c.mu.Lock()
	ids, stopped := c.toCancel()
	c.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	crash.At("slurm-cancelling")
	_, err := c.call(ctx, "scancel", append([]string{"--quiet"}, ids...)...)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.cancelAt = time.Now().Add(c.Interval)
		if ctx.Err() == nil {
			c.warn(err.Error())
		}
		return err
	}
	for _, j := range stopped {
		j.told = time.Now()
	}
	c.reviewAll()
	return nil
}

func (c *cluster) toCancel() (ids []string, stopped []*job) {
	if time.Now().Before(c.cancelAt) {
		return nil, nil
	}
	for _, j := range c.jobs {
		alive := j.row != nil && !j.row.finished() && j.row.state != "COMPLETING"
		if j.stopped && (j.told.IsZero() && j.fresh || j.told.Before(c.listing) && alive) {
			ids, stopped = append(ids, j.id), append(stopped, j)
		}
	}
	ids, c.strays = append(ids, c.strays...), nil
	return ids, stopped
}

func (c *cluster) reviewAll() {
	for _, j := range slices.Clone(c.jobs) {
		c.review(j)
	}
}

// review looks at a job's folder, takes the mark if the job is to be given up, and reports any change.
func (c *cluster) review(j *job) {
	if j.last.Phase > dispatch.JobRunning {
		return // it ended before its sbatch did
	}
	e, err := c.gather(j)
	if v := e.giveUp(); err == nil && e.mark == nil && v != nil {
		err = j.fence(*v)
		crash.At("slurm-fenced")
		if err == nil {
			e, err = c.gather(j)
		}
	}
	u := e.judge()
	if err != nil {
		c.warn(err.Error())
		u = j.last
		u.Reason = err.Error()
	}
	u.Token, u.Reason = j.Token, text.Line(u.Reason)
	if u.Phase > dispatch.JobRunning {
		if u.Ended.IsZero() {
			u.Ended = time.Now()
		}
		c.jobs = slices.DeleteFunc(c.jobs, func(other *job) bool { return other == j })
		c.ended[j.Token] = true
	}
	if u.Token != j.last.Token || u.Phase != j.last.Phase || u.Reason != j.last.Reason {
		j.last = u
		c.updates = append(c.updates, u)
		signal(c.changed)
	}
}

// gather reads the files after the listing was made, so that a job which ended in between has its result.
func (c *cluster) gather(j *job) (e evidence, err error) {
	switch {
	case j.stage == queued && j.stopped:
		j.stage = unsent
	case j.stage == inherited && !j.inFlight():
		j.stage, j.settled, j.id = sent, time.Now(), j.readID()
	}
	if j.mark == nil {
		if j.mark, err = j.readMark(); err != nil {
			return e, err
		}
		if j.mark != nil && j.mark.fence == nil && j.row == nil {
			j.settled = time.Now() // it may have reached Slurm after the last listing
		}
	}
	if j.mark != nil && j.mark.fence == nil {
		j.id = j.mark.id
		if e.result, err = j.readResult(); err != nil {
			return e, err
		}
	}
	now := time.Now()
	if e.result != nil && j.resultAt.IsZero() {
		j.resultAt = now
	}
	e.over = j.stage >= sent && c.listing.After(j.settled) && (j.row == nil || j.row.finished())
	if !e.over {
		j.overAt = time.Time{}
	} else if j.overAt.IsZero() {
		j.overAt = now
	}
	if e.over || e.result != nil {
		e.said = text.Tail(j.path(saidFile), 10)
	}
	e.mark, e.id, e.row = j.mark, j.id, j.row
	e.unsent, e.refusal, e.delay = j.stage == unsent, j.refusal, c.delay()
	e.stopped, e.told = j.stopped, !j.told.IsZero()
	e.overdue = e.over && now.Sub(j.overAt) >= c.cacheDelay
	e.current = e.result != nil && c.listing.After(j.resultAt)
	return e, nil
}
