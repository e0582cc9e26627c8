package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// BackslashFence goes below a final backslash. The scanner knows it by its text.
const BackslashFence = "# The line above ends in a backslash. Finish or mend it, then delete this line.\n"

// An Extent is how far one top-level statement goes. Offsets count from its first line's start.
type Extent struct {
	Size     int      // whole lines
	CodeEnd  int      // before any last comment
	Comments [][2]int // from # to the line's end
	Problem  string   // why the statement is invalid, or ""
	Warning  string
	Open     bool   // the text ended first
	Fence    string // a line to write below, if the statement would swallow the next one
}

// A nest is something that is open at the scanner's place.
type nest struct {
	kind             nestKind
	spans            bool // it may go on past the end of its line
	inBody           bool // its do or then has been seen
	at               int32
	words, wordStart int32 // of the command around it
}

type nestKind uint8

const (
	inNothing nestKind = iota
	inIf
	inLoop
	inGroup
	inCaseBody
	inSubshell
	inSubstitution
	inCasePattern // from here on, no word is a command
	inTest
	inArray
	inArithmetic // from here on, all is part of one word
	inParens
	inParameter
	inSingleQuote // from here on, quotes
	inDollarQuote
	inDoubleQuote
	inBackquotes
)

var nestEnds = map[nestKind]string{
	inIf: "fi", inLoop: "done", inGroup: "}", inCaseBody: "esac", inCasePattern: "esac", inTest: "]]",
	inSubshell: ")", inSubstitution: ")", inArray: ")", inArithmetic: "))",
	inSingleQuote: "quote (')", inDollarQuote: "quote (')", inDoubleQuote: `quote (")`, inBackquotes: "quote (`)",
}

type heredoc struct {
	end  string
	tabs bool
}

// A scanner finds where a statement ends. The bash parser cannot: it stops at the first
// error, whereas a bad block must be set aside as a whole and a stray quote must cost
// only its line. The scanner knows just what opens and closes, reads each line at most
// twice, and never looks below the statement, so no entry's reading depends on another.
type scanner struct {
	Extent
	text      string
	at        int
	lineStart int
	stack     []nest
	heredocs  []heredoc // their bodies start on the next line
	words     int       // in this simple command so far
	wordStart int       // -1 between words
	wantsMore bool      // after && or |
	naming    bool      // after the keyword function
	noQuotes  bool      // this line has a stray quote, so its quotes are only text
}

// Scan measures the statement that text, which ends in a newline, starts with.
func Scan(text string) Extent {
	s := scanner{text: text, wordStart: -1}
	for s.Size == 0 && s.at < len(text) && len(s.stack) <= MaxBytes {
		switch c, top := text[s.at], s.top(); {
		case c == '\n':
			s.newline()
		case top >= inSingleQuote:
			s.quoted(c, top)
		case top >= inArithmetic:
			s.wordPart(c, top)
		default:
			s.command(c, top)
		}
	}
	if s.Size == 0 {
		s.unfinished()
	}
	return s.Extent
}

func (s *scanner) unfinished() {
	s.Size = len(s.text)
	s.Open = true
	const heldBack = ", so all below it is held back"
	switch {
	case len(s.stack) > MaxNesting:
		s.Problem = ErrTooDeep.Error()
	case len(s.heredocs) > 0:
		s.Problem = "the heredoc has no end" + heldBack + "; add a line with just " + Word(s.heredocs[0].end)
	case len(s.stack) > 0 && nestEnds[s.top()] != "":
		s.Problem = "the statement is not closed" + heldBack + "; add the missing " + nestEnds[s.top()]
	case s.Fence != "":
		s.Problem = finalBackslash
		return
	default:
		s.Problem = "the statement is not finished; add the command that its last operator needs"
	}
	s.Fence = ""
}

