package slurm

import (
	"slices"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/crash"
	"gpuqueue/internal/text"
	"gpuqueue/internal/wake"
)

func (c *cluster) reviewAll() {
	c.mu.Lock()
	jobs := slices.Clone(c.jobs)
	c.mu.Unlock()
	for _, j := range jobs {
		c.review(j)
	}
}

// review looks at a job's folder, takes the mark if the job is to be given up, and reports any change.
// The caller must not hold c.mu.
func (c *cluster) review(j *job) {
	j.reviewing.Lock()
	defer j.reviewing.Unlock()
	c.mu.Lock()
	ended := j.last.Phase > dispatch.JobRunning // a job can end before its sbatch has returned
	c.mu.Unlock()
	if ended || j.forgotten {
		return
	}

	e, err := c.gather(j)
	if v := e.giveUp(); err == nil && e.mark == nil && v != nil {
		err = j.fence(*v)
		crash.At("slurm-fenced")
		if err == nil {
			e, err = c.gather(j)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	u := e.update()
	if err != nil {
		c.warn(err.Error())
		u = j.last
		u.Reason = err.Error()
	}
	c.report(j, u)
}

// report keeps an update for Poll, if it is news. It needs c.mu.
func (c *cluster) report(j *job, u dispatch.Update) {
	u.Token = j.Token
	u.Reason = text.Line(u.Reason)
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
		wake.Up(c.changed)
	}
}

// The contents of a job's folder, as read after a listing.
type contents struct {
	listing time.Time
	landed  bool   // an earlier runner's sbatch has just been found to have ended
	id      string // which it printed
	mark    *mark
	result  *result
	said    []string
}

// gather puts together what Slurm and the folder say. The files must have been read
// after the listing was made, so that a job which ended in between has its result.
// If a new listing came while they were read, they are read again.
func (c *cluster) gather(j *job) (evidence, error) {
	for {
		found, err := c.readFolder(j)
		if err != nil {
			return evidence{}, err
		}
		if e, current := c.recordContents(j, found); current {
			return e, nil
		}
	}
}

// readFolder holds c.mu only to learn which files matter.
func (c *cluster) readFolder(j *job) (found contents, err error) {
	c.mu.Lock()
	found = contents{listing: c.listing, mark: j.mark}
	wasInherited := j.stage == inherited
	over := c.isOver(j)
	c.mu.Unlock()

	if !j.refreshed.Equal(found.listing) {
		j.refresh()
		j.refreshed = found.listing
	}
	if wasInherited && !j.inFlight() {
		found.landed = true
		found.id = j.readID()
	}
	if found.mark == nil {
		found.mark, err = j.readMark()
		if err != nil {
			return found, err
		}
	}
	if found.mark.isTheJobs() {
		found.result, err = j.readResult()
		if err != nil {
			return found, err
		}
	}
	if over || found.result != nil {
		found.said = text.Tail(j.path(saidFile), 10)
	}
	return found, nil
}

// recordContents keeps what was found in the folder, unless there has been a listing since.
func (c *cluster) recordContents(j *job, found contents) (e evidence, current bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !found.listing.Equal(c.listing) {
		return e, false
	}

	now := time.Now()
	if found.landed {
		j.stage = sent
		j.settled = now
		j.id = found.id
	}
	if found.mark.isTheJobs() {
		if j.mark == nil && j.row == nil {
			j.settled = now // it may have reached Slurm after the last listing
		}
		j.id = found.mark.id
	}
	j.mark = found.mark
	if found.result != nil && j.resultAt.IsZero() {
		j.resultAt = now
	}
	over := c.isOver(j)
	if !over {
		j.overAt = time.Time{}
	} else if j.overAt.IsZero() {
		j.overAt = now
	}

	return evidence{
		mark:    j.mark,
		result:  found.result,
		said:    found.said,
		id:      j.id,
		row:     j.row,
		unsent:  j.stage == unsent,
		refusal: j.refusal,
		delay:   c.delay(),
		stopped: j.stopped,
		told:    !j.told.IsZero(),
		over:    over,
		overdue: over && now.Sub(j.overAt) >= c.cacheDelay,
		current: found.result != nil && c.listing.After(j.resultAt),
	}, true
}

// isOver is evidence.over. It needs c.mu.
func (c *cluster) isOver(j *job) bool {
	listedSince := j.stage >= sent && c.listing.After(j.settled)
	return listedSince && (j.row == nil || j.row.finished())
}
