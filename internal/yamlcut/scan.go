package yamlcut

import (
	"regexp"
	"strings"
)

// This file knows just enough YAML to find where an entry ends and which of its # start comments.

// A block is the state at the end of a line of an indented construct.
// A column of 0 means none: nothing in column 0 is ever inside another line's construct.
type block struct {
	indent   int // of its first line
	end      int
	parent   int  // the column of the last key or dash
	plain    bool // a plain scalar is open
	scalar   bool // a block scalar is open
	content  int  // the column of that scalar's text
	pending  int  // the least column for a list under a key that has no value yet
	list     int  // the column of the outermost open list
	anchored bool
}

// takesFrom returns the least indent at which a "- x" line would be part of the block and no new entry, or 0 if there is none.
func (b *block) takesFrom() int {
	switch {
	case b.list > 0:
		return b.list
	case b.scalar:
		return max(b.content, b.parent+1)
	}
	return b.pending
}

// block scans the construct that starts on the line first. Comments at its end are left out.
func (c *cutter) block(first line) *block {
	b := &block{indent: first.indent}
	c.scanLine(b, first, true)
	if key, _ := Key(first.content); key == "defaults" {
		b.pending = 0
	}
	for c.fault == nil {
		l := c.nextLine(b.end)
		if l.content == "" || l.indent <= b.indent || l.isDash() && (b.takesFrom() == 0 || l.indent < b.takesFrom()) {
			break
		}
		if b.scalar && b.content == 0 && l.indent > b.parent {
			b.content = l.indent
		}
		for gap := c.lineFrom(b.end); gap.Start < l.Start; gap = c.lineFrom(gap.End) {
			if gap.content != "" && (!b.scalar || gap.indent < b.takesFrom()) {
				c.comment(gap.at())
			}
		}
		b.end = l.End
		switch {
		case b.scalar && l.indent >= b.takesFrom():
		case IsDirective(l.content):
			c.comment(l.at())
		case b.plain && l.indent > b.parent:
			c.commentAfter(l.at())
		default:
			c.scanLine(b, l, false)
		}
	}
	return b
}

// scanLine follows the dashes, keys and anchors of a line up to its value.
func (c *cutter) scanLine(b *block, l line, first bool) {
	b.plain = false
	b.scalar = false
	b.content = 0
	b.pending = 0
	b.end = l.End
	if !l.isDash() && l.indent <= b.list {
		b.list = 0
	}
	rest, keyed := l.content, false
	for rest != "" {
		at := l.at() + len(l.content) - len(rest)
		column := at - l.Start
		key, n := Key(rest)
		switch {
		case startsWithDash(rest) && !keyed:
			if b.list == 0 && (!first || column > l.indent) {
				b.list = column
			}
			b.parent = column
			n = 1
		case key != "" && !keyed:
			b.parent = column
			b.pending = max(column, b.indent+1)
			keyed = true
		case rest[0] == '&' || rest[0] == '!':
			b.anchored = b.anchored || rest[0] == '&'
			n = strings.IndexAny(rest, Blanks)
			if n < 0 {
				return
			}
		case rest[0] == '#':
			c.comment(at)
			return
		default:
			b.pending = 0
			c.scanValue(b, at, rest)
			return
		}
		rest = strings.TrimLeft(rest[n:], Blanks)
	}
}

func (c *cutter) scanValue(b *block, at int, value string) {
	switch {
	case value[0] == '|' || value[0] == '>':
		b.scalar = true
	case value[0] == '"' || value[0] == '\'':
		at = c.skipQuoted(at, b.indent) - 1
	case opensFlow(value):
		start := at
		for more := true; more; more = c.text[at] == ',' {
			at, _ = c.skipItem(start, at+1, b.indent)
		}
		b.anchored = b.anchored || flowAnchor.MatchString(c.text[start:at])
	default:
		b.plain = true
	}
	c.commentAfter(at)
	b.end = c.lineFrom(at).End
}

var flowAnchor = regexp.MustCompile(`[\s\[{,]&\w`)

// startsEntry reports whether the line after the newline at i is a dash no deeper
// than indent. No quote or bracket reaches over that: its end is missing.
func (c *cutter) startsEntry(i, indent int) bool {
	if c.text[i] != '\n' {
		return false
	}
	l := c.lineFrom(i + 1)
	return l.indent <= indent && l.isDash()
}

// skipQuoted returns the end of the quoted scalar that opens at start.
func (c *cutter) skipQuoted(start, indent int) int {
	quote := c.text[start]
	for i := start + 1; i < len(c.text) && !c.startsEntry(i, indent); i++ {
		switch rest := c.text[i:]; {
		case quote == '"' && rest[0] == '\\' && !strings.HasPrefix(rest, "\\\n"), quote == '\'' && strings.HasPrefix(rest, "''"):
			i++
		case rest[0] == quote:
			return i + 1
		}
	}
	c.fail(start, "the %c that opens here is never closed; close it", quote)
	return len(c.text)
}

