package cli

import (
	"strings"

	"gpuqueue/dispatch"
	"gpuqueue/internal/shell"
)

// commandLine is what to type to run a command on a queue. file is "" if the user named none.
func commandLine(file string, args ...string) string {
	words := []string{"gpuqueue"}
	for _, arg := range args {
		words = append(words, shell.Word(arg))
	}
	if file != "" {
		words = append(words, "--file", shell.Word(file))
	}
	return strings.Join(words, " ")
}

// choosingArgs returns the arguments that choose these tasks.
func choosingArgs(chosen dispatch.Selection) []string {
	args := append([]string{}, chosen.Tasks...)
	if len(chosen.States) > 0 {
		var states []string
		for _, state := range chosen.States {
			states = append(states, string(state))
		}
		args = append(args, "--state", strings.Join(states, ","))
	}
	if chosen.Match != "" {
		args = append(args, "--match", chosen.Match)
	}
	if chosen.Since > 0 {
		args = append(args, "--since", chosen.Since.String())
	}
	return args
}
