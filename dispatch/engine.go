package dispatch

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	tasks "gpuqueue/internal/task"
	"gpuqueue/queue"
)

// An engine is an open queue: what a runner and a guest have in common.
type engine struct {
	at            control.Queue
	owner         *control.Owner // nil if it only looks
	shown         string         // the file as the user named it
	dir           string         // the runner's; "" for a guest
	file          *queue.File
	ledger        *ledger.Ledger
	batch         ledger.Batch   // not yet committed
	unsaved       map[string]any // records for the next commit to encode
	ended         []string       // tokens to forget once it is
	backend       Backend
	log           zerolog.Logger
	onEvent       func(Event)
	beforeJudging func() // brings memory.Cards up to date; nil for a guest

	memory  memory
	counts  map[State]int // of the tasks that ended in this run
	board   board
	hitches hitches
	history plan.History
	newest  int64 // the highest id in use

	host, boot string
	guest      bool
	unattended string // for a guest: why tasks do not start
	unwritable error  // why the last commit failed
	autoPause  string // why --pause-after holds the queue
	pauseAfter int
	quickFails int
	unwarned   []*task
	replan     bool // something has happened that may let a task start
	stale      bool // the board must be rebuilt before one does
}

func ledgerPath(at control.Queue) string { return filepath.Join(at.State, "ledger.db") }

// openLedger opens the ledger and reads what the last runner left.
func (e *engine) openLedger(o ledger.Options) (err error) {
	path := ledgerPath(e.at)
	o.Network = e.at.Network
	// Logs beside an empty ledger mean that it has lost its content.
	if info, err := os.Stat(path); err == nil && info.Size() < 512 && e.firstID() > 1 {
		return e.explain(fmt.Errorf("%w (it is empty)", ledger.ErrDamaged))
	}
	if e.ledger, err = ledger.Open(path, o); err != nil {
		return e.explain(err)
	}
	e.unsaved = map[string]any{}
	e.host, _ = os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	e.boot = strings.TrimSpace(string(boot))
	return e.recall()
}

