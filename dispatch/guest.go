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

	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/queue"
)

const noRunner = "no runner is up; start one with `gpuqueue`"

// open makes an engine for one request. The caller closes it, after an error too.
func (c Client) open(at control.Queue, owner *control.Owner, o ledger.Options) (*engine, error) {
	e := &engine{at: at, owner: owner, shown: c.File, log: zerolog.Nop(), guest: true, unattended: noRunner}
	if err := e.openLedger(o); err != nil {
		return e, err
	}
	dir, _ := os.Getwd()
	for _, span := range e.memory.Dirs {
		dir = cmp.Or(span.Dir, dir)
	}
	return e, e.load(queue.Config{Dir: dir, Guest: true})
}

// visit answers a request in the runner's place.
func (c Client) visit(at control.Queue, owner *control.Owner, q request) (a reply, err error) {
	e, err := c.open(at, owner, ledger.Options{})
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

// standIn does what a runner would have done meanwhile, short of starting tasks.
func (c Client) standIn(e *engine) error {
	if err := e.file.Attach(); err != nil {
		return err
	}
	if err := e.readUntilStill(); err != nil {
		return err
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

// readUntilStill reads the file, and gives a save that is under way a moment to end.
func (e *engine) readUntilStill() error {
	deadline := time.Now().Add(1500 * time.Millisecond)
	for {
		if err := e.read(time.Now()); err != nil {
			return err
		}
		if saving, _ := e.file.Unsettled(); !saving || time.Now().After(deadline) {
			return nil
		}
		time.Sleep(25 * time.Millisecond)
	}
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
