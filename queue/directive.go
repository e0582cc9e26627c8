package queue

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/text"
)

// A directive is what an entry's #gq comments say.
type directive struct {
	options *Options
	err     error

	each, setup, task, reset bool
	noSetup                  bool // setup=no: a task to which the file's set-up does not apply
	hasOptions               bool
	usesVariables            bool
}

var (
	gqKeywords  = []string{"each", "setup", "task", "reset"}
	listOptions = wordSet("env after device sbatch")

	// With a space after the #, only what looks like options counts, so that prose stays a comment.
	directiveMark = regexp.MustCompile(`(?i)^#(?:gq(?::|[\s\p{Zs}]|$)|[\s\p{Zs}]+gq:?[\s\p{Zs}]+([\w-]+ *[=:]|(?:each|setup|task|reset)\b))`)
)

// findDirective returns where the #gq in a comment starts and what follows it.
// After a command it may follow a note; on a line of its own that would be a commented-out task.
func findDirective(comment string, ownLine bool) (at int, words string, ok bool) {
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

// readDirective reads the words of an entry's #gq comments, one comment a line.
// The variables are those of the loops that `each` unrolls, and may be nil.
func readDirective(lines string, loopVariables map[string]string) *directive {
	return readDirectiveOnto(NewOptions(), lines, loopVariables)
}

func readDirectiveOnto(o *Options, lines string, loopVariables map[string]string) *directive {
	d := &directive{options: o}
	given, count := map[string]string{}, 0
	if len(lines) > maxTaskBytes {
		d.err = errTooLong
		return d
	}
	for line := range strings.Lines(lines) {
		words, expands, err := splitWithVariables(line, loopVariables)
		d.fail(err)
		d.usesVariables = d.usesVariables || expands
		if count += len(words); count > maxOptionItems {
			d.fail(errTooManyItems)
			break
		}
		for _, word := range joinAtEquals(words) {
			d.fail(d.read(word, given))
		}
	}
	switch {
	case d.reset && (d.hasOptions || d.each || d.setup || d.task):
		d.fail(errResetAlone)
	case d.setup && (d.task || d.each):
		d.fail(errors.New("a line cannot be both set-up and a task; keep one of the words"))
	}
	return d
}

var errResetAlone = errors.New("reset needs a line of its own; to leave the set-up out of one task, write setup=no")

func (d *directive) fail(err error) {
	if d.err == nil && err != nil {
		d.err = fmt.Errorf("#gq: %w", err)
	}
}

func (d *directive) read(word string, given map[string]string) error {
	key, value, hasValue := strings.Cut(word, "=")
	key = strings.ToLower(key)
	if flag := map[string]*bool{"each": &d.each, "setup": &d.setup, "task": &d.task, "reset": &d.reset}[key]; flag != nil {
		yes, err := true, error(nil)
		if hasValue {
			yes, err = parseYesNo(value)
		}
		*flag = yes
		d.noSetup = d.noSetup || key == "setup" && !yes && err == nil
		return err
	}
	d.hasOptions = true
	if bare := strings.Trim(key, "-:"); slices.Contains(optionNames, bare) && (!hasValue || bare != key) {
		return fmt.Errorf("%q is not an option; write %s=VALUE", text.Clip(word, 40), bare)
	} else if bare != key || !slices.Contains(optionNames, key) {
		return unknownOption(key, slices.Concat(optionNames, gqKeywords))
	}
	if old, twice := given[key]; twice && old != value && !listOptions[key] {
		return fmt.Errorf("option %s is given twice; keep one", key)
	}
	given[key] = value
	return d.options.Set(key, value)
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

// splitOptionWords cuts s into words as the shell would, up to any comment.
// An expansion is an error, and expands tells whether s has one.
func splitOptionWords(s string) (words []string, expands bool, err error) {
	return splitWithVariables(s, nil)
}

// splitWithVariables is splitOptionWords with some variables known.
func splitWithVariables(s string, variables map[string]string) (words []string, expands bool, err error) {
	if !strings.ContainsAny(s, "'\"`\\$#;&|<>()“”‘’＃") {
		return strings.Fields(s), false, nil
	}
	// The colon keeps the first word from reading as an assignment or a keyword.
	b, err := parseBash(": " + strings.TrimSpace(s))
	var call *syntax.CallExpr
	if err == nil && len(b.stmts) == 1 && len(b.stmts[0].Redirs) == 0 && !b.stmts[0].Semicolon.IsValid() {
		call, _ = b.stmts[0].Cmd.(*syntax.CallExpr)
	}
	if call == nil {
		return nil, false, fmt.Errorf("cannot read %q; close its quotes, and quote any of ; & | < > ( )", text.Clip(strings.TrimSpace(s), 60))
	}
	if problem := pastedText(b); problem != "" {
		return nil, false, errors.New(problem)
	}
	for _, w := range call.Args[1:] {
		word, whole := wordPrefix(w)
		if !whole {
			var unknown error
			if word, unknown = scopeOf(variables).literal(w); unknown != nil && err == nil {
				err = unknownInOption(b.source(w), variables)
			}
			if expands = true; unknown != nil {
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
