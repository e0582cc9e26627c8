package taskfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// IsYAML tells by its name whether a task file is YAML or text.
func IsYAML(path string) bool {
	ext := strings.ToLower(filepath.Ext(path))
	return ext == ".yaml" || ext == ".yml"
}

// A Request is a task to write out. None of the file's set-up applies to it.
type Request struct {
	Line    int         // of the user's input, for an error; 0 if it has none
	Args    []string    // they reach the command as they are
	Options [][2]string // each a key and a value for Options.Set
}

// A RequestError is a fault in the request from one line.
type RequestError struct {
	Line  int
	Cause error
}

func (e *RequestError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }

func (r Request) fault(cause error) error {
	if r.Line == 0 {
		return cause
	}
	return &RequestError{Line: r.Line, Cause: cause}
}

// An Entry is one request, written out for the end of a file.
type Entry struct {
	Text     string   // whole lines
	Commands []string // as its tasks will show them; several for an sbatch array
	Key      string
}

// Command is that of the entry's last task.
func (e Entry) Command() string { return e.Commands[len(e.Commands)-1] }

// TextOf joins entries.
func TextOf(entries []Entry) string {
	var text strings.Builder
	for _, e := range entries {
		text.WriteString(e.Text)
	}
	return text.String()
}

// NewEntry is NewEntries for one request.
func NewEntry(path string, args []string, options [][2]string) (Entry, error) {
	entries, err := NewEntries(path, []Request{{Args: args, Options: options}})
	if err != nil {
		return Entry{}, err
	}
	return entries[0], nil
}

// NewEntries writes tasks for the file at path, which it does not open.
func NewEntries(path string, requests []Request) ([]Entry, error) {
	format, parse := textEntryOf, ParseText
	if IsYAML(path) {
		format = yamlEntryOf
		parse = ParseYAML
	}

	entries := make([]Entry, len(requests))
	size := 0
	for i, r := range requests {
		text, err := format(r.Args, r.Options)
		if err != nil {
			return nil, r.fault(err)
		}
		entries[i].Text = text
		size += len(text)
		if size > MaxFileBytes {
			return nil, r.fault(fmt.Errorf("with their options, the tasks up to here pass %d MiB, the limit of a task file; add fewer", MaxFileBytes>>20))
		}
	}

	// They are read back, so that the user hears of a fault now.
	chunks, err := parse(TextOf(entries), Config{Dir: "."})
	if err != nil {
		return nil, err
	}
	for i, r := range requests {
		if i >= len(chunks) || chunks[i].Kind != TaskChunk || chunks[i].Text != entries[i].Text {
			return nil, r.fault(errNotOneTask)
		}
		for _, t := range chunks[i].Tasks {
			if t.Problem != "" {
				return nil, r.fault(errors.New(t.Problem))
			}
			entries[i].Commands = append(entries[i].Commands, t.Command)
			entries[i].Key = t.Key
		}
	}
	return entries, nil
}

var errNotOneTask = errors.New("the command does not read as one task; put it in a script and queue that")
