package taskfile

import (
	"path/filepath"
	"strings"
)

// IsYAML tells by its name whether a task file is YAML or text.
func IsYAML(path string) bool {
	ext := strings.ToLower(filepath.Ext(path))
	return ext == ".yaml" || ext == ".yml"
}

// An Entry is one task, written out for the end of a file.
type Entry struct {
	Text    string // whole lines
	Command string // as the task will show it
}

// NewEntry writes a task for the file at path, which it does not open. args reach
// the command as they are; each option is a key and a value for Options.Set.
func NewEntry(path string, args []string, options [][2]string) (Entry, error) {
	format, parse := FormatText, ParseText
	if IsYAML(path) {
		format = FormatYAML
		parse = ParseYAML
	}
	text, err := format(args, options)
	if err != nil {
		return Entry{}, err
	}

	entry := Entry{Text: strings.TrimSuffix(text, "\n") + "\n"}
	chunks, err := parse(entry.Text, Config{Dir: "."})
	for _, chunk := range chunks {
		for _, t := range chunk.Tasks {
			entry.Command = t.Command
		}
	}
	return entry, err
}
