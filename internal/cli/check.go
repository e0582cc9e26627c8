package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
	"gpuqueue/internal/text"
	"gpuqueue/internal/usage"
	"gpuqueue/queue"
)

func checkCommand(s *settings) *cobra.Command {
	var asJSON bool
	c := s.give(&cobra.Command{
		Use:   "check [FILE]",
		Short: "Show how a task file reads, without running it",
		Long: `Show each task of a file with its options and warnings. It needs no GPU and
changes nothing. The exit status is 1 if a task is invalid.

In a text file each bash statement is a task. Lines such as cd, export and
conda activate are set-up for the tasks below them. A sweep is a marked loop:

  #gq each name=sweep
  for lr in 1e-3 1e-4; do for seed in {1..5}; do
    python train.py --lr $lr --seed $seed
  done; done

or, in a file named *.yaml, a matrix:

  - name: sweep
    run: python train.py --lr {lr} --seed {seed}
    matrix: {lr: [1e-3, 1e-4], seed: [1, 2, 3, 4, 5]}`,
		Example: "  gpuqueue check tasks.yaml\n  gpuqueue check --split run_all.sh",
		Args:    usage.AtMost(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				s.File, err = parseTaskFile(args[0])
				if err != nil {
					return err
				}
			}
			s.File, err = s.queueFile()
			if err != nil {
				return err
			}
			r, err := s.check()
			if r == nil {
				return err
			}
			for _, objection := range s.objections(s.File) {
				tell("warning: %s", objection)
			}
			if asJSON {
				return cmp.Or(printJSON(taskList{r.statuses}), err)
			}
			return cmp.Or(emit(r.String()), err)
		},
	}, fileFlags, readingFlags, []string{"trust-file", "max-per-user", "backend"})
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

// A reading is how a task file reads.
type reading struct {
	tasks    []*queue.Task         // with the `wait` lines
	statuses []dispatch.TaskStatus // without them
	notes    []queue.Note
	invalid  int
}

// check reads the file and reports its faults on stderr. With an invalid task it returns both a reading and an error.
func (s *settings) check() (*reading, error) {
	dir, _ := os.Getwd() // without one, relative paths are reported as missing
	tasks, notes, err := queue.Check(s.File, queue.Config{Dir: dir, Split: s.Split, Trust: s.Trust, Cluster: s.backend == "slurm"})
	if errors.Is(err, os.ErrNotExist) {
		return nil, missingFile(s.File)
	} else if errors.As(err, new(*queue.Refusal)) || errors.As(err, new(*os.PathError)) {
		return nil, err
	} else if err != nil {
		return nil, failf("%v", err)
	}
	defaults, _ := inforce.ParseDefaults(s.Rules.Defaults) // its flag has tried it
	for _, t := range tasks {
		t.Options = (*queue.Options)(defaults.Under((*task.Options)(t.Options)))
	}
	r := &reading{tasks: tasks, statuses: s.preview(tasks, dir), notes: notes}
	said := map[string]bool{}
	say := func(key string, line int, message string) {
		if !said[key+message] {
			said[key+message] = true
			tell("%s:%d: %s", s.File, line, message)
		}
	}
	for _, n := range notes {
		if n.Warning {
			say("", max(n.Line, 1), "warning: "+n.Text)
		}
	}
	for _, t := range r.statuses {
		for _, warning := range t.Warnings {
			say("", t.Line, "warning: "+warning)
		}
		if t.State == dispatch.Invalid {
			r.invalid++
			say(strconv.Itoa(t.Line), t.Line, t.Reason) // once for a whole sweep
		}
	}
	if r.invalid > 0 {
		return r, exit{status: 1}
	}
	return r, nil
}

// preview is dispatch.Preview, but lets a preemptible task need more than the cap if it may borrow.
func (s *settings) preview(tasks []*queue.Task, dir string) []dispatch.TaskStatus {
	statuses := dispatch.Preview(tasks, s.DefaultGPUs, s.Limits, dir)
	if !s.Rules.Borrowing.On {
		return statuses
	}
	wider := s.Limits
	wider.MaxPerUser = s.Rules.Borrowing.Most
	preemptible := map[int]bool{} // by line
	for _, t := range tasks {
		preemptible[t.Line] = t.Preemptible
	}
	for i, borrowing := range dispatch.Preview(tasks, s.DefaultGPUs, wider, dir) {
		if preemptible[borrowing.Line] {
			statuses[i] = borrowing
		}
	}
	return statuses
}

