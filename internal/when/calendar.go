package when

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// This file has days and times of day. A date is held as its midnight in UTC, where all days are equally long.

func dateOf(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
}

// A clock is a time of day, as a clock on the wall shows it: from 0 to 24 hours.
type clock time.Duration

const wholeDay = clock(24 * time.Hour)

var clockForm = regexp.MustCompile(`^(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)? ?([ap]m)?$`)

// parseClock reads "22:00", "9:00:30", "9am", "noon" or "midnight". A bare number could as well be a duration.
func parseClock(s string) (clock, bool) {
	switch s {
	case "noon":
		return wholeDay / 2, true
	case "midnight":
		return wholeDay, true
	}
	m := clockForm.FindStringSubmatch(s)
	if m == nil || m[2] == "" && m[4] == "" {
		return 0, false
	}

	hour := number(m[1])
	if m[4] != "" {
		if hour < 1 || hour > 12 {
			return 0, false
		}
		hour %= 12
	}
	if m[4] == "pm" {
		hour += 12
	}
	c := clock(time.Duration(hour*3600+number(m[2])*60+number(m[3])) * time.Second)
	return c, c <= wholeDay
}

// number reads digits that a pattern has matched, and none as 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// on returns the first time at which the clocks of a zone show c on a date, or have passed it.
// So a time that daylight saving skips means the end of the gap, and one that comes twice the first.
func (c clock) on(date time.Time, zone *time.Location) time.Time {
	shown := date.Add(time.Duration(c))
	for from := shown.Add(-24 * time.Hour).In(zone); ; {
		_, offset := from.Zone()
		_, end := from.ZoneBounds()
		at := shown.Add(-time.Duration(offset) * time.Second).In(zone)
		switch {
		case at.Before(from):
			return from
		case at.Before(end) || !end.After(from):
			return at
		}
		from = end
	}
}

// A day is the part of a moment that says on which date. The zero value is any day.
type day struct {
	weekday *time.Weekday
	fromNow *int      // 0 for today
	date    time.Time // if it is not zero
	anyYear bool      // the date was given without its year
}

var (
	nearDays        = map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}
	dateLayouts     = []string{"2006-1-2", "2006/1/2", "Jan 2 2006", "January 2 2006", "2 Jan 2006", "2 January 2006"}
	yearlessLayouts = []string{"Jan 2", "January 2", "2 Jan", "2 January"}
)

// parseDay reads "mon", "tomorrow", "2030-01-31" or "jan 31", and "" as any day.
func parseDay(s string) (day, bool) {
	if weekday, ok := parseWeekday(s); ok {
		return day{weekday: &weekday}, true
	}
	if days, ok := nearDays[s]; ok {
		return day{fromNow: &days}, true
	}
	if date, ok := parseDate(s, dateLayouts); ok {
		return day{date: date}, date.Year() > 1969 && date.Year() < 2200
	}
	if date, ok := parseDate(s, yearlessLayouts); ok {
		return day{date: date, anyYear: true}, true
	}
	return day{}, s == ""
}

func parseDate(s string, layouts []string) (time.Time, bool) {
	for _, layout := range layouts {
		if date, err := time.Parse(layout, s); err == nil {
			return date, true
		}
	}
	return time.Time{}, false
}

// parseWeekday reads a day's name, or its first three or more letters.
func parseWeekday(s string) (time.Weekday, bool) {
	for weekday := range time.Weekday(7) {
		if len(s) >= 3 && strings.HasPrefix(strings.ToLower(weekday.String()), s) {
			return weekday, true
		}
	}
	return 0, false
}

// fixed returns the date of a day that comes only once.
func (d day) fixed(today time.Time) (time.Time, bool) {
	if d.fromNow != nil {
		return today.AddDate(0, 0, *d.fromNow), true
	}
	return d.date, !d.date.IsZero() && !d.anyYear
}

// fits reports whether a day that comes again and again falls on a date.
func (d day) fits(date time.Time) bool {
	if d.anyYear {
		return date.Month() == d.date.Month() && date.Day() == d.date.Day()
	}
	return d.weekday == nil || *d.weekday == date.Weekday()
}
