package state

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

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
func (s Selection) unfinished(b *board) []*Task {
	refs := newRefSet(s.Tasks)
	var tasks []*Task
	if len(s.Tasks) == 0 && s.Match == "" && s.allows(Waiting) {
		tasks = make([]*Task, 0, b.tasks.Len())
	}
	for t := range refs.candidates(b) {
		named := len(s.Tasks) == 0 || refs.has(t.ID, t.Name)
		if named && s.allows(t.State()) && (s.Match == "" || strings.Contains(t.Def.Command, s.Match)) {
			tasks = append(tasks, t)
		}
	}
	sortByRank(tasks, (*Task).rankInStages)
	return tasks
}

// endedStates returns the chosen states in which a task has ended.
func (s Selection) endedStates() []State {
	return slices.DeleteFunc(States(), func(state State) bool { return !state.ended() || !s.allows(state) })
}

// ended returns the chosen tasks that have ended, by id. query carries any further terms.
func (s Selection) ended(st *store, query ledger.Query) ([]*ledger.Task, error) {
	query.States = stored(s.endedStates()...)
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
	if ids, isID := parseIDs(ref); isID {
		query.FromID = ids.from
		query.ToID = ids.to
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
		span, isID := parseIDs(ref)
		i, _ := slices.BinarySearch(ids, span.from)
		unfinished := names[ref] || isID && i < len(ids) && ids[i] <= span.to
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
	known = append(known, q.board.names()...)
	slices.Sort(known)
	return slices.Compact(known), err
}

// An idSpan is the ids from one to another, both included.
type idSpan struct{ from, to int64 }

// parseIDs reads "12" or "12-40".
func parseIDs(ref string) (idSpan, bool) {
	from, to, ok := text.ParseRange(ref)
	return idSpan{from, to}, ok
}

// A refSet is many ids, ranges and names, made quick to ask.
type refSet struct {
	names map[string]bool
	spans []idSpan // ascending and apart
}

func newRefSet(refs []string) refSet {
	set := refSet{names: map[string]bool{}}
	for _, ref := range refs {
		if span, isID := parseIDs(ref); isID {
			set.spans = append(set.spans, span)
		} else if ref != "" {
			set.names[ref] = true
		}
	}
	set.spans = mergeSpans(set.spans)
	return set
}

func mergeSpans(spans []idSpan) (merged []idSpan) {
	slices.SortFunc(spans, func(a, b idSpan) int { return cmp.Compare(a.from, b.from) })
	for _, s := range spans {
		if n := len(merged); n > 0 && s.from-1 <= merged[n-1].to {
			merged[n-1].to = max(merged[n-1].to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// candidates yields tasks of the board, among them all that the set has. An empty set stands for all.
func (set refSet) candidates(b *board) iter.Seq[*Task] {
	if len(set.names) > 0 || len(set.spans) == 0 {
		return b.tasks.Values()
	}
	return func(yield func(*Task) bool) {
		for _, span := range set.spans {
			for t := range b.tasks.Between(span.from, span.to) {
				if !yield(t) {
					return
				}
			}
		}
	}
}

func (set refSet) has(id int64, name string) bool {
	i, _ := slices.BinarySearchFunc(set.spans, id, func(s idSpan, id int64) int { return cmp.Compare(s.to, id) })
	return set.names[name] || i < len(set.spans) && set.spans[i].from <= id
}