// objections are the faults, of the settings and of the file's permissions, that only a runner would meet.
func (s *settings) objections(file string) []string {
	found := s.strayVariables()
	if at, err := queue.Locate(file); err == nil && !s.Trust {
		if err := at.Distrust(); err != nil {
			found = append(found, "a runner would refuse it: "+err.Error())
		}
	}
	if err := s.vet(); err != nil {
		found = append(found, "a runner would not start: "+err.Error())
	}
	return found
}

func (r *reading) String() string {
	var rows []screen.Row
	notes, statuses := r.notes, r.statuses
	addSetUp := func(upTo int) {
		for ; len(notes) > 0 && notes[0].Line <= upTo; notes = notes[1:] {
			if code := taskfile.SetupOf(notes[0]); code != "" {
				rows = append(rows, screen.Row{Cells: []string{strconv.Itoa(notes[0].Line), "set-up", "", code}})
			}
		}
	}
	for i, t := range r.tasks {
		addSetUp(t.Line)
		if t.ID < 0 {
			rows = append(rows, screen.Row{Cells: []string{strconv.Itoa(t.Line), "wait", "", ""}})
			continue
		}
		status, kind := statuses[0], "task"
		statuses = statuses[1:]
		if status.State == dispatch.Invalid {
			kind = "invalid"
		}
		gpus := strconv.Itoa(status.WantGPUs)
		if t.MaxGPUs > 0 {
			gpus += "-" + strconv.Itoa(t.MaxGPUs)
		}
		options := describeOptions(t.Options)
		rows = append(rows, screen.Row{
			Cells: []string{strconv.Itoa(t.Line), kind, gpus, t.Command}, Colour: screen.ColourOf(status.State), Remark: options,
			Known: i > 0 && r.tasks[i-1].Line == t.Line && rows[len(rows)-1].Remark == options,
		})
	}
	addSetUp(math.MaxInt)
	return stdout().Table([]string{"LINE", "READ AS", "GPUS", "COMMAND"}, rows) + fmt.Sprintf("%s, %d invalid\n", text.Count(len(r.statuses), "task"), r.invalid)
}

func describeOptions(o *queue.Options) string {
	var words []string
	add := func(set bool, key, value string) {
		if set {
			words = append(words, key+"="+value)
		}
	}
	add(o.Name != "", "name", o.Name)
	add(o.VRAM > 0 || o.AutoVRAM, "vram", (*task.Options)(o).Typed("vram"))
	add(o.NoShare, "share", "no")
	add(len(o.Devices) > 0, "device", strings.Join(o.Devices, ","))
	add(len(o.After) > 0, "after", strings.Join(o.After, ","))
	add(len(o.AfterAny) > 0, "after-any", strings.Join(o.AfterAny, ","))
	add(o.Key != "", "key", o.Key)
	add(o.Priority != 0, "priority", strconv.Itoa(o.Priority))
	add(o.Time > 0, "time", text.Limit(o.Time))
	add(o.Retries > 0, "retries", strconv.Itoa(o.Retries))
	add(o.Dir != "", "dir", o.Dir)
	add(o.Log != "", "log", o.Log)
	add(o.NoMask, "mask", "no")
	for _, key := range []string{"preemptible", "signal", "hold", "begin", "stall", "snapshot"} {
		value := (*task.Options)(o).Typed(key)
		add(value != "", key, value)
	}
	add(len(o.Sbatch) > 0, "sbatch", strconv.Quote(strings.Join(o.Sbatch, " ")))
	add(o.GroupLimit > 0, "at-once", strconv.Itoa(o.GroupLimit))
	for _, variable := range o.Env {
		add(true, "env", text.Clip(variable, 40))
	}
	return strings.Join(words, " ")
}
