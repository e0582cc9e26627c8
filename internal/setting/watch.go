package setting

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// restAfterEvent lets an editor finish its save.
	restAfterEvent = 200 * time.Millisecond
	// lookEvery is for a save on another host, of which no event tells.
	lookEvery = time.Minute
)

// userFile returns the path of the user's config file, or "" if they have no home.
func userFile() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "gpuqueue", "config.yaml")
}

// Watch reads the config files, and from then on calls changed whenever the content of one has changed, until ctx ends.
func Watch(ctx context.Context, machineFile string, changed func(path string)) {
	w := &watch{content: map[string]string{}, changed: changed}
	w.events, _ = fsnotify.NewWatcher() // without one, changes are found later
	for _, path := range []string{userFile(), machineFile} {
		if path != "" {
			w.content[path] = w.read(path)
		}
	}
	go w.run(ctx)
}

type watch struct {
	events  *fsnotify.Watcher // may be nil
	content map[string]string // by path; "" for a file that is not there
	watched []string          // the paths, and where their links lead
	changed func(path string)
}

// read returns a file's content, and has events tell of its next change.
func (w *watch) read(path string) string {
	w.follow(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		w.follow(target)
	}
	data, _ := os.ReadFile(path) // the next runner says what is wrong with it
	return string(data)
}

// follow watches the nearest folder above a file that exists.
func (w *watch) follow(path string) {
	if w.events == nil {
		return
	}
	if !slices.Contains(w.watched, path) {
		w.watched = append(w.watched, path)
	}
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if w.events.Add(dir) == nil {
			return
		}
	}
}

func (w *watch) run(ctx context.Context) {
	var events <-chan fsnotify.Event
	var faults <-chan error
	if w.events != nil {
		defer w.events.Close()
		events = w.events.Events
		faults = w.events.Errors
	}
	timer := time.NewTimer(lookEvery)
	defer timer.Stop()

	for {
		select {
		case <-ctx.Done():
			return
		case <-faults: // an event was lost, which the timer makes up for
		case event := <-events:
			if slices.ContainsFunc(w.watched, func(path string) bool { return strings.HasPrefix(path, event.Name) }) {
				timer.Reset(restAfterEvent)
			}
		case <-timer.C:
			w.look()
			timer.Reset(lookEvery)
		}
	}
}

func (w *watch) look() {
	for path, old := range w.content {
		w.content[path] = w.read(path)
		if w.content[path] != old {
			w.changed(path)
		}
	}
}
