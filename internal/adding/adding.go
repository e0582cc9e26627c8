// Package adding is `gpuqueue add`: it appends entries to a task file, and finds out which tasks they have become.
//
// The command appends by itself, as `>>` would, so that it works whatever state the runner is in.
// The file gives no id. So, while other `add` commands wait for a lock, it
//
//  1. asks the queue's owner for the next id, for the tasks that have its keys, and whether the file's end is ready;
//  2. appends, in one write, the entries whose keys no task has;
//  3. asks for the tasks from that id on, until its own are among them.
//
// The first question also has the owner read an editor's save, of which the new lines could else
// seem a part. Neither question costs more in a longer queue, and the command reads the file only if
// the owner cannot say that it is ready.
package adding

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/appender"
	"gpuqueue/internal/command"
	"gpuqueue/internal/taskfile"
)

// A Job is one `gpuqueue add`.
type Job struct {
	Client    dispatch.Client
	Entries   []taskfile.Entry
	Variables []string     // of the caller, as NAME=value, for Outcome.Lacking
	Notify    func(string) // tells the user of a long wait
}

// An Outcome is what came of a Job.
type Outcome struct {
	Entries  []Queued // for those of the Job
	Appended int      // how many of them are new
	Unknown  error    // why the new entries' tasks are not known, though they are queued; nil if they are

	Runner  bool     // one is up
	Older   bool     // it is of an earlier release
	Paused  string   // why nothing starts; "" if tasks may
	Lacking []string // those of the Job's Variables that tasks may not get from the runner
}

// Queued is the tasks that stand for an entry.
type Queued struct {
	Tasks   []dispatch.TaskStatus
	Earlier bool // they had its key, so it was not appended
}

// Run queues the entries. After an error none of them is queued.
func (j Job) Run() (Outcome, error) {
	o := &owner{client: j.Client, variables: j.Variables, since: time.Now()}
	keys := keysOf(j.Entries)
	lock, unknown := o.lock()
	if unknown == nil {
		defer lock.Close()
		unknown = o.askBefore(j.Entries, len(keys) > 0)
	}

	outcome := Outcome{Entries: make([]Queued, len(j.Entries))}
	if len(keys) > 0 {
		err := unknown
		if err == nil {
			err = o.findKeys(j.Entries, outcome.Entries)
		}
		if err != nil {
			return Outcome{}, fmt.Errorf("nothing is queued, since it is not known whether a task has that key: %w", err)
		}
	}

	var fresh []taskfile.Entry
	var places []*Queued
	for i, entry := range j.Entries {
		if !outcome.Entries[i].Earlier {
			fresh = append(fresh, entry)
			places = append(places, &outcome.Entries[i])
		}
	}
	if err := appendAll(j.Client.File, fresh, unknown == nil && o.last.Ready); err != nil {
		return Outcome{}, err
	}

	// The tasks are queued, whatever happens from here on.
	outcome.Appended = len(fresh)
	if unknown == nil && len(fresh) > 0 {
		// A user who thought that it hangs would press Ctrl-C, and add the task again.
		notice := time.AfterFunc(noticeAfter, func() { j.Notify("added to " + j.Client.File + "; waiting for its id, which Ctrl-C skips") })
		unknown = o.awaitTasks(fresh, places)
		notice.Stop()
	}
	wantsSnapshot := func(e taskfile.Entry) bool { return strings.Contains(e.Text, "snapshot") }
	if unknown != nil && slices.ContainsFunc(fresh, wantsSnapshot) || unknown == nil && slices.ContainsFunc(places, awaitsSnapshot) {
		j.Notify("the snapshot is not taken yet, so an edit may still reach it; `gpuqueue status` says when it is")
	}

	outcome.Unknown = unknown
	outcome.Runner = o.last.Runner
	outcome.Older = o.older
	outcome.Paused = o.last.Paused
	outcome.Lacking = slices.DeleteFunc(slices.Clone(j.Variables), func(v string) bool { return slices.Contains(o.last.Variables, command.Digest(v)) })
	return outcome, nil
}

// noticeAfter is when add says that it waits.
const noticeAfter = 8 * time.Second

func keysOf(entries []taskfile.Entry) (keys []string) {
	for _, entry := range entries {
		if entry.Key != "" {
			keys = append(keys, entry.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func appendAll(file string, entries []taskfile.Entry, ready bool) error {
	if len(entries) == 0 {
		return nil
	}
	if !ready {
		if err := appender.Check(file, entries[0]); err != nil {
			return err
		}
	}
	return appender.Append(file, taskfile.TextOf(entries))
}

// match gives each entry its tasks, and reports whether all were there. It goes
// from the end, since an earlier `add` that gave up may have left the same command.
func match(entries []taskfile.Entry, tasks []dispatch.TaskStatus, places []*Queued) bool {
	found := make([][]dispatch.TaskStatus, len(entries))
	end := len(tasks)
	for i, entry := range slices.Backward(entries) {
		for end > 0 && tasks[end-1].Command != entry.Command() {
			end--
		}
		if end == 0 {
			return false
		}

		// The tasks of an array stand together.
		start := end
		for _, command := range slices.Backward(entry.Commands) {
			if start > 0 && tasks[start-1].Command == command {
				start--
			}
		}
		found[i] = tasks[start:end]
		end = start
	}
	for i, place := range places {
		place.Tasks = found[i]
	}
	return true
}

// withoutReplaced leaves out the tasks whose lines were deleted, if others have their key: an edit gives a line a new id.
func withoutReplaced(tasks []dispatch.TaskStatus) []dispatch.TaskStatus {
	kept := slices.DeleteFunc(slices.Clone(tasks), func(t dispatch.TaskStatus) bool { return t.State == dispatch.Removed })
	if len(kept) == 0 {
		return tasks
	}
	return kept
}
