package when

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // so that the test needs no zone files

	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
)

const withZone = "2006-01-02 15:04:05 MST"

func in(t interface{ Fatal(...any) }, zone, shown string) time.Time {
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	at, err := time.ParseInLocation(dateAndTime, shown, location)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestAWhenMeansTheNextSuchTime(t *testing.T) {
	now := in(t, "Europe/Berlin", "2030-01-16 14:30") // a Wednesday
	for want, spellings := range map[string][]string{
		"2030-01-16 16:00:00 CET":  {"90m", "+1h30m", "in 90 minutes", "16:00", "4pm", "4:00 PM", "today 16:00", "wed 16:00", "2030-01-16T15:00:00Z"},
		"2030-01-17 14:30:00 CET":  {"1d", "14:30", "tomorrow 14:30", "14:30 tomorrow"},
		"2030-01-17 00:00:00 CET":  {"midnight", "0:00", "24:00", "12am", "tomorrow", "thurs"},
		"2030-01-17 12:00:00 CET":  {"noon", "12pm"},
		"2030-01-21 09:00:00 CET":  {"mon 9:00", "Monday 09:00", "mon,9:00", "mon@9am", "mon at 9 am", "2030-01-21 9:00", "2030-01-21T09:00", "2030/1/21 9:00", "jan 21 9:00", "21 January 2030 9:00"},
		"2030-01-23 09:00:30 CET":  {"wed 9:00:30"},
		"2030-01-23 00:00:00 CET":  {"wed", "2030-01-23"},
		"2031-01-05 00:00:00 CET":  {"jan 5"},
		"2032-02-29 00:00:00 CET":  {"feb 29"},
		"2030-07-01 09:00:00 CEST": {"2030-07-01 9:00"},
	} {
		for _, typed := range spellings {
			if at, err := Future(typed, now); err != nil || at.Format(withZone) != want {
				t.Errorf("%q is %s (%v), want %s", typed, at.Format(withZone), err, want)
			}
		}
	}
}

func TestAWhenThatIsPastOrUnreadableIsRefused(t *testing.T) {
	now := in(t, "UTC", "2030-01-16 14:30")
	for complaint, spellings := range map[string][]string{
		"is past":       {"now", "0s", "today", "today 9:00", "yesterday", "2030-01-16", "2029-12-31 23:00"},
		"is not a time": {"", ",", "9", "-1h", "25:00", "24:01", "9:60", "13pm", "mo", "mon tue", "9:00 10:00", "2030-02-30", "1/2/2030", "9999-01-01", "soon", "1e9d"},
	} {
		for _, typed := range spellings {
			if at, err := Future(typed, now); err == nil || !strings.Contains(err.Error(), complaint) {
				t.Errorf("%q is %s (%v), want %q", typed, at, err, complaint)
			}
		}
	}
}

func TestDaylightSaving(t *testing.T) {
	for _, c := range []struct{ zone, now, typed, want string }{
		{"America/New_York", "2030-03-09 22:00", "2:30", "2030-03-10 03:00:00 EDT"}, // it is skipped
		{"Europe/Berlin", "2030-03-30 22:00", "2:30", "2030-03-31 03:00:00 CEST"},
		{"Europe/Berlin", "2030-03-30 22:00", "8:00", "2030-03-31 08:00:00 CEST"},
		{"Europe/Berlin", "2030-03-30 22:00", "1d", "2030-03-31 23:00:00 CEST"},
		{"Europe/Berlin", "2030-10-26 22:00", "2:30", "2030-10-27 02:30:00 CEST"}, // it comes twice
		{"America/New_York", "2030-11-02 22:00", "1:30", "2030-11-03 01:30:00 EDT"},
		{"America/New_York", "2030-11-02 22:00", "2:00", "2030-11-03 02:00:00 EST"},
		{"Europe/Berlin", "2040-12-30 22:00", "jan 1 9:00", "2041-01-01 09:00:00 CET"},
		{"Europe/Berlin", "2040-12-30 22:00", "dec 31 9:00", "2040-12-31 09:00:00 CET"},
	} {
		if at, err := Future(c.typed, in(t, c.zone, c.now)); err != nil || at.Format(withZone) != c.want {
			t.Errorf("%q at %s in %s is %s (%v), want %s", c.typed, c.now, c.zone, at.Format(withZone), err, c.want)
		}
	}
}

func TestAgoLooksBack(t *testing.T) {
	now := in(t, "UTC", "2030-01-16 14:30")
	for typed, hours := range map[string]float64{"2d": 48, "2h ago": 2, "9:00": 5.5, "15:00": 23.5, "mon": 62.5, "yesterday": 38.5, "2030-01-15": 38.5} {
		if ago, err := Ago(typed, now); err != nil || ago.Hours() != hours {
			t.Errorf("%q was %s ago (%v), want %v hours", typed, ago, err, hours)
		}
	}
	if _, err := Ago("2030-01-17", now); err == nil {
		t.Error("a date that is yet to come is taken")
	}
}

func TestWordsReadBackAsTheSameTime(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		now := in(t, "Asia/Kolkata", "2030-01-01 00:00").Add(time.Duration(property.Between(t, 0, 20_000)) * time.Minute)
		at := now.Add(time.Duration(property.Between(t, 1, 20_000)) * time.Minute)
		if back, err := Future(Words(at, now), now); err != nil || !back.Equal(at) {
			t.Fatalf("at %s, %s is written as %q, which is %s (%v)", now, at, Words(at, now), back, err)
		}
	})
}

