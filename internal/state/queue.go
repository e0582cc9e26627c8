package state

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/board"
	"gpuqueue/internal/durations"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/timeleft"
	"gpuqueue/internal/when"
	"gpuqueue/queue"
)

// Config says how a queue is opened, and by whom.
type Config struct {
	At       queue.Location
	Shown    string // the file as the user named it
	Ledger   ledger.Options
	File     queue.Config
	Owner    Owner // nil for a queue that is only looked at
	Listener Listener

	// Command is what to type to run gpuqueue on this queue.
	Command func(args ...string) string

	// Only a runner sets these.
	Failures *Failures
	Hours    when.Hours
	// BeforeJudging is called when new tasks are about to be judged, and may call SetCards.
	BeforeJudging func()
}

// An Owner holds a queue's lock, and may lose it.
type Owner interface {
	BeginWrite() error
	Check() error
}

// A Queue is an open task file with its ledger.
type Queue struct {
	// Replan is set by whatever may let a task start. Whoever plans clears it.
	Replan bool
	// Unwritable is why the state could not be written, which keeps every task waiting. Whoever commits sets and clears it.
	Unwritable error

	config  Config
	file    *queue.File
	store   *store
	board   *board.Board
	hitches board.Hitches
	history durations.History

	restraints *Restraints

	newest int64    // the highest id in use
	stale  bool     // the board must be laid out afresh before any task starts
	closed []string // the tokens of attempts whose ends are not yet committed

	amended []string // the tokens of attempts whose site has yet to be told of a change
}

// Open restores a queue from its ledger. It reads nothing new: see Attach and Read.
func Open(config Config) (*Queue, error) {
	s, err := openStore(config.At, config.Shown, config.Ledger)
	if err != nil {
		return nil, err
	}
	if config.Failures == nil {
		config.Failures = new(Failures)
	}
	if config.File.Guest {
		config.File.Dir = cmp.Or(s.memory.lastDir(), config.File.Dir)
	}

	q := &Queue{config: config, store: s}
	q.restraints = &Restraints{queue: q}
	q.board = board.New(q.restraints.judge)
	if err := q.load(); err != nil {
		s.ledger.Close()
		return nil, err
	}
	return q, nil
}

// load restores the file, the tasks that have left it but not ended, and how long tasks have taken.
func (q *Queue) load() error {
	if err := q.openFile(); err != nil {
		return err
	}
	rows, err := q.store.query(ledger.Query{States: board.Words(Waiting, Running), WithSpec: true})
	if err != nil {
		return err
	}
	for _, row := range rows {
		def, err := q.store.definitionOf(row)
		if err != nil {
			return err
		}
		q.restore(row, def)
	}

	rows, err = q.store.query(ledger.Query{States: board.Words(Done), Latest: 200})
	for _, row := range slices.Backward(rows) {
		q.history.Add(durations.KindOf(row.Name, row.Command), row.Count, row.Ended.Sub(row.Started))
	}
	return err
}

// A RunStart is what a new runner should tell the user.
type RunStart struct {
	LastPython string // of the last runner, if there was one
	FirstID    int64  // above 1 if there were logs and no ledger
}

// Run makes the queue a runner's, with its settings. Unless anew is set, the last run goes on, with its counts.
func (q *Queue) Run(settings Settings, anew bool) (RunStart, error) {
	if err := q.store.checkLogs(q.file); err != nil {
		return RunStart{}, err
	}
	m := &q.store.memory
	start := RunStart{LastPython: m.Python, FirstID: q.store.firstID()}
	m.Settings = settings
	m.Cards = nil
	q.store.remember()
	if anew {
		q.store.newRun()
	}

	q.stale = true // some tasks were restored under the last runner's settings
	return start, nil
}

// Close closes the ledger. What was not committed is lost.
func (q *Queue) Close() error { return q.store.ledger.Close() }

// BeginWrite must succeed before anything is changed on disk. Commit calls it by itself.
func (q *Queue) BeginWrite() error {
	if q.config.Owner == nil {
		return nil
	}
	return q.config.Owner.BeginWrite()
}

// Commit makes everything so far durable. After an error it all stays pending.
func (q *Queue) Commit() error {
	if !q.store.gather(q.file.Checkpoint()) {
		return nil
	}
	if err := q.BeginWrite(); err != nil {
		return err
	}
	err := q.store.ledger.Commit(&q.store.batch)

	// A commit that has outlasted the lock may be one that the next owner never sees.
	if q.config.Owner != nil {
		if lost := q.config.Owner.Check(); lost != nil {
			return lost
		}
	}
	if err != nil {
		return q.store.explain(err)
	}
	q.file.Committed()
	return nil
}

// HasClosed reports whether an attempt has ended since TakeClosed was last called.
func (q *Queue) HasClosed() bool { return len(q.closed) > 0 }

// TakeClosed follows a commit. It returns the tokens of the attempts that have ended, whose results their site may now drop.
func (q *Queue) TakeClosed() []string {
	closed := q.closed
	q.closed = nil
	return closed
}

// TakeAmended follows a commit. It returns the tasks whose site must be told what is now wanted of their attempts.
func (q *Queue) TakeAmended() (tasks []*Task) {
	for _, token := range q.amended {
		if t := q.board.UnderWay()[token]; t != nil && !t.Whereabouts().OutOfReach {
			tasks = append(tasks, t)
		}
	}
	q.amended = nil
	return tasks
}

// Settings returns those of the live runner, or else of the last one.
func (q *Queue) Settings() Settings { return q.store.memory.Settings }

