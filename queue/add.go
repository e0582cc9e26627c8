package queue

import (
	"gpuqueue/internal/appender"
	"gpuqueue/internal/taskfile"
)

// Add appends a task to a file in one write, as `>>` would, and returns its
// Command. args reach the command as they are; options are keys and values.
func Add(path string, args []string, options [][2]string) (string, error) {
	entry, err := taskfile.NewEntry(path, args, options)
	if err != nil {
		return "", err
	}
	if err := appender.Check(path, entry); err != nil {
		return "", asRefusal(err)
	}
	return entry.Command(), appender.Append(path, entry.Text)
}
