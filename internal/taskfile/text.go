package taskfile

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/pitfall"
	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/unroll"
)

var sbatchComment = regexp.MustCompile(`(?m)^[ \t]*#SBATCH\b`)

// IsScript reports whether a file was written to run in order, as a script, and not as a list of tasks.
func IsScript(name, text string) bool {
	if strings.EqualFold(filepath.Ext(name), ".sh") || strings.HasPrefix(text, "#!") {
		return true
	}
	if !strings.Contains(text, "#SBATCH") {
		return false
	}
	// Only comments count: a task may well hand sbatch a script in a heredoc.
	text = strings.ReplaceAll(text, "\r\n", "\n") + "\n"
	for text != "" {
		size := shell.Scan(text).Size
		if sbatchComment.MatchString(text[:strings.IndexByte(text, '\n')]) {
			return true
		}
		text = text[size:]
	}
	return false
}

// A textParser reads a file of bash statements from the top, one entry at a time.
type textParser struct {
	config     Config
	reader     *task.Reader
	setup      *task.Setup
	scope      *shell.Scope               // what the set-up has defined
	directives map[string]*task.Directive // by their words, so that tasks share options
	tally      *tally
}

// ParseText is the parser for files of bash statements. It fails as a whole only past a limit.
func ParseText(text string, config Config) ([]*Chunk, error) {
	if text != "" && !strings.HasSuffix(text, "\n") {
		return nil, &SyntaxError{Line: strings.Count(text, "\n") + 1, Cause: "the last line has no end; add a newline"}
	}
	if err := checkLength(text, config); err != nil {
		return nil, err
	}
	return parseWithin(text, config, parseText)
}

func parseText(text string, config Config, tally *tally) ([]*Chunk, error) {
	p := textParser{config: config, reader: config.reader(tally), tally: tally, scope: &shell.Scope{}, directives: map[string]*task.Directive{}}
	rest := strings.ReplaceAll(text, "\r\n", "\n")
	crlf := len(rest) < len(text)
	var chunks []*Chunk
	var above *Chunk
	for line := 1; rest != ""; {
		c := p.next(rest)
		if err := tally.add(c, line); err != nil {
			return nil, err
		}
		for _, t := range c.Tasks {
			t.Line = line
		}
		lines := strings.Count(c.Text, "\n")
		rest = rest[len(c.Text):]
		line += lines
		if crlf {
			text = restoreLineEnds(c, text, lines)
		}
		if tally.pass == making {
			c.compact(above)
			above = c
			chunks = append(chunks, c)
		}
	}
	warnOfSharedFiles(chunks)
	return chunks, nil
}

// restoreLineEnds gives c its lines as they stand at the start of text, and returns what follows them.
func restoreLineEnds(c *Chunk, text string, lines int) string {
	size := 0
	for range lines {
		size += strings.IndexByte(text[size:], '\n') + 1
	}
	c.Text = text[:size]
	if c.Residue != "" && strings.HasSuffix(c.Text, "\r\n") {
		c.Residue = strings.ReplaceAll(c.Residue, "\n", "\r\n")
	}
	return text[size:]
}

// A textEntry is a statement with the #gq lines above it.
type textEntry struct {
	code     string          // without #gq comments, indent, or a last comment
	words    string          // of its #gq comments, one a line
	above    string          // those of the words that stand above the statement
	remarks  []unroll.Remark // and the others
	residue  string
	problem  string
	warnings []string
}

// next returns the chunk that text starts with.
func (p *textParser) next(text string) *Chunk {
	var words, residue strings.Builder
	size := 0
	for size < len(text) {
		line := text[size : size+strings.IndexByte(text[size:], '\n')+1]
		comment := strings.TrimSpace(line)
		if comment != "" && comment[0] != '#' || strings.ContainsRune(comment, '\r') {
			break
		}
		size += len(line)
		switch _, said, ok := task.FindDirective(comment, true); {
		case !ok && size == len(line):
			return Comment(line)
		case !ok:
			residue.WriteString(line)
		case p.isReset(said):
			p.setup = nil
			p.scope = &shell.Scope{}
			c := &Chunk{Text: text[:size], Kind: ContextChunk, Rarities: new(Rarities)}
			if size > len(line) {
				c.Warnings = []string{"the #gq line above `#gq reset` applies to no task; move it down"}
			}
			return c
		default:
			words.WriteString(said + "\n")
		}
	}
	if size == len(text) {
		const dangling = "no task follows this #gq line, so it will apply to the next one added; it belongs above its task or at the end of its line"
		return &Chunk{Text: text, Kind: ContextChunk, Open: Unfinished, Rarities: &Rarities{Warnings: []string{dangling}}}
	}
	x := shell.Scan(text[size:])
	c := &Chunk{Text: text[:size+x.Size], Rarities: &Rarities{Fence: x.Fence}}
	if x.Open {
		c.Open = Unfinished
	}
	p.read(c, newTextEntry(c.Text[size:], x, &words, &residue))
	return c
}

