// Package foreground reads the command of `gpuqueue run`, and writes what bash runs for it.
// A command must mean the same here as when `gpuqueue add` has queued it.
package foreground

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
	"gpuqueue/internal/text"
)

// A CannotRun is a program that is missing, or may not be run.
type CannotRun struct {
	Status  int // with which a shell would end
	Message string
}

func (e CannotRun) Error() string { return e.Message }

// A Command is that of `run`, read as `add` would queue it.
type Command struct {
	args    []string
	options [][2]string
	Task    *task.Task
}

// Read takes the arguments and the options as typed. It also finds the mistakes that would else show after a long wait.
func Read(args []string, options [][2]string) (*Command, error) {
	c := &Command{args: args, options: options}
	if _, err := exec.LookPath(args[0]); err == nil && len(args) == 1 {
		c.args = []string{shell.Word(args[0])} // a program, whatever its name would mean to bash
	}
	var err error
	c.Task, err = c.read(c.args)
	if err != nil {
		return nil, err
	}
	if c.Task.Snapshot {
		return nil, errors.New("run takes no snapshot, and runs the live code; leave snapshot out, or queue the command with `gpuqueue add --snapshot yes`")
	}
	dir, err := task.ResolvePath(".", c.Task.Dir)
	if err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("--dir: %s is not a directory", c.Task.Dir)
	}
	// A shell command may have an answer to a missing program, as in `a || b`.
	if len(args) > 1 || !strings.ContainsAny(args[0], " \t\n|&;<>$") {
		if err := c.findProgram(dir); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Command) read(args []string) (*task.Task, error) {
	tasks, err := taskfile.ReadCommand(args, c.options, taskfile.Config{Dir: "."})
	if err != nil {
		return nil, err
	}
	if len(tasks) > 1 {
		return nil, fmt.Errorf("the command makes %d tasks; queue it with `gpuqueue add`", len(tasks))
	}
	tasks[0].ID = int64(os.Getpid())
	return tasks[0], nil
}

// findProgram fails as a shell would: with 127 for a program that is missing, and 126 for one that cannot run.
func (c *Command) findProgram(dir string) error {
	if task.Missing(c.Task, ".") == "" {
		return nil
	}
	name := task.FirstProgram(c.Task)
	if strings.Contains(name, "/") {
		path, _ := task.ResolvePath(dir, name) // it fails only for ~, which FirstProgram leaves out
		if _, err := exec.LookPath(path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return CannotRun{126, fmt.Sprintf("%s: %v", name, errors.Unwrap(err))}
		}
	}
	return CannotRun{127, name + ": command not found"}
}

// Prepare returns what runs on the GPUs granted. The arguments have passed through the
// user's shell already, so {gpu} counts anywhere in them, and not only outside quotes.
func (c *Command) Prepare(gpus []int) (task.Program, error) {
	args := slices.Clone(c.args)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "{gpu}", text.Ints(gpus))
	}
	t, err := c.read(args)
	if err != nil {
		return task.Program{}, err
	}
	return task.Prepare(t, task.Launch{Dir: ".", GPUs: gpus})
}

// BashArgv returns the arguments with which bash runs a script and leaves standard input to it.
// Linux takes at most 128 KiB in one argument, so a longer script goes in parts, which bash joins.
func BashArgv(script string) []string {
	const most = 100 << 10
	if len(script) <= most {
		return []string{"bash", "-c", script}
	}
	argv := []string{"bash", "-c", `printf -v __gq_script %s "$@"; set --; eval "$__gq_script"`, "bash"}
	for part := range slices.Chunk([]byte(script), most) {
		argv = append(argv, string(part))
	}
	return argv
}
