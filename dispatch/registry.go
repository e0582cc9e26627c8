package dispatch

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"gpuqueue/internal/control"
)

// tagOf names a queue without telling other users its path.
func tagOf(at control.Queue) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(at.Path))) }

// enrol links a runner's file into the registry, so that commands find it without --file.
func enrol(registry string, at control.Queue) (undo func()) {
	link := filepath.Join(registry, tagOf(at))
	if registry == "" || os.MkdirAll(registry, 0o700) != nil {
		return func() {}
	}
	_ = os.Symlink(at.Path, link) // it may be left from a crash; without it, commands need --file
	return func() { os.Remove(link) }
}

// RunningFiles returns the task files in a registry that have a runner now.
func RunningFiles(registry string) []string {
	links, _ := os.ReadDir(registry) // none if no runner has ever been up
	var files []string
	for _, link := range links {
		path, _ := os.Readlink(filepath.Join(registry, link.Name()))
		at, err := control.Locate(path)
		if err != nil {
			continue
		}
		if _, up := at.Runner(); up {
			files = append(files, path)
		}
	}
	return files
}