func (p *textParser) isReset(words string) bool {
	if !strings.Contains(strings.ToLower(words), "reset") {
		return false
	}
	d := task.ReadDirective(words, nil)
	return d.Reset && d.Err == nil
}

// newTextEntry sorts a statement's comments into those that speak to us and those that stay when it leaves.
func newTextEntry(statement string, x shell.Extent, words, residue *strings.Builder) textEntry {
	e := textEntry{problem: x.Problem, above: words.String()}
	if x.Warning != "" {
		e.warnings = append(e.warnings, x.Warning)
	}
	if residue.Len() > 0 {
		e.warnings = append(e.warnings, "other lines stand between this task and its #gq line; check that the options are meant for it")
	}
	var cuts []shell.Edit
	removed := len(statement) - len(strings.TrimLeft(statement, " \t")) // bytes that the code lacks so far
	for _, span := range x.Comments {
		comment := statement[span[0]:span[1]]
		lineStart := strings.LastIndexByte(statement[:span[0]], '\n') + 1
		ownLine := strings.TrimSpace(statement[lineStart:span[0]]) == ""
		at, said, ok := task.FindDirective(strings.TrimSpace(comment), ownLine)
		switch {
		case strings.ContainsRune(strings.TrimSpace(comment), '\r'):
			e.problem = task.LoneReturn
			x.CodeEnd = max(x.CodeEnd, span[1])
		case ok:
			words.WriteString(said + "\n")
			start := len(strings.TrimRight(statement[:span[0]+at], " \t"))
			cuts = append(cuts, shell.Replace(start, span[1], ""))
			e.remarks = append(e.remarks, unroll.Remark{At: start - removed, OwnLine: ownLine, Words: said + "\n"})
			removed += span[1] - start
		case ownLine && !x.Open:
			residue.WriteString(statement[lineStart : span[1]+1])
		case looksLikeOptions(comment):
			e.warnings = append(e.warnings, "the comment looks like options, but is only a comment; start it with #gq")
		}
	}
	if x.Problem != "" && strings.HasPrefix(strings.TrimLeft(statement[x.CodeEnd:], " \t"), `\`) {
		x.CodeEnd += strings.IndexByte(statement[x.CodeEnd:], '\\') + 1
	}
	e.code = strings.TrimLeft(shell.Apply(statement[:x.CodeEnd], cuts), " \t")
	e.words = words.String()
	e.residue = residue.String()
	return e
}

func looksLikeOptions(comment string) bool {
	key, _, ok := strings.Cut(strings.TrimLeft(comment, "# \t"), "=")
	key = strings.ToLower(key)
	return ok && (key == "gpus" || key == "vram" || key == "after" || key == "after-any" || strings.HasPrefix(key, "gq") || strings.HasPrefix(key, "gpuqueue "))
}

// read decides what an entry is, and fills in its chunk.
func (p *textParser) read(c *Chunk, e textEntry) {
	d := p.directive(e.words)
	var b *shell.Code
	if e.problem == "" && (d.Each || !task.IsOrdinary(e.code, p.scope)) {
		b, e.problem = task.CheckCommand(e.code)
	}
	forced := d.Task || d.Each || d.NoSetup
	switch {
	case e.problem != "":
		e.problem = cmp.Or(task.LineProblem(e.code), e.problem) // it explains a quote that seems open
	case d.Each && d.Split: // each of its statements has a #gq of its own
	case d.Setup && d.Err == nil || !forced && b != nil && setup.All(b.Stmts, p.scope):
		p.addSetup(c, e, d, b)
		return
	case d.Err != nil && (!d.Each || !d.UsesVariables): // a loop's options are read again with its variables
		e.problem = d.Err.Error()
	case d.Reset:
		e.problem = "#gq: " + task.ErrResetAlone.Error()
	case !forced && b != nil && shell.StartsWithWait(b.Stmts[0]):
		e.problem = barrierProblem(b, d)
		if e.problem == "" {
			c.Kind = WaitChunk
			c.Residue = e.residue
			return
		}
	}
	c.Kind = TaskChunk
	c.Residue = e.residue
	t := &task.Task{Command: e.code, Options: d.Options, Problem: e.problem, Warnings: e.warnings, Details: task.Details{Setup: p.setup}}
	c.Tasks = p.tasks(c, t, b, d, e)
}

func (p *textParser) tasks(c *Chunk, t *task.Task, b *shell.Code, d *task.Directive, e textEntry) []*task.Task {
	known := p.scope
	if d.NoSetup {
		t.Setup = nil
		known = &shell.Scope{}
	}
	switch {
	case t.Problem != "":
	case d.Each:
		t.Warnings = withWarning(t.Warnings, pitfall.Multirun(t.Command))
		loop := unroll.Loop{Code: b, Model: t, Scope: known, Reader: p.reader, Budget: p.tally.budget()}
		var tasks []*task.Task
		var err error
		if d.Split {
			tasks, c.Prev, err = loop.Split(e.above, e.remarks)
		} else {
			tasks, err = p.readLoop(loop, d, e.words)
		}
		if err == nil {
			return tasks
		}
		t.Problem = err.Error()
	case !p.tally.reads(t.Command):
		return nil
	case !d.Task:
		checkTextTask(t, b, known, d)
	}
	if t.Problem != "" {
		t.Warnings = nil
		t.Setup = nil
		return []*task.Task{t}
	}
	return p.reader.Finish(t, task.Inspect(b), known)
}

// readLoop returns the tasks of a `#gq each` entry.
//
// The first release took fewer statements for set-up, and left an inner loop whole
// beside the others. A loop that was read so stays so: one of its tasks may have
// started, and would run again as several. It is also read so if it cannot be unrolled further.
func (p *textParser) readLoop(loop unroll.Loop, d *task.Directive, words string) ([]*task.Task, error) {
	if !d.UsesVariables {
		words = ""
	}
	differs := false
	tasks, err := loop.Each(words, func(s *syntax.Stmt) bool {
		isSetup := setup.Is(s, loop.Scope)
		differs = differs || isSetup && !setup.Was(s)
		return isSetup
	})
	if differs && p.tally.pass == making && !errors.Is(err, shell.ErrTooMany) {
		coarse, coarseErr := loop.Each(words, setup.Was)
		if coarseErr == nil && (err != nil || slices.ContainsFunc(coarse, p.config.knows)) {
			tasks = coarse
			err = nil
		}
	}
	return tasks, err
}

func (p *textParser) directive(words string) *task.Directive {
	d := p.directives[words]
	if d == nil {
		if len(p.directives) > 1000 { // lines with names of their own share nothing
			clear(p.directives)
		}
		d = task.ReadDirective(words, nil)
		p.directives[words] = d
	}
	return d
}

// addSetup keeps a set-up line even when its #gq is wrong: without it, the tasks below would run in the wrong place.
func (p *textParser) addSetup(c *Chunk, e textEntry, d *task.Directive, b *shell.Code) {
	c.Kind = ContextChunk
	c.Statement = e.code
	p.setup = &task.Setup{Above: p.setup, Code: e.code, WasTask: !d.Setup && !shell.All(b.Stmts, setup.Was)}
	if d.Err != nil {
		c.Warnings = append(c.Warnings, d.Err.Error())
	} else if d.HasOptions || d.Reset {
		c.Warnings = append(c.Warnings, "this line is set-up, so its #gq has no effect; move that to a task, or add the word task to run the line as one")
	}
	if b != nil {
		p.scope.Follow(b, b.Stmts...)
		if !d.Setup {
			c.Warnings = append(c.Warnings, pitfall.InSetup(b)...)
			c.Warnings = withWarning(c.Warnings, pitfall.InOrder(b, p.scope))
		}
	}
}

// barrierProblem refuses `wait && eval.py`, which as a task would wait for nothing.
func barrierProblem(b *shell.Code, d *task.Directive) (problem string) {
	if len(b.Stmts) > 1 || shell.Args(b.Stmts[0]) == nil {
		problem = "wait holds back other tasks only on a line of its own; move the rest to the next line"
	}
	if d.HasOptions {
		problem = cmp.Or(problem, "wait takes no options; move the #gq to a task")
	}
	return problem
}
