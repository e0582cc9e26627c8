package workcopy

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"gpuqueue/internal/git"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/snapshot"
	"gpuqueue/internal/text"
)

// This file looks at the paths outside the project that a task's text names, since they may lead back into it.

var absolutePath = regexp.MustCompile(`(?:^|[\s"'=:(])(~|"?\$HOME"?|"?\$\{HOME\}"?)?(/[^\s"'=:;,|&<>()$*?]+)`)

// mostPaths bounds the paths that are looked at, and longestScript the bytes that are read of each.
const (
	mostPaths     = 200
	longestScript = 1 << 20
)

// pathsIn returns the literal absolute paths in a script.
func pathsIn(script string) (paths []string) {
	home, _ := os.UserHomeDir() // without one, such paths name nothing
	for _, match := range absolutePath.FindAllStringSubmatch(script, -1) {
		if match[1] != "" {
			match[2] = home + match[2]
		}
		paths = append(paths, filepath.Clean(match[2]))
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	return paths[:min(len(paths), mostPaths)]
}

// namesOfRoot returns the project's names: its own, and those through symlinks with which some paths begin.
func (o Order) namesOfRoot(paths []string) []string {
	names := []string{o.Root, o.Named}
	for _, path := range paths {
		if !snapshot.Within(o.Root, path) {
			names = append(names, git.NameOf(o.Root, path))
		}
	}
	return names
}

// warnOfScripts returns a command that warns of each script among paths that lies outside the project and names its code.
func (o Order) warnOfScripts(paths, spellings []string, isCode func(string) bool) (command string) {
	for _, path := range paths {
		if !snapshot.IsSource(path) || snapshot.Within(o.Root, git.Physical(path)) {
			continue
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || info.Size() > longestScript {
			continue
		}
		content, _ := os.ReadFile(path) // the task will meet the same error
		if len(snapshot.Mentions(string(content), spellings, isCode)) > 0 {
			warning := fmt.Sprintf("gpuqueue: warning: %s names code by its absolute path, which may lead to the live files and not to the snapshot; use $GPUQUEUE_COPY", text.Line(path))
			command += "echo " + shell.Quote(warning) + " >&2; "
		}
	}
	return command
}
