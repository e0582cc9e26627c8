package slurm

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/wake"
)

// watchLoop notices marks and results without troubling the controller. It
// polls, because inotify does not see what other hosts write.
func (c *cluster) watchLoop() {
	for c.sleep(nil, pollEvery) {
		c.reviewAll()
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

// list calls squeue and then reviews every job.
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

	strays := c.straysAmong(rows)

	c.mu.Lock()
	wanted := c.wanted
	c.wanted = false
	c.asked = time.Now()
	c.listErr = err
	if err == nil {
		c.rows = rows
		c.strays = strays
		c.listing = began
		c.listed = c.asked
		c.match()
	}
	c.mu.Unlock()

	c.reviewAll()
	if wanted {
		wake.Up(c.changed)
	}
	wake.Up(c.wakeSubmit)
	return err
}

// straysAmong returns the ids of this queue's pending jobs that have been given up.
func (c *cluster) straysAmong(rows []*row) (ids []string) {
	for _, r := range rows {
		if r.state == "PENDING" && c.ours(r) && c.folder(r.token()).lacks(scriptFile) {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// match gives each job its row. An id alone does not do: Slurm may reuse it.
func (c *cluster) match() {
	byToken := map[string][]*row{}
	for _, r := range c.rows {
		byToken[r.token()] = append(byToken[r.token()], r)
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
			idUnknown := j.id == "" && j.stage == sent
			liveAndOurs := c.ours(r) && !r.finished()
			if r.id == j.id || idUnknown && liveAndOurs {
				j.row = r
				j.id = r.id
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

	c.recordCancel(stopped, err, ctx.Err() != nil)
	if err == nil {
		c.reviewAll()
	}
	return err
}

func (c *cluster) recordCancel(stopped []*job, err error, interrupted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.cancelAt = time.Now().Add(c.Interval)
		if !interrupted {
			c.warn(err.Error())
		}
		return
	}
	for _, j := range stopped {
		j.told = time.Now()
	}
}

func (c *cluster) toCancel() (ids []string, stopped []*job) {
	if time.Now().Before(c.cancelAt) {
		return nil, nil
	}
	for _, j := range c.jobs {
		alive := j.row != nil && !j.row.finished() && j.row.state != "COMPLETING"
		justSubmitted := j.told.IsZero() && j.fresh
		listedSinceTold := j.told.Before(c.listing) && alive
		if j.stopped && (justSubmitted || listedSinceTold) {
			ids = append(ids, j.id)
			stopped = append(stopped, j)
		}
	}
	ids = append(ids, c.strays...)
	c.strays = nil
	return ids, stopped
}