const finalBackslash = `the command ends in a backslash; finish it or remove the \`

func (s *scanner) top() nestKind {
	if len(s.stack) == 0 {
		return inNothing
	}
	return s.stack[len(s.stack)-1].kind
}

func (s *scanner) ahead(prefix string) bool { return strings.HasPrefix(s.text[s.at:], prefix) }

func (s *scanner) lineEnd() int { return s.at + strings.IndexByte(s.text[s.at:], '\n') }

// take passes over n bytes of code.
func (s *scanner) take(n int) {
	s.at += n
	s.CodeEnd = s.at
}

func (s *scanner) push(kind nestKind, width int, spans bool) {
	s.stack = append(s.stack, nest{kind: kind, spans: spans, at: int32(s.at), words: int32(s.words), wordStart: int32(s.wordStart)})
	s.take(width)
	if kind < inArithmetic {
		s.beginCommand(false)
	}
}

func (s *scanner) pop(width int) {
	n := s.stack[len(s.stack)-1]
	s.stack = s.stack[:len(s.stack)-1]
	s.words = int(n.words)
	s.wordStart = int(n.wordStart)
	s.wantsMore = false
	s.take(width)
}

func (s *scanner) fail(problem string) {
	if s.Problem == "" {
		s.Problem = problem
	}
}

func (s *scanner) newline() {
	for len(s.stack) > 0 && !s.stack[len(s.stack)-1].spans {
		n := s.stack[len(s.stack)-1]
		s.pop(0)
		if n.kind < inSingleQuote {
			continue // the parser will name it
		}
		s.fail("a " + nestEnds[n.kind] + " is not closed on its line; close it, or put a backslash before it")
		if int(n.at) >= s.lineStart && !s.noQuotes {
			// The quote may have hidden a `done` or a final backslash.
			s.at = int(n.at)
			s.noQuotes = true
			return
		}
	}
	s.at++
	if s.top() < inArithmetic {
		s.words = 0
		s.wordStart = -1
		s.heredocBodies()
		if len(s.stack) == 0 && len(s.heredocs) == 0 && !s.wantsMore {
			s.Size = s.at
		}
	}
	s.lineStart = s.at
	s.noQuotes = false
}

func (s *scanner) heredocBodies() {
	for len(s.heredocs) > 0 && s.at < len(s.text) {
		line := s.text[s.at:s.lineEnd()]
		s.take(len(line))
		s.at++
		if s.heredocs[0].tabs {
			line = strings.TrimLeft(line, "\t")
		}
		if line == s.heredocs[0].end {
			s.heredocs = s.heredocs[1:]
		}
	}
}

func (s *scanner) quoted(c byte, top nestKind) {
	switch {
	case c == '\\' && top != inSingleQuote && !s.ahead("\\\n"):
		s.take(2)
	case c == '\'' && top <= inDollarQuote, c == '"' && top == inDoubleQuote, c == '`' && top == inBackquotes:
		s.pop(1)
	case top != inDoubleQuote:
		s.take(1)
	case c == '`':
		s.push(inBackquotes, 1, s.stack[len(s.stack)-1].spans)
	case !s.expansion():
		s.take(1)
	}
}

// expansion enters $(...), $((...)) or ${...} if one starts here.
func (s *scanner) expansion() bool {
	switch {
	case s.ahead("$$"):
		s.take(2)
	case s.ahead("$("):
		s.push(inSubstitution, 2, true)
		if s.ahead("(") {
			s.push(inArithmetic, 1, true)
		}
	case s.ahead("${"):
		s.push(inParameter, 2, false)
	default:
		return false
	}
	return true
}

var quoteNests = [256]nestKind{'\'': inSingleQuote, '"': inDoubleQuote, '`': inBackquotes}

func (s *scanner) wordPart(c byte, top nestKind) {
	spans := func() bool { return s.at == s.wordStart || s.wordStart < s.lineStart || s.text[s.at-1] == '=' }
	switch {
	case c == '\\' && s.ahead("\\\n"):
		s.continuation()
	case c == '\\':
		s.take(2)
	case quoteNests[c] != inNothing && !s.noQuotes:
		s.push(quoteNests[c], 1, spans())
	case c == '$' && s.ahead("$'") && !s.noQuotes:
		s.push(inDollarQuote, 2, spans())
	case c == '$' && s.ahead(`$"`) && !s.noQuotes:
		s.push(inDoubleQuote, 2, spans())
	case c == '$' && s.expansion():
	case c == '(' && top != inParameter:
		s.push(max(top, inArithmetic), 1, top == inArithmetic)
	case c == ')' && top != inParameter, c == '}' && top == inParameter:
		s.pop(1)
	default:
		s.take(1)
	}
}

// continuation passes over a backslash and the rest of its line.
func (s *scanner) continuation() {
	s.at = s.lineEnd() + 1
	s.lineStart = s.at
	s.noQuotes = false
	if s.at == len(s.text) {
		s.Fence = BackslashFence
	} else if s.ahead(BackslashFence) && len(s.stack) == 0 && len(s.heredocs) == 0 {
		s.Size = s.at + len(BackslashFence)
		s.Problem = finalBackslash + ", and delete the comment below it"
	}
}

