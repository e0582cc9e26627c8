package proc

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/workcopy"
)

// This file is for an attempt that runs a snapshot. Package workcopy has the protocol.

const (
	// copyWithin is how long the making of a working copy may take.
	copyWithin = 10 * time.Minute
	// copyAfterStop is how long a request to stop waits for it, so that it can be removed at once.
	copyAfterStop = 2 * time.Second
)

// enterCopy makes the working copy that the task's environment asks for, if any, and turns the order toward it.
func (t *task) enterCopy() error {
	if !workcopy.Wanted(t.Env) {
		return nil
	}
	offset, err := t.script.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	script, err := io.ReadAll(t.script)
	if err != nil {
		return err
	}

	var start workcopy.Start
	t.hold.during(func() { start, err = t.makeCopy(workcopy.Start{Dir: t.Dir, Env: t.Env, Script: string(script)}) })
	switch {
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		return &setback{Status{Phase: Unbegun, Reason: "no room for the working copy of its snapshot"}}
	case err != nil:
		return asSetback(err)
	}

	t.Dir = start.Dir
	t.Env = start.Env
	_, err = t.script.WriteAt([]byte(start.Script), offset) // it only grows
	if err == nil {
		_, err = t.script.Seek(offset, io.SeekStart)
	}
	return err
}

// makeCopy gives up on a project that hangs. The supervisor then exits.
func (t *task) makeCopy(start workcopy.Start) (workcopy.Start, error) {
	type outcome struct {
		copy  *workcopy.Copy
		start workcopy.Start
		err   error
	}
	made := make(chan outcome, 1)
	go func() {
		c, turned, err := workcopy.Make(start)
		made <- outcome{c, turned, err}
	}()

	stop := t.stop
	deadline := time.After(copyWithin)
	for {
		select {
		case o := <-made:
			t.copy = o.copy
			return o.start, o.err
		case <-stop:
			stop = nil
			deadline = time.After(copyAfterStop)
		case <-deadline:
			return start, &setback{Status{Phase: Unbegun, Reason: "its project does not answer"}}
		}
	}
}

// leaveCopy moves the task's outputs into the project. While the task has left processes behind, the copy stays for them.
func (t *task) leaveCopy() {
	switch {
	case t.copy == nil:
	case t.state.Lingers:
		t.hold.during(t.copy.Deliver)
	default:
		t.hold.during(t.copy.Close)
		t.copy = nil
	}
}

// awaitCopy collects a copy that leaveCopy has kept, once its processes have ended.
func (t *task) awaitCopy() {
	if t.copy != nil {
		<-t.gone
		t.copy.Close()
	}
}
