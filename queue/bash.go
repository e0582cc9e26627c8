package queue

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"gpuqueue/internal/text"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const maxChain = 10_000

var (
	errLongChain = fmt.Errorf("the command chains over %d operators; move it into a script", maxChain)
	errTooDeep   = fmt.Errorf("the command is nested over %d levels deep; move it into a script", maxNesting)
	errTooLong   = fmt.Errorf("the task is over %d MiB long; move it into a script", maxTaskBytes>>20)
	errOpenEnd   = errors.New(`the command is not finished; look for a final \, | or &&, or a heredoc with no end`)
)

// A bashCode is some bash with its syntax tree. No task keeps one.
type bashCode struct {
	text  string
	stmts []*syntax.Stmt
}

var bashParsers = sync.Pool{New: func() any { return syntax.NewParser() }}

// parseBash parses code that must be complete.
func parseBash(code string) (*bashCode, error) {
	if len(code) > maxTaskBytes {
		return nil, errTooLong
	}
	p := bashParsers.Get().(*syntax.Parser)
	defer bashParsers.Put(p)
	// The parser accepts some code that would swallow the next line, so it is given a next line.
	file, err := p.Parse(&shallowReader{rest: code + "\n:\n"}, "")
	var bad syntax.ParseError
	switch {
	case errors.Is(err, errTooDeep):
		return nil, errTooDeep
	case errors.As(err, &bad):
		return nil, bashError(code, bad)
	case err != nil:
		return nil, fmt.Errorf("bad syntax at %w; write it as bash", err)
	}
	last := len(file.Stmts) - 1
	if last < 0 || offset(file.Stmts[last].Pos()) != len(code)+1 {
		return nil, errOpenEnd
	}
	b := &bashCode{text: code, stmts: file.Stmts[:last]}
	if err := b.checkDepth(); err != nil {
		return nil, err
	}
	return b, nil
}

func bashError(code string, bad syntax.ParseError) error {
	if !utf8.ValidString(code) {
		return errors.New("the command is not UTF-8; save the file as UTF-8")
	}
	place := fmt.Sprintf("column %d", bad.Pos.Col())
	if strings.Contains(code, "\n") {
		place = fmt.Sprintf("line %d of the command", bad.Pos.Line())
	}
	return fmt.Errorf("bad syntax at %s: %s; correct it, or quote what is only text", place, bad.Text)
}

// A shallowReader ends a parse whose recursion has run away. The parser has no limit
// of its own and a stack overflow is fatal, but it comes back for every KiB of input.
type shallowReader struct {
	rest  string
	begun bool
}

func (r *shallowReader) Read(p []byte) (int, error) {
	const framesPerLevel = 40
	if r.begun && r.rest != "" && runtime.Callers(maxNesting*framesPerLevel, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	n, err := strings.NewReader(r.rest).Read(p)
	r.rest, r.begun = r.rest[n:], true
	return n, err
}

// checkDepth limits how deep blocks, brackets and substitutions go. It also limits
// chains such as a && b && c, which the parser reads in a loop but a walk descends.
func (b *bashCode) checkDepth() (err error) {
	if len(b.text) <= maxNesting {
		return nil
	}
	depths := []int{0}
	b.walk(func(n syntax.Node) bool {
		depth := depths[len(depths)-1]
		switch n := n.(type) {
		case nil:
			depths = depths[:len(depths)-1]
			return true
		case *syntax.IfClause:
			if strings.HasPrefix(b.text[offset(n.Pos()):], "if") { // not elif or else
				depth++
			}
		case *syntax.ParamExp:
			if !n.Short {
				depth++
			}
		case *syntax.Block, *syntax.Subshell, *syntax.ForClause, *syntax.WhileClause, *syntax.CaseClause,
			*syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp, *syntax.ParenArithm, *syntax.ParenTest:
			depth++
		}
		switch {
		case depth > maxNesting:
			err = errTooDeep
		case len(depths) > 2*maxChain:
			err = errLongChain
		case err == nil:
			depths = append(depths, depth)
		}
		return err == nil
	})
	return err
}

func (b *bashCode) walk(visit func(syntax.Node) bool) {
	for _, s := range b.stmts {
		syntax.Walk(s, visit)
	}
}

// source returns a node as it was typed.
func (b *bashCode) source(n syntax.Node) string { return b.between(offset(n.Pos()), offset(n.End())) }

// between tolerates odd offsets, which the parser gives for escapes inside backquotes.
func (b *bashCode) between(start, end int) string {
	end = min(end, len(b.text))
	return b.text[min(start, end):end]
}

func offset(p syntax.Pos) int { return int(p.Offset()) }

// stmtSpan returns where a statement's command and redirections lie. Unlike Pos and End,
// it leaves out a leading !, a closing ; or &, and the bodies of heredocs.
func stmtSpan(s *syntax.Stmt) (start, end int) {
	return stmtStart(s), stmtEnd(s)
}

func stmtStart(s *syntax.Stmt) int {
	start := maxFileBytes
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok {
		return stmtStart(c.X)
	} else if s.Cmd != nil {
		start = offset(s.Cmd.Pos())
	}
	if len(s.Redirs) > 0 {
		start = min(start, offset(s.Redirs[0].Pos()))
	}
	return start
}

func stmtEnd(s *syntax.Stmt) (end int) {
	var inner *syntax.Stmt
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		inner = c.Y
	case *syntax.FuncDecl:
		inner = c.Body
	case *syntax.TimeClause:
		inner = c.Stmt
	case *syntax.CoprocClause:
		inner = c.Stmt
	}
	if inner != nil {
		end = stmtEnd(inner)
	} else if s.Cmd != nil {
		end = offset(s.Cmd.End())
	}
	if n := len(s.Redirs); n > 0 {
		end = max(end, offset(s.Redirs[n-1].Word.End()))
	}
	return end
}

