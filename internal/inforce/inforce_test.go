package inforce

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/task"
)

var noon = time.Date(2030, 1, 16, 12, 0, 0, 0, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func line(t *testing.T, typed string) *task.Options {
	d := task.ReadDirective(typed, nil)
	check(t, d.Err)
	return d.Options
}

func words(t *testing.T, typed string) []Word {
	w, err := ParseWords(strings.Fields(typed), "/home", noon)
	check(t, err)
	return w
}

func describe(o *task.Options) string {
	var said []string
	for _, key := range task.OptionNames {
		if value := o.Typed(key); value != "" {
			said = append(said, key+"="+value)
		}
	}
	return strings.Join(said, " ")
}

// stored returns the book that the next owner of the queue would have.
func stored(t *testing.T, b *Book, records map[string][]byte) *Book {
	for key, value := range b.TakeUnsaved() {
		records[key] = value
		if value == nil {
			delete(records, key)
		}
	}
	next := new(Book)
	for _, record := range records {
		check(t, next.Load(record))
	}
	return next
}

func TestTheLineBeatsTheDefaultsAndSetBeatsBoth(t *testing.T) {
	for _, c := range []struct{ defaults, line, set, want string }{
		{"retries=2 preemptible=yes", "", "", "retries=2 preemptible=yes"},
		{"retries=2 preemptible=yes time=1h", "retries=0 preemptible=no time=0", "", ""},
		{"share=no gpus=1-2", "share=yes gpus=0", "", "gpus=0"},
		{"device=0 device=1", "", "", "device=0,1"},
		{"device=0", "device=1", "", "device=1"},
		{"env=A=1 env=B=1", "env=A=2", "env=C=3", "env=A=1 B=1 A=2 C=3"},
		{"time=1h", "time=2h hold=yes", "time=3h hold=no", "time=3h"},
		{"", "after=a,b", "after=c after=d", "after=c,d"},
		{"", "after=a env=A=1", "after= env=", ""},
		{"", "begin=mon 9:00 retries=1", "", "retries=1 begin=2030-01-21T09:00:00Z"},
		{"", "gpus=2-4", "gpus=1 dir=runs", "gpus=1 dir=/home/runs"},
	} {
		defaults, err := ParseDefaults(c.defaults)
		check(t, err)

		// The line's options go through the ledger, as those of a task that waits again do.
		data, err := json.Marshal(task.Task{Options: line(t, c.line)})
		check(t, err)
		var back task.Task
		check(t, json.Unmarshal(data, &back))

		b := new(Book)
		b.Set([]Line{{ID: 1, Options: back.Options}}, words(t, c.set))
		got := stored(t, b, map[string][]byte{}).Resolve(1, back.Options, defaults, noon).Options
		if describe(got) != c.want || describe(back.Options) != describe(line(t, c.line)) {
			t.Errorf("%+v gives %q, and leaves the line as %q", c, describe(got), describe(back.Options))
		}
	}
}

func TestAnEditOfTheSameOptionEndsAChangeForGood(t *testing.T) {
	b := new(Book)
	b.Set([]Line{{ID: 1, Options: line(t, "hold=yes")}}, words(t, "hold=no retries=3"))
	for _, step := range [][2]string{
		{"hold=yes priority=1", "priority=1 retries=3"},
		{"hold=no", "retries=3"},
		{"hold=yes", "retries=3 hold=yes"},
		{"retries=0", ""},
	} {
		if got := describe(b.Resolve(1, line(t, step[0]), nil, noon).Options); got != step[1] {
			t.Fatalf("with the line %q it has %q, want %q", step[0], got, step[1])
		}
	}
}

func TestABeginIsFixedWhenItIsFirstRead(t *testing.T) {
	b := new(Book)
	b.Resolve(1, line(t, "begin=2h"), nil, noon)
	b = stored(t, b, map[string][]byte{})

	later := noon.Add(time.Hour)
	if got := b.Resolve(1, line(t, "begin=2h"), nil, later).Begins; !got.Equal(noon.Add(2 * time.Hour)) {
		t.Errorf("after a restart it begins at %s", got)
	}
	if got := b.Resolve(1, line(t, "begin=3h"), nil, later).Begins; !got.Equal(later.Add(3 * time.Hour)) {
		t.Errorf("after an edit it begins at %s", got)
	}
}

func TestASweepIsStoredSmallAndLeavesNothing(t *testing.T) {
	const n = 100_000
	shared := line(t, "name=sweep")
	lines := make([]Line, n)
	for i := range lines {
		lines[i] = Line{ID: int64(i + 1), Options: shared}
	}
	b := new(Book)
	b.Set(lines, words(t, "priority=5"))

	records := map[string][]byte{}
	b = stored(t, b, records)
	size := 0
	for _, record := range records {
		size += len(record)
	}
	if size > 20_000 || b.Resolve(n, shared, nil, noon).Options.Priority != 5 || b.Resolve(n+1, shared, nil, noon).Options.Priority != 0 {
		t.Errorf("it takes %d bytes, or has not the tasks that were set", size)
	}

	for _, l := range lines {
		b.Forget(l.ID)
	}
	if stored(t, b, records); len(records) > 0 {
		t.Errorf("%d records are left", len(records))
	}
}

func TestBadWordsAreRefused(t *testing.T) {
	for _, typed := range []string{"name=a", "after=a", "key=k", "sbatch=-p", "preemptible", "time=5", "colour=red", "each", "retries=1 retries=2", "dir='a"} {
		if _, err := ParseDefaults(typed); err == nil {
			t.Errorf("--defaults takes %q", typed)
		}
	}
	for _, typed := range []string{"time=", "time=1h time=2h", "begin=2020-01-01", "begin=soon", "signal=KILL", "key=k", "colour=red"} {
		if _, err := ParseWords(strings.Fields(typed), "/", noon); err == nil {
			t.Errorf("set takes %q", typed)
		}
	}
	if err := new(Book).Load([]byte(`{"format":2}`)); err == nil {
		t.Error("a later format is read")
	}
}
