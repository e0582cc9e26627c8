package shell

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// Limits on the code that is read.
const (
	MaxBytes   = 1 << 20   // of one task
	MaxNesting = 100       // levels of blocks, brackets and substitutions
	MaxValues  = 1_000_000 // of a loop or an array
	maxChain   = 10_000    // operators in a row
)

// The errors of code that is beyond those limits, or not finished.
var (
	errLongChain = fmt.Errorf("the command chains over %d operators; move it into a script", maxChain)
	ErrTooDeep   = fmt.Errorf("the command is nested over %d levels deep; move it into a script", MaxNesting)
	ErrTooLong   = fmt.Errorf("the task is over %d MiB long; move it into a script", MaxBytes>>20)
	errOpenEnd   = errors.New(`the command is not finished; look for a final \, | or &&, or a heredoc with no end`)
)

// A Code is some bash with its syntax tree. No task keeps one.
type Code struct {
	Text  string
	Stmts []*syntax.Stmt
}

// bashParsers are reused, since each has a buffer that is larger than most commands.
var bashParsers = sync.Pool{New: func() any { return syntax.NewParser() }}

// Parse parses code that must be complete.
func Parse(code string) (*Code, error) {
	if len(code) > MaxBytes {
		return nil, ErrTooLong
	}
	p := bashParsers.Get().(*syntax.Parser)
	defer bashParsers.Put(p)
	// The parser accepts some code that would swallow the next line, so it is given a next line.
	file, err := p.Parse(&shallowReader{rest: code + "\n:\n"}, "")
	var bad syntax.ParseError
	switch {
	case errors.Is(err, ErrTooDeep):
		return nil, ErrTooDeep
	case errors.As(err, &bad):
		return nil, bashError(code, bad)
	case err != nil:
		return nil, fmt.Errorf("bad syntax at %w; write it as bash", err)
	}
	last := len(file.Stmts) - 1
	if last < 0 || Offset(file.Stmts[last].Pos()) != len(code)+1 {
		return nil, errOpenEnd
	}
	b := &Code{Text: code, Stmts: file.Stmts[:last]}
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

// A shallowReader feeds the parser, and ends a parse whose recursion has run away.
//
// The parser recurses for each level of nesting and has no limit of its own, so a
// line of a million "(" would overflow the stack, which ends a Go program for good.
// It offers no hook either, but it calls Read for every KiB of input, from as deep
// as it then is. So Read measures the stack: runtime.Callers, told to skip a number
// of frames, finds one only if there are more than that. This bound is rough and
// generous; checkDepth applies the exact one to the finished tree.
type shallowReader struct {
	rest  string
	begun bool
}

func (r *shallowReader) Read(p []byte) (int, error) {
	const framesPerLevel = 40
	if r.begun && r.rest != "" && runtime.Callers(MaxNesting*framesPerLevel, make([]uintptr, 1)) > 0 {
		return 0, ErrTooDeep
	}
	n, err := strings.NewReader(r.rest).Read(p)
	r.rest = r.rest[n:]
	r.begun = true
	return n, err
}

// checkDepth limits how deep blocks, brackets and substitutions go. It also limits
// chains such as a && b && c, which the parser reads in a loop but a walk descends.
func (b *Code) checkDepth() (err error) {
	if len(b.Text) <= MaxNesting {
		return nil
	}
	depths := []int{0}
	b.Walk(func(n syntax.Node) bool {
		depth := depths[len(depths)-1]
		switch n := n.(type) {
		case nil:
			depths = depths[:len(depths)-1]
			return true
		case *syntax.IfClause:
			if strings.HasPrefix(b.Text[Offset(n.Pos()):], "if") { // not elif or else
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
		case depth > MaxNesting:
			err = ErrTooDeep
		case len(depths) > 2*maxChain:
			err = errLongChain
		case err == nil:
			depths = append(depths, depth)
		}
		return err == nil
	})
	return err
}

// Walk is syntax.Walk for each statement.
func (b *Code) Walk(visit func(syntax.Node) bool) {
	for _, s := range b.Stmts {
		syntax.Walk(s, visit)
	}
}

// Source returns a node as it was typed.
func (b *Code) Source(n syntax.Node) string { return b.Between(Offset(n.Pos()), Offset(n.End())) }

// Between tolerates odd offsets, which the parser gives for escapes inside backquotes.
func (b *Code) Between(start, end int) string {
	end = min(end, len(b.Text))
	return b.Text[min(start, end):end]
}

// Offset returns a position as an index into the text.
func Offset(p syntax.Pos) int { return int(p.Offset()) }

// ParseWithComments returns a tree that has the comments too. It applies the limits of Parse, so the tree is safe to walk.
func ParseWithComments(code string) (*syntax.File, error) {
	if _, err := Parse(code); err != nil {
		return nil, err
	}
	return syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(code), "")
}
