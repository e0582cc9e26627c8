package queue

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var sbatchComment = regexp.MustCompile(`(?m)^[ \t]*#SBATCH\b`)

// isScript reports whether a file was written to run in order, as a script, and not as a list of tasks.
func isScript(name, text string) bool {
	if strings.EqualFold(filepath.Ext(name), ".sh") || strings.HasPrefix(text, "#!") {
		return true
	}
	if !strings.Contains(text, "#SBATCH") {
		return false
	}
	// Only comments count: a task may well hand sbatch a script in a heredoc.
	text = strings.ReplaceAll(text, "\r\n", "\n") + "\n"
	for text != "" {
		size := scanStatement(text).size
		if sbatchComment.MatchString(text[:strings.IndexByte(text, '\n')]) {
			return true
		}
		text = text[size:]
	}
	return false
}

// A textParser reads a file of bash statements from the top, one entry at a time.
type textParser struct {
	reader     *reader
	setup      *setup
	scope      *scope                // what the set-up has defined
	directives map[string]*directive // by their words, so that tasks share options
	unrolled   int                   // tasks made by `each` so far
}

// parseText is the parser for files of bash statements. It never fails as a whole.
func parseText(text string, r *reader) ([]*chunk, error) {
	p := textParser{reader: r, scope: &scope{}, directives: map[string]*directive{}}
	rest := strings.ReplaceAll(text, "\r\n", "\n")
	crlf := len(rest) < len(text)
	if rest != "" && !strings.HasSuffix(rest, "\n") {
		return nil, &syntaxError{strings.Count(rest, "\n") + 1, "the last line has no end; add a newline"}
	}
	var chunks []*chunk
	for line := 1; rest != ""; {
		c := p.next(rest)
		for _, t := range c.tasks {
			t.Line = line
		}
		lines := strings.Count(c.text, "\n")
		rest, line = rest[len(c.text):], line+lines
		if crlf {
			text = restoreLineEnds(c, text, lines)
		}
		chunks = append(chunks, c)
	}
	return chunks, nil
}

// restoreLineEnds gives c its lines as they stand at the start of text, and returns what follows them.
func restoreLineEnds(c *chunk, text string, lines int) string {
	size := 0
	for range lines {
		size += strings.IndexByte(text[size:], '\n') + 1
	}
	if c.text = text[:size]; strings.HasSuffix(c.text, "\r\n") {
		c.residue = strings.ReplaceAll(c.residue, "\n", "\r\n")
	}
	return text[size:]
}

// A textEntry is a statement with the #gq lines above it.
type textEntry struct {
	code     string // without #gq comments, indent, or a last comment
	words    string // of its #gq comments, one a line
	residue  string
	problem  string
	warnings []string
}

// next returns the chunk that text starts with.
func (p *textParser) next(text string) *chunk {
	var words, residue strings.Builder
	size := 0
	for size < len(text) {
		line := text[size : size+strings.IndexByte(text[size:], '\n')+1]
		comment := strings.TrimSpace(line)
		if comment != "" && comment[0] != '#' || strings.ContainsRune(comment, '\r') {
			break
		}
		size += len(line)
		switch _, said, ok := findDirective(comment, true); {
		case !ok && size == len(line):
			return &chunk{text: line}
		case !ok:
			residue.WriteString(line)
		case p.isReset(said):
			p.setup, p.scope = nil, &scope{}
			c := &chunk{text: text[:size], kind: contextChunk}
			if size > len(line) {
				c.warnings = []string{"the #gq line above `#gq reset` applies to no task; move it down"}
			}
			return c
		default:
			words.WriteString(said + "\n")
		}
	}
	if size == len(text) {
		const dangling = "no task follows this #gq line, so it will apply to the next one added; it belongs above its task or at the end of its line"
		return &chunk{text: text, kind: contextChunk, open: unfinished, warnings: []string{dangling}}
	}
	x := scanStatement(text[size:])
	c := &chunk{text: text[:size+x.size], fence: x.fence}
	if x.open {
		c.open = unfinished
	}
	p.read(c, newTextEntry(c.text[size:], x, &words, &residue))
	return c
}

func (p *textParser) isReset(words string) bool {
	if !strings.Contains(strings.ToLower(words), "reset") {
		return false
	}
	d := readDirective(words, nil)
	return d.reset && d.err == nil
}

