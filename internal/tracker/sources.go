package tracker

import (
	"errors"
	"maps"
	"slices"
	"time"

	"gpuqueue/internal/git"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/snapshot"
	"gpuqueue/internal/state"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
	"gpuqueue/internal/wake"
)

// The pause between two rounds doubles while there is always more to do, so that a burst of tasks costs a few readings.
const (
	firstPause = 3 * time.Millisecond
	lastPause  = 500 * time.Millisecond
	calmAfter  = time.Second
	restFactor = 4 // in a big project the pause is also so many times the last round, up to calmAfter
)

const (
	// mostDirs bounds the directories whose untracked files are listed when tasks arrive. The others' are at their first start.
	mostDirs = 1000
	// restAfterFault is how long a project that could not be read is left alone.
	restAfterFault = time.Minute
)

// sources works out, in rounds, which code the attempts without a snapshot ran. A nil one has no work.
type sources struct {
	tracker *Tracker

	next      round              // what the next round is to do
	arrived   snapshot.Arrival   // the last that was noted
	listed    int64              // the last task whose directory is in some round
	submitted map[string]*start  // attempts that a cluster has yet to begin, by token
	open      map[int64][]*start // the starts that have no answer yet, by task

	working bool
	ended   time.Time // when the last round did
	took    time.Duration
	pause   time.Duration
	dueAt   time.Time // of the next round; zero until it has work

	projects map[string]*project // by root; only the round under way uses them
}

type project struct {
	*snapshot.Project
	faultAt time.Time
}

// A round looks at each project once, for all that has happened since the last.
type round struct {
	arrivals []arrival
	starts   []*start
	faults   []string
	took     time.Duration
}

type arrival struct {
	snapshot.Arrival
	dirs map[string]bool
}

// A start is an attempt whose code is to be worked out.
type start struct {
	task   int64
	number int
	token  string
	dir    string
	moment snapshot.Moment
	noted  time.Time // its start, as the queue had it then

	source ledger.Source // set by the round
}

// newSources takes on the attempts that the last runner left without an answer.
func newSources(t *Tracker) *sources {
	s := &sources{tracker: t, submitted: map[string]*start{}, open: map[int64][]*start{}, projects: map[string]*project{}}
	for _, task := range t.queue.UnderWay() {
		if row := task.Stored(); row.Code == "" {
			s.follow(task, task.WorkDir(t.queue.DirOf(task)), snapshot.At(row.Started))
		}
	}
	return s
}

// follow takes on a task's attempt under way, which was handed to its site just after a moment.
func (s *sources) follow(t *state.Task, dir string, moment snapshot.Moment) {
	row := t.Stored()
	a := &start{task: t.ID, number: row.Attempts, token: row.Token, dir: dir, moment: moment, noted: row.Started}
	if row.Cluster {
		s.submitted[row.Token] = a
	} else {
		s.add(a)
	}
}

func (s *sources) add(a *start) {
	// An attempt that never began has left its number to this one.
	s.open[a.task] = append(slices.DeleteFunc(s.open[a.task], func(old *start) bool { return old.number == a.number }), a)
	s.next.starts = append(s.next.starts, a)
}

func (s *sources) underWay() bool { return s != nil && s.working }

func (s *sources) hasNext() bool { return len(s.next.arrivals)+len(s.next.starts) > 0 }

func (s *sources) busy() bool { return s != nil && (s.working || s.hasNext()) }

func (s *sources) lacks(id int64) bool { return s != nil && len(s.open[id]) > 0 }

// hurry has the next round begin without a pause.
func (s *sources) hurry() {
	if s != nil && s.hasNext() {
		s.dueAt = time.Now().Add(-time.Second)
	}
}

// noteArrival only looks at the clock, since a start may follow.
func (s *sources) noteArrival() {
	if newest := s.tracker.code.Newest(); newest > s.arrived.Through {
		s.arrived = snapshot.Arrival{Through: newest, Moment: snapshot.Now()}
	}
}

// noteNews finds the directories of new tasks, and the attempts that a cluster has begun.
func (s *sources) noteNews() {
	if s.arrived.Through > s.listed {
		s.next.arrivals = append(s.next.arrivals, arrival{Arrival: s.arrived, dirs: s.dirsAbove(s.listed)})
		s.listed = s.arrived.Through
	}

	for token, a := range s.submitted {
		t := s.tracker.queue.Attempt(token)
		switch {
		case t == nil: // it has ended unseen, and gets an id only if nothing has changed since it was submitted
		case t.Stored().Started.Equal(a.noted):
			continue // only the cluster's word that it has begun changes that time
		case t.Stored().Started.After(a.noted):
			a.moment = snapshot.At(t.Stored().Started)
		}
		s.add(a)
		delete(s.submitted, token)
	}
}

