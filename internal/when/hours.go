package when

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/text"
)

// Hours are the times of the week at which tasks may start. The zero value is always.
type Hours struct {
	typed   string
	windows []window
}

// A window opens on each of its days. It closes on the next day, unless to is later than from.
type window struct {
	days     weekdays
	from, to clock
}

// weekdays has a bit for each time.Weekday.
type weekdays uint8

const everyDay weekdays = 1<<7 - 1

// ParseHours reads "20:00-08:00", with days before it if it is not for all: "sat-sun,20:00-08:00".
// More may follow, and days that no times follow are whole days.
func ParseHours(typed string) (Hours, error) {
	hours := Hours{typed: strings.TrimSpace(typed)}
	tidy := strings.NewReplacer(" - ", "-", "–", "-", ",", " ").Replace(strings.ToLower(typed))

	var days weekdays
	for item := range strings.FieldsSeq(tidy) {
		if more, ok := parseWeekdays(item); ok {
			days |= more
			continue
		}
		first, last, _ := strings.Cut(item, "-")
		from, isFrom := parseClock(first)
		to, isTo := parseClock(last)
		if !isFrom || !isTo {
			return Hours{}, fmt.Errorf("%q is neither days nor hours; write them as 20:00-08:00 or sat-sun,20:00-08:00", text.Clip(item, 40))
		}
		hours.windows = append(hours.windows, window{days: cmp.Or(days, everyDay), from: from % wholeDay, to: to})
		days = 0
	}
	if days != 0 {
		hours.windows = append(hours.windows, window{days: days, to: wholeDay})
	}
	return hours, nil
}

// parseWeekdays reads "sat", or a range such as "fri-mon".
func parseWeekdays(s string) (weekdays, bool) {
	first, last, isRange := strings.Cut(s, "-")
	if !isRange {
		last = first
	}
	from, isFrom := parseWeekday(first)
	to, isTo := parseWeekday(last)

	days := weekdays(1) << to
	for d := from; d != to; d = (d + 1) % 7 {
		days |= 1 << d
	}
	return days, isFrom && isTo
}

// String returns the hours as they were typed.
func (h Hours) String() string { return h.typed }

// Always reports whether no hours were given.
func (h Hours) Always() bool { return len(h.windows) == 0 }

// At reports whether now is within the hours, and until when that stays so; zero for ever.
func (h Hours) At(now time.Time) (open bool, until time.Time) {
	now = now.Round(0)
	end := now // of the windows that follow one another from now on
	for _, s := range h.spans(now) {
		if s.from.After(end) {
			if end.Equal(now) {
				return false, s.from
			}
			return true, end
		}
		if s.to.After(end) {
			end = s.to
		}
	}
	return true, time.Time{}
}

type span struct{ from, to time.Time }

// spans returns the windows that open from yesterday until two weeks from now, in order.
func (h Hours) spans(now time.Time) (spans []span) {
	for i := -1; i <= 15; i++ {
		date := dateOf(now).AddDate(0, 0, i)
		for _, w := range h.windows {
			to := w.to
			if to <= w.from {
				to += wholeDay
			}
			s := span{w.from.on(date, now.Location()), to.on(date, now.Location())}
			if w.days&(1<<date.Weekday()) != 0 && s.to.After(s.from) {
				spans = append(spans, s)
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.from.Compare(b.from) })
	return spans
}
