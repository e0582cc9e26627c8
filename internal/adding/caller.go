package adding

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/taskfile"
)

// This file is about what a task takes along from the shell that adds it.

// A Caller is that shell.
type Caller struct {
	Dir     string
	Environ []string // NAME=value
}

// alwaysCarried make up the caller's Python environment.
var alwaysCarried = []string{"VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PYTHONPATH", "LD_LIBRARY_PATH", "PATH"}

func (c Caller) value(name string) string {
	for _, variable := range c.Environ {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// Options adds the caller's directory and Python environment to a task's options.
func (c Caller) Options(typed [][2]string) [][2]string {
	dir := c.Dir
	var options, env [][2]string
	for _, option := range typed {
		switch given := option[1]; {
		case option[0] == "env":
			env = append(env, option)
		case option[0] != "dir":
			options = append(options, option)
		case filepath.IsAbs(given) || given[0] == '~':
			dir = given
		default:
			dir = filepath.Join(c.Dir, given)
		}
	}
	options = append(options, [2]string{"dir", dir})
	for _, name := range alwaysCarried {
		if value := c.value(name); value != "" {
			options = append(options, [2]string{"env", name + "=" + value})
		}
	}
	return append(options, env...)
}

// steersTraining matches the variables by which hubs, trackers and frameworks are told where and how to work.
var steersTraining = regexp.MustCompile(`^(HF|HUGGINGFACE|HUGGING_FACE|TRANSFORMERS|TOKENIZERS|ACCELERATE|WANDB|MLFLOW|COMET|NEPTUNE|CLEARML|SWANLAB|` +
	`TORCH|PYTORCH|TF_(CPP|FORCE|GPU|XLA|ENABLE|DETERMINISTIC)|KERAS|JAX|XLA|VLLM|HYDRA|OPENAI|ANTHROPIC)_\w+=.|^(OMP|MKL)_NUM_THREADS=.|^NCCL_(DEBUG|SOCKET|IB|P2P)\w*=.`)

// Dropped returns the caller's variables that steer training, and that some request sets neither as an option nor in its command.
func (c Caller) Dropped(requests []taskfile.Request) (variables []string) {
	for _, variable := range c.Environ {
		name, _, _ := strings.Cut(variable, "=")
		lacksIt := func(r taskfile.Request) bool { return !sets(r, name) }
		if steersTraining.MatchString(variable) && slices.ContainsFunc(requests, lacksIt) {
			variables = append(variables, variable)
		}
	}
	slices.Sort(variables)
	return variables
}

func sets(r taskfile.Request, name string) bool {
	byOption := func(option [2]string) bool { return option[0] == "env" && strings.HasPrefix(option[1], name+"=") }
	byCommand := func(arg string) bool { return strings.Contains(arg, name+"=") }
	return slices.ContainsFunc(r.Options, byOption) || slices.ContainsFunc(r.Args, byCommand)
}

// DroppedNote names variables that a task does not get. It never gives a value.
func DroppedNote(variables []string, runnerKnown bool) string {
	const mostNamed = 6
	var names []string
	for _, variable := range variables[:min(len(variables), mostNamed)] {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	list := strings.Join(names, ", ")
	if rest := len(variables) - len(names); rest > 0 {
		list += fmt.Sprintf(" and %d more", rest)
	}
	unless := ""
	if !runnerKnown {
		unless = ", unless the runner has the same"
	}
	return fmt.Sprintf("the task does not get your %s%s; `--env %s` carries one along", list, unless, names[0])
}

var secretName = regexp.MustCompile(`(?i)(^|_)(TOKEN|KEY|APIKEY|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)`)

// IsSecret reports whether a variable's name suggests that its value is for nobody else.
func IsSecret(name string) bool { return secretName.MatchString(name) }

// KeptPlaceholder returns the first {id} or {gpu} of a command that stands in quotes, and so is not filled in; or "".
func KeptPlaceholder(command string) string {
	if !strings.Contains(command, "{id}") && !strings.Contains(command, "{gpu}") {
		return ""
	}
	for _, slot := range shell.FindBashSlots(command) {
		if (slot.Name == "id" || slot.Name == "gpu") && slot.Quoting != shell.AtWord {
			return command[slot.Start:slot.End]
		}
	}
	return ""
}
