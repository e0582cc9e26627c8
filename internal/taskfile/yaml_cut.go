package taskfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpuqueue/internal/shell"
)

// A YAML file is cut into pieces by its lines before yaml.v3 sees any of it.
// A file that people append to is seldom one valid document, and where it is,
// yaml.v3 would join "- a" and a deeper "- b" into one command.

type pieceKind uint8

const (
	gapPiece     pieceKind = iota // comments and blanks
	framePiece                    // tasks:, defaults, brackets, markers, a key that holds anchors
	commandPiece                  // one line of bash, bare or after a dash
	blockPiece                    // an entry that starts with a dash
	flowPiece                     // an entry between brackets, without its comma
	faultyPiece                   // known to be invalid from its shape alone
)

type span struct{ start, end int }

// A piece is the text of one chunk, not yet understood.
type piece struct {
	span
	kind     pieceKind
	body     span   // what there is to read, without #gq lines above, a command's dash or a comma
	comments []span // each from its # to the end of its line
	problem  string // of a faulty piece
	frame    string // the YAML of a frame, with any entries left out
	open     Openness
	midLine  bool // it starts within a line and takes the line's end with it

	defines, uses []string // see keepApart
}

// A yamlLine is one line, or the rest of one.
type yamlLine struct {
	span           // with the newline
	indent  int    // blanks before the content
	content string // without blanks on either side
}

func (l yamlLine) at() int      { return l.start + l.indent }
func (l yamlLine) isDash() bool { return startsWithDash(l.content) }

// isGap is false for a #gq line, which has a meaning.
func (l yamlLine) isGap() bool {
	return l.content == "" || l.content[0] == '#' && !isYAMLDirective(l.content)
}

const yamlBlanks = " \t\r\n"

func isYAMLBlank(b byte) bool { return b == ' ' || b == '\t' || b == '\r' || b == '\n' }

func startsWithDash(s string) bool {
	return s == "-" || len(s) > 1 && s[0] == '-' && isYAMLBlank(s[1])
}

var (
	yamlKeyPattern = regexp.MustCompile(`^["']?([\w.<][\w.<-]*)["']?[ \t]*:(?:\s|$)`)
	yamlMarker     = regexp.MustCompile(`^(?:---|\.\.\.|%YAML \S+)(?:\s+#.*)?$`)
	// misspaced matches a line that would pass for a command, and leave other entries without their options.
	misspaced = regexp.MustCompile(`^(?i)(?:(?:-|\w+:)?` + oddSpace + `|(?:defaults|tasks):\S)`)
	// bashBrackets tells "[ -f x ] && y" and "{ x; y; }" from YAML's brackets.
	bashBrackets = regexp.MustCompile(`^(?:\[\[? .* \]\]? *(?:&&|\|\||;)|\{ [^:]*; *\})`)
)

// yamlKey returns the one-word key that s starts with, in lower case, and where its value starts.
func yamlKey(s string) (key string, end int) {
	if i := strings.IndexAny(s, " \t:"); i < 0 || !strings.HasPrefix(strings.TrimLeft(s[i:], " \t"), ":") {
		return "", 0
	}
	m := yamlKeyPattern.FindStringSubmatch(s)
	if m == nil {
		return "", 0
	}
	return strings.ToLower(m[1]), len(m[0])
}

// startsYAML reports whether a dash's value is more than a plain command.
func startsYAML(s string) bool {
	if key, _ := yamlKey(s); key != "" || s == "" || startsWithDash(s) {
		return true
	}
	return strings.IndexByte(`"'|>&*!#`, s[0]) >= 0 || opensFlow(s)
}

func opensFlow(s string) bool { return (s[0] == '[' || s[0] == '{') && !bashBrackets.MatchString(s) }

// A cutter walks a file once and emits its pieces in order.
type cutter struct {
	text     string
	pos      int // where the next piece starts
	pieces   []*piece
	comments []span // seen since the last piece
	err      error
	room     int // for more pieces that are no gaps

	above        []*level // see keepApart
	shallowTaker bool     // some entry could take in a "- x" line at commonIndent
}

