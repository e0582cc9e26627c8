package taskfile

import (
	"errors"
	"slices"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
)

// ReadCommand returns the tasks that a Request's entry in a text file would give, without a file.
func ReadCommand(args []string, options [][2]string, config Config) ([]*task.Task, error) {
	entry, err := textEntryOf(args, options)
	if err != nil {
		return nil, err
	}
	return readTextEntry(entry, config)
}

// textEntryOf returns the lines, usually one, that queue args as one task in a text file.
func textEntryOf(args []string, options [][2]string) (string, error) {
	command, err := task.CommandOf(args)
	if err != nil {
		return "", err
	}
	// Of an option given twice the last counts, as with any flag.
	words := []string{"#gq"}
	for i, option := range options {
		key := strings.ToLower(option[0])
		if err := task.NewOptions().Set(key, option[1]); err != nil {
			return "", err
		}
		if task.ListOptions[key] || !slices.ContainsFunc(options[i+1:], func(later [2]string) bool { return strings.EqualFold(later[0], key) }) {
			words = append(words, key+"="+shell.Word(option[1]))
		}
	}
	directive := strings.Join(append(words, "setup=no"), " ")
	switch x := shell.Scan(command + "\n"); {
	case !strings.Contains(command, "\n") && x.CodeEnd == len(command):
		return command + " " + directive + "\n", nil
	case x.Size > len(command):
		return directive + "\n" + command + "\n", nil
	default: // several statements, which would be several tasks
		return directive + "\n{\n" + command + "\n}\n", nil
	}
}

func readTextEntry(entry string, config Config) ([]*task.Task, error) {
	chunks, err := ParseText(entry, config)
	switch {
	case err != nil:
		return nil, err
	case len(chunks) != 1 || chunks[0].Kind != TaskChunk:
		return nil, errNotOneTask
	case chunks[0].Tasks[0].Problem != "":
		return nil, errors.New(chunks[0].Tasks[0].Problem)
	}
	return chunks[0].Tasks, nil
}
