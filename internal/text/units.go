// Package text reads and writes the small pieces of text that every layer
// shares: durations, sizes, and users' words made safe for a terminal.
package text

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Sizes in bytes.
const (
	MiB int64 = 1 << 20
	GiB int64 = 1 << 30
)

const day = 24 * time.Hour

var (
	durationPart  = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) *([a-z]+) *`)
	sizeForm      = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) *([kmgt])(?:i?b|i)?$`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// ParseDuration reads "90m", "2d" or "1h30m". Only zero may go without a unit.
func ParseDuration(s string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(s))
	if rest == "0" {
		return 0, nil
	}
	var total float64
	for first := true; first || rest != ""; first = false {
		m := durationPart.FindStringSubmatch(rest)
		if m == nil || durationUnits[m[2]] == 0 {
			return 0, fmt.Errorf("%q is not a duration; give a number and a unit, such as 30s, 90m, 6h or 2d", s)
		}
		n, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers; a huge one is caught below
		total += n * float64(durationUnits[m[2]])
		rest = rest[len(m[0]):]
	}
	if total > float64(100*365*day) {
		return 0, fmt.Errorf("%q is over a hundred years; give a shorter duration", s)
	}
	return time.Duration(math.Round(total)), nil
}

// ParseSize reads "20G", "512MiB" or "1.5gb" as bytes. Every unit is a power of 1024.
func ParseSize(s string) (int64, error) {
	m := sizeForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size; give a number and a unit, such as 512M or 20G", s)
	}
	n, _ := strconv.ParseFloat(m[1], 64) // as in ParseDuration
	n *= math.Pow(1024, float64(strings.Index("kmgt", m[2])+1))
	if n > 1<<50 {
		return 0, fmt.Errorf("%q is more memory than any GPU has; give a smaller size", s)
	}
	return int64(math.Ceil(n)), nil
}

// Duration writes d in its two largest units: "40s", "3m20s", "2d4h".
func Duration(d time.Duration) string {
	s := int64(max(d, 0).Round(time.Second) / time.Second)
	pair := func(big int64, bigUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprintf("%d%s", big, bigUnit)
		}
		return fmt.Sprintf("%d%s%d%s", big, bigUnit, small, smallUnit)
	}
	switch {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return pair(s/60, "m", s%60, "s")
	case s < 86400:
		return pair(s/3600, "h", s%3600/60, "m")
	}
	return pair(s/86400, "d", s%86400/3600, "h")
}

// Limit is Duration for one that the user gave, whose fraction of a second counts: "500ms".
func Limit(d time.Duration) string {
	if d < time.Minute {
		return d.String()
	}
	return Duration(d)
}

// Size writes bytes as "600M" or "79.6G".
func Size(bytes int64) string {
	if bytes < GiB {
		return fmt.Sprintf("%dM", bytes/MiB)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/float64(GiB)), ".0") + "G"
}

// Count writes "1 GPU" or "2 GPUs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Ints writes numbers as "0,2,3".
func Ints(numbers []int) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(n)
	}
	return strings.Join(words, ",")
}

// Ranges writes distinct ids as "3-5,9". It sorts them in place.
func Ranges(ids []int64) string {
	slices.Sort(ids)
	var words []string
	for i := 0; i < len(ids); i++ {
		word := strconv.FormatInt(ids[i], 10)
		first := i
		for i+1 < len(ids) && ids[i+1] == ids[i]+1 {
			i++
		}
		if i > first {
			word += "-" + strconv.FormatInt(ids[i], 10)
		}
		words = append(words, word)
	}
	return strings.Join(words, ",")
}

// ParseInt reads a whole number from least to most.
func ParseInt(value string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(value))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q will not do; give a whole number from %d to %d", Clip(value, 40), least, most)
	}
	return n, nil
}

// ParseYesNo reads yes, true, on or 1, and their opposites, in any case.
func ParseYesNo(value string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "yes", "true", "on", "1":
		return true, nil
	case "no", "false", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither yes nor no; give one of the two", Clip(value, 40))
}

// ParseRange reads an id, or a range such as "3-5". Ids start at 1, and a range goes up.
func ParseRange(s string) (first, last int64, ok bool) {
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseInt(from, 10, 64)
	last, err2 := strconv.ParseInt(to, 10, 64)
	areNumbers := err1 == nil && err2 == nil
	if !areNumbers || first < 1 || last < first {
		return 0, 0, false
	}
	return first, last, true
}
