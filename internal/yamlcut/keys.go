package yamlcut

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// This file has the words that the cutting must know: they tell an option that has strayed from a command.

var (
	// RunKeys are the names of an entry's command.
	RunKeys = []string{"run", "cmd", "command"}
	// EntryKeys are the keys that an entry may have.
	EntryKeys = slices.Concat([]string{"run", "setup", "matrix", "exclude", "sample"}, task.OptionNames)
)

// IsEntryOption reports whether a key is one of an entry's, other than its command.
func IsEntryOption(key string) bool { return key != "run" && slices.Contains(EntryKeys, key) }

// IsDirective reports whether a whole line, without its indent, is a #gq comment.
func IsDirective(line string) bool {
	if !strings.HasPrefix(line, "#") {
		return false
	}
	_, _, ok := task.FindDirective(line, true)
	return ok
}

// IsDefaultsTypo reports whether a key was probably meant to be `defaults`.
func IsDefaultsTypo(key string) bool { return text.Suggest(key, []string{"defaults"}) != "" }

// MisplacedKey says what to do about a key that stands outside any entry.
func MisplacedKey(key string) string {
	switch {
	case slices.Contains(RunKeys, key):
		return fmt.Sprintf(`%s: starts no entry; write "- %[1]s: COMMAND"`, key)
	case IsEntryOption(key):
		return fmt.Sprintf("%s: belongs to no entry; indent it under an entry's run:, or under defaults:", key)
	}
	hint := text.Suggest(key, []string{"tasks", "defaults"})
	if hint == "" {
		hint = `; the file's keys are tasks and defaults, and each task starts with "- "`
	}
	return fmt.Sprintf("unknown key %q%s", clip(key), hint)
}

// oddSpace matches what web pages and chat programs put where a space seems to be.
const oddSpace = `[\x{a0}\x{2000}-\x{200b}\x{202f}\x{2060}\x{3000}\x{feff}]`

var oddSpacing = regexp.MustCompile(`^(?:-|[\w.-]+:)?(` + oddSpace + `)|(` + oddSpace + `)$`)

// HasOddSpace reports whether a scalar has an invisible character at either end, or after a key or a dash.
func HasOddSpace(s string) bool {
	return len(s) > utf8.RuneCountInString(s) && oddSpacing.MatchString(s)
}

// GluedKey returns the key that s starts with, if it is one of ours and no space follows its colon.
func GluedKey(s string) string {
	key, rest, _ := strings.Cut(s, ":")
	if rest == "" || isBlank(rest[0]) || len(key) > len("priority") {
		return ""
	}
	key = strings.ToLower(key)
	if key == "defaults" || key == "tasks" || slices.Contains(RunKeys, key) || IsEntryOption(key) {
		return key
	}
	return ""
}

// BadSpacing explains a line or a plain scalar in which YAML does not find the space that was meant.
func BadSpacing(s string) error {
	if m := oddSpacing.FindStringSubmatch(s); m != nil {
		return fmt.Errorf("%q holds the invisible character %U, which YAML reads as a letter; remove it or type a plain space", clip(s), []rune(m[1] + m[2])[0])
	}
	if key := GluedKey(s); key != "" {
		return fmt.Errorf("%s: needs a space after its colon; add one", key)
	}
	return nil
}

func clip(s string) string { return text.Clip(s, 40) }
