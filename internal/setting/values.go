package setting

import (
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"gpuqueue/internal/text"
)

// A value is a flag with a parser of our own, whose errors say what to type.
type value[T any] struct {
	to    *T
	kind  string
	shown string
	parse func(string) (T, error)
}

// NewValue returns a flag's value that parse reads into to. The help calls it kind. initial may be "" for no default.
func NewValue[T any](to *T, kind, initial string, parse func(string) (T, error)) pflag.Value {
	v := &value[T]{to: to, kind: kind, parse: parse}
	if initial != "" {
		if err := v.Set(initial); err != nil {
			panic(err) // a default that does not parse
		}
	}
	return v
}

func (v *value[T]) Type() string   { return v.kind }
func (v *value[T]) String() string { return v.shown }

func (v *value[T]) Set(s string) error {
	parsed, err := v.parse(s)
	if err == nil {
		*v.to = parsed
		v.shown = s
	}
	return err
}

// Duration is a value such as 90m or 2d.
func Duration(to *time.Duration, initial string) pflag.Value {
	return NewValue(to, "duration", initial, text.ParseDuration)
}

// Count is a whole number, no lower than least.
func Count(to *int, initial string, least int) pflag.Value {
	return NewValue(to, "N", initial, func(s string) (int, error) { return ParseCount(s, least) })
}

// ParseCount reads a whole number, no lower than least.
func ParseCount(s string, least int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(s))
	if err != nil || n < least || n > 1<<20 {
		return 0, fmt.Errorf("give a whole number from %d to %d", least, 1<<20)
	}
	return n, nil
}

// ParseCap reads a number of GPUs, or "none" as 0.
func ParseCap(s string) (int, error) {
	if s == "none" {
		return 0, nil
	}
	n, err := strconv.Atoi(strings.TrimSpace(s))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("give a number of GPUs, at least 1, or none")
	}
	return n, nil
}

// ParseFraction reads a share, as 0.1 or 10%.
func ParseFraction(s string) (float64, error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(s), "%")
	f, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		f /= 100
	}
	if err != nil || !(f >= 0 && f <= 1) {
		return 0, fmt.Errorf("give a share between 0 and 1, such as 0.1 or 10%%")
	}
	return f, nil
}

// Choice is one of some words. The first is the default.
func Choice(to *string, choices ...string) pflag.Value {
	return NewValue(to, "word", choices[0], func(s string) (string, error) { return s, OneOf(s, choices) })
}

// OneOf returns an error that lists the choices, unless word is among them.
func OneOf(word string, choices []string) error {
	if slices.Contains(choices, word) {
		return nil
	}
	return fmt.Errorf("give one of %s%s", strings.Join(choices, ", "), text.Suggest(word, choices))
}

// Path is a path that may start with ~.
func Path(to *string, kind string) pflag.Value { return NewValue(to, kind, "", ParsePath) }

// ParsePath expands a leading ~, which no shell has seen in a config file or after =.
func ParsePath(s string) (string, error) {
	if s == "" {
		return "", fmt.Errorf("give a path")
	}
	expanded, err := text.ExpandTilde(s)
	if errors.As(err, new(user.UnknownUserError)) {
		return s, nil // as in a shell, ~old.txt is a file's name
	}
	return expanded, err
}

// Quoting makes a parser's complaint name the value, unless it does already.
func Quoting(value, complaint string) string {
	if strings.Contains(complaint, fmt.Sprintf("%q", value)) {
		return complaint
	}
	return fmt.Sprintf("%q will not do; %s", value, complaint)
}
