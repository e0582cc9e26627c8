package dispatch

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/gpustate"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// An engine is an open queue: what a runner and a guest have in common.
type engine struct {
	at      queue.Location
	shown   string // the file as the user named it
	file    *queue.File
	ledger  *ledger.Ledger
	batch   ledger.Batch // not yet committed
	ended   []string     // tokens to forget once it is
	backend Backend
	log     zerolog.Logger
	onEvent func(Event)

	memory  memory
	counts  map[State]int // of the tasks that ended in this run
	board   board
	history History

	host, boot string
	guest      bool
	unattended string // for a guest: why tasks do not start
	unwritable error  // why the last commit failed
	autoPause  string // why --pause-after holds the queue
	pauseAfter int
	quickFails int
	unwarned   []*task
	replan     bool // something has happened that may let a task start
}

// memory is what a runner leaves for guests and for the next runner.
type memory struct {
	Run         int64          `json:"run"`
	Dirs        []dirSpan      `json:"dirs"`
	Python      string         `json:"python"`
	Limits      Limits         `json:"limits"`
	DefaultGPUs int            `json:"default_gpus"`
	Cluster     bool           `json:"cluster"`
	Cards       []gpustate.GPU `json:"cards"`
	Paused      bool           `json:"paused"`
	Bumped      []int64        `json:"bumped"` // the last goes first
}

// A dirSpan gives the directory of the runner that first read the tasks from an id on.
// It is "" for tasks that only a guest has read.
type dirSpan struct {
	From int64  `json:"from"`
	Dir  string `json:"dir"`
}

const (
	memoryKey = "dispatch/memory"
	countsKey = "dispatch/counts"
)

func (m *memory) dirOf(id int64) string {
	for i := len(m.Dirs) - 1; i >= 0; i-- {
		if m.Dirs[i].From <= id {
			return m.Dirs[i].Dir
		}
	}
	return ""
}

// readBy notes who reads the tasks from an id on, and reports whether that is news.
func (m *memory) readBy(from int64, dir string) bool {
	n := len(m.Dirs)
	switch {
	case n > 0 && m.Dirs[n-1].Dir == dir:
		return false
	case n > 0 && (m.Dirs[n-1].Dir == "" || m.Dirs[n-1].From == from):
		m.Dirs[n-1].Dir = dir
	default:
		m.Dirs = append(m.Dirs, dirSpan{from, dir})
	}
	return true
}

func (e *engine) put(key string, value any) {
	data, _ := json.Marshal(value) // plain values always encode
	e.batch.Put(key, data)
}

// openLedger opens the ledger and reads what the last runner left.
func (e *engine) openLedger(o ledger.Options) (err error) {
	path := filepath.Join(e.at.State, "ledger.db")
	o.Network = e.at.Network
	// Logs beside an empty ledger mean that it has lost its content.
	if info, err := os.Stat(path); err == nil && info.Size() == 0 && e.firstID() > 1 {
		return e.explain(fmt.Errorf("%w (it is empty)", ledger.ErrDamaged))
	}
	if e.ledger, err = ledger.Open(path, o); err != nil {
		return e.explain(err)
	}
	e.memory.DefaultGPUs, e.counts = 1, map[State]int{}
	for key, into := range map[string]any{memoryKey: &e.memory, countsKey: &e.counts} {
		if err := e.ledger.Scan(key, key+"\x00", func(_ string, value []byte) error { return json.Unmarshal(value, into) }); err != nil {
			return e.explain(err)
		}
	}
	e.host, _ = os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	e.boot = strings.TrimSpace(string(boot))
	return nil
}

