package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// findDirect returns the program that bash would run for name under env, or ""
// if bash might do anything else. Starting bash takes a third of a handoff.
func findDirect(name string, env []string) string {
	search := ""
	for _, v := range env {
		key, value, _ := strings.Cut(v, "=")
		switch {
		case slices.Contains([]string{"BASH_ENV", "SHELLOPTS", "BASHOPTS", "EXECIGNORE"}, key),
			key == "BASH_FUNC_"+name+"%%", key == "BASH_FUNC_"+name+"()":
			return ""
		case key == "PATH":
			search = value
		}
	}
	if strings.Contains(name, "/") {
		return name
	}
	for dir := range strings.SplitSeq(search, ":") {
		if !filepath.IsAbs(dir) {
			break
		}
		path := dir + "/" + name
		if info, err := os.Stat(path); err == nil && !info.IsDir() && unix.Access(path, unix.X_OK) == nil {
			return path
		}
	}
	return ""
}
