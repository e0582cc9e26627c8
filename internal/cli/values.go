package cli

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/internal/text"
)

// A value is a flag with a parser of our own, whose errors say what to type.
type value[T any] struct {
	to    *T
	kind  string
	shown string
	parse func(string) (T, error)
}

func newValue[T any](to *T, kind, initial string, parse func(string) (T, error)) *value[T] {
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
		*v.to, v.shown = parsed, s
	}
	return err
}

func duration(to *time.Duration, initial string) *value[time.Duration] {
	return newValue(to, "duration", initial, text.ParseDuration)
}

func count(to *int, initial string, least int) *value[int] {
	return newValue(to, "N", initial, func(s string) (int, error) { return parseCount(s, least) })
}

func parseCount(s string, least int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(s))
	if err != nil || n < least || n > 1<<20 {
		return 0, fmt.Errorf("give a whole number from %d to %d", least, 1<<20)
	}
	return n, nil
}

func parseGPUs(s string) (int, error) {
	if strings.Contains(s, ",") {
		return 0, fmt.Errorf("give a count for each task; --only picks particular GPUs")
	}
	return parseCount(s, 0)
}

func parseCap(s string) (int, error) {
	if s == "none" {
		return 0, nil
	}
	n, err := strconv.Atoi(strings.TrimSpace(s))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("give a number of GPUs, at least 1, or none")
	}
	return n, nil
}

func parseFraction(s string) (float64, error) {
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

func choice(to *string, choices ...string) *value[string] {
	return newValue(to, "word", choices[0], func(s string) (string, error) { return s, oneOf(s, choices) })
}

func oneOf(word string, choices []string) error {
	if slices.Contains(choices, word) {
		return nil
	}
	return fmt.Errorf("give one of %s%s", strings.Join(choices, ", "), text.Suggest(word, choices))
}

func path(to *string, kind string) *value[string] { return newValue(to, kind, "", parsePath) }

// parsePath expands a leading ~, which no shell has seen in a config file or after =.
func parsePath(s string) (string, error) {
	if s == "" {
		return "", fmt.Errorf("give a path")
	}
	expanded, err := text.ExpandTilde(s)
	if errors.As(err, new(user.UnknownUserError)) {
		return s, nil // as in a shell, ~old.txt is a file's name
	}
	return expanded, err
}

// parseTaskFile is parsePath with {host} as the short host name, so that one setting gives each machine its own queue.
func parseTaskFile(s string) (string, error) {
	host, err := os.Hostname()
	if err != nil && strings.Contains(s, "{host}") {
		return "", fmt.Errorf("%w; write the host's name in place of {host}", err)
	}
	return parsePath(withHost(s, host))
}

func withHost(s, host string) string {
	short, _, _ := strings.Cut(host, ".")
	return strings.ReplaceAll(s, "{host}", short)
}
