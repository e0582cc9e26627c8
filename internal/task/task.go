package task

import (
	"slices"
	"time"

	"gpuqueue/internal/sbatch"
)

// A Task is one command of the file, with all that is needed to run it.
// It can be stored as JSON and run later, when its line has left the file.
//
// queue.Task has the same layout, so a new field goes into Details.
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

	Details
}

// Details are the parts of a task that only this module sees.
type Details struct {
	Setup   *Setup   // the last of the set-up lines that apply, or nil
	Params  Params   // the values of its loops or matrix; no part of its identity
	Special *Special // nil for a plain line, of which there may be a million
}

// Special is what a plain line does not have. Tasks may share it, so a change goes through OwnSpecial.
type Special struct {
	Code    string      // the bash to run, where that is not Command
	Job     *sbatch.Job // set for an sbatch line
	Variant uint64      // hash of the values of a matrix that Command does not show
	Unread  bool        // its batch script did not answer, so it may stand for several tasks
}

func (d *Details) special() (s Special) {
	if d.Special != nil {
		s = *d.Special
	}
	return s
}

// OwnSpecial returns a Special to change.
func (d *Details) OwnSpecial() *Special {
	d.Special = new(d.special())
	return d.Special
}

// Code is that of Special, or "".
func (d *Details) Code() string { return d.special().Code }

// Job is that of Special, or nil.
func (d *Details) Job() *sbatch.Job { return d.special().Job }

// Variant is that of Special, or 0.
func (d *Details) Variant() uint64 { return d.special().Variant }

// Unread is that of Special, or false.
func (d *Details) Unread() bool { return d.special().Unread }

// Options are a task's settings, from #gq, from YAML or from the command itself.
type Options struct {
	Name     string        `json:"name,omitempty"`
	GPUs     int           `json:"gpus"`               // the least it needs; -1 if the task does not say
	MaxGPUs  int           `json:"max_gpus,omitempty"` // above GPUs for a range, else 0
	VRAM     int64         `json:"vram,omitempty"`     // bytes on each GPU
	NoShare  bool          `json:"no_share,omitempty"`
	Devices  []string      `json:"devices,omitempty"` // indices, UUIDs or parts of model names
	After    []string      `json:"after,omitempty"`   // names, ids, id ranges ("3-5") or "prev"
	Priority int           `json:"priority,omitempty"`
	Time     time.Duration `json:"time,omitempty"`
	Retries  int           `json:"retries,omitempty"`
	Dir      string        `json:"dir,omitempty"` // as typed: may be relative or start with ~
	Env      []string      `json:"env,omitempty"` // NAME=value
	Log      string        `json:"log,omitempty"` // as typed; see Prepare
	NoMask   bool          `json:"no_mask,omitempty"`
	Sbatch   []string      `json:"sbatch,omitempty"` // arguments for sbatch under the Slurm backend

	AutoVRAM bool `json:"auto_vram,omitempty"` // it shares a GPU by what it is seen to use; VRAM is 0 then

	AfterAny []string `json:"after_any,omitempty"` // as After, but they need only end
	Key      string   `json:"key,omitempty"`       // `gpuqueue add` queues no second task with it

	Preemptible bool          `json:"preemptible,omitempty"` // it may pass any reservation, and gives way
	Signal      string        `json:"signal,omitempty"`      // what tells it to save and end, such as USR1; "" for TERM
	Hold        bool          `json:"hold,omitempty"`
	Begin       string        `json:"begin,omitempty"`    // a WHEN, as typed
	Stall       time.Duration `json:"stall,omitempty"`    // how long it may be silent with idle GPUs; 0 for ever
	Snapshot    bool          `json:"snapshot,omitempty"` // it runs the code as it was when it was queued

	// At most GroupLimit tasks of one Group and Batch run at once, as in sbatch --array=1-12%4.
	Group      string `json:"group,omitempty"`
	GroupLimit int    `json:"group_limit,omitempty"`

	// plain has the options that were given the value which they have anyway, as in retries=0. No default replaces it.
	plain keySet
}

// A Setup is one set-up statement and, through above, all that precede it.
// Tasks share the chain, so memory grows with the file and not with its square.
type Setup struct {
	Above *Setup
	Code  string
	// WasTask says that the first release read the statement as a task, so
	// that the hashes which it stored for the tasks below leave it out.
	WasTask bool
}

// Statements returns the code of the chain that ends in s, from the top.
func (s *Setup) Statements() (codes []string) {
	for ; s != nil; s = s.Above {
		codes = append(codes, s.Code)
	}
	slices.Reverse(codes)
	return codes
}

// A Launch holds what is known only when a task starts.
type Launch struct {
	Dir     string // of the runner that first read the task
	GPUs    []int  // as nvidia-smi counts them, for {gpu}
	Port    int    // the task's own; 0 to use $MASTER_PORT when it runs
	Append  string // arguments for every task's command
	Cluster bool   // Slurm runs the task: it picks the GPUs, and srun and SLURM_* are real
}

// A Program is a task made ready to run.
type Program struct {
	Script string   // for bash: the set-up, then the command
	Argv   []string // set if all that Script does is run this program
	Dir    string   // absolute
	Env    []string // the task's own variables, NAME=value
	Log    string   // absolute; "" for the default
	ErrLog string   // absolute; "" when errors go to the log
}
