package dispatch

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/text"
)

// A scripted task is what the test itself knows of a line, from what it has done and seen.
type scripted struct {
	id      int64
	name    string
	after   []string // with prev resolved
	waits   int      // lines above it
	allowed int      // starts that the user has asked for and not yet had
	retries int
	ok      bool // its last attempt succeeded
	bumped  bool
	revived bool
	met     map[*scripted]bool // named tasks that were unfinished while it waited
}

func (s *scripted) needs(other *scripted) bool {
	return (s.namesID(other.id) || slices.Contains(s.after, other.name))
}

// A story plays random appends, ends, commands, restarts and failing commits.
type story struct {
	*desk
	t      *rapid.T
	all    []*scripted
	waits  int
	jammed bool
	seen   map[int64]State
}

func (s *story) append() {
	t, id := s.t, int64(len(s.all)+1)
	names := []string{"a", "b", "c", "d"}
	task := &scripted{id: id, waits: s.waits, retries: property.Between(t, 0, 3) / 3, met: map[*scripted]bool{}}
	line := fmt.Sprintf("true %d #gq retries=%d", id, task.retries)
	if property.OneIn(t, 2) {
		task.name = names[property.Between(t, 0, 3)]
		line += " name=" + task.name
	}
	for range property.Between(t, 0, 2) {
		from := property.Between(t, 1, max(1, len(s.all)))
		ref := []string{"prev", fmt.Sprint(from), fmt.Sprint(from, "-", from+1), names[property.Between(t, 0, 3)]}[property.Between(t, 0, 3)]
		if line += " after=" + ref; ref != "prev" {
			task.after = append(task.after, ref)
		} else if id > 1 {
			task.after = append(task.after, fmt.Sprint(id-1))
		}
	}
	task.allowed, s.all = 1+task.retries, append(s.all, task)
	fmt.Fprintln(&s.log, ">>", line)
	s.add(line)
}

// checkStart runs at the moment that the cluster is given a task.
func (s *story) checkStart(id int64) {
	task := s.all[id-1]
	first := task.allowed == 1+task.retries
	if task.allowed--; task.allowed < 0 {
		s.t.Fatalf("task %d runs once too often", id)
	}
	if task.ok = false; !first {
		return
	}
	for _, ref := range task.after {
		_, to, isID := text.ParseRange(ref)
		if to > int64(len(s.all)) || !isID && !slices.ContainsFunc(s.all, func(o *scripted) bool { return o.name == ref && o.ok }) {
			s.t.Fatalf("task %d starts, and no %s has succeeded", id, ref)
		}
	}
	for _, other := range s.all {
		onBoard := s.r.loop.queue.Task(other.id)
		if !other.ok && (task.namesID(other.id) || task.needs(other) && (onBoard != nil || task.met[other])) {
			s.t.Fatalf("task %d starts before task %d has succeeded", id, other.id)
		}
		// A task holds no wait while it is invalid or has ended, so one may have passed meanwhile.
		if other.waits < task.waits && !task.bumped && !other.revived && onBoard != nil &&
			!strings.Contains(s.log.String(), fmt.Sprintf("task %d is invalid", other.id)) {
			s.t.Fatalf("task %d starts, and task %d above its wait has not ended", id, other.id)
		}
	}
}

func (s *story) finish(id int64, code int) {
	if task := s.all[id-1]; code == 0 {
		task.ok, task.allowed = true, 0
	}
	s.exit(code, id)
}

func (s *story) command(verb string, task *scripted) {
	q := request{Verb: verb, Selection: Selection{Tasks: []string{fmt.Sprint(task.id)}}}
	fmt.Fprintln(&s.log, verb, task.id)
	// A runner may start what is revived before the answer is in, so this steps it by hand.
	var a reply
	var err error
	if task.bumped = task.bumped || verb == "bump"; s.r != nil {
		a, err = s.r.loop.serve(q)
	} else {
		a, err = s.ask(q)
	}
	check(s.t, err)
	for _, status := range a.Result.Tasks {
		if o := s.all[*status.ID-1]; verb == "retry" {
			o.allowed, o.ok, o.revived = 1+o.retries, false, true
			clear(o.met)
		}
	}
	s.settle()
}

