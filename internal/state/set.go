package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// This file is `gpuqueue set`. Package inforce keeps what it has changed.

// whileRunning are the options that a running task can change.
var whileRunning = []string{"time", "stall", "preemptible"}

// An Edit is a change to options of some tasks that has been found sound, and is yet to be made.
type Edit struct {
	Tasks []*Task // as they are before it

	queue *Queue
	words []inforce.Word
}

// NewEdit checks a change to the chosen tasks that have not ended. It refuses all if one of them cannot take it.
func NewEdit(q *Queue, s Selection, words []inforce.Word, now time.Time) (*Edit, error) {
	e := &Edit{Tasks: s.unfinished(q.board), queue: q, words: words}
	slices.SortFunc(e.Tasks, board.CompareIDs)

	made := map[*plan.Options]*plan.Options{} // a sweep's tasks share theirs
	for _, t := range e.Tasks {
		if made[t.Options] == nil {
			options, err := inforce.Apply(t.Options, words)
			if err != nil {
				return nil, err
			}
			made[t.Options] = options
		}
		if err := e.check(t, made[t.Options], now); err != nil {
			return nil, err
		}
	}
	return e, e.checkDependencies(made, now)
}

// Sets reports whether the edit gives an option.
func (e *Edit) Sets(key string) bool {
	return slices.ContainsFunc(e.words, func(w inforce.Word) bool { return w.Key == key })
}

// check says why a task cannot have some options in place of its own.
func (e *Edit) check(t *Task, options *plan.Options, now time.Time) error {
	if t.Def.Problem != "" {
		return fmt.Errorf("%s cannot be read, so its options cannot be changed; mend line %d with `%s`: %s", t.Label(), t.Def.Line, e.queue.config.Command("edit"), t.Def.Problem)
	}
	if t.State() == Running && !t.GivesWay() {
		return e.checkRunning(t, options, now)
	}

	if err := e.checkSbatch(t, options); err != nil {
		return fmt.Errorf("%s: %w", t.Label(), err)
	}

	m := &e.queue.store.memory
	trial := *t
	trial.Options = options
	trial.Need = needOf(options, m.DefaultGPUs)
	if problem := m.ProblemOf(&trial); problem != nil && t.Problem() == nil {
		return fmt.Errorf("%s would be invalid: %s", t.Label(), problem)
	}
	return nil
}

// checkSbatch refuses a change by which Slurm would be asked for other GPUs than the cap counts.
func (e *Edit) checkSbatch(t *Task, options *plan.Options) error {
	if e.Sets("sbatch") && task.DetailsOf(t.Def).Job() != nil {
		return errors.New("its sbatch options come from its line and its script; edit those")
	}
	settings := e.queue.Settings()
	if !settings.Cluster || !e.Sets("sbatch") && !e.Sets("gpus") {
		return nil
	}
	return task.CheckSbatchGPUs(options.Sbatch, needOf(options, settings.DefaultGPUs))
}

func (e *Edit) checkRunning(t *Task, options *plan.Options, now time.Time) error {
	others := "; --state waiting chooses only tasks that have not started"
	if board.Row(t).Cluster {
		return errors.New(t.Label() + " is running, and Slurm lets no option of a running job be changed" + others)
	}
	for _, w := range e.words {
		if !slices.Contains(whileRunning, w.Key) {
			return fmt.Errorf("%s is running, so its %s cannot be changed, only its time, stall and preemptible%s", t.Label(), w.Key, others)
		}
	}
	if board.Row(t).Borrowed && !options.Preemptible {
		return fmt.Errorf("%s runs on borrowed GPUs, which it must be ready to give back; requeue it first, or leave it preemptible", t.Label())
	}
	if outOfTime(t, now) {
		return fmt.Errorf("%s has reached its time limit and is being stopped; once it has ended, `%s` it and set its time", t.Label(), e.queue.config.Command("retry"))
	}
	// Whoever types time=1h for "one more hour" must not lose the task.
	if ran := now.Sub(board.Row(t).Started); e.Sets("time") && options.Time > 0 && options.Time <= ran {
		return fmt.Errorf("%s has run for %s, and its time counts from its start; give a longer one, or cancel it", t.Label(), text.Duration(ran))
	}
	return nil
}