func (s *sources) dirsAbove(id int64) map[string]bool {
	type kind struct {
		dir, base string
		setup     *task.Setup
	}
	dirs := map[string]bool{}
	var last kind
	for t := range s.tracker.code.TasksAbove(id) {
		this := kind{dir: t.Dir, base: s.tracker.queue.DirOf(t), setup: task.DetailsOf(t.Def).Setup}
		if this != last && !t.Snapshot && len(dirs) < mostDirs {
			dirs[t.InForce().WorkDir(this.base)] = true
			last = this
		}
	}
	return dirs
}

// begin starts a round if one is due, and else sees to it that the loop wakes when it is.
func (s *sources) begin(now time.Time) {
	if s == nil || s.working || !s.hasNext() {
		return
	}
	mail := s.tracker.mail
	if s.dueAt.IsZero() {
		if now.Sub(s.ended) > calmAfter {
			s.pause = 0
		}
		s.pause = min(max(2*s.pause, firstPause), lastPause)
		rest := max(s.pause, min(restFactor*s.took, calmAfter))
		wait := max(time.Until(s.ended.Add(rest)), firstPause)
		s.dueAt = time.Now().Add(wait)
		time.AfterFunc(wait, func() { wake.Up(mail.news) })
	}
	if time.Now().Before(s.dueAt) {
		return
	}

	r := s.next
	s.next = round{}
	s.dueAt = time.Time{}
	s.working = true
	own := s.tracker.own
	go func() {
		began := time.Now()
		r.do(s.projects, own)
		r.took = time.Since(began)
		mail.post(func(now time.Time) { s.give(r, now) })
	}()
}

func (s *sources) give(r round, now time.Time) {
	s.working = false
	s.ended = now
	s.took = r.took
	for _, a := range r.starts {
		i := slices.Index(s.open[a.task], a)
		if i < 0 {
			continue
		}
		s.open[a.task] = slices.Delete(s.open[a.task], i, i+1)
		if len(s.open[a.task]) == 0 {
			delete(s.open, a.task)
		}
		if a.source.Code != "" {
			s.tracker.code.SetSource(a.task, a.number, a.token, a.source)
		}
	}
	for _, fault := range r.faults {
		s.tracker.narrator.WarnOnce(fault)
	}
}

// do runs off the loop.
func (r *round) do(projects map[string]*project, own snapshot.Own) {
	roots := map[string]string{}
	rootFor := func(dir string) string {
		if _, known := roots[dir]; !known {
			roots[dir], _ = rootOf(dir) // one that hangs gets no id
		}
		return roots[dir]
	}

	arrivals := map[string][]snapshot.Arrival{}
	for _, a := range r.arrivals {
		for dir := range a.dirs {
			arrivals[rootFor(dir)] = append(arrivals[rootFor(dir)], a.Arrival)
		}
	}
	starts := map[string][]*start{}
	for _, a := range r.starts {
		root := rootFor(a.dir)
		starts[root] = append(starts[root], a)
		if n := len(arrivals[root]); n == 0 || arrivals[root][n-1].Through < a.task {
			arrivals[root] = append(arrivals[root], snapshot.Arrival{Through: a.task, Moment: a.moment}) // in case it arrived for another project
		}
	}

	delete(arrivals, "")
	for _, root := range slices.Sorted(maps.Keys(arrivals)) {
		if projects[root] == nil {
			projects[root] = &project{Project: snapshot.Open(root, own)}
		}
		p := projects[root]
		if time.Since(p.faultAt) < restAfterFault {
			continue
		}

		err := p.read(arrivals[root], starts[root])
		if err != nil && !snapshot.Changing(err) {
			p.faultAt = time.Now()
		}
		if err != nil && !snapshot.Changing(err) && !errors.Is(err, git.ErrMissing) {
			r.faults = append(r.faults, "the code of tasks in "+text.Line(root)+" is not recorded: "+text.Line(err.Error()))
		}
	}
}

func (p *project) read(arrivals []snapshot.Arrival, starts []*start) error {
	if err := p.Note(arrivals); err != nil || len(starts) == 0 {
		return err
	}
	reading, err := p.Read()
	for _, a := range starts {
		if err == nil {
			a.source, err = reading.SourceOf(a.task, a.moment)
		}
	}
	return err
}
