package proc

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/terms"
)

// runnerGone is the reason of an attempt whose lease ran out. No other that is Cancelled has a reason.
const runnerGone = "its runner was gone"

// amend writes an attempt's terms, and wakes a supervisor on this host to read them.
func amend(d folder, token string, next terms.Terms, remote bool) error {
	f, err := d.open(token, unix.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it has ended
	}
	if err != nil {
		return err
	}
	defer f.Close()

	r, err := readRecord(f)
	if errors.Is(err, errNewer) {
		return err
	}
	if r.terms != nil && next.Renewed == 0 {
		next.Renewed = r.terms.Renewed
	}
	if r.terms == nil || *r.terms != next {
		if err := writeAt(f, next.Encode(), termsOffset); err != nil {
			return err
		}
	}

	switch {
	case r.Phase != Running:
	case !r.Heeds:
		return terms.ErrUnheeded
	case !remote:
		r.Supervisor.signal(wakeSignal)
	}
	return nil
}

// A clock keeps the two times at which a supervisor ends a task unasked.
type clock struct {
	began time.Time
	terms terms.Terms

	limit, lease <-chan time.Time // nil for never
}

// heed sets the clock by the latest terms.
func (c *clock) heed(next terms.Terms) {
	c.limit = nil
	if next.Limit > 0 {
		c.limit = time.After(time.Until(c.began.Add(next.Limit)))
	}
	if c.lease == nil || next.Lease != c.terms.Lease || next.Renewed != c.terms.Renewed {
		c.lease = after(next.Lease)
	}
	c.terms = next
}
