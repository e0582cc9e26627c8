package control

import (
	"os"
	"path/filepath"
)

// Enrol links a runner's file into the registry, so that commands find it without --file.
func Enrol(q Queue, registry string) (undo func()) {
	link := filepath.Join(registry, q.Tag())
	if registry == "" || os.MkdirAll(registry, 0o700) != nil {
		return func() {}
	}
	_ = os.Symlink(q.Path, link) // it may be left from a crash; without it, commands need --file
	return func() { os.Remove(link) }
}

// RunningFiles returns the task files in a registry that have a runner now.
func RunningFiles(registry string) []string {
	links, _ := os.ReadDir(registry) // none if no runner has ever been up
	var files []string
	for _, link := range links {
		path, _ := os.Readlink(filepath.Join(registry, link.Name()))
		at, err := Locate(path)
		if err != nil {
			continue
		}
		if _, up := at.Runner(); up {
			files = append(files, path)
		}
	}
	return files
}