// asPipe returns the statement's command if that is a pipe.
func asPipe(s *syntax.Stmt) *syntax.BinaryCmd {
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok && (c.Op == syntax.Pipe || c.Op == syntax.PipeAll) {
		return c
	}
	return nil
}

// wordPrefix returns a word's value up to its first expansion, and whether that is all of it.
func wordPrefix(w *syntax.Word) (value string, whole bool) {
	if lit := w.Lit(); lit != "" && !strings.Contains(lit, `\`) {
		return lit, true
	}
	var b strings.Builder
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			unescape(&b, part.Value, "")
		case *syntax.SglQuoted:
			value := part.Value
			if part.Dollar {
				value, _, _ = expand.Format(&expand.Config{}, value, nil) // only arguments can make it fail
			}
			b.WriteString(value)
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				lit, ok := inner.(*syntax.Lit)
				if !ok {
					return b.String(), false
				}
				unescape(&b, lit.Value, "\"\\$`")
			}
		default:
			return b.String(), false
		}
	}
	return b.String(), true
}

// unescape writes s without the backslashes that stand before one of special, or before anything if that is empty.
func unescape(b *strings.Builder, s, special string) {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) && (special == "" || strings.IndexByte(special, s[i+1]) >= 0) {
			i++
		}
		b.WriteByte(s[i])
	}
}

// argAt returns the value of args[i], or "" if it is missing or not known before it runs.
func argAt(args []*syntax.Word, i int) string {
	if i < len(args) {
		if value, whole := wordPrefix(args[i]); whole {
			return value
		}
	}
	return ""
}

// programName returns the last part of a command's path, also where the rest is a variable.
func programName(w *syntax.Word) string {
	if value, whole := wordPrefix(w); whole {
		return path.Base(value)
	}
	last := w.Parts[len(w.Parts)-1]
	if quoted, ok := last.(*syntax.DblQuoted); ok && len(quoted.Parts) > 0 {
		last = quoted.Parts[len(quoted.Parts)-1]
	}
	if lit, ok := last.(*syntax.Lit); ok && strings.Contains(lit.Value, "/") {
		return path.Base(lit.Value)
	}
	return ""
}

// needsNoQuotes reports whether s means itself as an argument, in quotes or not.
func needsNoQuotes(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+./:,=@%", r)
	})
}

// quoteWord writes s as one bash word on one line.
func quoteWord(s string) string {
	if needsNoQuotes(s) {
		return s
	}
	return text.Quote(strings.ReplaceAll(s, "\x00", ""))
}

// A codeEdit replaces the bytes from start to end, which may be none.
type codeEdit struct {
	start, end int
	with       string
}

func replaceNode(n syntax.Node, with string) codeEdit {
	return codeEdit{offset(n.Pos()), offset(n.End()), with}
}

func insertAt(at int, with string) codeEdit { return codeEdit{at, at, with} }

// applyEdits changes code in place, so that all else reaches bash as it was typed.
// Edits inside replaced text are dropped. Of two insertions at one place the later
// comes first: a walk meets the outer node first, and the inner one must close first.
func applyEdits(code string, edits []codeEdit) string {
	if len(edits) == 0 {
		return code
	}
	slices.Reverse(edits)
	slices.SortStableFunc(edits, func(a, b codeEdit) int {
		return cmp.Or(a.start-b.start, min(a.end-a.start, 1)-min(b.end-b.start, 1), b.end-a.end)
	})
	var b strings.Builder
	done := 0
	for _, e := range edits {
		if done <= e.start && e.start <= e.end && e.end <= len(code) {
			b.WriteString(code[done:e.start])
			b.WriteString(e.with)
			done = e.end
		}
	}
	return b.String() + code[done:]
}

// wordSet makes a set of the words in a list.
func wordSet(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}