// cutYAML fails if the text has more than room pieces, gaps aside.
func cutYAML(text string, room int) ([]*piece, error) {
	c := &cutter{text: text, room: room}
	for c.err == nil {
		l := c.nextLine(c.pos)
		c.cut(&piece{kind: gapPiece}, l.start)
		if l.start == len(text) {
			break
		}
		c.statement(l)
	}
	return c.pieces, c.err
}

func (c *cutter) fail(at int, format string, args ...any) {
	if c.err == nil {
		c.err = &SyntaxError{Line: 1 + strings.Count(c.text[:at], "\n"), Cause: fmt.Sprintf(format, args...)}
	}
}

func (c *cutter) lineFrom(i int) yamlLine {
	end := len(c.text)
	if n := strings.IndexByte(c.text[i:], '\n'); n >= 0 {
		end = i + n + 1
	}
	rest := strings.TrimLeft(c.text[i:end], " \t\r")
	return yamlLine{span{i, end}, end - i - len(rest), strings.TrimRight(rest, yamlBlanks)}
}

// nextLine returns the first line from i on that is no gap, or an empty one at the end of the text.
func (c *cutter) nextLine(i int) yamlLine {
	for {
		l := c.lineFrom(i)
		if l.start == l.end || !l.isGap() {
			return l
		}
		i = l.end
	}
}

// cut emits p as the text up to end.
func (c *cutter) cut(p *piece, end int) {
	p.span = span{c.pos, end}
	if p.kind != gapPiece {
		p.comments = slices.DeleteFunc(c.comments, func(s span) bool { return s.start < c.pos || s.start >= end })
		c.room--
	}
	if c.room < 0 && c.err == nil {
		c.err = pastLimit(1+strings.Count(c.text[:c.pos], "\n"), tooManyTasks)
	}
	c.pos = end
	c.comments = nil
	if p.start < end {
		c.pieces = append(c.pieces, p)
	}
}

// statement cuts what starts at the line first: an entry or a part of the frame.
func (c *cutter) statement(first yamlLine) {
	l := first
	least := first.indent
	end := first.start
	for isYAMLDirective(l.content) {
		c.noteComments(end, l.end)
		least = min(least, l.indent)
		end = l.end
		l = c.nextLine(end)
	}
	p, takesFrom := &piece{}, 0
	key, _ := yamlKey(l.content)
	marker := l.indent == 0 && len(l.content) > 2 && strings.IndexByte("-.%", l.content[0]) >= 0 && yamlMarker.MatchString(l.content)
	switch {
	case l != first && (l.content == "" || key == "tasks" || key == "defaults" || marker):
		p.kind = faultyPiece
		p.problem = "this #gq line has no entry below it; add one or remove the line"
		if l.content == "" {
			p.open = Unfinished
		}
	case marker:
		p.kind = framePiece
		end = l.end
	default:
		c.noteComments(end, l.start)
		least = min(least, l.indent)
		end, takesFrom = c.construct(p, l, key)
	}
	if p.kind != framePiece {
		end = c.strayOptions(p, end)
	}
	c.keepApart(p, first, least, takesFrom)
	c.cut(p, end)
}

