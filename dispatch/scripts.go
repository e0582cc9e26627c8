package dispatch

import (
	"slices"
	"time"
)

// heedScripts reads the file anew once the batch script of an invalid task has
// been made or changed. No event tells of that, so it looks every two seconds,
// and at a few when a task ends: that task may have written one.
func (r *Runner) heedScripts(now time.Time) error {
	tasks := r.board.mendable
	switch {
	case len(tasks) == 0:
		r.scriptsAt = time.Time{}
		return nil
	case !now.Before(r.scriptsAt):
		tasks = slices.DeleteFunc(tasks, func(t *task) bool { return r.board.tasks[t.ID] != t })
		r.board.mendable, r.scriptsAt = tasks, now.Add(2*time.Second)
	case len(r.ended) > 0:
		tasks = tasks[:min(len(tasks), 16)]
	default:
		return nil
	}
	saving, _ := r.file.Unsettled()
	calm := r.file.Hold() == nil && r.unwritable == nil
	if saving || !calm || !slices.ContainsFunc(tasks, func(t *task) bool { return t.def.Mended() }) {
		return nil
	}
	// The file is restored from the ledger, as at a restart, so all must be in there first.
	if r.flush() != nil {
		return nil //nolint:nilerr // the step's own commit or rewrite reports it
	}
	if err := r.openFile(r.fileConfig()); err != nil {
		return err
	}
	if err := r.file.Attach(); err != nil {
		return err
	}
	r.stale = true
	return r.takeIn(now, true)
}