// command reads one byte, operator or keyword outside any word's inner parts.
func (s *scanner) command(c byte, top nestKind) {
	switch {
	case c == ' ' || c == '\t':
		s.at = s.at + 1
		s.wordStart = -1
	case c == '#' && s.wordStart < 0:
		end := s.lineEnd()
		if s.words > 0 && s.text[end-1] == '\\' && top < inCasePattern {
			s.Warning = "a comment ends the command in spite of the backslash after it; move the comment above the command"
		}
		s.Comments = append(s.Comments, [2]int{s.at, end})
		s.at = end
	case c == '\\' && s.ahead("\\\n"):
		s.continuation()
	case c == '\\' && s.spaceAfterBackslash():
		s.fail("a space follows the backslash, so the command does not go on; make the backslash the last thing on its line")
		s.continuation()
	case c == '(':
		s.openParen(top)
	case c == ')':
		s.closeParen(top)
	case strings.IndexByte(";&|<>", c) >= 0:
		s.operator(c, top)
	case s.wordStart < 0 && s.keyword(top):
	default:
		s.beginWord()
		s.wordPart(c, top)
	}
}

func (s *scanner) spaceAfterBackslash() bool {
	if !s.ahead(`\ `) && !s.ahead("\\\t") {
		return false
	}
	next := strings.TrimLeft(s.text[s.at+1:], " \t")[0]
	return next == '\n' || next == '#' && s.wordStart < 0
}

// beginCommand expects a command's first word next. If one is required, the statement goes on past the line's end.
func (s *scanner) beginCommand(required bool) {
	s.words = 0
	s.wordStart = -1
	s.wantsMore = required
}

func (s *scanner) beginWord() {
	if s.wordStart < 0 {
		s.words = s.words + 1
		s.wordStart = s.at
		s.wantsMore = false
		if s.naming {
			s.words = 0
			s.wantsMore = true
			s.naming = false
		}
	}
}

func (s *scanner) openParen(top nestKind) {
	inside := strings.TrimLeft(s.text[s.at+1:], " \t")
	switch {
	case top == inTest || top == inCasePattern && s.wordStart < 0:
		s.take(1)
		s.wordStart = -1
	case s.wordStart >= max(0, s.at-256) && s.text[s.at-1] == '=' && syntax.ValidName(strings.TrimSuffix(s.text[s.wordStart:s.at-1], "+")):
		s.push(inArray, 1, true)
	case inside[0] == ')' && top < inCasePattern && (s.words == 1 || s.words == 0 && s.wantsMore): // name()
		s.take(len(s.text) - s.at - len(inside) + 1)
		s.beginCommand(true)
	case s.words == 0 && top < inCasePattern || s.words == 1 && top == inLoop && s.ahead("(("):
		s.words = 0
		s.wordStart = -1
		s.push(inSubshell, 1, true)
		if s.ahead("(") {
			s.push(inArithmetic, 1, true)
		}
	default: // a pattern such as @(a|b), or a mistake
		s.beginWord()
		s.push(inParens, 1, false)
	}
}

func (s *scanner) closeParen(top nestKind) {
	switch top {
	case inSubshell, inSubstitution, inArray:
		s.pop(1)
		return
	case inCasePattern:
		s.stack[len(s.stack)-1].kind = inCaseBody
		s.words = 0
	}
	s.wordStart = -1
	s.take(1)
}

func (s *scanner) operator(c byte, top nestKind) {
	if s.ahead("<(") || s.ahead(">(") {
		s.beginWord()
		s.push(inSubstitution, 2, true)
		return
	}
	s.wordStart = -1
	switch {
	case top >= inCasePattern:
		s.take(1)
	case s.ahead("<<") && !s.ahead("<<<"):
		s.heredocStart()
	case c == '<' || c == '>':
		s.take(len(s.text) - s.at - len(strings.TrimLeft(s.text[s.at:], string(c))))
		if s.ahead("&") || s.ahead("|") {
			s.take(1)
		}
		s.words = s.words + 1
		s.wantsMore = false
	case s.ahead("&&") || s.ahead("||") || s.ahead("|&"):
		s.words = 0
		s.wantsMore = true
		s.take(2)
	case top == inCaseBody && (s.ahead(";;") || s.ahead(";&")):
		s.stack[len(s.stack)-1].kind = inCasePattern
		s.take(2)
	default:
		s.words = 0
		s.wantsMore = c == '|'
		s.take(1)
	}
}

func (s *scanner) heredocStart() {
	s.take(2)
	doc := heredoc{tabs: s.ahead("-")}
	if doc.tabs {
		s.take(1)
	}
	for s.ahead(" ") || s.ahead("\t") {
		s.at++
	}
	var end []byte
	var quote byte
	start := s.at
	for c := s.text[s.at]; c != '\n' && (quote != 0 || strings.IndexByte(wordBreaks, c) < 0); c = s.text[s.at] {
		switch {
		case c == quote && c != 0:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 || c != '\\':
			end = append(end, c)
		}
		s.take(1)
	}
	doc.end = string(end)
	if s.at > start && quote == 0 {
		s.heredocs = append(s.heredocs, doc)
	}
	s.words = s.words + 1
	s.wantsMore = false
}

const wordBreaks = " \t\n;&|<>()"
