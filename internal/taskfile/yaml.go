package taskfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/pitfall"
	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
	"gpuqueue/internal/yamlcut"
)

// A yamlFile is one reading of a YAML task file.
type yamlFile struct {
	Config
	reader   *task.Reader
	text     string
	anchors  anchors
	tally    *tally
	read     int // how far into the text the pieces have been read
	defaults *yamlEntry
	base     *task.Options // shared by the entries that set nothing
	setup    *task.Setup   // that of defaults
}

// ParseYAML is the parser for .yaml and .yml files.
func ParseYAML(text string, config Config) ([]*Chunk, error) {
	if fault := yamlcut.CheckLength(text, MaxTasks-config.Others); fault != nil {
		return nil, syntaxErrorOf(fault)
	}
	return parseWithin(text, config, parseYAML)
}

func syntaxErrorOf(fault *yamlcut.Fault) error {
	if fault.TooMany {
		return pastLimit(fault.Line, tooManyTasks)
	}
	return &SyntaxError{Line: fault.Line, Cause: fault.Cause}
}

func parseYAML(text string, config Config, tally *tally) ([]*Chunk, error) {
	pieces, fault := yamlcut.Cut(text, MaxTasks-config.Others)
	if fault != nil {
		return nil, syntaxErrorOf(fault)
	}
	f := &yamlFile{Config: config, reader: config.reader(tally), tally: tally, text: text, base: task.NewOptions(), anchors: newAnchors()}
	chunks := make([]*Chunk, len(pieces))
	entries := make([]*yamlEntry, len(pieces))
	var last *Chunk
	line := 1
	strayLine := 0
	stray := ""
	for i, p := range pieces {
		c := &Chunk{Text: p.In(text), Rarities: &Rarities{Defines: p.Defines, Uses: p.Uses}}
		if p.Unfinished {
			c.Open = Unfinished
		}
		f.read = p.End
		switch p.Kind {
		case yamlcut.Gap:
		case yamlcut.Frame:
			c.Kind = ContextChunk
			last = c
			if key, _ := yamlcut.Key(p.YAML); key == "tasks" && stray != "" {
				return nil, &SyntaxError{Line: strayLine, Cause: yamlcut.MisplacedKey(stray)} // it was meant for all tasks
			} else if err := f.readFrame(p, c); err != nil {
				return nil, cmp.Or(tally.check(line), error(&SyntaxError{Line: line, Cause: err.Error()}))
			}
			tally.tasks++
		default:
			if key, _ := yamlcut.Key(p.Body.In(text)); p.Kind == yamlcut.Faulty && key != "name" && yamlcut.IsEntryOption(key) {
				strayLine = line
				stray = key
			}
			c.Kind = TaskChunk
			last = c
			entries[i] = f.readEntry(p, c)
			entries[i].line = line
		}
		if err := tally.check(line); err != nil {
			return nil, err
		}
		if e := entries[i]; e != nil && e.matrix == nil {
			c.compact(nil) // only a matrix adds to its chunk later
		}
		chunks[i] = c
		pieces[i] = nil
		line += strings.Count(c.Text, "\n")
	}
	if tally.pass == countingAliases {
		return nil, nil
	}
	for _, e := range entries {
		if e == nil || e.err != nil {
			continue
		}
		tally.grow(f.copiedFromDefaults(e), f.read)
		if err := tally.check(e.line); err != nil {
			return nil, err
		}
	}
	// Tasks are made last because defaults may stand below them.
	var above *Chunk
	for i, e := range entries {
		entries[i] = nil
		if e != nil {
			f.fill(chunks[i], e)
			if err := tally.add(chunks[i], e.line); err != nil {
				return nil, err
			}
		}
		chunks[i].compact(above)
		above = chunks[i]
	}
	warnOfSharedFiles(chunks)
	if last != nil && last.Kind != ContextChunk && last.Open == Closed {
		last.Open = Extensible
	}
	return chunks, nil
}

