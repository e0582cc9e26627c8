package queue

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// withHoles puts zeros in place of each @.
func withHoles(text string) string { return strings.ReplaceAll(text, "@", strings.Repeat("\x00", 40)) }

func TestHolesCostNoOtherLine(t *testing.T) {
	for _, c := range []struct{ file, text, want, cut string }{
		{"q.txt", "@a\nb\n", "a b", ""},
		{"q.txt", "a\n@b\n", "a b", ""},
		{"q.txt", "a\n\x00b\n", "a b", ""},
		{"q.txt", "a\n@\nb\n@", "a b", ""},
		{"q.txt", "a\n# about@b\n", "a b", "# about"},
		{"q.txt", "a\nrm -r /da@b\n", "a b", "rm -r /da"},
		{"q.txt", "a\nrm -r /da@", "a", "rm -r /da"},
		{"q.txt", "x@y@a\n", "a", "y"},
		{"q.txt", "echo 'open@a\nb\n", "a b", "echo 'open"},
		{"q.txt", "a\nx \\\n@b\n", "a b", "x \\"},
		{"q.txt", "a\n{ x\n  y@b\n", "a b", "{ x"},
		{"q.txt", "a\n#gq gpus=2\n@b\n", "a b", "#gq gpus=2"},
		{"q.yaml", "@- a\n- b\n", "a b", ""},
		{"q.yaml", "- a\n@- b\n@", "a b", ""},
		{"q.yaml", "- a\n- rm -r /da@- b\n", "a b", "rm -r /da"},
		{"q.yaml", "- a\n- run: x\n  gpus: @- b\n", "a b", "run: x"},
		{"q.yaml", "- a\n- {run: x,\n@- b\n", "a b", "run: x"},
		{"q.yaml", "- a\n- run: x\n  env: {A: 1,\n@- b\n", "a b", "run: x"},
		{"q.yaml", "tasks:\n  - a\n  - x@  - b\n", "a b", "- x"},
	} {
		text, want := withHoles(c.text), strings.Fields(c.want)
		for how, arrive := range map[string]func(*liveQueue){
			"first":    func(q *liveQueue) { q.append(text) },
			"appended": func(q *liveQueue) { q.restart(); q.append(text) },
			"saved":    func(q *liveQueue) { q.restart(); q.saveByRename(q.text() + text) },
			"kept":     func(q *liveQueue) { q.config.Keep = true; q.restart(); q.append(text) },
		} {
			t.Run(fmt.Sprintf("%q,%s", c.text, how), func(t *testing.T) {
				q := newQueue(t, c.file, "")
				defer q.stop()
				arrive(q)
				q.restart()
				q.wants(want...)
				if c.cut != "" {
					q.said(c.cut)
				}
				if !q.config.Keep && strings.Contains(q.text(), "\x00") {
					t.Errorf("zeros are left in %q", q.text())
				}
				q.startNext(len(want))
				q.restart()
				q.wants()
			})
		}
		t.Run(fmt.Sprintf("%q,checked", c.text), func(t *testing.T) {
			tasks, notes, err := Check(newQueue(t, c.file, text).path, Config{})
			same := slices.EqualFunc(tasks, want, func(t *Task, command string) bool { return t.Command == command && t.Problem == "" })
			if err != nil || !same || (c.cut != "") != (len(notes) > 0) {
				t.Errorf("got %d tasks, the notes %v and the error %v", len(tasks), notes, err)
			}
		})
	}
}

func TestStrayZerosSplitNoLine(t *testing.T) {
	q := runQueue(t, "q.txt", "echo a\x00b\nl\x00s\x00\n\x00w\x00\n\x00")
	for _, task := range q.Waiting() {
		if task.Problem == "" {
			t.Errorf("%q would run", task.Command)
		}
	}
}

func TestAHoleOverTheRevisionCommentRepeatsNothing(t *testing.T) {
	for _, from := range []int{0, len(stampPrefix) + 3} {
		q := runQueue(t, "q.txt", "a\nb\nc\n")
		loaded := q.text()
		q.startNext(1)
		q.append("appended\n")
		q.settle()

		q.saveByRename(loaded[:from] + withHoles("@a\nc\ntyped\n"))
		q.wants("c", "typed", "b", "appended")
	}
}

func TestAHoleOverLinesThatWereReadLosesNone(t *testing.T) {
	q := runQueue(t, "q.txt", "a\n")
	synced := q.text()
	q.append("started\nwaiting\n")
	q.absorb()
	q.start(q.Waiting()[1])

	q.saveInPlace(synced + withHoles("started\nwai@later\n"))
	q.restart()
	q.wants("a", "later", "waiting")
}

func TestAHoleThatAnotherHostIsFillingIsNotRead(t *testing.T) {
	q := newQueue(t, "q.txt", "")
	q.network = true
	q.restart()
	synced := q.text()
	q.append("a\ncd x\x00\x00\x00\x00b\n")
	q.read()
	if got := q.commands(); !slices.Equal(got, []string{"a"}) {
		t.Fatalf("read %q", got)
	}

	q.writeFile(q.path, os.O_WRONLY, synced+"a\ncd x && b\n")
	q.wants("a", "cd x && b")
}
