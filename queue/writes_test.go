package queue

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// waysToSave are those of the common editors.
var waysToSave = map[string]func(*liveQueue, string){
	"in place":  (*liveQueue).saveInPlace,
	"by rename": (*liveQueue).saveByRename,
	"anew": func(q *liveQueue, text string) {
		q.must(os.Rename(q.path, q.path+"~"))
		q.saveInPlace(text)
		q.must(os.Remove(q.path + "~"))
	},
}

func TestALineReadTogetherWithASaveOutlastsTheNext(t *testing.T) {
	for how, save := range waysToSave {
		for when, catchUp := range map[string]func(*liveQueue){"a slow runner": (*liveQueue).settle, "no runner": (*liveQueue).restart} {
			t.Run(how+","+when, func(t *testing.T) {
				onBoth(t, "a\n\nb\n", func(q *liveQueue) {
					buffer := strings.Replace(q.text(), "b\n", "typo\nb\ntyped\n", 1)
					save(q, buffer)
					q.append("appended\n\n")
					catchUp(q)

					save(q, strings.Replace(buffer, "typo", "mended", 1)+"more\n")
					q.wants("a", "mended", "b", "typed", "more", "appended")
					q.said("task 5 stays")
				})
			})
		}
	}
}

func TestALineFromAWriterThatWasOpenAllAlongOutlastsTheNextSave(t *testing.T) {
	for name, closes := range map[string]bool{"it stays open": false, "it closes": true} {
		t.Run(name, func(t *testing.T) {
			q := runQueue(t, "q.txt", "a\nb\n")
			writer := q.writer(q.path, os.O_APPEND)
			defer writer.Close()
			buffer := strings.Replace(q.text(), "a\n", "", 1)
			q.saveInPlace(buffer)
			q.write(writer, "appended\n")
			if closes {
				q.must(writer.Close())
			}
			q.settle()

			q.saveByRename(buffer)
			q.wants("b", "appended")
		})
	}
}

func TestALastLineIsMendedUnderALocalRunner(t *testing.T) {
	for how, save := range waysToSave {
		t.Run(how, func(t *testing.T) {
			q := runQueue(t, "q.txt", "a\nb\n")
			buffer := strings.Replace(q.text(), "a\n", "", 1)
			q.append("appended\n")
			q.settle()

			save(q, buffer+"typo\n")
			q.wants("b", "typo", "appended")
			save(q, buffer+"mended\n")
			q.absorb()
			save(q, buffer)
			q.wants("b", "appended")
		})
	}
}

func TestAnAppendThatWasSeenSurvivesASaveThatIsNotYetStill(t *testing.T) {
	for name, dash := range map[string]string{"q.txt": "", "q.yaml": "- "} {
		t.Run(name, func(t *testing.T) {
			q := newQueue(t, name, dash+"a\n"+dash+"b\n")
			q.network = true
			q.restart()
			buffer := strings.Replace(q.text(), dash+"a\n", "", 1)
			q.saveInPlace(buffer)
			q.append(dash + "appended\n" + dash + "half a li")
			q.read()

			q.saveInPlace(buffer + dash + "typed\n")
			q.wants("b", "typed", "appended")
		})
	}
}

func TestAppendsThatKeepASaveFromRestingAreCommitted(t *testing.T) {
	for name, merged := range map[string]bool{"before it is merged": false, "after": true} {
		t.Run(name, func(t *testing.T) {
			q := newQueue(t, "q.txt", "a\nb\n")
			q.network = true
			q.restart()
			buffer := strings.Replace(q.text(), "a\n", "", 1)
			q.saveInPlace(buffer)
			for range 3 {
				q.append("again\n")
				q.read()
				q.pass(stillFor * 2 / 3)
			}
			q.must(q.commit())

			q.must(q.open())
			if merged {
				q.absorb()
			}
			q.saveInPlace(buffer + "typed\n")
			q.wants("b", "typed", "again", "again", "again")
		})
	}
}

func TestAppendsAreRescuedWhileAnOlderSaveCannotRest(t *testing.T) {
	q := newQueue(t, "q.txt", "a\nb\n")
	q.network = true
	q.restart()
	buffer := strings.Replace(q.text(), "a\n", "", 1)
	q.saveByRename(buffer)
	writer := q.writer(q.path, os.O_APPEND)
	defer writer.Close()
	q.read()
	q.saveByRename(buffer)
	q.write(writer, "held\n")
	q.append("appended\n")
	q.read()

	q.saveInPlace(buffer + "typed\n")
	q.settle()
	if got := slices.Sorted(slices.Values(q.commands())); !slices.Equal(got, []string{"appended", "b", "held", "typed"}) {
		t.Errorf("waiting: %q", got)
	}
}
