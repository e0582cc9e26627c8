package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// The first release wrote testdata/half-drained and half-kept, which must never be made anew. It
// ran all of one file that does not wait for `gate`, and read its case, : and (( as tasks. In
// loaded.txt, which an editor had from the start, the second of two equal lines has run and the first has not.
func TestAHalfDrainedQueueOfTheFirstRelease(t *testing.T) {
	for name, c := range map[string]struct {
		folder, saved string
		flags         []string
	}{
		"drained":      {"half-drained", "task_queue.txt", nil},
		"a stale save": {"half-drained", "loaded.txt", nil},
		"kept":         {"half-kept", "task_queue.txt", []string{"--keep-file"}},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 2)
			stored := func(name string) string {
				data, err := os.ReadFile("testdata/" + c.folder + "/" + name)
				u.must(err)
				return string(data)
			}
			u.must(os.Mkdir(u.state(""), 0o700))
			u.write(u.state("ledger.db"), stored("ledger.db"))
			u.write(u.queue(), stored(c.saved)+"true #gq name=gate\n")

			for range 2 { // the second runner finds nothing left
				u.drain(0, c.flags...)
				ran := strings.Fields(u.read("ran"))
				slices.Sort(ran)
				u.equal("what ran", strings.Join(ran, " "), "below2 held loopg1 loopg2 plaingate same1")
			}
		})
	}
}
