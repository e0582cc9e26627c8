package document

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// maxEntryBytes is the size beyond which an invalid entry is too large even to keep track of.
const maxEntryBytes = 16 << 20

// A parser turns text into entries whose marks have no ids yet.
type parser struct {
	parse   taskfile.Parser
	yaml    bool
	dir     string
	cluster bool
	guest   bool
}

// ParserFor returns the parser for YAML or for text.
func ParserFor(yaml bool) taskfile.Parser {
	if yaml {
		return taskfile.ParseYAML
	}
	return taskfile.ParseText
}

// read parses text, whose first line has the given number, reusing the facts of earlier marks.
// Others is as in taskfile.Config, and held is the document's entries as they stand.
func (p parser) read(text string, line, others int, held []*entry, earlier ...[]mark) ([]*entry, error) {
	chunks, err := p.parse(text, taskfile.Config{Dir: p.dir, Cluster: p.cluster, Others: others, Recall: recaller(earlier...), Knows: knower(earlier)})
	if err != nil {
		if syntax := (*taskfile.SyntaxError)(nil); errors.As(err, &syntax) {
			syntax.Line += line - 1
		}
		return nil, err
	}
	if p.guest {
		markStoredFacts(chunks, earlier)
	}
	offset := 0
	for _, c := range chunks {
		if c.Kind == taskfile.TaskChunk && len(c.Text) > maxEntryBytes {
			return nil, &taskfile.SyntaxError{Line: line + strings.Count(text[:offset], "\n"), Cause: fmt.Sprintf("this entry has %d MiB, far beyond the limit of 1 MiB for a task; take it out, and put its data in a file", len(c.Text)>>20)}
		}
		offset += len(c.Text)
	}
	entries := newEntries(chunks, 1)
	standIn(entries, held, earlier)
	for _, e := range entries {
		e.moveTo(int(e.line) + line - 1)
	}
	return entries, nil
}

// reread is read for text whose lines may have been read before.
//
// A batch script on a mount that hangs makes its line one invalid task. But if
// the script has an array, the line may be an edited form of several tasks, and some
// may have started. They would be forgotten, and run again once the script answers.
// So reread waits for the script, unless the line's tasks are known: see standIn.
func (p parser) reread(text string, others int, held []*entry, earlier ...[]mark) ([]*entry, error) {
	for {
		entries, err := p.read(text, 1, others, held, earlier...)
		if err != nil {
			return nil, err
		}
		t := firstUnread(entries, earlier)
		if t == nil {
			return entries, nil
		}
		for !t.Mended() {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// firstUnread returns a task whose script has not answered and that no earlier mark stands for, or nil.
func firstUnread(entries []*entry, earlier [][]mark) *task.Task {
	for _, e := range entries {
		for i, t := range e.Tasks {
			holds := func(marks []mark) bool {
				return slices.ContainsFunc(marks, func(m mark) bool { return m.entryHash == e.marks[i].entryHash })
			}
			if t.Mended != nil && t.Unread() && !slices.ContainsFunc(earlier, holds) {
				return t
			}
		}
	}
	return nil
}

// recaller hands a parser the facts of earlier marks, each once and in order. A fact
// is what an entry drew or found on disk, such as a glob's files, and must not
// change when the entry is parsed again.
func recaller(lists ...[]mark) func(string) (string, bool) {
	values := map[string][]string{}
	for _, marks := range lists {
		for i := range marks {
			if notes := marks[i].notes; notes != nil {
				for _, f := range notes.facts {
					values[f.Key] = append(values[f.Key], f.Value)
				}
			}
		}
	}
	return func(key string) (string, bool) {
		if len(values[key]) == 0 {
			return "", false
		}
		value := values[key][0]
		values[key] = values[key][1:]
		return value, true
	}
}

// markStoredFacts clears FromDisk on the facts that came from the store. A guest
// stores no fact that it found on disk itself, but must write these back.
func markStoredFacts(chunks []*taskfile.Chunk, earlier [][]mark) {
	stored := map[taskfile.Fact]bool{}
	for _, marks := range earlier {
		for i := range marks {
			if notes := marks[i].notes; notes != nil {
				for _, f := range notes.facts {
					stored[f] = true
				}
			}
		}
	}
	for _, c := range chunks {
		for i, f := range c.Facts {
			f.FromDisk = false
			if stored[f] {
				c.Facts[i] = f
			}
		}
	}
}
