// Package when reads the moments and the hours that users type. It reads no clock:
// each answer is for a given time, and in that time's zone.
package when

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"gpuqueue/internal/text"
)

// A Moment is a WHEN as it was typed. Which time it means may depend on when that was.
type Moment struct {
	exact time.Time     // if it was given with its zone
	span  time.Duration // if relative

	relative bool
	day      day
	clock    clock
}

var (
	// The T of 2027-01-04T09:00.
	dateThenClock = regexp.MustCompile(`^(\d{4}-\d\d?-\d\d?)[t_](\d)`)
	// What may stand between a day and a time, so that a #gq comment needs no quotes.
	separators = strings.NewReplacer(",", " ", "@", " ", " at ", " ")
)

// Parse reads a duration, a time of day, a day, or a day with a time.
func Parse(typed string) (Moment, error) {
	s := strings.ToLower(strings.Join(strings.Fields(typed), " "))
	if s == "now" {
		return Moment{relative: true}, nil
	}
	if span, err := text.ParseDuration(strings.TrimPrefix(strings.TrimPrefix(s, "in "), "+")); err == nil {
		return Moment{relative: true, span: span}, nil
	}
	if exact, err := time.Parse(time.RFC3339, strings.ToUpper(s)); err == nil {
		return Moment{exact: exact}, nil
	}

	words := strings.Fields(separators.Replace(dateThenClock.ReplaceAllString(s, "$1 $2")))
	for i := 0; i <= len(words) && len(words) > 0; i++ {
		before := strings.Join(words[:i], " ")
		after := strings.Join(words[i:], " ")
		if m, ok := dayAndClock(before, after); ok {
			return m, nil
		}
		if m, ok := dayAndClock(after, before); ok {
			return m, nil
		}
	}
	return Moment{}, fmt.Errorf("%q is not a time; give a duration such as 90m or 2d, or 22:00, 'mon 9:00', 2030-01-31 or '2030-01-31 9:00'", text.Clip(typed, 40))
}

// dayAndClock reads the two parts of a moment. Either may be empty.
func dayAndClock(dayWords, clockWords string) (Moment, bool) {
	d, isDay := parseDay(dayWords)
	c, isClock := parseClock(clockWords)
	return Moment{day: d, clock: c}, isDay && (isClock || clockWords == "")
}

// After returns the time that m means to someone who looks ahead from now. A date may lie in the past.
func (m Moment) After(now time.Time) time.Time { return m.seenFrom(now, +1) }

// Before returns the time that m means to someone who looks back from now. A date may lie in the future.
func (m Moment) Before(now time.Time) time.Time { return m.seenFrom(now, -1) }

// seenFrom goes from now in a direction, day by day, to the first time that fits.
func (m Moment) seenFrom(now time.Time, direction int) time.Time {
	now = now.Round(0) // the answer is a time on the wall clock, which goes on during a suspend
	switch {
	case m.relative:
		return now.Add(time.Duration(direction) * m.span)
	case !m.exact.IsZero():
		return m.exact.In(now.Location())
	}

	today := dateOf(now)
	if date, fixed := m.day.fixed(today); fixed {
		return m.clock.on(date, now.Location())
	}
	for date := today; ; date = date.AddDate(0, 0, direction) {
		if at := m.clock.on(date, now.Location()); m.day.fits(date) && at.Compare(now) == direction {
			return at
		}
	}
}

// Future reads a WHEN that must be yet to come.
func Future(typed string, now time.Time) (time.Time, error) {
	m, err := Parse(typed)
	if err != nil {
		return time.Time{}, err
	}
	at := m.After(now)
	if !at.After(now) {
		return time.Time{}, fmt.Errorf("%q is past, as it is now %s; give a later time", typed, now.Format(dateAndTime))
	}
	return at, nil
}

// NowOrLater is Future for a WHEN that may also be `now`.
func NowOrLater(typed string, now time.Time) (time.Time, error) {
	if m, err := Parse(typed); err == nil && m.relative {
		return m.After(now), nil
	}
	return Future(typed, now)
}

// Ago reads a duration, or a time that has passed, and returns how long ago that was.
func Ago(typed string, now time.Time) (time.Duration, error) {
	m, err := Parse(strings.TrimSuffix(typed, " ago"))
	if err != nil {
		return 0, err
	}
	at := m.Before(now)
	if at.After(now) {
		return 0, fmt.Errorf("%q is yet to come, as it is now %s; give an earlier time", typed, now.Format(dateAndTime))
	}
	return now.Sub(at), nil
}

const dateAndTime = "2006-01-02 15:04"

// Words writes a coming time for a reader at now, as briefly as Parse would read it back: "22:00", "Mon 09:00" or "2030-01-31 09:00".
// The zero time is "".
func Words(at, now time.Time) string {
	if at.IsZero() {
		return ""
	}
	at = at.In(now.Location())
	ahead := at.Sub(now)
	layout := dateAndTime
	switch {
	case ahead < 0:
	case dateOf(at).Equal(dateOf(now)):
		layout = "15:04"
	case ahead < 6*24*time.Hour:
		layout = "Mon 15:04"
	}
	if at.Second() != 0 && ahead < time.Hour {
		layout += ":05"
	}
	return at.Format(layout)
}
