package yamlcut

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpuqueue/internal/shell"
)

// A line is one line, or the rest of one.
type line struct {
	Span           // with the newline
	indent  int    // blanks before the content
	content string // without blanks on either side
}

func (l line) at() int      { return l.Start + l.indent }
func (l line) isDash() bool { return startsWithDash(l.content) }

// isGap is false for a #gq line, which has a meaning.
func (l line) isGap() bool {
	return l.content == "" || l.content[0] == '#' && !IsDirective(l.content)
}

// Blanks are what YAML counts as white space.
const Blanks = " \t\r\n"

func isBlank(b byte) bool { return b == ' ' || b == '\t' || b == '\r' || b == '\n' }

func startsWithDash(s string) bool {
	return s == "-" || len(s) > 1 && s[0] == '-' && isBlank(s[1])
}

var (
	keyPattern    = regexp.MustCompile(`^["']?([\w.<][\w.<-]*)["']?[ \t]*:(?:\s|$)`)
	markerPattern = regexp.MustCompile(`^(?:---|\.\.\.|%YAML \S+)(?:\s+#.*)?$`)
	// misspaced matches a line that would pass for a command, and leave other entries without their options.
	misspaced = regexp.MustCompile(`^(?i)(?:(?:-|\w+:)?` + oddSpace + `|(?:defaults|tasks):\S)`)
	// bashBrackets tells "[ -f x ] && y" and "{ x; y; }" from YAML's brackets.
	bashBrackets = regexp.MustCompile(`^(?:\[\[? .* \]\]? *(?:&&|\|\||;)|\{ [^:]*; *\})`)
)

// Key returns the one-word key that s starts with, in lower case, and where its value starts.
func Key(s string) (key string, end int) {
	if i := strings.IndexAny(s, " \t:"); i < 0 || !strings.HasPrefix(strings.TrimLeft(s[i:], " \t"), ":") {
		return "", 0
	}
	m := keyPattern.FindStringSubmatch(s)
	if m == nil {
		return "", 0
	}
	return strings.ToLower(m[1]), len(m[0])
}

// startsYAML reports whether a dash's value is more than a plain command.
func startsYAML(s string) bool {
	if key, _ := Key(s); key != "" || s == "" || startsWithDash(s) {
		return true
	}
	return strings.IndexByte(`"'|>&*!#`, s[0]) >= 0 || opensFlow(s)
}

func opensFlow(s string) bool { return (s[0] == '[' || s[0] == '{') && !bashBrackets.MatchString(s) }

// A cutter walks a file once and emits its pieces in order.
type cutter struct {
	text     string
	pos      int // where the next piece starts
	pieces   []*Piece
	comments []Span // seen since the last piece
	fault    *Fault
	room     int // for more pieces that are no gaps

	above        []*level // see keepApart
	shallowTaker bool     // some entry could take in a "- x" line at commonIndent
}

// Cut returns the pieces of a text. It fails if there are more than room, gaps aside.
func Cut(text string, room int) ([]*Piece, *Fault) {
	c := &cutter{text: text, room: room}
	for c.fault == nil {
		l := c.nextLine(c.pos)
		c.cut(&Piece{Kind: Gap}, l.Start)
		if l.Start == len(text) {
			break
		}
		c.statement(l)
	}
	return c.pieces, c.fault
}

func (c *cutter) fail(at int, format string, args ...any) {
	if c.fault == nil {
		c.fault = &Fault{Line: 1 + strings.Count(c.text[:at], "\n"), Cause: fmt.Sprintf(format, args...)}
	}
}

func (c *cutter) lineFrom(i int) line {
	end := len(c.text)
	if n := strings.IndexByte(c.text[i:], '\n'); n >= 0 {
		end = i + n + 1
	}
	rest := strings.TrimLeft(c.text[i:end], " \t\r")
	return line{Span{i, end}, end - i - len(rest), strings.TrimRight(rest, Blanks)}
}

// nextLine returns the first line from i on that is no gap, or an empty one at the end of the text.
func (c *cutter) nextLine(i int) line {
	for {
		l := c.lineFrom(i)
		if l.Start == l.End || !l.isGap() {
			return l
		}
		i = l.End
	}
}

// cut emits p as the text up to end.
func (c *cutter) cut(p *Piece, end int) {
	p.Span = Span{c.pos, end}
	if p.Kind != Gap {
		p.Comments = slices.DeleteFunc(c.comments, func(s Span) bool { return s.Start < c.pos || s.Start >= end })
		c.room--
	}
	if c.room < 0 && c.fault == nil {
		c.fault = &Fault{Line: 1 + strings.Count(c.text[:c.pos], "\n"), TooMany: true}
	}
	c.pos = end
	c.comments = nil
	if p.Start < end {
		c.pieces = append(c.pieces, p)
	}
}

