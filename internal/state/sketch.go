package state

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/task"
	"gpuqueue/queue"
)

// A Sketch is a Snapshot whose tasks have no views yet. With a long queue those take
// longer to make than a start may wait, so any goroutine may finish it.
type Sketch struct {
	Snapshot
	tasks   []sketchedTask
	learned lessons
}

// A sketchedTask has what may yet change of a task that is only in the file, or the whole view of any other.
type sketchedTask struct {
	id                int64
	place, line, need int32
	view              *TaskView
	kind              pack.Kind

	def     *queue.Task // all but its Line stays as it is
	options *plan.Options
	why     reason.Reason
	base    string // the runner's directory
}

// Sketch does the part of At that needs the queue.
func (l Look) Sketch(q *Queue, now time.Time) (*Sketch, error) {
	saving, incomplete := q.file.Unsettled()
	readsNothing := q.Unwritable != nil && !q.config.File.Guest
	s := &Sketch{learned: lessons{}}
	s.Snapshot = Snapshot{Obstacle: q.Obstacle(), SetAside: q.Cards().SetAside(), Reading: saving || incomplete || readsNothing, Counts: q.Counts()}
	s.Limited = q.Restraints().OnAll()

	rows, err := l.ended(q.store)
	for _, row := range rows {
		view := ViewOfRow(new(*row)) // one that is not yet committed may change
		s.tasks = append(s.tasks, sketchedTask{id: row.ID, view: &view, kind: pack.Kind(row.PackKind)})
		s.learned.note(q, pack.Kind(row.PackKind))
	}
	if l.Waiting < 0 {
		return s, err
	}

	why := newExplainer(q, l)
	shown := l.shown(q.board)
	foreseeable := s.add(q, shown, why)
	if foreseeable && (len(shown) == q.board.Len() || allCanStart(q.board, why)) {
		s.Left = q.TimeLeft(now).Round(time.Second)
	}
	return s, err
}

// shown returns the tasks of the board that are to be shown, in the order in which they would start.
func (l Look) shown(b *board.Board) []*Task {
	tasks := l.Selection.unfinished(b)
	if l.Waiting == 0 {
		return tasks
	}
	var valid, invalid int
	return slices.DeleteFunc(tasks, func(t *Task) bool {
		switch {
		case t.UnderWay():
			return false
		case t.Problem() != nil:
			invalid++
			return invalid > l.Waiting
		}
		valid++
		return valid > l.Waiting
	})
}

// add sketches some tasks, and reports whether those that wait will all start as the queue's own work ends.
func (s *Sketch) add(q *Queue, tasks []*Task, e *explainer) (foreseeable bool) {
	s.tasks = slices.Grow(s.tasks, len(tasks))
	foreseeable = true
	var places int32
	for _, t := range tasks {
		why := e.reasonOf(t)
		sketched := sketchedTask{id: t.ID, line: int32(t.Def.Line), need: int32(t.Need), def: t.Def, options: t.Options, why: why, base: q.DirOf(t)}
		sketched.kind = t.PackKind
		s.learned.note(q, t.PackKind)
		if board.Row(t) != nil || t.Problem() != nil || t.Frozen() != nil {
			sketched.view = new(viewOfUnfinished(q, t, why))
		}
		if t.State() == Waiting {
			places++
			sketched.place = places
			foreseeable = foreseeable && reason.Foreseeable(why)
		}
		s.tasks = append(s.tasks, sketched)
	}
	return foreseeable
}

// WithoutCode returns the ids of the tasks whose code is not known.
func (s *Sketch) WithoutCode() []int64 {
	ids := make([]int64, 0, len(s.tasks))
	for i := range s.tasks {
		if t := &s.tasks[i]; t.view == nil || t.view.Source.Code == "" {
			ids = append(ids, t.id)
		}
	}
	return ids
}

// RunningFiles returns the files of the tasks that run, by id.
func (s *Sketch) RunningFiles() map[int64]ledger.Files {
	files := map[int64]ledger.Files{}
	for i := range s.tasks {
		if view := s.tasks[i].view; view != nil && view.State == Running {
			files[view.ID] = view.Stored.Files
		}
	}
	return files
}

// Views makes the views one at a time, by id.
func (s *Sketch) Views() iter.Seq[TaskView] {
	slices.SortFunc(s.tasks, func(a, b sketchedTask) int { return cmp.Compare(a.id, b.id) })
	return func(yield func(TaskView) bool) {
		for _, t := range s.tasks {
			view := t.finish()
			view.Place = int(t.place)
			view.Learned = s.learned[t.kind]
			if !yield(view) {
				return
			}
		}
	}
}

// Finish makes all the views.
func (s *Sketch) Finish() Snapshot {
	snapshot := s.Snapshot
	snapshot.Tasks = slices.AppendSeq(make([]TaskView, 0, len(s.tasks)), s.Views())
	return snapshot
}

func (s sketchedTask) finish() TaskView {
	if s.view != nil {
		return *s.view
	}
	def := queue.Task{ID: s.id, Line: int(s.line), Command: s.def.Command, Options: s.def.Options, Warnings: s.def.Warnings}
	*task.DetailsOf(&def) = *task.DetailsOf(s.def)
	t := board.Unplaced(plan.Candidate{ID: s.id, Options: s.options, Need: int(s.need)}, &def)
	return t.ViewIn(s.base, s.why)
}
