package task

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
	"gpuqueue/internal/when"
)

// A Directive is what an entry's #gq comments say.
type Directive struct {
	Options *Options // nil where the caller took the options as typed
	Err     error    // the first fault

	Each, Setup, Task, Reset bool
	Split                    bool // with Each: the statements of the loop are tasks of their own
	NoSetup                  bool // setup=no: a task to which the file's set-up does not apply
	HasOptions               bool
	UsesVariables            bool
}

var (
	gqKeywords = []string{"each", "split", "setup", "task", "reset"}
	// ListOptions are those whose values add up.
	ListOptions = shell.WordSet("env after after-any device sbatch")

	// With a space after the #, only what looks like options counts, so that prose stays a comment.
	directiveMark = regexp.MustCompile(`(?i)^#(?:gq(?::|[\s\p{Zs}]|$)|[\s\p{Zs}]+gq:?[\s\p{Zs}]+([\w-]+ *[=:]|(?:each|setup|task|reset)\b))`)
)

// FindDirective returns where the #gq in a comment starts and what follows it.
// After a command it may follow a note; on a line of its own that would be a commented-out task.
func FindDirective(comment string, ownLine bool) (at int, words string, ok bool) {
	for mayHave := strings.ContainsAny(comment, "qQ"); mayHave; {
		if rest, ok := strings.CutPrefix(comment[at:], "#gq "); ok {
			return at, rest, true
		}
		if m := directiveMark.FindStringSubmatchIndex(comment[at:]); m != nil && m[2] >= 0 {
			return at, comment[at+m[2]:], true
		} else if m != nil {
			return at, comment[at+m[1]:], true
		}
		next := strings.IndexByte(comment[at+1:], '#')
		if ownLine || next < 0 {
			break
		}
		at += 1 + next
	}
	return 0, "", false
}

// ReadDirective reads the words of an entry's #gq comments, one comment a line.
// The variables are those of the loops that `each` unrolls, and may be nil.
func ReadDirective(lines string, loopVariables map[string]string) *Directive {
	o := NewOptions()
	d := ReadDirectiveTo(o.Set, lines, loopVariables)
	d.Options = o
	return d
}

// ReadDirectiveTo is ReadDirective for a caller that keeps the options itself: each is handed to set, as typed.
func ReadDirectiveTo(set func(key, value string) error, lines string, loopVariables map[string]string) *Directive {
	d := &Directive{}
	given := map[string]string{}
	count := 0
	if len(lines) > shell.MaxBytes {
		d.Err = shell.ErrTooLong
		return d
	}
	for line := range strings.Lines(lines) {
		words, expands, err := splitWords(line, loopVariables)
		d.fail(err)
		d.UsesVariables = d.UsesVariables || expands
		count += len(words)
		if count > maxOptionItems {
			d.fail(errTooManyItems)
			break
		}
		for _, word := range JoinBegin(joinAtEquals(words)) {
			d.fail(d.read(word, given, set))
		}
	}
	switch {
	case d.Reset && (d.HasOptions || d.Each || d.Setup || d.Task):
		d.fail(ErrResetAlone)
	case d.Split && !d.Each:
		d.fail(errors.New("split is for a loop; write #gq each split"))
	case d.Setup && (d.Task || d.Each):
		d.fail(errors.New("a line cannot be both set-up and a task; keep one of the words"))
	}
	return d
}

// ErrResetAlone objects to `#gq reset` beside a command or other words.
var ErrResetAlone = errors.New("reset needs a line of its own; to leave the set-up out of one task, write setup=no")

func (d *Directive) fail(err error) {
	if d.Err == nil && err != nil {
		d.Err = fmt.Errorf("#gq: %w", err)
	}
}

// keyword returns the field that a keyword sets, or nil.
func (d *Directive) keyword(key string) *bool {
	switch key {
	case "each":
		return &d.Each
	case "split":
		return &d.Split
	case "setup":
		return &d.Setup
	case "task":
		return &d.Task
	case "reset":
		return &d.Reset
	}
	return nil
}