// statement cuts what starts at the line first: an entry or a part of the frame.
func (c *cutter) statement(first line) {
	l := first
	least := first.indent
	end := first.Start
	for IsDirective(l.content) {
		c.noteComments(end, l.End)
		least = min(least, l.indent)
		end = l.End
		l = c.nextLine(end)
	}
	p, takesFrom := &Piece{}, 0
	key, _ := Key(l.content)
	marker := l.indent == 0 && len(l.content) > 2 && strings.IndexByte("-.%", l.content[0]) >= 0 && markerPattern.MatchString(l.content)
	switch {
	case l != first && (l.content == "" || key == "tasks" || key == "defaults" || marker):
		p.Kind = Faulty
		p.Problem = "this #gq line has no entry below it; add one or remove the line"
		if l.content == "" {
			p.Unfinished = true
		}
	case marker:
		p.Kind = Frame
		end = l.End
	default:
		c.noteComments(end, l.Start)
		least = min(least, l.indent)
		end, takesFrom = c.construct(p, l, key)
	}
	if p.Kind != Frame {
		end = c.strayOptions(p, end)
	}
	c.keepApart(p, first, least, takesFrom)
	c.cut(p, end)
}

// construct fills in p from the line l on. It returns where p ends, and the
// least indent at which one more "- x" line would be a part of it, or 0.
func (c *cutter) construct(p *Piece, l line, key string) (end, takesFrom int) {
	switch {
	case l.isDash():
		b := c.block(l)
		p.Kind = Block
		p.Body = Span{l.Start, b.end}
		if value := c.lineFrom(l.at() + 1); b.end == l.End && !startsYAML(value.content) {
			p.Kind = Command
			p.Body = Span{value.at(), l.End}
			c.comments = slices.DeleteFunc(c.comments, func(s Span) bool { return s.Start > l.Start }) // bash knows better
		}
		return b.end, b.takesFrom()
	case key == "tasks":
		return c.tasksKey(p, l), 0
	case key != "":
		return c.topKey(p, l, key)
	case opensFlow(l.content):
		return c.flowRoot(p, l, l.at()), 0
	case misspaced.MatchString(l.content):
		c.fail(l.Start, "%v", BadSpacing(l.content))
	case strings.HasPrefix(l.content, "--- "):
		c.fail(l.Start, "text follows ---; move it to the next line")
	}
	p.Kind = Command
	p.Body = Span{l.at(), l.End}
	return l.End, 0
}

func (c *cutter) tasksKey(p *Piece, l line) (end int) {
	_, n := Key(l.content)
	value := c.lineFrom(l.at() + n)
	if strings.HasPrefix(value.content, "[") {
		return c.flowRoot(p, l, value.at())
	}
	c.commentAfter(value.Start - 1)
	p.Kind = Frame
	p.YAML = withoutComments(c.text, Span{l.at(), l.End}, c.comments)
	return l.End
}

// topKey cuts defaults, a key that only holds anchors, or a key that has no place here.
func (c *cutter) topKey(p *Piece, l line, key string) (end, takesFrom int) {
	b := c.block(l)
	switch {
	case key == "defaults":
	case b.end == l.End && b.pending > 0:
		// Its value may be an unindented list, whose items must not run as commands.
		c.fail(l.Start, "%s; a list below it must be indented", MisplacedKey(key))
	case !b.anchored && !IsDefaultsTypo(key):
		p.Kind = Faulty
		p.Problem = MisplacedKey(key)
		p.Body = Span{l.at(), l.End}
		return b.end, b.takesFrom()
	}
	p.Kind = Frame
	p.YAML = withoutComments(c.text, Span{l.Start, b.end}, c.comments)
	return b.end, b.takesFrom()
}

// strayOptions joins option lines that are indented too little to the entry
// above, which must not run without them.
func (c *cutter) strayOptions(p *Piece, end int) int {
	for {
		l := c.nextLine(end)
		key, _ := Key(l.content)
		if key == "" {
			key = GluedKey(l.content)
		}
		if !IsEntryOption(key) {
			return end
		}
		if p.Kind != Faulty {
			p.Kind = Faulty
			p.Problem = fmt.Sprintf(`the line %q is not part of the entry above it; write "- run: COMMAND" and put %s: directly under run:`, clip(l.content), key)
		}
		c.noteComments(end, l.Start)
		end = l.End
	}
}

// noteComments records the comment lines between two line starts.
func (c *cutter) noteComments(from, to int) {
	for from < to {
		l := c.lineFrom(from)
		if l.content != "" {
			c.comment(l.at())
		}
		from = l.End
	}
}

// comment records the comment that starts at i and returns its end.
func (c *cutter) comment(i int) int {
	end := i + len(c.lineFrom(i).content)
	if len(c.comments) < shell.MaxBytes { // with more, the piece is refused for its size
		c.comments = append(c.comments, Span{i, end})
	}
	return end
}

// commentAfter records the comment, if any, that follows plain text from i to the end of the line.
func (c *cutter) commentAfter(i int) {
	for ; i+1 < len(c.text) && c.text[i] != '\n'; i++ {
		if c.text[i+1] == '#' && isBlank(c.text[i]) {
			c.comment(i + 1)
			return
		}
	}
}

// withoutComments returns a part of the text as yaml.v3 should see it.
func withoutComments(text string, s Span, comments []Span) string {
	var b strings.Builder
	for _, comment := range comments {
		if comment.Start >= s.Start && comment.End <= s.End {
			b.WriteString(strings.TrimRight(text[s.Start:comment.Start], " \t"))
			s.Start = comment.End
		}
	}
	b.WriteString(text[s.Start:s.End])
	return strings.ReplaceAll(b.String(), "\r\n", "\n")
}
