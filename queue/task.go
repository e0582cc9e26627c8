package queue

import (
	"unsafe"

	"gpuqueue/internal/task"
)

// The task language lives in internal/task and internal/taskfile. This file
// exports the part of it that callers need. The types are wrappers and not
// aliases, so that they remain this package's own, as they were released.

// A Task is one command of the file, with all that is needed to run it.
// It can be stored as JSON and run later, when its line has left the file.
type Task struct {
	ID    int64 // 0 until a File has read it
	Line  int   // where its entry starts, from 1
	Batch int64 // shared by tasks that were queued together

	// Command is the task as the user wrote it, without its #gq comment, and
	// with the values of a matrix or loop made visible.
	Command string

	// Options is never nil. Tasks share it, so copy it before a change.
	*Options

	Problem  string   // why the task can never run: the cause and the next step
	Warnings []string // what may not work as the user hopes
	// Mended is set where the Problem may lie in a batch script, or in a mount that hangs. It
	// reports whether that has changed since, in which case the file is worth opening again.
	Mended func() bool

	private // the set-up and the like; see task.DetailsOf
}

type private = task.Private

// Options are a task's settings, from #gq, from YAML or from the command itself.
type Options task.Options

// A Launch holds what is known only when a task starts.
type Launch task.Launch

// A Program is a task made ready to run.
type Program task.Program

// wrap returns the same task under its exported type.
//
// Go cannot convert between the two, because each embeds its own package's Options.
// A copy would do, but reading a million tasks then takes a third more memory. So
// the pointer is converted, which package unsafe allows between types of one layout.
// A field added to either type must be added to both, and a test checks that.
func wrap(t *task.Task) *Task { return (*Task)(unsafe.Pointer(t)) }

// wrapAll is wrap for a list, which it does not copy either.
func wrapAll(tasks []*task.Task) []*Task { return *(*[]*Task)(unsafe.Pointer(&tasks)) }

func (t *Task) unwrap() *task.Task { return (*task.Task)(unsafe.Pointer(t)) }

// NewOptions returns the options of a task that sets none.
func NewOptions() *Options { return (*Options)(task.NewOptions()) }

// Set reads one option as it is typed after #gq, in YAML or on a command line.
// The values of env, after, device and sbatch add up; any other replaces the
// last. After an error o is as it was. A plain copy of o is not affected.
func (o *Options) Set(key, value string) error { return (*task.Options)(o).Set(key, value) }

// Setup returns the set-up statements that run before the task's command, in order.
func (t *Task) Setup() []string { return task.DetailsOf(t).Setup.Statements() }

// Prepare returns the bash that runs the task, and where. The script expects the
// assignment in CUDA_VISIBLE_DEVICES, unless the task has mask=no. For a simple
// command bash does not fork, but replaces itself with the program.
func (t *Task) Prepare(l Launch) (Program, error) {
	p, err := task.Prepare(t.unwrap(), task.Launch(l))
	return Program(p), err
}

// WithCommand returns a copy of t that runs another command, with the same id and set-up.
// It keeps t's options, except those that the command's own #gq comments set, and a
// GPU count that was read from the old command. A command that cannot run gives a Problem.
func (t *Task) WithCommand(command string) *Task { return wrap(task.WithCommand(t.unwrap(), command)) }

// Missing returns a warning if the program that the task starts with is not found, else "".
// Dir is as in Launch. It says nothing where set-up could supply the program.
// Answers are kept for a second, so that a long file costs few look-ups.
func (t *Task) Missing(dir string) string { return task.Missing(t.unwrap(), dir) }

// WorkDir returns the directory in which the command will run, as far as `dir`
// and literal `cd` lines tell. base is that of the runner that first read the task.
func (t *Task) WorkDir(base string) string { return task.WorkDir(t.unwrap(), base) }

// MarshalJSON writes all that is needed to run the task again, its set-up included.
func (t Task) MarshalJSON() ([]byte, error) { return t.unwrap().MarshalJSON() }

// UnmarshalJSON reads what MarshalJSON wrote. It refuses a newer format.
func (t *Task) UnmarshalJSON(data []byte) error { return t.unwrap().UnmarshalJSON(data) }