// Runs counts the runners that the queue has had, the live one too.
func (q *Queue) Runs() int64 { return q.store.memory.Run }

// DirOf returns the directory of the runner that first read a task, or "" if none has.
func (q *Queue) DirOf(t *Task) string { return q.store.memory.dirOf(t.ID) }

// SetCards takes note of the machine's GPUs, by which tasks are judged, and reports whether they have changed.
func (q *Queue) SetCards(gpus []gpustate.GPU) bool {
	cards := cardsOf(gpus)
	if slices.EqualFunc(cards, q.store.memory.Cards, sameCard) {
		return false
	}
	known := board.NeedRecovery(q.store.memory.Cards)
	q.config.Listener.SetAside(slices.DeleteFunc(board.NeedRecovery(cards), func(r reason.Reason) bool { return slices.Contains(known, r) }))
	q.store.memory.Cards = cards
	q.store.remember()
	q.stale = true
	return true
}

// Cards returns what the queue knows of its GPUs now.
func (q *Queue) Cards() Cards {
	m := &q.store.memory
	return board.NewCards(q.board, m.Cards, q.store.health, m.Limits, m.Borrowing)
}

// Command returns what to type to run gpuqueue on this queue.
func (q *Queue) Command(args ...string) string { return q.config.Command(args...) }

// Restraints returns what the user has put in tasks' way.
func (q *Queue) Restraints() *Restraints { return q.restraints }

// TimeLeft estimates how long the queue will take; 0 if that is unknown, as it is while some task is kept back.
func (q *Queue) TimeLeft(now time.Time) time.Duration {
	if q.Obstacle() != nil && q.Listed() > 0 || q.Restraints().KeepSomeBack() {
		return 0
	}
	return timeleft.Of(q.PlanInput(now))
}

// Obstacle says why no task may start, or is nil.
func (q *Queue) Obstacle() reason.Reason {
	switch {
	case q.Unwritable != nil:
		return reason.StateUnwritable{Cause: q.Unwritable.Error()}
	case q.store.memory.Paused:
		return reason.Paused{Resume: q.config.Command("resume"), Until: inWords(q.store.memory.PausedUntil)}
	case q.config.Failures.Pause() != nil:
		return q.config.Failures.Pause()
	case q.file.Hold() != nil:
		return reason.FileRefused{Fault: q.file.Hold().Error()}
	}
	return nil
}

// Task returns the unfinished task with an id, or nil.
func (q *Queue) Task(id int64) *Task { return q.board.Task(id) }

// Attempt returns the task whose attempt under way has a token, or nil.
func (q *Queue) Attempt(token string) *Task { return q.board.UnderWay()[token] }

// UnderWay returns the tasks that have an attempt under way, by id.
func (q *Queue) UnderWay() []*Task {
	return slices.SortedFunc(maps.Values(q.board.UnderWay()), board.CompareIDs)
}

// Ready reports whether some task waits for nothing but GPUs.
func (q *Queue) Ready() bool { return q.board.Ready() }

// Listed counts the valid tasks that wait.
func (q *Queue) Listed() int { return q.board.Listed() }

// Busy reports whether a task runs, or waits for nothing but GPUs or the machine.
func (q *Queue) Busy() bool {
	return len(q.board.UnderWay()) > 0 || CodeOf(q).Awaited() || q.Cards().MayStartSome() || q.hitches.Any()
}

// HasUnfit reports whether some task is invalid only for the cards that the machine has now.
func (q *Queue) HasUnfit() bool { return q.board.HasUnfit() }

// Drained reports whether nothing runs here, and nothing more can start unless the user acts.
func (q *Queue) Drained() bool {
	for _, t := range q.board.UnderWay() {
		if t.Whereabouts().Elsewhere == nil {
			return false
		}
	}
	saving, incomplete := q.file.Unsettled()
	if saving || incomplete || q.Unwritable != nil || q.Replan || q.stale || CodeOf(q).Awaited() {
		return false
	}
	needsMending := q.config.Failures.Pause() != nil || q.file.Hold() != nil
	return needsMending || !q.Cards().MayStartSome() && !q.hitches.Any() && !q.Restraints().DelaySome()
}

// Counts counts the unfinished tasks, and those that ended in this run.
func (q *Queue) Counts() map[State]int {
	counts := maps.Clone(q.store.counts)
	for _, t := range q.board.UnderWay() {
		if t.Pending() == nil {
			counts[Running]++
		}
	}
	counts[Invalid] = q.board.Invalid()
	counts[Waiting] = q.board.Len() - counts[Running] - counts[Invalid]
	return counts
}

// PlanInput returns the queue's part of what a plan is made from. Its GPUs are the cards that were last set.
func (q *Queue) PlanInput(now time.Time) plan.Input {
	waiting, light := q.board.Lists()
	m := &q.store.memory
	in := plan.Input{
		Now:     now,
		Waiting: q.Cards().Unstranded(waiting),
		Light:   light,
		Survey:  gpustate.Survey{GPUs: m.Limit.Narrow(m.Cards)},
		Limits:  m.Limit.Tighten(m.Limits),
		History: &q.history,
		Learned: &q.store.learned,
		Bumped:  m.Bumped,
		Compare: q.board.Compare,

		Borrowing: m.borrowing(),
		// A list of ten thousand gpus=0 lines must not become as many processes.
		LightLimit: max(16, runtime.NumCPU()),
	}
	for _, t := range q.UnderWay() {
		in.Running = append(in.Running, occupantOf(t))
	}
	return in
}