func (s *story) act() {
	t := s.t
	switch n, running := property.Between(t, 0, 1000)%20, s.running(); {
	case n < 6 || len(s.all) == 0:
		s.append()
	case n < 12 && len(running) > 0:
		s.finish(running[property.Between(t, 0, len(running)-1)], property.Between(t, 0, 1))
	case n == 12:
		s.waits++
		fmt.Fprintln(&s.log, ">> wait")
		s.add("wait")
	case s.jammed:
		s.jammed = false
		s.unjam()
	case n == 13 && s.r != nil:
		s.jammed = true
		s.jam()
	case n == 14:
		s.stop()
	case n == 15 || s.r == nil && n < 12:
		s.start()
	default:
		s.command([]string{"retry", "cancel", "retry", "bump"}[n%4], s.all[property.Between(t, 0, len(s.all)-1)])
	}
}

// checkStates holds a status against what the test knows.
func (s *story) checkStates() {
	status := s.status()
	if len(status.Tasks) != len(s.all) && !s.jammed {
		s.t.Fatalf("status has %d of %d tasks", len(status.Tasks), len(s.all))
	}
	before, now := s.seen, map[int64]State{}
	for _, task := range status.Tasks {
		now[*task.ID] = task.State
	}
	for _, got := range status.Tasks {
		task := s.all[*got.ID-1]
		switch {
		case task.ok != (got.State == Done):
			s.t.Fatalf("task %d is %s", task.id, got.State)
		case got.State == Skipped && before[task.id] != Skipped:
			if !slices.ContainsFunc(s.all, func(o *scripted) bool { return task.needs(o) && slices.Contains(unsuccessful, now[o.id]) }) {
				s.t.Fatalf("task %d is skipped for nothing: %s", task.id, got.Reason)
			}
		case got.State == Invalid && !s.jammed && !s.reaches(task, task, now, map[*scripted]bool{}):
			s.t.Fatalf("task %d is in no cycle: %s", task.id, got.Reason)
		case got.State == Waiting && got.Reason == "about to start":
			s.t.Fatalf("task %d could run", task.id)
		case got.State == Waiting:
			for _, o := range s.all {
				task.met[o] = task.met[o] || now[o.id] != "" && !hasEnded(now[o.id]) && o != task
			}
		case got.State == Invalid:
			clear(task.met)
		}
	}
	s.seen = now
}

// reaches reports whether, among unfinished tasks, one may be waiting for another.
func (s *story) reaches(from, to *scripted, states map[int64]State, visited map[*scripted]bool) bool {
	for _, o := range s.all {
		if !hasEnded(states[o.id]) && !visited[o] && (from.needs(o) || o.waits < from.waits) {
			if visited[o] = true; o == to || s.reaches(o, to, states, visited) {
				return true
			}
		}
	}
	return false
}

// checkDrains lets everything succeed. Only a cycle or an unknown task may keep some back.
func (s *story) checkDrains() {
	if s.jammed {
		s.jammed = false
		s.unjam()
	}
	s.start()
	for range 3 * len(s.all) {
		s.checkStates()
		if running := s.running(); len(running) > 0 {
			s.finish(running[0], 0)
		} else if i := slices.IndexFunc(s.all, func(o *scripted) bool { return s.seen[o.id] == Failed || s.seen[o.id] == Cancelled }); i >= 0 {
			s.command("retry", s.all[i])
		} else {
			break
		}
	}
	tasks := s.status().Tasks
	excused := slices.ContainsFunc(tasks, func(t TaskStatus) bool { return t.State == Invalid || strings.Contains(t.Reason, " yet") })
	for _, task := range tasks {
		if task.State != Done && !excused {
			s.t.Fatalf("task %d stays %s: %s", *task.ID, task.State, task.Reason)
		}
	}
}

func TestDependenciesHold(t *testing.T) {
	// On a disk, the stories would spend their time in fsync.
	root, err := os.MkdirTemp("/dev/shm", "gpuqueue-test")
	if err != nil {
		root = t.TempDir()
	}
	defer os.RemoveAll(root)
	property.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		check(t, err)
		s := &story{desk: deskIn(t, dir, property.Between(t, 1, 3)), t: t}
		defer s.stop()
		defer func() { t.Log(&s.log) }()
		s.onStart = s.checkStart
		s.start()
		for range property.Between(t, 10, 30) {
			s.act()
			s.checkStates()
		}
		s.checkDrains()
	})
}

// namesID reports whether the task's `after` has an id, by itself or in a range.
func (s *scripted) namesID(id int64) bool {
	return slices.ContainsFunc(s.after, func(ref string) bool {
		from, to, isID := text.ParseRange(ref)
		return isID && from <= id && id <= to
	})
}

// unsuccessful are the ends that skip a dependent task.
var unsuccessful = []State{Failed, Lost, Cancelled, Skipped}

func hasEnded(s State) bool { return s != Running && s != Waiting && s != Invalid }