func TestHours(t *testing.T) {
	for _, c := range []struct{ hours, now, want string }{ // the 18th is a Friday
		{"20:00-08:00", "2030-01-18 12:00", "closed until 2030-01-18 20:00"},
		{"20:00-08:00", "2030-01-18 20:00", "open until 2030-01-19 08:00"},
		{"8pm - 8am", "2030-01-18 07:59", "open until 2030-01-18 08:00"},
		{"20:00-08:00", "2030-01-18 08:00", "closed until 2030-01-18 20:00"},
		{"9:00-17:00", "2030-01-18 18:00", "closed until 2030-01-19 09:00"},
		{"23:00-24:00", "2030-01-18 23:30", "open until 2030-01-19 00:00"},
		{"sat-sun,20:00-08:00", "2030-01-19 07:00", "closed until 2030-01-19 20:00"},
		{"Sat,Sun,20:00-08:00", "2030-01-21 07:00", "open until 2030-01-21 08:00"},
		{"fri,9:00-10:00", "2030-01-18 10:00", "closed until 2030-01-25 09:00"},
		{"fri-mon", "2030-01-18 10:00", "open until 2030-01-22 00:00"},
		{"mon-fri,20:00-08:00,sat-sun", "2030-01-18 21:00", "open until 2030-01-21 00:00"},
		{"20:00-08:00", "2030-03-30 21:00", "open until 2030-03-31 08:00"},
		{"02:10-02:50", "2030-03-30 21:00", "closed until 2030-04-01 02:10"}, // daylight saving skips it once
		{"00:00-24:00", "2030-01-18 10:00", "open until 0001-01-01 00:00"},
		{"", "2030-01-18 10:00", "open until 0001-01-01 00:00"},
	} {
		hours, err := ParseHours(c.hours)
		open, until := hours.At(in(t, "Europe/Berlin", c.now))
		got := map[bool]string{true: "open", false: "closed"}[open] + " until " + until.Format(dateAndTime)
		if err != nil || got != c.want {
			t.Errorf("%q at %s is %s (%v), want %s", c.hours, c.now, got, err, c.want)
		}
	}
	for _, typed := range []string{"20:00", "20-8", "night", "sat-,20:00-08:00", "20:00-25:00", "20:00-08:00-09:00"} {
		if _, err := ParseHours(typed); err == nil {
			t.Errorf("%q is taken", typed)
		}
	}
}
