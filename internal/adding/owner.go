package adding

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/command"
	"gpuqueue/internal/control"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/taskfile"
)

const (
	// readPatience is how long add waits for lines to be read, as they are not during a save or while the runner is busy.
	readPatience = 20 * time.Second
	// pausedPatience is the same for a queue that says why nothing starts: with a full disk or a
	// refused file it reads nothing either. Only the pauses between answers count, so a busy runner has its time.
	pausedPatience = 2 * time.Second
	// stoppedPatience is the same for a runner that is stopped, as by Ctrl-Z.
	stoppedPatience = 5 * time.Second
)

// An owner is the queue's owner, as add speaks to it.
type owner struct {
	client    dispatch.Client
	at        control.Queue
	variables []string
	since     time.Time // from when add has waited for it

	older  bool                 // it does not know command.Adding
	match  string               // the command by which such a one is asked, or "" for any
	nextID int64                // before the append
	last   command.AddingAnswer // the latest
}

// lock keeps other `add` commands waiting.
func (o *owner) lock() (_ io.Closer, err error) {
	o.at, err = control.Locate(o.client.File)
	if err != nil {
		return nil, err
	}
	if err := o.at.MakeStateForCommand(); err != nil {
		return nil, err
	}
	return o.at.LockAdds()
}

// awaitAwake gives a stopped runner a moment to go on. A question would wait for it much longer.
func (o *owner) awaitAwake() error {
	for {
		card, up := o.at.Runner()
		if !up || !card.Stopped() {
			return nil
		}
		if time.Since(o.since) > stoppedPatience {
			return fmt.Errorf("the runner (%s) is stopped; let it go on with `fg` or `kill -CONT %d`", card, card.PID)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// askBefore learns the next id. An earlier release can tell that too, but knows no keys.
func (o *owner) askBefore(entries []taskfile.Entry, needsKeys bool) error {
	if err := o.awaitAwake(); err != nil {
		return err
	}
	_, err := o.ask(command.AddingQuestion{})
	if _, silent := errors.AsType[*control.Unreached](err); err != nil && !silent && !needsKeys {
		o.older = true
		if len(entries) == 1 {
			o.match = entries[0].Command()
		}
		_, err = o.ask(command.AddingQuestion{})
	}
	o.nextID = o.last.NextID

	// Waiting for other commands counts only if the queue is behind, or each in turn would wait in full for a silent runner.
	if o.last.Unread == "" {
		o.since = time.Now()
	}
	return err
}

func (o *owner) ask(question command.AddingQuestion) ([]dispatch.TaskStatus, error) {
	if o.older {
		return o.askByStatus(question.FromID)
	}
	for _, variable := range o.variables {
		question.Variables = append(question.Variables, command.Digest(variable))
	}
	result, answer, err := o.client.Ask(command.Adding, dispatch.Selection{}, command.Arguments{Adding: question})
	o.last = answer.Adding
	return result.Tasks, err
}

// askByStatus is ask for the first release, where it costs in step with the queue.
func (o *owner) askByStatus(fromID int64) ([]dispatch.TaskStatus, error) {
	status, err := o.client.Status(dispatch.Selection{Match: o.match, Since: time.Minute}, dispatch.View{})
	o.last = command.AddingAnswer{NextID: 1, Runner: status.Runner != "", Paused: status.Paused}
	if n := len(status.Tasks); n > 0 {
		o.last.NextID = *status.Tasks[n-1].ID + 1
	}
	if status.Reading {
		o.last.Unread = notRead
	}
	return slices.DeleteFunc(status.Tasks, func(t dispatch.TaskStatus) bool { return *t.ID < fromID }), err
}

const notRead = "the runner has not read it yet"

// askUntil repeats a question until done accepts the tasks, or it is no use waiting longer.
func (o *owner) askUntil(question command.AddingQuestion, done func([]dispatch.TaskStatus) bool) error {
	var pause, paused time.Duration
	for {
		if err := o.awaitAwake(); err != nil {
			return err
		}
		tasks, err := o.ask(question)
		if err != nil || done(tasks) {
			return err
		}
		if time.Since(o.since) > readPatience || paused > pausedPatience {
			return errors.New(cmp.Or(o.last.Unread, o.last.Paused, notRead))
		}

		pause = min(500*time.Millisecond, pause+pause/8+10*time.Millisecond)
		time.Sleep(pause)
		if o.last.Paused != "" {
			paused += pause
		}
	}
}

// findKeys marks the entries whose keys tasks have. That no task has one is certain only once all of the file is read.
func (o *owner) findKeys(entries []taskfile.Entry, queued []Queued) error {
	keys := keysOf(entries)
	byKey := map[string][]dispatch.TaskStatus{}
	err := o.askUntil(command.AddingQuestion{Keys: keys}, func(tasks []dispatch.TaskStatus) bool {
		clear(byKey)
		for _, t := range tasks {
			key := o.last.KeyOf[*t.ID]
			byKey[key] = append(byKey[key], t)
		}
		return len(byKey) == len(keys) || o.last.Unread == ""
	})
	o.nextID = o.last.NextID

	// Tasks are given once, with the first entry of their key.
	told := map[string]bool{}
	for i, entry := range entries {
		queued[i].Earlier = len(byKey[entry.Key]) > 0
		if !told[entry.Key] {
			queued[i].Tasks = withoutReplaced(byKey[entry.Key])
		}
		told[entry.Key] = true
	}
	return err
}

// awaitTasks waits for appended entries to be read and their snapshots to be taken, and puts their tasks in places.
func (o *owner) awaitTasks(entries []taskfile.Entry, places []*Queued) error {
	found := false
	err := o.askUntil(command.AddingQuestion{FromID: o.nextID}, func(tasks []dispatch.TaskStatus) bool {
		found = match(entries, tasks, places)
		return found && !slices.ContainsFunc(places, awaitsSnapshot)
	})
	if found {
		return nil
	}
	return err
}

// awaitsSnapshot reports whether an edit could still reach the code of an entry's tasks.
func awaitsSnapshot(q *Queued) bool {
	return slices.ContainsFunc(q.Tasks, func(t dispatch.TaskStatus) bool { return t.ReasonCode == string(reason.CodeTakingSnapshot) })
}
