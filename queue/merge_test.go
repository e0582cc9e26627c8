package queue

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAStaleSave(t *testing.T) {
	for name, save := range map[string]func(*liveQueue, string){"in place": (*liveQueue).saveInPlace, "by rename": (*liveQueue).saveByRename} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, "a\nb\nc\nd\ne\n", func(q *liveQueue) {
				stamp := stampOf(q.text())
				q.startNext(1)
				q.append("appended\n")
				q.settle()
				for range 2 {
					save(q, "a\ne\n"+stamp+"\nb changed\nd\ntyped\n")
					q.wants("e", "b changed", "d", "typed", "appended")
					q.checkLines()
				}
				if !slices.Equal(q.removed, []string{"b", "c"}) {
					q.t.Fatalf("removed: %q", q.removed)
				}
				q.said("1: passed over, since it has already left the queue as task 1: a")
			})
		})
	}
}

func TestASecondSaveChangesWhatTheFirstAdded(t *testing.T) {
	q := runQueue(t, "q.txt", "a\n")
	if !q.copies.current.SpareBlocks {
		t.Skip("this file system cannot tell such a save from an append")
	}
	loaded := q.text()
	q.saveInPlace(loaded + "typo\n")
	q.absorb()
	q.restart()
	q.saveInPlace(loaded + "mended\n")
	q.wants("a", "mended")
}

func TestTwoEditorsOnOneRevision(t *testing.T) {
	q := runQueue(t, "q.txt", "a\nb\n")
	stamp := stampOf(q.text()) + "\n"
	q.saveByRename(stamp + "a\nfirst\nb\n")
	q.settle()
	q.startNext(2)
	q.saveByRename(stamp + "b\nsecond\n")
	q.wants("b", "second")
	q.saveByRename(stamp + "a\nfirst\nb\n")
	q.wants("b")
}

func TestALineAppendedToASaveOutlastsTheNext(t *testing.T) {
	q := newQueue(t, "q.txt", "a\n")
	q.network = true
	q.restart()
	stamp := stampOf(q.text()) + "\n"
	q.saveByRename(stamp + "b\na\n")
	q.read()
	q.append("appended\n")
	q.settle()
	q.saveByRename(stamp + "c\n")
	q.wants("c", "appended")
	q.said("task 3 stays")
}

func TestDeletingOneOfTwoEqualLinesRunsNeither(t *testing.T) {
	q := runQueue(t, "q.txt", "a\na\n")
	loaded := q.text()
	q.startNext(1)
	q.saveByRename(strings.TrimSuffix(loaded, "a\n"))
	q.wants()
}

func TestLists(t *testing.T) {
	onBoth(t, "a\nb\nc\n", func(q *liveQueue) {
		q.config.Running = func() map[int64]bool { return map[int64]bool{2: true} }
		q.restart()
		q.startNext(2)
		q.saveInPlace("b\na\nd\n")
		q.wants("a", "d")
		q.said("task 2: b")
		q.startNext(1)
		q.append("appended\n")
		q.settle()
		q.saveInPlace("b\na\nd\ne\n")
		q.wants("d", "e", "appended")
		q.saveByRename("a\n")
		q.wants("a")
	})
}

func TestCommentsAreNotDoubled(t *testing.T) {
	for name, text := range map[string]string{
		"q.txt":  "# one\n{ a\n# two\n# three\n}\n# four\nb\n",
		"q.yaml": "# one\n- run: a\n# two\n# three\n  gpus: 1\n# four\n- b\n",
	} {
		q := runQueue(t, name, text)
		buffers := []string{q.text()}
		q.startNext(1)
		buffers = append(buffers, q.text())
		for _, buffer := range slices.Concat(buffers, buffers) {
			q.restart()
			q.saveByRename(buffer)
			q.shows("# one\n# two\n# three\n# four\n" + text[strings.Index(text, "four\n")+5:])
		}
	}
}

func TestAHalfStartedMatrixIsEdited(t *testing.T) {
	q := runQueue(t, "q.yaml", "- run: a {n}\n  matrix: {n: [1, 2, 3]}\n")
	q.startNext(2)
	q.saveInPlace(strings.Replace(q.text(), "[1, 2, 3]", "[4, 2, 3]", 1))
	q.wants("a 4", "a 3")
	q.restart()
	q.wants("a 4", "a 3")
}

