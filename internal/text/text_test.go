package text

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func expect[In, Out comparable](t *testing.T, name string, f func(In) Out, cases map[In]Out) {
	t.Helper()
	for in, want := range cases {
		if got := f(in); got != want {
			t.Errorf("%s(%#v) = %#v, want %#v", name, in, got, want)
		}
	}
}

// orRefused turns an error into -1.
func orRefused[T ~int64](parse func(string) (T, error)) func(string) T {
	return func(s string) T {
		n, err := parse(s)
		if err != nil {
			return -1
		}
		return n
	}
}

func TestDurations(t *testing.T) {
	expect(t, "ParseDuration", orRefused(ParseDuration), map[string]time.Duration{
		"0": 0, "0s": 0, "90m": 90 * time.Minute, "2d": 48 * time.Hour, "1h30m": 90 * time.Minute, " 1.5 Hours ": 90 * time.Minute,
		"250ms": 250 * time.Millisecond, ".5s": 500 * time.Millisecond, "1w 1d": 8 * day,
		"": -1, "5": -1, "1h30": -1, "-1s": -1, "1y": -1, "h": -1, "1:00:00": -1, "1e3s": -1, strings.Repeat("9", 400) + "d": -1,
	})
	expect(t, "Duration", Duration, map[time.Duration]string{
		-time.Second: "0s", 400 * time.Millisecond: "0s", 59600 * time.Millisecond: "1m", 200 * time.Second: "3m20s",
		time.Hour + 59*time.Second: "1h", 90 * time.Minute: "1h30m", 52 * time.Hour: "2d4h",
	})
}

func TestSizes(t *testing.T) {
	expect(t, "ParseSize", orRefused(ParseSize), map[string]int64{
		"20G": 20 * GiB, "512MiB": 512 * MiB, "1.5gb": 1536 * MiB, " 8 Gi": 8 * GiB, "1k": 1024, "1T": 1024 * GiB,
		"": -1, "20": -1, "-1G": -1, "G": -1, "20B": -1, "1G2M": -1, "99999T": -1,
	})
	expect(t, "Size", Size, map[int64]string{0: "0M", GiB - 1: "1023M", GiB: "1G", 81500 * MiB: "79.6G"})
}

func TestNumbers(t *testing.T) {
	expect(t, "Count", func(n int) string { return Count(n, "GPU") }, map[int]string{0: "0 GPUs", 1: "1 GPU", 2: "2 GPUs"})
	expect(t, "Ints", func(n int) string { return Ints([]int{0, 2, 13}[:n]) }, map[int]string{0: "", 1: "0", 3: "0,2,13"})
	expect(t, "User", User, map[int]string{0: "root", 1<<31 - 7: "2147483641"})
}

func TestLineShowsWhatATerminalWouldObey(t *testing.T) {
	expect(t, "Line", Line, map[string]string{
		"训练 é": "训练 é", "a\tb": "a b", "a\r\nb": `a\r\nb`, "\x1b[2J": `\x1b[2J`, "\u009b2J": `\u009b2J`,
		"a\u202eb": `a\u202eb`, "a\u2028b": `a\u2028b`, "a\xffb": "a\uFFFDb",
	})
}

func TestClipCountsCharacters(t *testing.T) {
	expect(t, "Clip", func(s string) string { return Clip(s, 3) }, map[string]string{"": "", "abc": "abc", "abcd": "ab…", "一二三四": "一二…"})
}

func TestSuggest(t *testing.T) {
	expect(t, "Suggest", func(word string) string {
		return strings.TrimPrefix(Suggest(word, []string{"status", "retry", "report", "max-per-user"}), "; did you mean ")
	}, map[string]string{
		"stauts": `"status"?`, "STATUS": `"status"?`, "rety": `"retry"?`, "max": `"max-per-user"?`,
		"": "", "re": "", "python": "", strings.Repeat("status", 1000): "",
	})
}

func TestTail(t *testing.T) {
	dir := t.TempDir()
	log, pipe := filepath.Join(dir, "log"), filepath.Join(dir, "pipe")
	for content, want := range map[string][]string{
		"":                                   nil,
		"one":                                {"one"},
		"one\r\ntwo\r\nthree\r\n\n":          {"two", "three"},
		"10%\r50%\r100%\n\x1b[31mred\x1b[0m": {"100%", "red"},
		"\x1b]0;title\x07bell\x07":           {`bell\a`},
		strings.Repeat("x\n", 1<<17) + "end": {"x", "end"},
	} {
		if err := os.WriteFile(log, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := Tail(log, 2); !slices.Equal(got, want) {
			t.Errorf("Tail of %.40q = %q, want %q", content, got, want)
		}
	}
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, pipe, filepath.Join(dir, "missing")} {
		if got := Tail(path, 2); got != nil {
			t.Errorf("Tail(%s) = %q", path, got)
		}
	}
}

func TestRanges(t *testing.T) {
	for want, ids := range map[string][]int64{"": nil, "7": {7}, "1-2": {2, 1}, "3-5,9,11-12": {9, 3, 12, 5, 4, 11}} {
		if got := Ranges(ids); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
