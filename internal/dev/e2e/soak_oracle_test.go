//go:build soak

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// An oracle knows what the users did to each line, and so what may become of it.
// It excuses what the user asked for and the limits in docs/live-file.md, and nothing else.
type oracle struct {
	sync.Mutex // also held while the file is written, so that no two writers mix their lines
	lines      map[string]*history
	adding     map[string]bool // the lines whose `add` has not returned
}

// A history is what was done to one line.
type history struct {
	shown     bool // by a command
	refused   bool // its `add` failed
	deleted   bool
	cancelled bool
	retries   int
	savedAs   map[string]bool // the revision comments of the saves that held it

	overwritten bool // a save destroyed the only file that held it
	rivalled    bool // a save lacked it, after another of the same revision had held it
	amidSave    bool // it may have been appended while an editor was writing
	reappended  int  // how often a save in place put it back at the end of the file
}

var lineName = regexp.MustCompile(`gpuwork (\w+)`)

// namesIn returns the names of the lines in text.
func namesIn(text string) (names []string) {
	for _, match := range lineName.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

var revisionComment = regexp.MustCompile(`^# gpuqueue revision \S+`)

// newLine returns a name and a command that no other line has. The caller holds the lock.
func (o *oracle) newLine(author string) (name, command string) {
	name = fmt.Sprint(author, len(o.lines))
	o.lines[name] = &history{savedAs: map[string]bool{}}
	return name, "gpuwork " + name + " 0.1 100"
}

// note changes the history of the line that a command names.
func (o *oracle) note(command string, change func(*history)) {
	o.Lock()
	defer o.Unlock()
	for _, name := range namesIn(command) {
		if h := o.lines[name]; h != nil {
			change(h)
		}
	}
}

// An overwrite is one save, and what it met at the path.
type overwrite struct {
	before, after string
	inPlace       bool
	linked        bool // the queue's owner had linked the old file among its copies
}

// saved records a save. The caller holds the lock.
func (o *oracle) saved(s overwrite) {
	revision := revisionComment.FindString(s.after)
	held := map[string]bool{}
	for _, name := range namesIn(s.after) {
		held[name] = true
	}

	if s.inPlace || !s.linked {
		for _, name := range namesIn(s.before) {
			if h := o.lines[name]; h != nil && !held[name] {
				h.overwritten = true
			}
		}
	}
	if s.inPlace && revisionComment.FindString(s.before) == revision {
		for _, name := range namesIn(belowCommonLines(s.before, s.after)) {
			if h := o.lines[name]; h.savedAs[revision] && !strings.Contains(s.before, " "+name+" ") {
				h.reappended++
			}
		}
	}
	for name := range o.adding {
		o.lines[name].amidSave = true
	}
	for name, h := range o.lines {
		if held[name] {
			h.savedAs[revision] = true
		} else if h.savedAs[revision] {
			h.rivalled = true
		}
	}
}

// belowCommonLines returns after, less the first lines that it shares with before.
func belowCommonLines(before, after string) string {
	for line := range strings.Lines(before) {
		rest, same := strings.CutPrefix(after, line)
		if !same {
			break
		}
		after = rest
	}
	return after
}

// fate names what became of a line, given its runs and the states of its tasks.
// allowed is false if neither the user nor the manual accounts for it.
func (h *history) fate(runs int, states []string) (fate string, allowed bool) {
	removed := slices.Contains(states, "removed")
	unread := len(states) == 0 && !h.shown
	switch {
	case h.refused:
		return "its add failed", runs == 0
	case runs == 1:
		return "ran once", true
	case runs > 1 && runs <= 1+h.retries:
		return "retried", true
	case runs > 1 && runs <= 1+h.retries+h.reappended:
		return "limit: put back at the end by a save in place", true
	case runs > 1:
		return "ran twice", false
	case h.deleted:
		return "deleted", true
	case h.cancelled && slices.Contains(states, "cancelled"):
		return "cancelled", true
	case slices.Contains(states, "lost"):
		return "limit: lost with its supervisor", true
	case h.rivalled && removed:
		return "limit: removed by a second editor of one revision", true
	case unread && (h.overwritten || h.amidSave):
		return "limit: overwritten before anyone had read it", true
	case removed && h.amidSave:
		return "limit: appended while an editor was writing", true
	}
	return "lost", false
}