func TestEqualCommandsAreToldApartAfterAnEdit(t *testing.T) {
	for _, test := range []struct{ name, text, old, edited, want string }{
		{"q.yaml", "- {run: a, env: {S: '{n}'}, matrix: {n: [1, 2, 3]}}\n", "[1,", "[0, 1,", "S=0 S=3"},
		{"q.yaml", "- {run: a, setup: 'S={n}', matrix: {n: [1, 2, 3]}}\n", "1, 2, 3", "3, 4", "S=3 S=4"},
		{"q.txt", "#gq each env=S=$n\nfor n in 1 2 3; do a; done\n", "1 2 3", "3 4", "S=3 S=4"},
		{"q.txt", "S=1\na\nS=2\na\nS=3\na\n", "S=2", "S=9\na\nS=2", "S=9 S=3"},
	} {
		q := runQueue(t, test.name, test.text)
		loaded := q.text()
		q.startNext(2)
		q.restart()
		q.saveByRename(strings.Replace(loaded, test.old, test.edited, 1))
		q.settle()
		var got []string
		for _, task := range q.Waiting() {
			all := slices.Concat(task.Setup(), task.Env)
			got = append(got, all[len(all)-1])
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%q leaves %q, want %s", test.text, got, test.want)
		}
	}
}

func TestSamplesAndGlobsAreDrawnOnce(t *testing.T) {
	q := newQueue(t, "q.yaml", "- run: a {f}\n  matrix: {f: {glob: '*.cfg'}}\n- run: b {n} {m}\n  matrix: {n: [1,2,3,4,5,6,7,8,9], m: [1,2,3,4,5,6,7,8,9]}\n  sample: 4\n")
	touch := func(name string) { q.must(os.WriteFile(filepath.Join(filepath.Dir(q.path), name), nil, 0o600)) }
	touch("1.cfg")
	q.restart()
	drawn := q.commands()
	if len(drawn) != 5 {
		t.Fatalf("read %q", drawn)
	}
	touch("2.cfg")
	for _, guest := range []bool{true, false} {
		q.config.Guest = guest
		q.restart()
		q.saveByRename(q.text() + "# edited\n")
		q.wants(drawn...)
	}
}

func TestAGlobThatAGuestReadIsTheRunnersToDraw(t *testing.T) {
	q := runQueue(t, "q.yaml", "")
	q.config.Guest = true
	q.append("- run: a {f}\n  matrix: {f: {glob: '*.cfg'}}\n")
	q.restart()
	loaded := q.text()
	q.must(os.WriteFile(filepath.Join(filepath.Dir(q.path), "1.cfg"), nil, 0o600))
	q.config.Guest = false
	q.restart()
	q.saveByRename(loaded)
	q.wants("a 1.cfg")
}

func TestPrevIsBoundWhenRead(t *testing.T) {
	q := runQueue(t, "q.txt", "a\n")
	q.startNext(1)
	q.append("b #gq after=prev\nc\nd #gq after=prev\n")
	q.settle()
	q.saveByRename(strings.Replace(q.text(), "d #gq", "e\nd #gq", 1))
	q.settle()
	q.restart()
	if w := q.Waiting(); !slices.Equal(w[0].After, []string{"1"}) || !slices.Equal(w[3].After, []string{"5"}) {
		t.Errorf("b waits for %v and d for %v; want the started a, and e, which now stands above", w[0].After, w[3].After)
	}
}

func TestABrokenFileIsLeftAlone(t *testing.T) {
	q := runQueue(t, "q.yaml", "- a\n- b\n")
	loaded := q.text()
	q.saveInPlace(loaded + "defaults: {gpus: many}\n")
	q.settle()
	q.fails(q.Hold(), "q.yaml:4: ")
	q.append("- appended\n")
	if q.settle(); !strings.HasSuffix(q.text(), "many}\n- appended\n") {
		t.Fatalf("it has become\n%s", q.text())
	}
	q.saveInPlace(loaded + "- c\n")
	q.shows("- a\n- b\n- c\n# - appended\n")
	q.said("kept at the end as comments")
}

func TestAnErrorNamesTheLineOnDisk(t *testing.T) {
	q := runQueue(t, "q.yaml", "- a\n- b\n")
	q.start(q.Waiting()[0])
	draft := q.Draft(q.now)
	q.must(draft.Write())
	q.append("defaults: {gpus: many}\n")
	q.read()
	q.must(q.Replace(draft, q.now, q.commit))
	q.fails(q.Hold(), "q.yaml:4: ")
}