// read reads one word. Given holds the options before it.
func (d *Directive) read(word string, given map[string]string, set func(key, value string) error) error {
	key, value, hasValue := strings.Cut(word, "=")
	key = strings.ToLower(key)
	if field := d.keyword(key); field != nil {
		if !hasValue {
			value = "yes"
		}
		yes, err := text.ParseYesNo(value)
		*field = yes
		if key == "setup" && !yes && err == nil {
			d.NoSetup = true
		}
		return err
	}

	d.HasOptions = true
	bare := strings.Trim(key, "-:")
	if !slices.Contains(OptionNames, bare) {
		return UnknownOption(key, slices.Concat(OptionNames, gqKeywords))
	}
	if !hasValue || bare != key {
		return fmt.Errorf("%q is not an option; write %s=VALUE", text.Clip(word, 40), bare)
	}
	if old, twice := given[key]; twice && old != value && !ListOptions[key] {
		return fmt.Errorf("option %s is given twice; keep one", key)
	}
	given[key] = value
	return set(key, value)
}

// joinAtEquals makes one word of `gpus = 2`, `gpus =2` and `gpus= 2`.
func joinAtEquals(words []string) (joined []string) {
	for _, word := range words {
		if n := len(joined) - 1; n >= 0 {
			equals := strings.IndexByte(joined[n], '=')
			if equals < 0 && strings.HasPrefix(word, "=") || equals >= 0 && equals == len(joined[n])-1 && !strings.Contains(word, "=") {
				joined[n] += word
				continue
			}
		}
		joined = append(joined, word)
	}
	return joined
}

// JoinBegin makes one word of `begin=mon 9:00`, so that it needs no quotes.
func JoinBegin(words []string) (joined []string) {
	for i, word := range words {
		if i > 0 && continuesBegin(joined[len(joined)-1], word) {
			joined[len(joined)-1] += " " + word
		} else {
			joined = append(joined, word)
		}
	}
	return joined
}

func continuesBegin(last, word string) bool {
	value, isBegin := strings.CutPrefix(last, "begin=")
	if !isBegin {
		return false
	}
	_, err := when.Parse(value + " " + word)
	return err == nil
}

// splitWords cuts s into words as the shell would, up to any comment. It expands
// $HOME and the given variables; any other is an error. Expands tells whether s has one.
func splitWords(s string, variables map[string]string) (words []string, expands bool, err error) {
	if !strings.ContainsAny(s, "'\"`\\$#;&|<>()“”‘’＃") {
		return strings.Fields(s), false, nil
	}
	// The colon keeps the first word from reading as an assignment or a keyword.
	b, err := shell.Parse(": " + strings.TrimSpace(s))
	var call *syntax.CallExpr
	if err == nil && len(b.Stmts) == 1 && len(b.Stmts[0].Redirs) == 0 && !b.Stmts[0].Semicolon.IsValid() {
		call, _ = b.Stmts[0].Cmd.(*syntax.CallExpr)
	}
	if call == nil {
		return nil, false, fmt.Errorf("cannot read %q; close its quotes, and quote any of ; & | < > ( )", text.Clip(strings.TrimSpace(s), 60))
	}
	if problem := pastedText(b); problem != "" {
		return nil, false, errors.New(problem)
	}
	for _, w := range call.Args[1:] {
		word, whole := shell.WordPrefix(w)
		if !whole {
			expands = true
			var unknown error
			word, unknown = shell.ScopeOf(variables).Literal(w)
			if unknown != nil {
				err = cmp.Or(err, unknownInOption(b.Source(w), variables))
				continue
			}
		}
		words = append(words, word)
	}
	return words, expands, err
}

func unknownInOption(word string, variables map[string]string) error {
	hint := "write the value out (only $HOME is known), or put a literal $ in single quotes"
	if len(variables) > 0 {
		hint = "only the loop's own will do: " + strings.Join(slices.Sorted(maps.Keys(variables)), ", ")
	}
	return fmt.Errorf("%q needs a variable or a command; %s", text.Clip(word, 40), hint)
}
