package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gpuqueue/dispatch"
	"gpuqueue/internal/shell"
	"gpuqueue/queue"
)

func defaultFile() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w, so there is no default task file; name one with --file", err)
	}
	return filepath.Join(home, "task_queue.txt"), nil
}

// registry is where runners note their files; "" if the user has no home.
func registry() string {
	state := os.Getenv("XDG_STATE_HOME")
	if home, err := os.UserHomeDir(); state == "" && err == nil {
		state = filepath.Join(home, ".local", "state")
	} else if state == "" {
		return ""
	}
	return filepath.Join(state, "gpuqueue", "running")
}

// queueFile is the file that a command is about: the one named, else the one being run, else the default.
func (s *settings) queueFile() (string, error) {
	if s.File != "" {
		return s.File, nil
	}
	running := dispatch.RunningFiles(registry())
	if len(running) == 1 {
		return running[0], nil
	}
	file, err := defaultFile()
	if len(running) > 1 && err == nil {
		tell("you run %d queues (%s); without --file this is about %s", len(running), strings.Join(running, ", "), file)
	}
	return file, err
}

// client speaks for the command's queue, which need not exist.
func (s *settings) client() (dispatch.Client, error) {
	file, err := s.queueFile()
	return dispatch.Client{File: file, NewCluster: s.newCluster(func(message string) { tell("%s", message) })}, err
}

// existingClient is client for a command that has nothing to do without a task file or its history.
func (s *settings) existingClient() (dispatch.Client, error) {
	client, err := s.client()
	if err != nil {
		return client, err
	}
	at, err := queue.Locate(client.File)
	if err == nil && absent(at.Path) && absent(at.State) {
		err = missingFile(client.File)
	}
	return client, err
}

func absent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

// A missingFile is the error for a task file that does not exist.
type missingFile string

func (f missingFile) Error() string {
	return fmt.Sprintf("%s does not exist; name your task file with --file, or queue a first task with `gpuqueue add`", string(f))
}

// runnerCommand is what to type to run a file.
func runnerCommand(file string) string {
	if usual, _ := defaultFile(); file == usual {
		return "gpuqueue"
	}
	return "gpuqueue --file " + shell.Word(file)
}

// tellIfIdle speaks up if what was just queued is not going to start.
func tellIfIdle(status dispatch.Status) {
	tellIfNothingStarts(status.File, status.Runner != "", status.Paused)
}

func tellIfNothingStarts(file string, runnerIsUp bool, paused string) {
	if paused != "" {
		tell("nothing starts for now: %s", paused)
	} else if !runnerIsUp {
		tell("no runner is up; tasks start once you run `%s`", runnerCommand(file))
	}
}
