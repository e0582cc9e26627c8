package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/internal/ledger"
	"gpuqueue/queue"
)

const noRunner = "no runner is up; start one with `gpuqueue`"

// open makes an engine for one request. The caller closes it, after an error too.
func (c Client) open(at queue.Location, o ledger.Options) (*engine, error) {
	e := &engine{at: at, shown: c.File, log: zerolog.Nop(), guest: true, unattended: noRunner}
	if err := e.openLedger(o); err != nil {
		return e, err
	}
	dir, _ := os.Getwd()
	for _, span := range e.memory.Dirs {
		dir = cmp.Or(span.Dir, dir)
	}
	return e, e.load(queue.Config{Dir: dir})
}

// visit answers a request in the runner's place. The caller holds the lock.
func (c Client) visit(at queue.Location, q request) (a reply, err error) {
	e, err := c.open(at, ledger.Options{})
	defer func() { err = errors.Join(err, e.close()) }()
	if err == nil {
		err = c.standIn(e)
	}
	if err == nil {
		a, err = e.answer(q, nil)
	}
	switch {
	case err != nil:
	case q.Verb == "tidy":
		err = e.rewriteNow()
		a.Rewritten = err == nil && e.file.Writable()
	case q.Verb == "cancel" && len(a.Result.Tasks) > 0:
		if err := e.rewriteNow(); err != nil {
			a.Result.notef("cancelled lines stay in the file for now, and will not run: %v", err)
		}
	case e.file.Stamped() && e.unwritable == nil:
		// Lines that this visit has read need a revision, or an editor's save could not delete them.
		_ = e.rewriteNow() // the next visit or runner tries again
	}
	return a, err
}

// peek shows what was last committed to a queue whose owner does not answer.
func (c Client) peek(at queue.Location, q request, owner *silence) (a reply, err error) {
	e, err := c.open(at, ledger.Options{ReadOnly: true})
	defer func() { err = errors.Join(err, e.close()) }()
	if err != nil {
		return a, err
	}
	if owner.runner != "" {
		e.unattended = "the runner (" + owner.runner + ") cannot be asked why from here"
	}
	e.newest = e.file.NextID() - 1
	if err := e.rebuild(time.Now()); err != nil {
		return a, err
	}
	for _, t := range e.board.running {
		if !t.row.Cluster && t.row.Host != e.host {
			t.running.elsewhere = "runs on " + t.row.Host
		}
	}
	a, err = e.answer(q, nil)
	// An owner that is silent on this host may not have read all of the file.
	a.Status.Runner, a.Status.Reading = owner.runner, !owner.remote
	return a, err
}

// standIn does what a runner would have done meanwhile, short of starting tasks.
func (c Client) standIn(e *engine) error {
	if err := e.file.Attach(); err != nil {
		return err
	}
	for deadline := time.Now().Add(1500 * time.Millisecond); ; time.Sleep(25 * time.Millisecond) {
		if err := e.read(time.Now()); err != nil {
			return err
		}
		if saving, _ := e.file.Unsettled(); !saving || time.Now().After(deadline) {
			break
		}
	}
	if len(e.board.running) > 0 {
		if err := c.reachTasks(e); err != nil {
			return err
		}
		e.collect(time.Now())
	}
	if e.stale {
		if err := e.rebuild(time.Now()); err != nil {
			return err
		}
	}
	// On a full disk the answer is still worth having.
	if e.unwritable = e.commit(); e.unwritable == nil {
		e.forgetEnded()
	}
	return nil
}

func (c Client) reachTasks(e *engine) error {
	if !e.memory.Cluster {
		here, err := newLocal(filepath.Join(e.at.State, "results"), false, nil)
		if err == nil {
			e.backend = here
			e.adopt()
		}
		return err
	}
	if c.NewCluster == nil {
		return errors.New("this queue runs on a cluster, and the client has no NewCluster")
	}
	cluster, err := c.NewCluster(filepath.Join(e.at.State, "cluster"))
	if err != nil {
		return err
	}
	e.backend = cluster
	e.adopt()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := cluster.Sync(ctx); err != nil {
		e.unattended += fmt.Sprintf(" (Slurm: %v)", err)
	}
	return nil
}
