package taskfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// listFiles returns what a pattern matches in the task's directory, or matched when it was first read.
// No match is not recorded, so the entry gets another chance when the file is read again.
func (f *yamlFile) listFiles(c *Chunk, pattern, dir string) (names []string, err error) {
	key := fmt.Sprintf("glob %q in %q", pattern, dir)
	value := f.recalled(key)
	for line := range strings.Lines(value) {
		if name, err := strconv.Unquote(strings.TrimSpace(line)); err == nil {
			names = append(names, name)
		}
	}
	if counted := f.tally.globs[key]; names == nil && counted != nil {
		return counted, nil
	}
	if names == nil {
		dir, err = task.ResolvePath(f.Dir, dir)
		if err != nil {
			return nil, err
		}
		place, _ := task.ResolvePath(dir, pattern) // only a pattern that starts with ~NAME can fail
		names, err = aside.Do(place, func() ([]string, error) { return globFiles(pattern, dir) })
		if err != nil {
			return nil, err
		}
		if f.tally.globs != nil {
			f.tally.globs[key] = names
		}
		var lines []byte
		for _, name := range names {
			lines = append(strconv.AppendQuote(lines, name), '\n') // a name need not be UTF-8
		}
		value = string(lines)
	}
	c.Facts = append(c.Facts, Fact{Key: key, Value: value, FromDisk: true})
	return names, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// globFiles matches as the shell does in dir: sorted, relative if the pattern is, and without hidden files.
func globFiles(pattern, dir string) ([]string, error) {
	if strings.Contains(pattern, "**") {
		return nil, errors.New("a glob cannot hold **; write one */ for each level")
	}
	full, relative := strings.ReplaceAll(pattern, "[!", "[^"), false
	if rest, ok := strings.CutPrefix(full, "~/"); ok {
		home, err := text.ExpandTilde("~")
		if err != nil {
			return nil, err
		}
		full = filepath.Join(globEscaper.Replace(home), rest)
	} else if !filepath.IsAbs(full) {
		relative = true
		full = filepath.Join(globEscaper.Replace(dir), full)
	}
	matches, err := filepath.Glob(filepath.Clean(full))
	if err != nil {
		return nil, fmt.Errorf("%q is not a valid glob; check its [ ] and \\", clip(pattern))
	}
	parts, slash := strings.Split(filepath.Clean(full), "/"), pattern[len(strings.TrimRight(pattern, "/")):]
	var names []string
	for _, name := range matches {
		hidden := false
		for i, part := range strings.Split(name, "/") {
			hidden = hidden || strings.HasPrefix(part, ".") && i < len(parts) && !strings.HasPrefix(parts[i], ".")
		}
		if slash != "" {
			_, err = os.Stat(name + slash) // only a directory will do
		}
		if hidden || err != nil {
			continue
		}
		if relative {
			name, _ = filepath.Rel(dir, name) // both are absolute
			if strings.HasPrefix(pattern, "./") {
				name = "./" + name
			}
		}
		names = append(names, name+slash)
	}
	if names == nil {
		return nil, fmt.Errorf("no file matches %q in %s; mend the pattern, or set dir", clip(pattern), dir)
	}
	return names, nil
}
