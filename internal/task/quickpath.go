package task

import (
	"maps"
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/launcher"
	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
)

// IsOrdinary reports whether code has a shape that needs no closer look: a
// program of which this package knows nothing, with plain or simply quoted
// arguments. Most lines do, and this test costs a small part of a parse.
//
// Whatever it lets through must be a valid task, no set-up, in which Inspect finds
// nothing. It names programs only through the tables that Inspect itself uses,
// and a property test holds the two equal.
func IsOrdinary(code string, known *shell.Scope) bool {
	var room [32]string
	words, ok := shell.SimpleWords(room[:0], code)
	if !ok || !isOrdinaryProgram(words[0]) || !strings.HasPrefix(code, words[0]) || known.Function(words[0]) != nil {
		return false
	}
	if len(words) > 1 && words[1] == "=" { // an assignment with spaces
		return false
	}
	for _, word := range words[1:] {
		if launcher.Knows(path.Base(word)) { // as in python -m torch.distributed.run
			return false
		}
	}
	return !launcher.MayNameDevice(code)
}

// knownPrograms are all those that set-up, a warning or the search for pins treats specially.
var knownPrograms = func() map[string]bool {
	all := shell.WordSet("docker-compose podman-compose mkdir sleep pkill killall timeout")
	for _, table := range []map[string]bool{
		setup.OtherBuiltins, setup.Commands, setup.CondaCommands, setup.ByRequest,
		launcher.Wrappers, launcher.Shells, launcher.Remote, takesAssignments, runsArguments,
	} {
		maps.Copy(all, table)
	}
	return all
}()

func isOrdinaryProgram(name string) bool {
	if !shell.NeedsNoQuotes(name) || name[0] == '-' || name[0] == '%' || strings.Contains(name, "=") {
		return false
	}
	return !syntax.IsKeyword(name) && !knownPrograms[path.Base(name)] && !launcher.Knows(path.Base(name))
}
