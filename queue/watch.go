package queue

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

// Watch signals on the returned channel whenever the file may have changed,
// until done is closed. Where the kernel gives no events it polls.
func (at Location) Watch(done <-chan struct{}) <-chan struct{} {
	changed := make(chan struct{}, 1)
	// Events can fail to come, for one if the directory is replaced. A rare look costs nothing.
	period := time.Minute
	var events <-chan fsnotify.Event
	var overflows <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		events = watcher.Events
		overflows = watcher.Errors
		err = errors.Join(watcher.Add(filepath.Dir(at.Path)), watcher.Add(filepath.Dir(at.given)))
		_ = watcher.Add(at.Path) // a file that is mounted by itself sends no events to this directory
	}
	if err != nil {
		period = pollNetwork
	}
	go func() {
		if watcher != nil {
			defer watcher.Close()
		}
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			case <-overflows:
			case event := <-events:
				if name := filepath.Base(event.Name); name != filepath.Base(at.Path) && name != filepath.Base(at.given) {
					continue
				}
			}
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}()
	return changed
}
