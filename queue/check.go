package queue

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"gpuqueue/internal/taskfile"
)

// Check reads a file as a new queue would, and changes nothing. The tasks are
// numbered from 1; a `wait` line is among them, with a negative ID.
func Check(path string, config Config) ([]*Task, []Note, error) {
	text, err := readText(path)
	if err != nil {
		return nil, nil, err
	}
	f, err := Open(Location{Path: path, given: path}, noRecords{}, config)
	if err != nil {
		return nil, nil, err
	}
	s := f.head.unstamp(text)
	if err := scriptRefusal(path, s.text); err != nil && !config.Split {
		return nil, nil, err
	}
	if err := f.readSave(s); err != nil {
		return nil, nil, placed(path, err)
	}
	f.splice(0, s.entries, 0)
	return f.Waiting(), f.change.Notes, nil
}

type noRecords struct{}

func (noRecords) Scan(string, string, func(string, []byte) error) error { return nil }

// Add appends a task to a file in one write, as `>>` would, and returns its
// Command. args reach the command as they are; options are keys and values.
func Add(path string, args []string, options [][2]string) (string, error) {
	format := taskfile.FormatText
	if isYAML(path) {
		format = taskfile.FormatYAML
	}
	entry, err := format(args, options)
	if err != nil {
		return "", err
	}
	entry = terminated(entry)
	text, err := readText(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	if err := scriptRefusal(path, text); err != nil {
		return "", refuse("%s is a script, which gpuqueue does not change; add the task to another file", path)
	}
	// The entry must read as a task of its own where it will stand.
	chunks, err := parserFor(isYAML(path))(text+entry, taskfile.Config{Dir: "."})
	if err != nil {
		return "", placed(path, err)
	}
	last := chunks[len(chunks)-1]
	if strings.TrimSpace(last.Text) != strings.TrimSpace(entry) || len(last.Tasks) == 0 {
		return "", fmt.Errorf("%s ends in something unfinished, which would swallow the new task; `gpuqueue check` shows it", path)
	}
	t := last.Tasks[len(last.Tasks)-1]
	if t.Problem != "" {
		return "", errors.New(t.Problem)
	}
	return t.Command, appendTo(path, entry)
}

// appendTo creates the file if need be, and adds text on a line of its own.
func appendTo(path, text string) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	last := []byte{'\n'}
	if end, err := file.Seek(0, io.SeekEnd); err == nil && end > 0 {
		_, _ = file.ReadAt(last, end-1) // if it cannot be read, the write will fail too
	}
	if text != "" {
		if last[0] != '\n' {
			text = "\n" + text
		}
		_, err = file.WriteString(text)
	}
	return errors.Join(err, file.Close())
}
