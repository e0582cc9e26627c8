package state

import (
	"cmp"
	"maps"
	"slices"

	"gpuqueue/internal/document"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

// This file finds the tasks that `gpuqueue add` asks for, without a pass over the board.

// An End is how the end of the file stands, for one who is about to append.
type End struct {
	Unread string // why lines may have been appended that are not tasks yet; "" if none are
	Ready  bool   // all is read, and an appended entry would be a task of its own
}

// EndOf says how the end of a queue's file stands.
func EndOf(q *Queue) End {
	saving, incomplete := q.file.Unsettled()
	switch {
	case q.Unwritable != nil && !q.config.File.Guest:
		return End{Unread: reason.Text(q.Obstacle())}
	case q.file.Hold() != nil:
		return End{Unread: q.file.Hold().Error()}
	case saving:
		return End{Unread: reason.FileBeingSaved{}.String()}
	case incomplete:
		return End{Unread: "the file's last line is unfinished; end it with a newline"}
	}
	return End{Ready: document.Of(q.file).TakesEntries()}
}

// Added shows, by id, the tasks from an id on, and those that have one of some keys, with
// the key of each of the latter. It does not say why they wait, which would take a plan.
func Added(q *Queue, fromID int64, keys []string) (views []TaskView, keyOf map[int64]string, err error) {
	found := map[int64]TaskView{}
	if last := q.file.NextID() - 1; 0 < fromID && fromID <= last {
		var unfinished []*Task
		for id := fromID; id <= last; id++ {
			unfinished = append(unfinished, q.board.Task(id))
		}
		found, err = viewsOf(q, ledger.Query{FromID: fromID, ToID: last}, unfinished)
		if err != nil {
			return nil, nil, err
		}
	}

	keyOf = map[int64]string{}
	for _, key := range keys {
		keyed, err := viewsOf(q, ledger.Query{Key: key}, q.board.Keyed(key))
		if err != nil {
			return nil, nil, err
		}
		for id, view := range keyed {
			found[id] = view
			keyOf[id] = key
		}
	}

	for _, id := range slices.Sorted(maps.Keys(found)) {
		views = append(views, found[id])
	}
	return views, keyOf, nil
}

// viewsOf shows the tasks of a query, and those of others that are on the board.
func viewsOf(q *Queue, query ledger.Query, others []*Task) (map[int64]TaskView, error) {
	rows, err := q.store.query(query)
	views := map[int64]TaskView{}
	for _, row := range rows {
		views[row.ID] = ViewOfRow(new(*row))
	}
	for _, t := range others {
		if t != nil && q.board.Has(t) {
			views[t.ID] = viewOfUnfinished(q, t, cmp.Or(t.Problem(), q.store.memory.snapshots.taking(t)))
		}
	}
	return views, err
}