// newTextEntry sorts a statement's comments into those that speak to us and those that stay when it leaves.
func newTextEntry(statement string, x reach, words, residue *strings.Builder) textEntry {
	e := textEntry{problem: x.problem}
	if x.warning != "" {
		e.warnings = append(e.warnings, x.warning)
	}
	if residue.Len() > 0 {
		e.warnings = append(e.warnings, "other lines stand between this task and its #gq line; check that the options are meant for it")
	}
	var cuts []codeEdit
	for _, span := range x.comments {
		comment := statement[span[0]:span[1]]
		lineStart := strings.LastIndexByte(statement[:span[0]], '\n') + 1
		ownLine := strings.TrimSpace(statement[lineStart:span[0]]) == ""
		at, said, ok := findDirective(strings.TrimSpace(comment), ownLine)
		switch {
		case strings.ContainsRune(strings.TrimSpace(comment), '\r'):
			e.problem, x.codeEnd = loneReturn, max(x.codeEnd, span[1])
		case ok:
			words.WriteString(said + "\n")
			cuts = append(cuts, codeEdit{len(strings.TrimRight(statement[:span[0]+at], " \t")), span[1], ""})
		case ownLine && !x.open:
			residue.WriteString(statement[lineStart : span[1]+1])
		case looksLikeOptions(comment):
			e.warnings = append(e.warnings, "the comment looks like options, but is only a comment; start it with #gq")
		}
	}
	if x.problem != "" && strings.HasPrefix(strings.TrimLeft(statement[x.codeEnd:], " \t"), `\`) {
		x.codeEnd += strings.IndexByte(statement[x.codeEnd:], '\\') + 1
	}
	e.code = strings.TrimLeft(applyEdits(statement[:x.codeEnd], cuts), " \t")
	e.words, e.residue = words.String(), residue.String()
	return e
}

func looksLikeOptions(comment string) bool {
	key, _, ok := strings.Cut(strings.TrimLeft(comment, "# \t"), "=")
	key = strings.ToLower(key)
	return ok && (key == "gpus" || key == "vram" || key == "after" || strings.HasPrefix(key, "gq") || strings.HasPrefix(key, "gpuqueue "))
}

// read decides what an entry is, and fills in its chunk.
func (p *textParser) read(c *chunk, e textEntry) {
	d := p.directive(e.words)
	var b *bashCode
	if e.problem == "" && (d.each || !isOrdinary(e.code, p.scope)) {
		b, e.problem = checkCommand(e.code)
	}
	forced := d.task || d.each || d.noSetup
	switch {
	case e.problem != "":
		e.problem = cmp.Or(lineProblem(e.code), e.problem) // it explains a quote that seems open
	case d.setup && d.err == nil || !forced && b != nil && allSetup(b.stmts):
		p.addSetup(c, e, d, b)
		return
	case d.err != nil && (!d.each || !d.usesVariables): // a loop's options are read again with its variables
		e.problem = d.err.Error()
	case d.reset:
		e.problem = "#gq: " + errResetAlone.Error()
	case !forced && b != nil && startsWithWait(b.stmts[0]):
		if e.problem = barrierProblem(b, d); e.problem == "" {
			c.kind, c.residue = waitChunk, e.residue
			return
		}
	}
	c.kind, c.residue = taskChunk, e.residue
	t := &Task{Command: e.code, Options: d.options, Problem: e.problem, Warnings: e.warnings, setup: p.setup}
	c.tasks = p.tasks(t, b, d, e.words)
}

func (p *textParser) tasks(t *Task, b *bashCode, d *directive, words string) []*Task {
	known := p.scope
	if d.noSetup {
		t.setup, known = nil, &scope{}
	}
	switch {
	case t.Problem != "":
	case d.each:
		tasks, err := p.unroll(t, b, known, d, words)
		if err == nil {
			return tasks
		}
		t.Problem = err.Error()
	case b != nil && !d.task:
		var warnings []string
		t.Problem, warnings = checkTextTask(b)
		t.Warnings = append(t.Warnings, warnings...)
	}
	if t.Problem != "" {
		t.Warnings, t.setup = nil, nil
		return []*Task{t}
	}
	return finishTask(t, inspectCommand(b), known, p.reader)
}

func (p *textParser) directive(words string) *directive {
	d := p.directives[words]
	if d == nil {
		if len(p.directives) > 1000 { // lines with names of their own share nothing
			clear(p.directives)
		}
		d = readDirective(words, nil)
		p.directives[words] = d
	}
	return d
}

// addSetup keeps a set-up line even when its #gq is wrong: without it, the tasks below would run in the wrong place.
func (p *textParser) addSetup(c *chunk, e textEntry, d *directive, b *bashCode) {
	c.kind = contextChunk
	p.setup = &setup{above: p.setup, code: e.code}
	if d.err != nil {
		c.warnings = append(c.warnings, d.err.Error())
	} else if d.hasOptions || d.reset {
		c.warnings = append(c.warnings, "this line is set-up, so its #gq has no effect; move that to a task, or add the word task to run the line as one")
	}
	if b != nil {
		p.scope.learn(b, b.stmts)
		if !d.setup {
			c.warnings = append(c.warnings, setupWarnings(b)...)
		}
	}
}

func startsWithWait(s *syntax.Stmt) bool {
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok {
		return startsWithWait(c.X)
	}
	return argAt(stmtArgs(s), 0) == "wait"
}

// barrierProblem refuses `wait && eval.py`, which as a task would wait for nothing.
func barrierProblem(b *bashCode, d *directive) (problem string) {
	if len(b.stmts) > 1 || stmtArgs(b.stmts[0]) == nil {
		problem = "wait holds back other tasks only on a line of its own; move the rest to the next line"
	}
	if d.hasOptions {
		problem = cmp.Or(problem, "wait takes no options; move the #gq to a task")
	}
	return problem
}
