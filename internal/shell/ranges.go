package shell

import (
	"errors"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	braceRangeForm = regexp.MustCompile(`^([\w./:,=+-]*)\{(-?\d{1,18})\.\.(-?\d{1,18})(?:\.\.-?(\d{1,18}))?\}([\w./:,=+-]*)$`)
	seqNumberForm  = regexp.MustCompile(`^-?(?:\d{1,15}|\d{0,15}\.(\d{1,15}))$`)
)

// braceRange expands a word with one range of numbers, such as seed{01..20}.
// Package expand does the other braces, but stops at 16,384 values.
func braceRange(word string, limit int) (values []string, ok bool, err error) {
	m := braceRangeForm.FindStringSubmatch(word)
	if m == nil || len(word) > 200 {
		return nil, false, nil
	}
	first, _ := strconv.Atoi(m[2]) // the pattern admits only numbers that fit
	last, _ := strconv.Atoi(m[3])
	step, _ := strconv.Atoi(m[4])
	step = max(step, 1)
	if last < first {
		step = -step
	}
	count := (last-first)/step + 1
	if count > limit {
		return nil, true, ErrTooMany
	}
	width := 0
	for _, end := range m[2:4] {
		if digits := strings.TrimPrefix(end, "-"); len(digits) > 1 && digits[0] == '0' {
			width = max(len(m[2]), len(m[3]))
		}
	}
	values = make([]string, count)
	for i := range values {
		values[i] = m[1] + padNumber(strconv.Itoa(first+i*step), width) + m[5]
	}
	return values, true, nil
}

// evenValues returns count whole numbers that lie a step apart.
func evenValues(first, step, count, limit int) ([]string, error) {
	if count > limit {
		return nil, ErrTooMany
	}
	values := make([]string, count)
	for i := range values {
		values[i] = strconv.Itoa(first + i*step)
	}
	return values, nil
}

func padNumber(number string, width int) string {
	if len(number) >= width {
		return number
	}
	digits := strings.TrimPrefix(number, "-")
	return number[:len(number)-len(digits)] + strings.Repeat("0", width-len(number)) + digits
}

// seqNumbers returns what seq [-w] [FIRST [STEP]] LAST prints.
func seqNumbers(args []string, limit int) ([]string, error) {
	pad := len(args) > 0 && args[0] == "-w"
	if pad {
		args = args[1:]
	}
	switch len(args) {
	case 1:
		args = []string{"1", "1", args[0]}
	case 2:
		args = []string{args[0], "1", args[1]}
	}
	if len(args) != 3 || slices.ContainsFunc(args, func(a string) bool { return !seqNumberForm.MatchString(a) }) {
		return nil, errors.New("only seq [-w] [FIRST [STEP]] LAST with plain numbers is known in advance")
	}
	var first, step, last big.Rat // exact, so that 0.1 0.1 0.3 reaches 0.3
	first.SetString(args[0])
	step.SetString(args[1])
	last.SetString(args[2])
	if step.Sign() == 0 {
		return nil, errors.New("the step of seq is 0")
	}
	steps := new(big.Rat).Sub(&last, &first)
	if steps.Quo(steps, &step).Cmp(big.NewRat(int64(limit), 1)) >= 0 {
		return nil, ErrTooMany
	} else if steps.Sign() < 0 {
		return nil, nil
	}
	decimals := max(len(seqNumberForm.FindStringSubmatch(args[0])[1]), len(seqNumberForm.FindStringSubmatch(args[1])[1]))
	width := 0
	if pad {
		width = max(len(first.FloatString(decimals)), len(last.FloatString(decimals)))
		for _, end := range []string{args[0], args[2]} {
			if decimals == 0 && !strings.Contains(end, ".") {
				width = max(width, len(end)) // leading zeros count
			}
		}
	}
	count := int(new(big.Int).Quo(steps.Num(), steps.Denom()).Int64()) + 1
	next, stride := scaled(&first, decimals), scaled(&step, decimals) // whole numbers add much faster than fractions
	values := make([]string, count)
	for i := range values {
		values[i] = padNumber(withPoint(next.String(), decimals), width)
		next.Add(next, stride)
	}
	return values, nil
}

// scaled returns the digits of a number that has at most so many decimals.
func scaled(number *big.Rat, decimals int) *big.Int {
	digits, _ := new(big.Int).SetString(strings.Replace(number.FloatString(decimals), ".", "", 1), 10)
	return digits
}

// withPoint undoes scaled.
func withPoint(digits string, decimals int) string {
	if decimals == 0 {
		return digits
	}
	sign := strings.Count(digits, "-")
	digits = padNumber(digits, sign+decimals+1)
	return digits[:len(digits)-decimals] + "." + digits[len(digits)-decimals:]
}
