package dispatch

import (
	"time"

	"gpuqueue/internal/control"
	"gpuqueue/queue"
)

// A rewriter takes started lines out of the file, with the writing done off the loop.
// If that fails tasks still start: the ledger knows what has run, whatever the file shows.
type rewriter struct {
	*engine
	owner *control.Owner

	draft   *queue.Draft // nil unless one is being written
	written chan error   // gets the outcome of that
	retryAt time.Time    // zero unless the last rewrite failed
}

// nextDraft says when to draft the file's next revision; zero for not yet.
func (w *rewriter) nextDraft() time.Time {
	at := w.queue.File().NextRewrite()
	switch {
	case at.IsZero() || w.draft != nil || w.queue.Unwritable != nil:
		return time.Time{}
	case at.Before(w.retryAt):
		return w.retryAt
	}
	return at
}

func (w *rewriter) draftIfDue(now time.Time) {
	if !due(w.nextDraft(), now) {
		return
	}
	draft := w.queue.File().Draft(now)
	w.draft = draft
	go func() { w.written <- draft.Write() }()
}

// finish puts the draft in the file's place, if it was written without an error.
func (w *rewriter) finish(err error) {
	draft := w.draft
	w.draft = nil
	if err == nil {
		err = w.owner.Check()
	}
	if err == nil {
		err = w.queue.Replace(draft)
	}
	if err == nil {
		w.retryAt = time.Time{}
		return
	}

	if w.retryAt.IsZero() && !isLockLost(err) {
		w.narrator.Warnf("started lines stay in the file until it can be rewritten: %s", err)
	}
	w.retryAt = time.Now().Add(time.Second)
}