// explain adds the place and the next step to an error of the ledger.
func (e *engine) explain(err error) error {
	path := ledgerPath(e.at)
	if errors.Is(err, ledger.ErrDamaged) || errors.Is(err, queue.ErrDamaged) {
		return fmt.Errorf("%[1]s: %[2]w.\nIt is kept as it is, and nothing starts, since gpuqueue cannot tell which lines have run. To go on without it,\n"+
			"delete from %[3]s the lines that have run (their output is in %[4]s/logs), then:\n  mkdir %[4]s/damaged && mv %[1]s* %[4]s/damaged/",
			path, err, e.shown, e.at.State)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// query asks the ledger, and sees what is not yet committed too.
func (e *engine) query(q ledger.Query) ([]*ledger.Task, error) {
	rows, err := e.ledger.Tasks(q)
	if err != nil {
		return nil, e.explain(err)
	}
	return e.batch.Overlay(q, rows), nil
}

// firstID is, for a ledger that has had no runner, above the id of every log: no id is used twice.
func (e *engine) firstID() int64 {
	if e.memory.Run > 0 {
		return 0
	}
	return slices.Max(append(e.loggedIDs(), 0)) + 1
}

// loggedIDs returns the tasks that have a log in the state directory.
func (e *engine) loggedIDs() (ids []int64) {
	logs, _ := os.ReadDir(filepath.Join(e.at.State, "logs")) // none before the first runner
	for _, log := range logs {
		if id, err := strconv.ParseInt(strings.TrimSuffix(log.Name(), ".log"), 10, 64); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// checkLogs finds a ledger that has gone back in time, as from a backup. A log
// is made only after its start is committed, so the ledger must know of each.
func (e *engine) checkLogs() error {
	unstarted := map[int64]bool{}
	for _, def := range e.file.Waiting() {
		unstarted[def.ID] = true
	}
	for _, id := range e.loggedIDs() {
		if id >= e.file.NextID() || unstarted[id] {
			return e.explain(fmt.Errorf("%w (it is older than the log of task %d)", ledger.ErrDamaged, id))
		}
	}
	return nil
}

// openFile restores the file from its last checkpoint.
func (e *engine) openFile(config queue.Config) (err error) {
	config.Running = e.board.runningIDs
	config.FirstID = e.firstID()
	e.file, err = queue.Open(e.at.Location, e.ledger, config)
	if err != nil {
		return e.explain(err)
	}
	return nil
}

// load restores the file and the tasks that have left it but not ended.
func (e *engine) load(config queue.Config) error {
	if err := e.openFile(config); err != nil {
		return err
	}
	rows, err := e.query(ledger.Query{States: names(Waiting, Running), WithSpec: true})
	if err != nil {
		return err
	}
	e.board.tasks, e.board.running = map[int64]*task{}, map[string]*task{}
	for _, row := range rows {
		def, err := e.definitionOf(row)
		if err != nil {
			return err
		}
		if t := e.restoreTask(row, def); row.State == string(Running) {
			t.running = &attempt{}
			e.board.running[row.Token] = t
		}
	}
	return e.loadHistory()
}

// restoreTask puts a task of the ledger on the board, for the next rebuild to link.
func (e *engine) restoreTask(row *ledger.Task, def *queue.Task) *task {
	t := e.newTask(def, time.Now())
	t.row, t.Alone = row, row.Alone
	e.board.tasks[t.ID] = t
	return t
}

// storeDefinition puts into a row all that is needed to run its task again.
func storeDefinition(row *ledger.Task, def *queue.Task) {
	row.Spec, _ = tasks.MarshalWithoutSetup(def) // strings and numbers always encode
	row.Setup = tasks.DetailsOf(def).Setup
}

func (e *engine) definitionOf(row *ledger.Task) (*queue.Task, error) {
	def := new(queue.Task)
	if err := json.Unmarshal(row.Spec, def); err != nil {
		return nil, e.explain(fmt.Errorf("task %d: %w", row.ID, err))
	}
	def.ID = row.ID
	def.Line = row.Line
	def.Batch = row.Batch
	if row.Setup != nil {
		tasks.DetailsOf(def).Setup = row.Setup
	}
	return def, nil
}

// loadHistory learns how long tasks take from those that succeeded last.
func (e *engine) loadHistory() error {
	rows, err := e.query(ledger.Query{States: names(Done), Latest: 200})
	for i := len(rows) - 1; i >= 0; i-- {
		e.history.Add(plan.KindOf(rows[i].Name, rows[i].Command), rows[i].Count, rows[i].Ended.Sub(rows[i].Started))
	}
	return err
}

// read takes in what has changed in the file.
func (e *engine) read(now time.Time) error {
	// What was found before an error is not reported again, so it counts too.
	change, err := e.file.Read(now)
	if err != nil {
		err = e.explain(err)
	}
	for _, n := range change.Notes {
		e.tell(n.Warning, n.Line, n.Text)
	}
	e.newest = max(e.newest, change.FirstNew-1)
	if (change.Edited || !e.guest) && e.memory.readBy(change.FirstNew, e.dir) {
		e.remember()
	}
	if change.Edited && e.autoPause != "" {
		e.log.Info().Msg("resumed, since the file has changed")
		e.autoPause, e.quickFails, e.replan = "", 0, true
	}
	removed := make([]*task, len(change.Removed))
	for i, def := range change.Removed {
		if removed[i] = e.board.tasks[def.ID]; removed[i] == nil {
			removed[i] = e.newTask(def, now)
		}
		e.record(removed[i], Removed, "deleted from the file", now)
	}
	e.logEnds(removed)
	if !change.Reordered && len(change.Added) == 0 && e.board.stages != nil {
		return err
	}
	if e.beforeJudging != nil {
		e.beforeJudging()
	}
	if e.replan = true; !change.Reordered && e.extend(change.Added, now) {
		return err
	}
	return errors.Join(err, e.rebuild(now))
}

// commit makes everything so far durable. After an error it all stays pending.
func (e *engine) commit() error {
	for key, value := range e.file.Checkpoint() {
		e.batch.Put(key, value)
	}
	for key, value := range e.unsaved {
		data, _ := json.Marshal(value) // plain values always encode
		e.batch.Put(key, data)
	}
	clear(e.unsaved)
	if e.batch.Empty() {
		return nil
	}

	if err := e.beginWrite(); err != nil {
		return err
	}
	err := e.ledger.Commit(&e.batch)
	// A commit that has outlasted the lock may be one that the next owner never sees.
	if lost := e.checkLock(); lost != nil {
		return lost
	}
	if err != nil {
		return e.explain(err)
	}
	e.file.Committed()
	return nil
}

// forgetEnded lets the backend drop the results that a commit has put in the ledger.
func (e *engine) forgetEnded() {
	for _, token := range e.ended {
		e.backend.Forget(token)
	}
	e.ended = nil
}

// rewriteNow brings the file up to date, and waits for it.
func (e *engine) rewriteNow() error {
	// A save or an append that lands meanwhile calls for another round.
	for range 3 {
		if e.file.NextRewrite().IsZero() {
			break
		}
		draft := e.file.Draft(time.Now())
		if err := draft.Write(); err != nil {
			return err
		}
		if err := e.replace(draft); err != nil {
			return err
		}
	}
	return e.commit()
}

func (e *engine) replace(draft *queue.Draft) error {
	now := time.Now()
	if err := e.read(now); err != nil {
		return err
	}
	return e.file.Replace(draft, now, e.commit)
}

// paused says why nothing may start, or "".
func (e *engine) paused() string {
	switch {
	case e.unwritable != nil:
		return fmt.Sprintf("state cannot be written (%v); free some space or mend that, and the queue goes on by itself", e.unwritable)
	case e.memory.Paused:
		return "paused; `gpuqueue resume` goes on"
	case e.autoPause != "":
		return e.autoPause
	case e.file.Hold() != nil:
		return e.file.Hold().Error()
	}
	return ""
}

func (e *engine) close() error {
	var err error
	if e.backend != nil {
		err = e.backend.Close()
		e.backend = nil
	}
	if e.ledger != nil {
		err = errors.Join(err, e.ledger.Close())
		e.ledger = nil
	}
	return err
}

func names(states ...State) []string {
	words := make([]string, len(states))
	for i, s := range states {
		words[i] = string(s)
	}
	return words
}
