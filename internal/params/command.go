package params

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
)

var (
	// A key may follow dashes, or the pluses by which Hydra adds one.
	keyValue = regexp.MustCompile(`(?s)^(?:-{1,2}|\+{0,2})([\pL_][\pL\d_./@-]*)=(.*)$`)
	flag     = regexp.MustCompile(`^-{1,2}([\pL_][\pL\d_./-]*)$`)
	number   = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
)

// IsNumber reports whether a value is a decimal number, such as -1 or 3e-4.
func IsNumber(value string) bool { return number.MatchString(value) }

// switchedOn is the value of a flag that takes none. Runs with and without it must not pass for the same.
const switchedOn = "yes"

// A command is the words of a task's command, sorted into parameters and the rest.
type command struct {
	params task.ParamList
	others []string
}

// A word is an argument without its quotes, or as typed if only running the task would give its value.
type word struct {
	value  string
	quoted bool // from its first character on
}

func readCommand(code string) command {
	var c command
	c.read(code)
	return c
}

func (c *command) read(code string) {
	parsed, err := shell.Parse(code)
	if err != nil {
		c.others = append(c.others, code)
		return
	}

	parsed.Walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Assign:
			if n.Name != nil && n.Value != nil {
				c.add(n.Name.Value, wordOf(parsed, n.Value).value)
			}
		case *syntax.CallExpr:
			var words []word
			for _, arg := range n.Args {
				words = append(words, wordOf(parsed, arg))
			}
			c.readWords(words)
		case *syntax.Word:
			return false // a command within a word is part of that value
		}
		return true
	})
}

func wordOf(code *shell.Code, w *syntax.Word) word {
	typed := code.Source(w)
	value, whole := shell.WordPrefix(w)
	if !whole {
		value = typed
	}
	return word{value: value, quoted: strings.IndexAny(typed, `'"`) == 0}
}

func (c *command) readWords(words []word) {
	if len(words) >= 3 && strings.HasSuffix(words[0].value, "sh") && words[1].value == "-c" {
		c.read(words[2].value)
		words = words[3:]
	}

	for len(words) > 0 {
		first := words[0].value
		words = words[1:]

		if m := keyValue.FindStringSubmatch(first); m != nil {
			c.add(m[1], m[2])
		} else if m := flag.FindStringSubmatch(first); m != nil {
			value, taken := valueOfFlag(words)
			c.add(m[1], value)
			words = words[taken:]
		} else {
			c.others = append(c.others, first)
		}
	}
}

// valueOfFlag returns the value that stands first in the words after a flag, and how many of them it takes.
// That is one, or a list of numbers as in `--betas 0.9 0.99`. In `--opts lr=0.1` the second word stands for itself.
func valueOfFlag(words []word) (value string, taken int) {
	if len(words) == 0 {
		return switchedOn, 0
	}

	var numbers []string
	for _, w := range words {
		if !IsNumber(w.value) {
			break
		}
		numbers = append(numbers, w.value)
	}
	if len(numbers) > 0 {
		return strings.Join(numbers, " "), len(numbers)
	}

	next := words[0].value
	isKey := keyValue.MatchString(next) && (!words[0].quoted || strings.HasPrefix(next, "--"))
	if isKey || flag.MatchString(next) || next == "--" {
		return switchedOn, 0
	}
	return next, 1
}

// add keeps every value of a name that is given twice, since only the program knows which counts.
func (c *command) add(name, value string) {
	if name == "CUDA_VISIBLE_DEVICES" { // it only says how many GPUs
		return
	}
	i := slices.IndexFunc(c.params, func(p task.Param) bool { return p.Name == name })
	switch {
	case i < 0 && len(c.params) < mostParams:
		c.params = append(c.params, task.Param{Name: name, Value: value})
	case i >= 0 && c.params[i].Value != value:
		c.params[i].Value += "," + value
	}
}

// mostParams keeps a generated command of a megabyte quick to read.
const mostParams = 500