// construct fills in p from the line l on. It returns where p ends, and the
// least indent at which one more "- x" line would be a part of it, or 0.
func (c *cutter) construct(p *piece, l yamlLine, key string) (end, takesFrom int) {
	switch {
	case l.isDash():
		b := c.block(l)
		p.kind = blockPiece
		p.body = span{l.start, b.end}
		if value := c.lineFrom(l.at() + 1); b.end == l.end && !startsYAML(value.content) {
			p.kind = commandPiece
			p.body = span{value.at(), l.end}
			c.comments = slices.DeleteFunc(c.comments, func(s span) bool { return s.start > l.start }) // bash knows better
		}
		return b.end, b.takesFrom()
	case key == "tasks":
		return c.tasksKey(p, l), 0
	case key != "":
		return c.topKey(p, l, key)
	case opensFlow(l.content):
		return c.flowRoot(p, l, l.at()), 0
	case misspaced.MatchString(l.content):
		c.fail(l.start, "%v", badSpacing(l.content))
	case strings.HasPrefix(l.content, "--- "):
		c.fail(l.start, "text follows ---; move it to the next line")
	}
	p.kind = commandPiece
	p.body = span{l.at(), l.end}
	return l.end, 0
}

func (c *cutter) tasksKey(p *piece, l yamlLine) (end int) {
	_, n := yamlKey(l.content)
	value := c.lineFrom(l.at() + n)
	if strings.HasPrefix(value.content, "[") {
		return c.flowRoot(p, l, value.at())
	}
	c.commentAfter(value.start - 1)
	p.kind = framePiece
	p.frame = withoutComments(c.text, span{l.at(), l.end}, c.comments)
	return l.end
}

// topKey cuts defaults, a key that only holds anchors, or a key that has no place here.
func (c *cutter) topKey(p *piece, l yamlLine, key string) (end, takesFrom int) {
	b := c.block(l)
	switch {
	case key == "defaults":
	case b.end == l.end && b.pending > 0:
		// Its value may be an unindented list, whose items must not run as commands.
		c.fail(l.start, "%s; a list below it must be indented", misplacedKey(key))
	case !b.anchored && !isDefaultsTypo(key):
		p.kind = faultyPiece
		p.problem = misplacedKey(key)
		p.body = span{l.at(), l.end}
		return b.end, b.takesFrom()
	}
	p.kind = framePiece
	p.frame = withoutComments(c.text, span{l.start, b.end}, c.comments)
	return b.end, b.takesFrom()
}

// strayOptions joins option lines that are indented too little to the entry
// above, which must not run without them.
func (c *cutter) strayOptions(p *piece, end int) int {
	for {
		l := c.nextLine(end)
		key, _ := yamlKey(l.content)
		if key == "" {
			key = gluedKey(l.content)
		}
		if !isEntryOption(key) {
			return end
		}
		if p.kind != faultyPiece {
			p.kind = faultyPiece
			p.problem = fmt.Sprintf(`the line %q is not part of the entry above it; write "- run: COMMAND" and put %s: directly under run:`, clip(l.content), key)
		}
		c.noteComments(end, l.start)
		end = l.end
	}
}

// noteComments records the comment lines between two line starts.
func (c *cutter) noteComments(from, to int) {
	for from < to {
		l := c.lineFrom(from)
		if l.content != "" {
			c.comment(l.at())
		}
		from = l.end
	}
}

// comment records the comment that starts at i and returns its end.
func (c *cutter) comment(i int) int {
	end := i + len(c.lineFrom(i).content)
	if len(c.comments) < shell.MaxBytes { // with more, the piece is refused for its size
		c.comments = append(c.comments, span{i, end})
	}
	return end
}

// commentAfter records the comment, if any, that follows plain text from i to the end of the line.
func (c *cutter) commentAfter(i int) {
	for ; i+1 < len(c.text) && c.text[i] != '\n'; i++ {
		if c.text[i+1] == '#' && isYAMLBlank(c.text[i]) {
			c.comment(i + 1)
			return
		}
	}
}

// withoutComments returns a part of the text as yaml.v3 should see it.
func withoutComments(text string, s span, comments []span) string {
	var b strings.Builder
	for _, comment := range comments {
		if comment.start >= s.start && comment.end <= s.end {
			b.WriteString(strings.TrimRight(text[s.start:comment.start], " \t"))
			s.start = comment.end
		}
	}
	b.WriteString(text[s.start:s.end])
	return strings.ReplaceAll(b.String(), "\r\n", "\n")
}
