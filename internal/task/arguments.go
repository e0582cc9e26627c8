package task

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

// CommandOf returns bash that runs args as they are. A single argument is
// bash already, as in `gpuqueue add "a | b"`, and must be complete.
func CommandOf(args []string) (string, error) {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return "", errors.New("an argument holds a NUL byte; remove it")
	}
	var command string
	if len(args) == 1 {
		command = TrimCommand(args[0])
	} else {
		words := make([]string, len(args))
		leading := true // NAME=value words before the program stay assignments, as with env
		for i, arg := range args {
			name, value, assigns := strings.Cut(arg, "=")
			words[i] = shell.Word(arg)
			switch {
			case leading && assigns && syntax.ValidName(name):
				words[i] = name + "=" + shell.Word(value)
				continue
			case leading && syntax.IsKeyword(arg) && arg != "time" && words[i] == arg:
				words[i] = "'" + arg + "'"
			}
			leading = false
		}
		command = strings.Join(words, " ")
	}
	if _, problem := CheckCommand(command); problem != "" {
		return "", errors.New(problem)
	}
	return command, nil
}
