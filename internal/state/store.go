package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/health"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/task"
	"gpuqueue/queue"
)

// The keys of the ledger's records that are not the file's.
const (
	memoryKey  = "dispatch/memory"
	countsKey  = "dispatch/counts"
	healthKey  = "dispatch/health"
	learnedKey = "dispatch/learned"
)

// A store is the ledger, with the changes that are not yet committed to it.
type store struct {
	ledger *ledger.Ledger
	dir    string // the state directory
	shown  string // the task file, as the user named it

	memory  memory
	health  health.Record
	learned pack.Book
	counts  map[State]int // of the tasks that ended in this run

	batch   ledger.Batch
	unsaved map[string]any // records for the next commit to encode
}

// LedgerPath is where the ledger of a queue is.
func LedgerPath(at queue.Location) string { return filepath.Join(at.State, ledgerName) }

const ledgerName = "ledger.db"

// openStore opens the ledger, and reads the memory and counts that its last owner left.
func openStore(at queue.Location, shown string, options ledger.Options) (*store, error) {
	s := &store{dir: at.State, shown: shown, counts: map[State]int{}, unsaved: map[string]any{}}
	s.memory.DefaultGPUs = 1

	// Logs beside an empty ledger mean that it has lost its content.
	if info, err := os.Stat(LedgerPath(at)); err == nil && info.Size() < 512 && s.firstID() > 1 {
		return nil, s.explain(fmt.Errorf("%w (it is empty)", ledger.ErrDamaged))
	}

	options.Network = at.Network
	opened, err := ledger.Open(LedgerPath(at), options)
	if err != nil {
		return nil, s.explain(err)
	}
	s.ledger = opened

	err = errors.Join(s.recall(memoryKey, &s.memory), s.recall(countsKey, &s.counts), s.recall(healthKey, &s.health),
		s.recall(learnedKey, &s.learned), s.recallSet(), s.recallSnapshots())
	if err != nil {
		s.ledger.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *store) recall(key string, into any) error {
	return s.ledger.Scan(key, key+"\x00", func(_ string, value []byte) error {
		if err := json.Unmarshal(value, into); err != nil {
			return fmt.Errorf("%w (%s: %w)", ledger.ErrDamaged, key, err)
		}
		return nil
	})
}

// recallSet reads what `gpuqueue set` has changed.
func (s *store) recallSet() error {
	return s.ledger.Scan(inforce.RecordPrefix, inforce.RecordPrefix+"~", func(key string, value []byte) error {
		if err := s.memory.set.Load(value); err != nil {
			return fmt.Errorf("%w (%s: %w)", ledger.ErrDamaged, key, err)
		}
		return nil
	})
}

// remember has the next commit store the memory.
func (s *store) remember() { s.unsaved[memoryKey] = &s.memory }

// count changes the number of this run's tasks that ended in a state.
func (s *store) count(state State, by int) {
	s.counts[state] += by
	s.unsaved[countsKey] = s.counts
}

// newRun starts the counts afresh.
func (s *store) newRun() {
	s.memory.Run++
	s.counts = map[State]int{}
	s.unsaved[countsKey] = s.counts
	s.remember()
}

// gather puts all that the next commit must hold into the batch, and reports whether that is anything.
func (s *store) gather(checkpoint queue.Checkpoint) bool {
	for key, value := range checkpoint {
		s.batch.Put(key, value)
	}
	for key, value := range s.memory.set.TakeUnsaved() {
		s.batch.Put(key, value)
	}
	if s.learned.TakeChanged() {
		s.unsaved[learnedKey] = &s.learned
	}
	for key, value := range s.unsaved {
		data, _ := json.Marshal(value) // plain values always encode
		s.batch.Put(key, data)
	}
	clear(s.unsaved)
	return !s.batch.Empty()
}

// query asks the ledger, and sees what is not yet committed too.
func (s *store) query(q ledger.Query) ([]*ledger.Task, error) {
	rows, err := s.ledger.Tasks(q)
	if err != nil {
		return nil, s.explain(err)
	}
	return s.batch.Overlay(q, rows), nil
}

// explain adds the place and the next step to an error of the ledger.
func (s *store) explain(err error) error {
	path := filepath.Join(s.dir, ledgerName)
	if errors.Is(err, ledger.ErrDamaged) || errors.Is(err, queue.ErrDamaged) {
		return fmt.Errorf("%[1]s: %[2]w.\nIt is kept as it is, and nothing starts, since gpuqueue cannot tell which lines have run. To go on without it,\n"+
			"delete from %[3]s the lines that have run (their output is in %[4]s/logs), then:\n  mkdir %[4]s/damaged && mv %[1]s* %[4]s/damaged/",
			path, err, s.shown, s.dir)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// firstID is, for a ledger that has had no runner, above the id of every log: no id is used twice.
func (s *store) firstID() int64 {
	if s.memory.Run > 0 {
		return 0
	}
	return slices.Max(append(s.loggedIDs(), 0)) + 1
}

// loggedIDs returns the tasks that have a log in the state directory.
func (s *store) loggedIDs() (ids []int64) {
	logs, _ := os.ReadDir(filepath.Join(s.dir, "logs")) // none before the first runner
	for _, log := range logs {
		if id, err := strconv.ParseInt(strings.TrimSuffix(log.Name(), ".log"), 10, 64); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// checkLogs finds a ledger that has gone back in time, as from a backup. A log
// is made only after its start is committed, so the ledger must know of each.
func (s *store) checkLogs(file *queue.File) error {
	unstarted := map[int64]bool{}
	for _, def := range file.Waiting() {
		unstarted[def.ID] = true
	}
	for _, id := range s.loggedIDs() {
		if id >= file.NextID() || unstarted[id] {
			return s.explain(fmt.Errorf("%w (it is older than the log of task %d)", ledger.ErrDamaged, id))
		}
	}
	return nil
}

// storeDefinition puts into a row all that is needed to run its task again.
func storeDefinition(row *ledger.Task, def *queue.Task) {
	row.Warnings = def.Warnings
	row.Params = task.ParamsOf(def)
	row.Name = def.Name
	row.Key = def.Key
	row.Command = def.Command
	row.Spec, _ = task.MarshalWithoutSetup(def) // strings and numbers always encode
	row.Setup = task.DetailsOf(def).Setup
}

// definitionOf reads back what storeDefinition put into a row.
func (s *store) definitionOf(row *ledger.Task) (*queue.Task, error) {
	def := new(queue.Task)
	if err := json.Unmarshal(row.Spec, def); err != nil {
		return nil, s.explain(fmt.Errorf("task %d: %w", row.ID, err))
	}
	def.ID = row.ID
	def.Line = row.Line
	def.Batch = row.Batch
	if row.Setup != nil {
		task.DetailsOf(def).Setup = row.Setup
	}
	return def, nil
}
