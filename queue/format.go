package queue

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shellCommand returns bash that runs args as they are. A single argument is
// bash already, as in `gpuqueue add "a | b"`, and must be complete.
func shellCommand(args []string) (string, error) {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return "", errors.New("an argument holds a NUL byte; remove it")
	}
	var command string
	if len(args) == 1 {
		command = trimCommand(args[0])
	} else {
		words := make([]string, len(args))
		leading := true // NAME=value words before the program stay assignments, as with env
		for i, arg := range args {
			name, value, assigns := strings.Cut(arg, "=")
			switch words[i] = quoteWord(arg); {
			case leading && assigns && syntax.ValidName(name):
				words[i] = name + "=" + quoteWord(value)
				continue
			case leading && syntax.IsKeyword(arg) && arg != "time" && words[i] == arg:
				words[i] = "'" + arg + "'"
			}
			leading = false
		}
		command = strings.Join(words, " ")
	}
	if _, problem := checkCommand(command); problem != "" {
		return "", errors.New(problem)
	}
	return command, nil
}

// formatText returns the lines, usually one, that queue args as one task in a text file.
// None of the file's set-up applies to it. Each option is a key and a value for Options.Set.
func formatText(args []string, options [][2]string) (string, error) {
	command, err := shellCommand(args)
	if err != nil {
		return "", err
	}
	// Of an option given twice the last counts, as with any flag.
	words := []string{"#gq"}
	for i, option := range options {
		key := strings.ToLower(option[0])
		if err := NewOptions().Set(key, option[1]); err != nil {
			return "", err
		}
		if listOptions[key] || !slices.ContainsFunc(options[i+1:], func(later [2]string) bool { return strings.EqualFold(later[0], key) }) {
			words = append(words, key+"="+quoteWord(option[1]))
		}
	}
	directive := strings.Join(append(words, "setup=no"), " ")
	var entry string
	switch x := scanStatement(command + "\n"); {
	case !strings.Contains(command, "\n") && x.codeEnd == len(command):
		entry = command + " " + directive + "\n"
	case x.size > len(command):
		entry = directive + "\n" + command + "\n"
	default: // several statements, which would be several tasks
		entry = directive + "\n{\n" + command + "\n}\n"
	}
	// Read it back, so that the user hears of a fault now. On a cluster more is allowed, and the runner will judge.
	chunks, err := parseText(entry, &reader{cluster: true})
	switch {
	case err != nil:
		return "", err
	case len(chunks) != 1 || chunks[0].kind != taskChunk:
		return "", errors.New("the command does not read as one task; put it in a script and queue that")
	case chunks[0].tasks[0].Problem != "":
		return "", errors.New(chunks[0].tasks[0].Problem)
	}
	return entry, nil
}