// readFrame reads the keys around the entries. A fault here would touch every task.
func (f *yamlFile) readFrame(p *yamlcut.Piece, c *Chunk) error {
	if slices.ContainsFunc(p.Comments, func(s yamlcut.Span) bool { return yamlcut.IsDirective(s.In(f.text)) }) {
		return errors.New("#gq belongs to one task; options for all tasks go under defaults")
	}
	if p.YAML == "" {
		return nil
	}
	root, err := f.decode(p.YAML, c)
	if err != nil || root.Kind != yaml.MappingNode {
		return err
	}
	for i := 0; i < len(root.Content); i += 2 {
		key, value := strings.ToLower(root.Content[i].Value), root.Content[i+1]
		switch {
		case key == "defaults":
			err = f.readDefaults(value)
		case key == "tasks" && !isNull(value) && (value.Kind != yaml.SequenceNode || len(value.Content) > 0):
			err = errors.New(`tasks: takes a list; put each task on a line of its own, after "- "`)
		case key != "tasks" && (yamlcut.IsDefaultsTypo(key) || !holdsAnchor(value)):
			err = errors.New(yamlcut.MisplacedKey(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *yamlFile) readDefaults(n *yaml.Node) (err error) {
	if f.defaults != nil {
		return errors.New("defaults: appears twice; join the two")
	}
	e := &yamlEntry{}
	n = unalias(n)
	if n.Kind == yaml.MappingNode {
		err = e.readMapping(n)
	} else if !isNull(n) {
		err = cmp.Or(yamlcut.BadSpacing(n.Value), errors.New("this is no mapping; write options, as in {gpus: 2}"))
	}
	if err == nil && (e.hasRun || e.matrix != nil || e.exclude != nil || e.sample > 0) {
		err = errors.New("run, matrix, exclude and sample belong to an entry; move them there")
	}
	if err == nil {
		f.base, err = applySettings(f.base, e.settings, nil)
	}
	if err == nil {
		f.setup, err = stackSetup(nil, e.setup)
	}
	if err != nil {
		return fmt.Errorf("defaults: %w", err)
	}
	f.defaults = e
	return nil
}

func clip(s string) string { return text.Clip(s, 40) }

// fill gives an entry's chunk its tasks, or the one task that says why it has none.
func (f *yamlFile) fill(c *Chunk, e *yamlEntry) {
	if e.err == nil && e.run == "wait" {
		if len(e.settings)+len(e.setup) == 0 && e.matrix == nil {
			c.Kind = WaitChunk
			return
		}
		e.err = errors.New("wait takes no options; remove them")
	}
	if e.err == nil {
		c.Tasks, e.err = f.tasks(c, e)
	}
	if e.err != nil {
		t := &task.Task{Command: e.run, Options: task.NewOptions(), Problem: e.err.Error(), Mended: aside.Passed(e.err)}
		if t.Command == "" || len(t.Command) > shell.MaxBytes {
			t.Command = text.Clip(strings.TrimSpace(c.Text), 200)
		}
		for _, s := range e.settings {
			if s.key == "name" {
				_ = t.Set(s.key, s.value) // so that after= can say what it waits for
			}
		}
		c.Tasks = []*task.Task{t}
	}
	for _, t := range c.Tasks {
		t.Line = e.line
	}
	first := c.Tasks[0]
	first.Warnings = withWarning(first.Warnings, pitfall.Multirun(first.Command))
	for _, value := range append([]string{first.Dir, first.Log}, first.Env...) {
		if strings.Contains(value, "$") && shellVariable.MatchString(value) {
			first.Warnings = append(first.Warnings, shellVariable.FindString(value)+" stays as it is in dir, log and env; write the value out, or use cd or export under setup")
			break
		}
	}
}

var shellVariable = regexp.MustCompile(`\$(?:[A-Z_]{2,}\w*|\{\w+\})`)

// copiedFromDefaults is about how many bytes an entry costs because what it adds to is copied or read again.
func (f *yamlFile) copiedFromDefaults(e *yamlEntry) (bytes int) {
	d := f.defaults
	if d == nil {
		return 0
	}
	if len(e.settings)+len(e.setup) > 0 {
		bytes += 16 * len(d.settings)
	}
	if len(e.setup) > 0 {
		bytes += d.size()
	}
	if e.matrix != nil {
		bytes += 8 * d.size()
	}
	return bytes
}

func (f *yamlFile) tasks(c *Chunk, e *yamlEntry) ([]*task.Task, error) {
	if e.matrix != nil {
		return f.expand(c, e)
	}
	if !f.tally.reads(e.run) {
		return nil, errNotMade
	}
	o, err := applySettings(f.base, e.settings, nil)
	if err != nil {
		return nil, err
	}
	s := f.setup
	if e.ownSetupOnly {
		s = nil
	}
	s, err = stackSetup(s, e.setup)
	if err != nil {
		return nil, err
	}
	tasks := f.reader.Tasks(e.run, o, s)
	if name := firstPlaceholder(e.run); name != "" {
		tasks[0].Warnings = append(tasks[0].Warnings, fmt.Sprintf("{%s} stays as it is, since the entry has no matrix", name))
	}
	if setup.OnlyChangesShell(e.run) {
		tasks[0].Warnings = append(tasks[0].Warnings, "this changes only its own shell; for other tasks, put it under setup: in defaults")
	}
	return tasks, nil
}

// decode parses one piece, and accounts for what its aliases add.
func (f *yamlFile) decode(source string, c *Chunk) (*yaml.Node, error) {
	root, size, err := f.anchors.decode(source, c)
	if err == nil && size.bytes > len(source) {
		err = f.grow(8*(size.bytes-len(source)) + 100*size.nodes) // each use is read, copied and checked anew
	}
	return root, err
}

// grow accounts for memory that the text alone does not explain.
func (f *yamlFile) grow(bytes int) error {
	f.tally.grow(bytes, f.read)
	if f.tally.stopped() {
		return errNotMade
	}
	return nil
}