// explain adds the place and the next step to an error of the ledger.
func (e *engine) explain(err error) error {
	path := filepath.Join(e.at.State, "ledger.db")
	if errors.Is(err, ledger.ErrDamaged) || errors.Is(err, queue.ErrDamaged) {
		return fmt.Errorf("%[1]s: %[2]w.\nIt is kept as it is, and nothing starts, since gpuqueue cannot tell which lines have run. To go on without it,\n"+
			"delete from %[3]s the lines that have run (their output is in %[4]s/logs), then:\n  mkdir %[4]s/damaged && mv %[1]s* %[4]s/damaged/",
			path, err, e.shown, e.at.State)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// firstID is, for a ledger that has had no runner, above the id of every log: no id is used twice.
func (e *engine) firstID() int64 {
	if e.memory.Run > 0 {
		return 0
	}
	logs, _ := os.ReadDir(filepath.Join(e.at.State, "logs"))
	var last int64
	for _, log := range logs {
		if id, err := strconv.ParseInt(strings.TrimSuffix(log.Name(), ".log"), 10, 64); err == nil {
			last = max(last, id)
		}
	}
	return last + 1
}

// load restores the file and the tasks that have left it but not ended.
func (e *engine) load(config queue.Config) (err error) {
	config.Guest, config.Running = e.guest, e.board.runningIDs
	config.FirstID = e.firstID()
	if e.file, err = queue.Open(e.at, e.ledger, config); err != nil {
		return e.explain(err)
	}
	rows, err := e.ledger.Tasks(ledger.Query{States: names(Waiting, Running), WithSpec: true})
	if err != nil {
		return e.explain(err)
	}
	e.board.tasks, e.board.running = map[int64]*task{}, map[string]*task{}
	for _, row := range rows {
		t, err := e.restoreTask(row)
		if err != nil {
			return err
		}
		if row.State == string(Running) {
			t.running = &attempt{}
			e.board.running[row.Token] = t
		}
	}
	return nil
}

// restoreTask puts a task of the ledger on the board, for the next rebuild to link.
func (e *engine) restoreTask(row *ledger.Task) (*task, error) {
	def, err := e.definitionOf(row)
	if err != nil {
		return nil, err
	}
	t := e.newTask(def, time.Now())
	t.row, t.Alone = row, row.Alone
	e.board.tasks[t.ID] = t
	return t, nil
}

func (e *engine) definitionOf(row *ledger.Task) (*queue.Task, error) {
	def := new(queue.Task)
	if err := json.Unmarshal(row.Spec, def); err != nil {
		return nil, e.explain(fmt.Errorf("task %d: %w", row.ID, err))
	}
	def.ID, def.Line, def.Batch = row.ID, row.Line, row.Batch
	return def, nil
}

// loadHistory learns how long tasks take from those that succeeded last.
func (e *engine) loadHistory() error {
	rows, err := e.ledger.Tasks(ledger.Query{States: names(Done), Latest: 200})
	for i := len(rows) - 1; i >= 0; i-- {
		e.history.Add(kindOf(rows[i].Name, rows[i].Command), rows[i].Count, rows[i].Ended.Sub(rows[i].Started))
	}
	return err
}

// read takes in what has changed in the file.
func (e *engine) read(now time.Time, dir string, beforeAdding func()) error {
	change, err := e.file.Read(now)
	if err != nil {
		return e.explain(err)
	}
	for _, n := range change.Notes {
		e.tell(n.Warning, n.Line, n.Text)
	}
	if (change.Edited || !e.guest) && e.memory.readBy(change.FirstNew, dir) {
		e.put(memoryKey, &e.memory)
	}
	if change.Edited && e.autoPause != "" {
		e.log.Info().Msg("resumed, since the file has changed")
		e.autoPause, e.quickFails, e.replan = "", 0, true
	}
	for _, def := range change.Removed {
		t := e.board.tasks[def.ID]
		if t == nil {
			t = e.newTask(def, now)
		}
		e.record(t, Removed, "deleted from the file", now)
		e.logEnd(t)
	}
	if !change.Reordered && len(change.Added) == 0 && e.board.stages != nil {
		return nil
	}
	beforeAdding()
	if e.replan = true; !change.Reordered && e.extend(change.Added, now) {
		return nil
	}
	return e.rebuild(now, change.FirstNew)
}

// tell logs something about a line of the file, or about the whole of it.
func (e *engine) tell(warning bool, line int, message string) {
	place, event := e.shown, e.log.Info()
	if line > 0 {
		place += ":" + strconv.Itoa(line)
	}
	if warning {
		event = e.log.Warn()
	}
	event.Msg(text.Line(place + ": " + text.Clip(message, 1000)))
}

// commit makes everything so far durable. After an error it all stays pending.
func (e *engine) commit() error {
	for key, value := range e.file.Checkpoint() {
		e.batch.Put(key, value)
	}
	if e.batch.Empty() {
		return nil
	}
	if err := e.ledger.Commit(&e.batch); err != nil {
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
func (e *engine) rewriteNow(dir string) error {
	// A save or an append that lands meanwhile calls for another round.
	for range 3 {
		if e.file.NextRewrite().IsZero() {
			break
		}
		draft := e.file.Draft(time.Now())
		if err := draft.Write(); err != nil {
			return err
		}
		if err := e.replace(draft, dir); err != nil {
			return err
		}
	}
	return e.commit()
}

func (e *engine) replace(draft *queue.Draft, dir string) error {
	now := time.Now()
	if err := e.read(now, dir, func() {}); err != nil {
		return err
	}
	return e.file.Replace(draft, now, e.commit)
}

// paused says why nothing may start, or "".
func (e *engine) paused() string {
	switch {
	case e.unwritable != nil:
		return fmt.Sprintf("state cannot be written (%v); free some space, and the queue goes on by itself", e.unwritable)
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
	}
	if e.ledger != nil {
		err = errors.Join(err, e.ledger.Close())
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