// checkDependencies refuses an `after` that names no task, and a change by which a task would wait for itself.
func (e *Edit) checkDependencies(made map[*plan.Options]*plan.Options, now time.Time) error {
	relinks := e.Sets("name")
	for _, w := range e.words {
		if !isDependency(w) {
			continue
		}
		relinks = true
		if err := e.checkNames(w); err != nil {
			return err
		}
	}
	if !relinks {
		return nil
	}

	q := e.queue
	q.stale = true
	for _, c := range q.board.CyclesIf(e.Tasks, made, q.store.query) {
		if c.Task.Problem() == nil {
			err := fmt.Errorf("%s would be invalid: %s", c.Task.Label(), c.Problem())
			return errors.Join(err, q.layOut(now))
		}
	}
	return nil
}

func isDependency(w inforce.Word) bool { return strings.HasPrefix(w.Key, "after") }

func (e *Edit) checkNames(w inforce.Word) error {
	var plain []string
	for ref := range strings.SplitSeq(w.Value, ",") {
		ref = strings.TrimSpace(ref)
		if strings.EqualFold(ref, "prev") {
			return fmt.Errorf("%s=prev has a meaning only in the file; give that task's id", w.Key)
		}
		if ref != "" && !task.IsPattern(ref) {
			plain = append(plain, ref)
		}
	}
	return Selection{Tasks: plain}.Check(e.queue)
}

// Make makes the change, and returns the tasks as they then are. One that now waits for a task that has failed is skipped.
func (e *Edit) Make(now time.Time) ([]*Task, error) {
	q := e.queue
	lines := make([]inforce.Line, len(e.Tasks))
	for i, t := range e.Tasks {
		lines[i] = inforce.Line{ID: t.ID, Options: (*plan.Options)(t.Def.Options)}
	}
	q.store.memory.set.Set(lines, e.words)

	for _, t := range e.Tasks {
		if e.Sets("snapshot") {
			q.store.forgetSnapshot(t.ID)
		}
		if board.Row(t) != nil {
			e.makeStored(t, now)
		} else {
			board.MarkEdited(t)
		}
	}
	if err := q.layOut(now); err != nil {
		return nil, err
	}

	tasks := make([]*Task, len(e.Tasks))
	for i, t := range e.Tasks {
		tasks[i] = cmp.Or(q.board.Task(t.ID), t)
	}
	return tasks, nil
}

// makeStored brings up to date a task that has left the file.
func (e *Edit) makeStored(t *Task, now time.Time) {
	q := e.queue
	q.store.memory.GiveOptions(t, now)
	if slices.ContainsFunc(e.words, isDependency) {
		board.Row(t).Cleared = false
	}
	q.store.batch.Save(board.Row(t))

	switch {
	case !t.UnderWay():
	case board.Row(t).Cluster:
		q.GiveWay(t, reason.Resubmitted) // the job that waits in Slurm has the old options
	default:
		q.Amend(t)
	}
}

// RefusedOnCluster says why a cluster could run no task that has some defaults, or is nil.
func RefusedOnCluster(defaults string) reason.Reason {
	m := &memory{Settings: Settings{Cluster: true, DefaultGPUs: 1, Defaults: defaults}}
	return m.ProblemOf(board.NewTask(&queue.Task{Options: queue.NewOptions()}, m, time.Now()))
}

// passOnHolds keeps back the tasks that a save has made by editing some which `set` had kept back.
func passOnHolds(q *Queue, change queue.Change, now time.Time) {
	isOld := func(def *queue.Task) bool { return def.ID < change.FirstNew }
	added := func() []inforce.Line { return linesOf(slices.DeleteFunc(slices.Clone(q.file.Waiting()), isOld)) }

	heirs := q.store.memory.set.PassOn(linesOf(change.Removed), added, now)
	if len(heirs) > 0 {
		first := heirs[0]
		words := fmt.Sprintf("task %d looks like an edit of task %d, so it is kept back as that was", first.ID, first.Of)
		if len(heirs) > 1 {
			words += "; likewise " + text.Count(len(heirs)-1, "other task")
		}
		q.config.Listener.Noted(queue.Note{Text: words})
	}
}

func linesOf(defs []*queue.Task) []inforce.Line {
	lines := make([]inforce.Line, len(defs))
	for i, def := range defs {
		lines[i] = inforce.Line{ID: def.ID, Options: (*plan.Options)(def.Options), Number: def.Line, Command: def.Command}
	}
	return lines
}

// outOfTime reports whether a task that runs on a machine has reached its time limit, and so is being stopped for good.
func outOfTime(t *Task, now time.Time) bool {
	return !board.Row(t).Cluster && t.Time > 0 && now.Sub(board.Row(t).Started) >= t.Time
}
