package queue

import (
	"errors"
	"os"
	"time"

	"gpuqueue/internal/document"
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
	// Running returns the ids of the tasks that run now, or wait to run again. It may be nil.
	Running func() map[int64]bool
}

// A File is a task file that is being followed. Only one process may have it
// open, and only one goroutine may use it.
type File struct {
	Location
	holder
	config Config
	trust  trust

	doc    *document.Document
	copies *copies
	reader *reader

	rewritten time.Time // when the last draft was begun
	size      int64     // of the last rewrite
}

type holder = document.Holder

// Open restores a file's state from the store. It reads nothing new: see [File.Read].
func Open(at Location, store Store, config Config) (*File, error) {
	doc, err := document.Load(store, document.Config{
		Dir:     config.Dir,
		FirstID: config.FirstID,
		YAML:    taskfile.IsYAML(at.given) || taskfile.IsYAML(at.Path),
		Keep:    config.Keep,
		Split:   config.Split,
		Cluster: config.Cluster,
		Guest:   config.Guest,
	})
	if err != nil {
		return nil, err
	}

	f := &File{Location: at, holder: document.Hold(doc), config: config, doc: doc}
	// A guest starts nothing, and the next runner checks for itself.
	f.trust = trust{at: &f.Location, anyWriter: config.Trust || config.Guest}
	f.copies = &copies{at: &f.Location, doc: doc, trust: f.trust, guest: config.Guest}
	f.reader = &reader{at: &f.Location, doc: doc, trust: f.trust, copies: f.copies, config: config}
	if err := f.copies.load(); err != nil {
		return nil, err
	}

	if err := doc.Restore(); err != nil {
		// The stored text no longer parses, so the file is read as a save.
		doc.Head.Kept = document.Progress{}
		for _, s := range f.copies.sources {
			s.saved = s.ReplacedAt == 0
		}
	}
	doc.PopChange() // what was restored is no news
	f.reader.written = doc.Edits
	return f, nil
}

// Attach checks that the file may be run, creates it if a runner finds it
// missing, and finishes a rewrite that a crash cut short. It comes before the
// first Read; without it a File only shows the last checkpoint.
func (f *File) Attach() error {
	if err := f.trust.checkDirs(); err != nil {
		return err
	}
	if err := f.copies.recover(); err != nil {
		return err
	}
	nfs.Refresh(f.Path)
	info, err := os.Stat(f.Path)
	if errors.Is(err, os.ErrNotExist) {
		if f.config.Guest {
			return nil
		}
		err = f.reader.create()
		if err == nil {
			info, err = os.Stat(f.Path)
		}
	}
	if err != nil {
		return err
	}
	if err := f.trust.checkFile(info); err != nil {
		return err
	}
	if warning := groupWarning(info); warning != "" && !f.config.Trust {
		f.doc.Note(0, true, "%s", warning)
	}
	if !f.doc.Head.Split {
		if err := refuseScript(f.given); err != nil {
			return err
		}
	}
	if cause := f.copies.irreplaceable(info); cause != "" && !f.doc.Head.Keep {
		f.doc.Note(0, true, "%s, so started lines stay in it, as with --keep-file", cause)
		f.doc.Head.Keep = true
		f.doc.HeadChanged()
	}
	mayLogWrites := !f.config.Guest && !f.Network && !f.doc.Head.Keep
	if f.reader.writes == nil && mayLogWrites {
		f.reader.writes = logWrites(f.Path)
	}
	f.copies.resume(info)
	if !f.config.Guest {
		f.doc.NoteSetup()
	}
	return nil
}

// Read takes in whatever has been appended or saved since the last call. The
// error is the store's; trouble with the file itself is reported by Hold.
func (f *File) Read(now time.Time) (Change, error) {
	err := f.reader.read(now)
	return exportChange(f.doc.PopChange()), err
}

// NextRead says when Read is due even if the watcher is silent; zero for never.
func (f *File) NextRead() time.Time { return f.reader.next }

// Waiting returns the tasks that have not been taken, in file order, invalid
// ones included. A `wait` line is among them, with a negative ID.
func (f *File) Waiting() []*Task { return wrapAll(f.doc.Waiting()) }

// NextID returns the id that the next new task will get.
func (f *File) NextID() int64 { return f.doc.Head.NextTask }

// Take marks a task or `wait` as having left the queue. Its entry leaves the
// file at the first rewrite after all its tasks have.
func (f *File) Take(id int64) { f.doc.Take(id) }

// Return undoes a Take whose checkpoint could not be committed.
func (f *File) Return(id int64) { f.doc.Return(id) }

// Checkpoint returns what must be committed before a taken task starts. It
// returns the same records, and more, until Committed is called.
func (f *File) Checkpoint() Checkpoint { return f.doc.Checkpoint(f.copies.stored) }

// Committed says that the last Checkpoint is in the store.
func (f *File) Committed() { f.doc.Committed() }

// Hold says why no task of the file may start now, or is nil. A save that is
// not yet still holds them too, but only Unsettled reports that.
func (f *File) Hold() error { return f.reader.problem }

// Unsettled reports whether a save is under way, in which case no task of the
// file may start, and whether appended text is not yet whole.
func (f *File) Unsettled() (saving, incomplete bool) { return f.reader.saving, f.reader.incomplete }
