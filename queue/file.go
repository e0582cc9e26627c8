package queue

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"gpuqueue/internal/nfs"
	"gpuqueue/internal/taskfile"
)

// Config says how a file is read.
type Config struct {
	Dir     string // where relative globs and batch scripts are looked for
	FirstID int64  // for a new queue: no task gets a lower id
	Keep    bool   // never write the file
	Split   bool   // accept a script, as a list of tasks; implies Keep
	Trust   bool   // accept a file that others can write
	Cluster bool   // tasks go to Slurm
	// Guest marks a command that stands in for an absent runner. It reads the
	// file as the last runner did, whatever Keep, Split and Cluster say.
	Guest bool
	// Running returns the ids of the tasks that run now. It may be nil.
	Running func() map[int64]bool
}

// A File is a task file that is being followed. Only one process may have it
// open, and only one goroutine may use it.
type File struct {
	document
	Location
	config Config

	current      *source  // the one at the path, or nil
	orphan       progress // of the file at the path, if that has no link among the copies
	writes       *writeLog
	stranded     stranding
	missingSince time.Time
	problem      error
	uncommitted  bool      // the last Read began with changes that are not yet durable
	saving       bool      // a save is not yet still
	incomplete   bool      // some text is not yet whole
	leaveUntil   time.Time // the file ends in a line that may be about to grow
	next         time.Time // when to read again without an event

	written   int64 // the value of edits that the file shows
	merges    int64
	rewritten time.Time
	size      int64

	cannotExchange bool // the file system has no RENAME_EXCHANGE
}

// Open restores a file's state from the store. It reads nothing new: see [File.Read].
func Open(at Location, store Store, config Config) (*File, error) {
	f := &File{Location: at, config: config, document: document{
		store: store, dir: config.Dir, guest: config.Guest, places: map[int64]place{},
		pending: Checkpoint{}, dirtyPages: map[int64]bool{}, yaml: taskfile.IsYAML(at.given) || taskfile.IsYAML(at.Path),
	}}
	f.parse = parserFor(f.yaml)
	if err := f.load(); err != nil {
		return nil, err
	}
	if f.head.Queue == "" {
		f.head = head{Version: recordVersion, Queue: strings.ToLower(rand.Text()[:6]), NextTask: max(1, config.FirstID)}
		f.dirtyHead = true
	}
	if !config.Guest {
		if f.head.Split && !config.Split || f.head.Cluster != config.Cluster {
			f.head.Kept = progress{} // the same text may mean something else
		}
		f.head.Keep, f.head.Split, f.head.Cluster, f.dirtyHead = config.Keep || config.Split, config.Split, config.Cluster, true
	}
	if err := f.restore(); err != nil {
		// The stored text no longer parses, so the file is read as a save.
		f.head.Kept = progress{}
		for _, s := range f.head.Sources {
			s.saved = s.Retired == 0
		}
	}
	f.change, f.written = Change{FirstNew: f.head.NextTask}, f.edits
	return f, nil
}

func parserFor(yaml bool) taskfile.Parser {
	if yaml {
		return taskfile.ParseYAML
	}
	return taskfile.ParseText
}

// Attach checks that the file may be run, creates it if a runner finds it
// missing, and finishes a rewrite that a crash cut short. It comes before the
// first Read; without it a File only shows the last checkpoint.
func (f *File) Attach() error {
	if err := f.judgeDirs(); err != nil {
		return err
	}
	if err := f.recoverCopies(); err != nil {
		return err
	}
	nfs.Refresh(f.Path)
	info, err := os.Stat(f.Path)
	if errors.Is(err, os.ErrNotExist) {
		if f.guest {
			return nil
		}
		if err = f.create(); err == nil {
			info, err = os.Stat(f.Path)
		}
	}
	if err != nil {
		return err
	}
	if err := f.judge(info); err != nil {
		return err
	}
	if warning := groupWarning(info); warning != "" && !f.config.Trust {
		f.note(0, true, "%s", warning)
	}
	if !f.head.Split {
		if err := refuseScript(f.given); err != nil {
			return err
		}
	}
	if cause := f.irreplaceable(info); cause != "" && !f.head.Keep {
		f.note(0, true, "%s, so started lines stay in it, as with --keep-file", cause)
		f.head.Keep, f.dirtyHead = true, true
	}
	if f.writes == nil && !f.guest && !f.Network && !f.head.Keep {
		f.writes = logWrites(f.Path)
	}
	f.findCurrent(info)
	if !f.guest {
		for _, e := range f.entries {
			f.noteContext(e)
		}
	}
	return nil
}

// create makes the missing file, unless a writer gets there first.
func (f *File) create() error {
	if err := appendTo(f.Path, ""); err != nil {
		return err
	}
	f.note(0, false, "created, since it did not exist")
	return nil
}

// running returns the ids of the tasks that run now.
func (f *File) running() map[int64]bool {
	if f.config.Running == nil {
		return nil
	}
	return f.config.Running()
}

// Waiting returns the tasks that have not been taken, in file order, invalid
// ones included. A `wait` line is among them, with a negative ID.
func (f *File) Waiting() []*Task {
	tasks := make([]*Task, 0, len(f.places))
	for _, e := range f.entries {
		tasks = e.appendWaiting(tasks)
	}
	return tasks
}

// NextID returns the id that the next new task will get.
func (f *File) NextID() int64 { return f.head.NextTask }

// Take marks a task or `wait` as having left the queue. Its entry leaves the
// file at the first rewrite after all its tasks have.
func (f *File) Take(id int64) {
	p, ok := f.places[id]
	if !ok {
		return
	}
	delete(f.places, id)
	p.entry.marks[p.index].taken = true
	f.pending[numbered(takenKey, id)] = []byte{1}
	if p.entry.left--; p.entry.left == 0 {
		f.edits++
	}
}

// Return undoes a Take whose checkpoint could not be committed.
func (f *File) Return(id int64) {
	for _, e := range f.entries {
		for i := range e.marks {
			if m := &e.marks[i]; m.id == id && m.taken {
				m.taken, f.places[id] = false, place{e, i}
				e.left++
				f.pending[numbered(takenKey, id)], f.dirtyPages[e.page] = nil, true
				return
			}
		}
	}
}

// Checkpoint returns what must be committed before a taken task starts. It
// returns the same records, and more, until Committed is called.
func (f *File) Checkpoint() Checkpoint { return f.checkpoint() }

// Committed says that the last Checkpoint is in the store.
func (f *File) Committed() { f.pending = Checkpoint{} }

// Hold says why no task of the file may start now, or is nil. A save that is
// not yet still holds them too, but only Unsettled reports that.
func (f *File) Hold() error { return f.problem }

// Unsettled reports whether a save is under way, in which case no task of the
// file may start, and whether appended text is not yet whole.
func (f *File) Unsettled() (saving, incomplete bool) { return f.saving, f.incomplete }

// A Refusal is a reason not to run a file at all, as against a fault in its text.
type Refusal struct{ cause string }

func (r *Refusal) Error() string { return r.cause }

func refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }
