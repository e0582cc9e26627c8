package document

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

type recordsInMemory map[string][]byte

func (r recordsInMemory) Scan(from, to string, visit func(string, []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(r)) {
		if key >= from && key < to && r[key] != nil {
			if err := visit(key, r[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

// A twin is one of two documents to which the same is done.
type twin struct {
	*Document
	records  recordsInMemory
	longFrom int
	kept     *int // counts the saves that kept entries
}

func (w *twin) open(rt *rapid.T, config Config) {
	if w.Document != nil {
		w.commit()
	}
	var err error
	w.Document, err = Load(w.records, config)
	if err == nil {
		err = w.Restore()
	}
	if err != nil {
		rt.Fatal(err)
	}
	w.Head.Queue = "twin"
	w.Document.longFrom = w.longFrom
}

func (w *twin) commit() {
	maps.Copy(w.records, w.Checkpoint(func() []*Source { return nil }))
	w.Committed()
}

func (w *twin) save(text string, oneWriter bool) error {
	s := w.NewSave([]byte(text))
	if err := w.FindBasis(s, nil); err != nil {
		return err
	}
	if err := w.ParseSave(s); err != nil {
		return err
	}
	if len(s.parsed) < len(s.entries) {
		*w.kept++
	}
	s.OneWriter = oneWriter
	w.Merge(s)
	return nil
}

// describe leaves out the ids of what is no task, which depend on how many pages were numbered.
func (w *twin) describe() string {
	var b strings.Builder
	show := func(what string, t *task.Task) {
		fmt.Fprintln(&b, what, max(t.ID, -1), t.Batch, t.Command, t.Name, t.GPUs, t.After, t.AfterAny, t.Setup.Statements(), t.Problem)
	}
	for _, t := range w.Waiting() {
		show(fmt.Sprint("line ", t.Line), t)
	}
	change := w.PopChange()
	for _, t := range change.Removed {
		show("removed", t)
	}
	for _, note := range change.Notes {
		fmt.Fprintln(&b, note)
	}
	fmt.Fprintln(&b, w.NextLine, w.Head.Last, w.weight, w.places.count())
	return b.String() + w.Text()
}

// Of the forms of a new entry, the first few are the usual ones.
var (
	textForms = []string{
		"@\n", "@ #gq after=prev\n", "@ \\\n  --more\n", "same\n", "wait\n", "\n", "# about @\n", "#gq name=@\n@\n",
		"@ #gq after-any=prev\n", "export A=@\n", "for i in 1 2; do @ $i; done #gq each after=prev\n", "{ @\n  # within\n  true; }\n",
		"@ #gq gpus=x\n", "@ \\\n", "#gq gpus=2\n", "cat <<EOF\n", "EOF\n", "@ 'open\n", "#gq reset\n",
	}
	yamlForms = []string{
		"- @\n", "- {run: @, after: prev}\n", "- run: @\n  gpus: 2\n", "- same\n", "- wait\n", "\n", "# about @\n", "#gq name=@\n- @\n",
		"- run: @ {x}\n  matrix: {x: [1, 2]}\n", "- run: |\n    @\n", "  - @\n", "    - @\n", "- &a {run: @}\n", "- *a\n",
		"defaults: {gpus: 3}\n", "  gpus: 4\n", "gpus: 5\n", "- 'open\n", "tasks:\n", "- run: @\n  setup:\n",
	}
)

func TestKeepingUnchangedEntriesChangesNothing(t *testing.T) {
	for _, config := range []Config{{}, {Keep: true}, {YAML: true}} {
		t.Run(fmt.Sprintf("yaml=%t,keep=%t", config.YAML, config.Keep), func(t *testing.T) {
			kept := 0
			property.Check(t, func(rt *rapid.T) { playTwins(rt, config, &kept) })
			if kept < 50 {
				t.Errorf("only %d saves kept entries", kept)
			}
		})
	}
}

func playTwins(rt *rapid.T, config Config, kept *int) {
	twins := []*twin{{records: recordsInMemory{}, kept: kept}, {records: recordsInMemory{}, kept: kept, longFrom: math.MaxInt}}
	forms := textForms
	if config.YAML {
		forms = yamlForms
	}
	made := 0
	newEntry := func(odds int) string {
		made++
		choices := forms[:3]
		if property.OneIn(rt, odds) {
			choices = forms
		}
		return strings.ReplaceAll(rapid.SampledFrom(choices).Draw(rt, "form"), "@", fmt.Sprint("t", made))
	}
	both := func(what string, do func(w *twin) error) {
		rt.Logf("%s", what)
		quickErr, fullErr := do(twins[0]), do(twins[1])
		if quick, full := fmt.Sprintln(quickErr)+twins[0].describe(), fmt.Sprintln(fullErr)+twins[1].describe(); quick != full {
			rt.Fatalf("with entries kept:\n%s\nparsed whole:\n%s", quick, full)
		}
	}

	var buffer string // the editor's
	for range 25 {
		buffer += newEntry(6)
	}
	both("open "+buffer, func(w *twin) error {
		w.open(rt, config)
		return w.save(buffer, true)
	})
	for range 12 {
		switch property.Between(rt, 0, 7) {
		case 0:
			text := newEntry(2)
			both("append "+text, func(w *twin) error {
				a, err := w.ParseAppended(text, nil)
				if err == nil {
					w.Append(a, w.Head.Revision, nil)
				}
				return err
			})
		case 1:
			n := property.Between(rt, 0, 4)
			both(fmt.Sprint("take ", n), func(w *twin) error {
				if waiting := w.Waiting(); n < len(waiting) {
					w.Take(waiting[n].ID)
				}
				return nil
			})
		case 2, 3:
			var shown string
			both("rewrite", func(w *twin) error {
				shown = w.Text()
				if !config.Keep {
					shown = strings.Join(w.NextRevision(nil, nil), "")
					w.Head.Stamped = true
				}
				return nil
			})
			if !property.OneIn(rt, 3) {
				rt.Logf("load")
				buffer = shown
			}
		case 4:
			both("restart", func(w *twin) error {
				w.open(rt, config)
				return nil
			})
		default:
			buffer = edited(rt, buffer, func() string { return newEntry(3) })
			oneWriter := property.OneIn(rt, 2)
			both("save "+buffer, func(w *twin) error { return w.save(buffer, oneWriter) })
		}
	}
}

// edited deletes, adds, moves or copies a few lines.
func edited(rt *rapid.T, text string, newEntry func() string) string {
	lines := slices.Collect(strings.Lines(text))
	for range property.Between(rt, 0, 3) {
		if len(lines) < 2 {
			break
		}
		from, to := property.Between(rt, 0, len(lines)-1), property.Between(rt, 0, len(lines)-1)
		line := lines[from]
		switch property.Between(rt, 0, 3) {
		case 0:
			lines = slices.Delete(lines, from, from+1)
		case 1:
			lines = slices.Insert(lines, to+1, newEntry())
		case 2:
			lines = slices.Insert(slices.Delete(lines, from, from+1), to, line)
		case 3:
			lines = slices.Insert(lines, to, line)
		}
	}
	return strings.Join(lines, "")
}

func TestASaveOfALongFileParsesAndStoresOnlyWhatChanged(t *testing.T) {
	var lines []string
	for i := range 2 * longFrom {
		lines = append(lines, fmt.Sprintf("train %d #gq after=prev\n", i))
	}
	w := &twin{records: recordsInMemory{}, kept: new(int)}
	w.Document, _ = Load(w.records, Config{})
	if err := w.save("first\n"+strings.Join(lines, ""), true); err != nil {
		t.Fatal(err)
	}
	w.commit()
	before := w.Waiting()

	if err := w.save("first\n"+strings.Join(slices.Delete(lines, 1000, 1001), ""), true); err != nil {
		t.Fatal(err)
	}
	after := w.Waiting()
	if records := len(w.Checkpoint(func() []*Source { return nil })); records > 10 {
		t.Errorf("the save changed %d records", records)
	}
	if after[500] != before[500] || after[2000] != before[2001] {
		t.Error("tasks far from the change were made anew")
	}
	if want := []string{"1001"}; !slices.Equal(after[1001].After, want) {
		t.Errorf("the task below the deleted one waits for %v, want %v", after[1001].After, want)
	}
}

func TestAnAppendCannotTakeTheFilePastItsLimit(t *testing.T) {
	d, _ := Load(recordsInMemory{}, Config{})
	d.weight = taskfile.MaxTasks - 1
	a, err := d.ParseAppended("one\n", nil)
	if err != nil {
		t.Fatal(err)
	}
	d.Append(a, 0, nil)
	if _, err := d.ParseAppended("two\n", nil); !taskfile.IsPastLimit(err) {
		t.Errorf("got %v, want a refusal", err)
	}
}