// skipItem scans from i to the comma or bracket that ends an item of the flow
// collection at open. It also returns the end of the item's last token.
func (c *cutter) skipItem(open, i, indent int) (stop, last int) {
	depth, plain := 0, false
	for last = i; i < len(c.text) && !c.startsEntry(i, indent); {
		ch, next := c.text[i], i+1
		switch {
		case isBlank(ch):
			i++
			continue
		case ch == '#' && (!plain || isBlank(c.text[i-1])):
			i = c.comment(i)
			plain = false
			continue
		case ch == ',' || ch == ']' || ch == '}':
			if depth == 0 {
				return i, last
			}
			plain = false
			if ch != ',' {
				depth--
			}
		case ch == '[' || ch == '{':
			depth++
			plain = false
		case ch == ':' && (!plain || next < len(c.text) && isBlank(c.text[next])):
			plain = false
		case plain:
		case ch == '"' || ch == '\'':
			next = c.skipQuoted(i, indent)
		case ch == '&' || ch == '!':
			next += max(0, strings.IndexAny(c.text[next:], Blanks+",[]{}"))
		default:
			plain = true
		}
		i = next
		last = next
	}
	c.fail(open, "the %c that opens here is never closed; close it, or put the command in quotes", c.text[open])
	return len(c.text) - 1, len(c.text) - 1
}

var flowRootKey = regexp.MustCompile(`^(?i)["']?(tasks|defaults)["']?\s*:\s*`)

// flowRoot cuts a list in brackets, or a mapping in braces, that opens at i on
// the line l. It emits all but the last piece, which it describes in p. Braces
// without tasks or defaults are one entry, as in a file of JSON lines.
func (c *cutter) flowRoot(p *Piece, l line, i int) (end int) {
	open, head := i, p
	cutList := func(bracket int) int {
		head = &Piece{Kind: Frame, YAML: withoutComments(c.text, Span{l.at(), bracket + 1}, c.comments)}
		c.keepApart(head, c.lineFrom(c.pos), l.indent, 0)
		c.cut(head, bracket+1)
		return c.flowEntries(bracket)
	}
	p.Kind = Flow
	p.Body.Start = l.at()
	if c.text[open] == '[' {
		p.Kind = Frame
		i = cutList(open)
	}
	for more := c.text[open] == '{'; more && c.fault == nil; more = c.text[i] == ',' {
		i++
		key := c.skipGaps(i, false)
		if m := flowRootKey.FindStringSubmatch(c.text[key:min(key+200, len(c.text))]); m != nil {
			p.Kind = Frame
			if value := key + len(m[0]); head == p && strings.EqualFold(m[1], "tasks") && strings.HasPrefix(c.text[value:], "[") {
				c.skipGaps(i, true)
				i = cutList(value) + 1
			}
		}
		i, _ = c.skipItem(open, i, -1)
	}
	c.commentAfter(i)
	end = c.lineFrom(i).End
	p.Body.End = end
	if p.Kind == Frame && c.fault == nil {
		head.YAML += withoutComments(c.text, Span{max(c.pos, l.at()), end}, c.comments)
	}
	return end
}

// skipGaps returns the first position from i on that is neither blank nor in a comment.
func (c *cutter) skipGaps(i int, record bool) int {
	for i < len(c.text) && (isBlank(c.text[i]) || c.text[i] == '#') {
		switch {
		case c.text[i] != '#':
			i++
		case record:
			i = c.comment(i)
		default:
			i = c.lineFrom(i).End
		}
	}
	return i
}

// flowEntries emits the entries of the list that opens at open, and returns
// where it closes. An entry takes its comma along, so any of them can leave.
func (c *cutter) flowEntries(open int) int {
	for c.fault == nil {
		body := c.skipGaps(c.pos, true)
		start := body
		for _, comment := range c.comments {
			if IsDirective(c.text[comment.Start:comment.End]) {
				start = min(start, comment.Start)
			}
		}
		if body < len(c.text) && (c.text[body] == ']' || c.text[body] == '}') {
			if start < body {
				c.fail(start, "this #gq line has no entry below it; add one or remove the line")
			}
			c.cut(&Piece{Kind: Gap}, body)
			return body
		}
		c.flowEntry(open, start, body)
	}
	return len(c.text) - 1
}

func (c *cutter) flowEntry(open, start, body int) {
	p := &Piece{Kind: Flow}
	stop, end := c.skipItem(open, body, -1)
	// YAML would read "x --ids 1,2" as two commands.
	glued := c.fault == nil && strings.IndexByte(`"'{`, c.text[body]) < 0 && strings.Contains(c.text[body:end], " ")
	for glued && c.fault == nil && c.text[stop] == ',' && stop+1 < len(c.text) && strings.IndexByte(Blanks+"]", c.text[stop+1]) < 0 {
		p.Kind = Faulty
		p.Problem = "a comma within [ ] ends the command; put the command in quotes, or a space after the comma"
		stop, end = c.skipItem(open, stop+1, -1)
	}
	if c.fault != nil {
		return
	}
	p.Body = Span{body, end}
	if c.text[stop] == ',' {
		end = stop + 1
	}
	comments := c.comments
	for len(comments) > 0 && comments[len(comments)-1].Start >= end {
		comments = comments[:len(comments)-1]
	}
	end = len(c.text) - len(strings.TrimLeft(c.text[end:], " \t\r"))
	lineStart := len(strings.TrimRight(c.text[:start], " \t"))
	alone := c.text[lineStart-1] == '\n'
	var tail line
	if c.text[end] == '#' || c.text[end] == '\n' && alone {
		tail = c.lineFrom(end)
		end = tail.End
		p.MidLine = !alone
		if alone {
			start = lineStart
		}
	}
	c.cut(&Piece{Kind: Gap}, start)
	c.comments = comments
	if tail.content != "" {
		c.comment(tail.Start)
	}
	c.cut(p, end)
}
