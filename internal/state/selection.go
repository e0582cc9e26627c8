package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// A Selection chooses tasks. A task must fit one of Tasks, if any, and all of the rest.
type Selection struct {
	Tasks     []string // ids, ranges such as 12-40, and names
	Match     string   // part of the command
	States    []State
	Since     time.Duration // it has not ended, or ended this recently
	ThisRun   bool          // it has not ended, or ended under the live or last runner
	LastBatch bool          // a name means its unfinished tasks, and the last batch queued under it
}

func (s Selection) allows(state State) bool {
	return len(s.States) == 0 || slices.Contains(s.States, state)
}

// unfinished returns the chosen tasks on the board, in the order in which they would start.
func (s Selection) unfinished(b *board.Board) []*Task {
	refs := board.NewRefs(s.Tasks)
	var tasks []*Task
	if len(s.Tasks) == 0 && s.Match == "" && s.allows(Waiting) {
		tasks = make([]*Task, 0, b.Len())
	}
	for t := range refs.Candidates(b) {
		named := len(s.Tasks) == 0 || refs.Has(t.ID, t.Name)
		if named && s.allows(t.State()) && (s.Match == "" || strings.Contains(t.Def.Command, s.Match)) {
			tasks = append(tasks, t)
		}
	}
	board.SortAsTheyStart(tasks)
	return tasks
}

// endedStates returns the chosen states in which a task has ended.
func (s Selection) endedStates() []State {
	return slices.DeleteFunc(States(), func(state State) bool { return !state.Ended() || !s.allows(state) })
}

// ended returns the chosen tasks that have ended, by id. query carries any further terms.
func (s Selection) ended(st *store, query ledger.Query) ([]*ledger.Task, error) {
	query.States = board.Words(s.endedStates()...)
	if len(query.States) == 0 {
		return nil, nil
	}
	query.Contains = s.Match
	if s.Since > 0 {
		query.EndedSince = time.Now().Add(-s.Since)
	}
	if s.ThisRun {
		query.Run = st.memory.Run
	}

	var queries []ledger.Query
	for _, ref := range s.Tasks {
		queries = append(queries, narrowed(query, ref, s.LastBatch))
	}
	if len(queries) == 0 {
		queries = append(queries, query)
	}

	found := map[int64]*ledger.Task{}
	for _, q := range queries {
		rows, err := st.query(q)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			found[row.ID] = row
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *ledger.Task) int { return cmp.Compare(a.ID, b.ID) }), nil
}

// narrowed limits a query to the tasks that ref names.
func narrowed(query ledger.Query, ref string, lastBatch bool) ledger.Query {
	if from, to, isID := text.ParseRange(ref); isID {
		query.FromID = from
		query.ToID = to
	} else {
		query.Name = ref
		query.LastBatch = lastBatch
	}
	return query
}

// Check refuses an id or a name that no task of the queue has.
func (s Selection) Check(q *Queue) error {
	if len(s.Tasks) == 0 {
		return nil
	}
	var ids []int64
	names := map[string]bool{}
	for _, t := range (Selection{Tasks: s.Tasks}).unfinished(q.board) {
		ids = append(ids, t.ID)
		names[t.Name] = true
	}
	slices.Sort(ids)

	for _, ref := range s.Tasks {
		from, to, isID := text.ParseRange(ref)
		i, _ := slices.BinarySearch(ids, from)
		unfinished := names[ref] || isID && i < len(ids) && ids[i] <= to
		if ref != "" && unfinished {
			continue
		}
		rows, err := q.store.query(narrowed(ledger.Query{Latest: 1}, ref, false))
		if err != nil {
			return err
		}
		if ref == "" || len(rows) == 0 {
			return noSuchTask(q, ref, isID)
		}
	}
	return nil
}

func noSuchTask(q *Queue, ref string, isID bool) error {
	advice := "; `" + q.config.Command("status", "--all") + "` lists them"
	if isID {
		return fmt.Errorf("%s has no task %s%s", q.config.Shown, ref, advice)
	}
	known, _ := Names(q) // without them there is only no suggestion
	return fmt.Errorf("%s has no task named %q%s", q.config.Shown, ref, cmp.Or(text.Suggest(ref, known), advice))
}

// Names returns names that the queue's tasks have.
func Names(q *Queue) ([]string, error) {
	known, err := q.store.ledger.Names()
	known = append(known, q.board.Names()...)
	slices.Sort(known)
	return slices.Compact(known), err
}
