package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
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
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				s.File = args[0]
			}
			if s.File, err = s.queueFile(); err != nil {
				return err
			}
			return s.check(asJSON, true)
		},
	}, fileFlags, readingFlags, []string{"max-per-user"})
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

// check reports a file's faults on stderr and, if asked, lists its tasks on stdout.
func (s *settings) check(asJSON, list bool) error {
	dir, _ := os.Getwd() // without one, relative paths are reported as missing
	tasks, notes, err := queue.Check(s.File, queue.Config{Dir: dir, Split: s.Split, Cluster: s.backend == "slurm"})
	if errors.As(err, new(*queue.Refusal)) || errors.As(err, new(*os.PathError)) {
		return err
	} else if err != nil {
		return failf("%v", err)
	}
	statuses := dispatch.Preview(tasks, s.DefaultGPUs, s.Limits, dir)
	said, invalid := map[string]bool{}, 0
	warn := func(line int, warning string) {
		if !said[warning] {
			said[warning] = true
			tell("%s:%d: warning: %s", s.File, line, warning)
		}
	}
	for _, n := range notes {
		if n.Warning {
			warn(n.Line, n.Text)
		}
	}
	for _, t := range statuses {
		for _, warning := range t.Warnings {
			warn(t.Line, warning)
		}
		if t.State == dispatch.Invalid {
			invalid++
			tell("%s:%d: %s", s.File, t.Line, t.Reason)
		}
	}
	if asJSON {
		err = printJSON(taskList{statuses})
	} else if list {
		printReading(tasks, statuses, notes)
		fmt.Printf("%s, %d invalid\n", text.Count(len(statuses), "task"), invalid)
	}
	if err == nil && invalid > 0 {
		return exit{status: 1}
	}
	return err
}

func printReading(tasks []*queue.Task, statuses []dispatch.TaskStatus, notes []queue.Note) {
	var rows []row
	for _, t := range tasks {
		for ; len(notes) > 0 && notes[0].Line <= t.Line; notes = notes[1:] {
			if _, code, ok := strings.Cut(notes[0].Text, ": "); ok && !notes[0].Warning {
				rows = append(rows, row{cells: []string{strconv.Itoa(notes[0].Line), "set-up", "", code}})
			}
		}
		if t.ID < 0 {
			rows = append(rows, row{cells: []string{strconv.Itoa(t.Line), "wait", "", ""}})
			continue
		}
		status, kind := statuses[0], "task"
		if statuses = statuses[1:]; status.State == dispatch.Invalid {
			kind = "invalid"
		}
		gpus := strconv.Itoa(status.WantGPUs)
		if t.MaxGPUs > 0 {
			gpus += "-" + strconv.Itoa(t.MaxGPUs)
		}
		rows = append(rows, row{cells: []string{strconv.Itoa(t.Line), kind, gpus, t.Command}, colour: stateColours[status.State], remark: describeOptions(t.Options)})
	}
	if len(rows) > 0 {
		printTable([]string{"LINE", "READ AS", "GPUS", "COMMAND"}, rows)
	}
}

func describeOptions(o *queue.Options) string {
	var words []string
	add := func(set bool, key, value string) {
		if set {
			words = append(words, key+"="+value)
		}
	}
	add(o.Name != "", "name", o.Name)
	add(o.VRAM > 0, "vram", text.Size(o.VRAM))
	add(o.NoShare, "share", "no")
	add(len(o.Devices) > 0, "device", strings.Join(o.Devices, ","))
	add(len(o.After) > 0, "after", strings.Join(o.After, ","))
	add(o.Priority != 0, "priority", strconv.Itoa(o.Priority))
	add(o.Time > 0, "time", text.Duration(o.Time))
	add(o.Retries > 0, "retries", strconv.Itoa(o.Retries))
	add(o.Dir != "", "dir", o.Dir)
	add(o.Log != "", "log", o.Log)
	add(o.NoMask, "mask", "no")
	add(len(o.Sbatch) > 0, "sbatch", strconv.Quote(strings.Join(o.Sbatch, " ")))
	add(o.GroupLimit > 0, "at-once", strconv.Itoa(o.GroupLimit))
	for _, variable := range o.Env {
		add(true, "env", text.Clip(variable, 40))
	}
	return strings.Join(words, " ")
}
