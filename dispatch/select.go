package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// A Selection chooses tasks. A task must fit one of Tasks, if any, and all of the rest.
type Selection struct {
	Tasks   []string // ids, ranges such as 12-40, and names
	Match   string   // part of the command
	States  []State
	Since   time.Duration // it has not ended, or ended this recently
	ThisRun bool          // it has not ended, or ended under the live or last runner
	// LastBatch narrows a name to its unfinished tasks and the last batch queued under it.
	LastBatch bool
}

// Empty reports whether the selection names and rules out nothing.
func (s Selection) Empty() bool {
	return len(s.Tasks) == 0 && s.Match == "" && len(s.States) == 0 && s.Since == 0 && !s.ThisRun
}

// A refSet is many ids, ranges and names, made quick to ask.
type refSet struct {
	names map[string]bool
	spans []idSpan // ascending and apart
}

type idSpan struct{ from, to int64 }

func newRefSet(refs []string) refSet {
	set := refSet{names: map[string]bool{}}
	for _, ref := range refs {
		if from, to, isID := parseIDs(ref); isID {
			set.spans = append(set.spans, idSpan{from, to})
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

func (set refSet) has(id int64, name string) bool {
	i, _ := slices.BinarySearchFunc(set.spans, id, func(s idSpan, id int64) int { return cmp.Compare(s.to, id) })
	return set.names[name] || i < len(set.spans) && set.spans[i].from <= id
}

func (t *task) state() State {
	switch {
	case t.problem != "":
		return Invalid
	case t.running != nil && t.running.pending == "":
		return Running
	}
	return Waiting
}

// unfinished returns the tasks on the board that a selection chooses, in the order in which they would start.
func (e *engine) unfinished(s Selection) []*task {
	refs := newRefSet(s.Tasks)
	var tasks []*task
	for _, t := range e.board.tasks {
		if (len(s.Tasks) == 0 || refs.has(t.ID, t.Name)) && (len(s.States) == 0 || slices.Contains(s.States, t.state())) &&
			strings.Contains(t.def.Command, s.Match) {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, func(x, y *task) int {
		return cmp.Or(cmp.Compare(y.bump, x.bump), cmp.Compare(x.stage.number, y.stage.number), compareTasks(x, y))
	})
	return tasks
}

// finished returns the ended tasks that a selection chooses, by id. query carries any further terms.
func (e *engine) finished(s Selection, query ledger.Query) ([]*ledger.Task, error) {
	states := s.States
	if len(states) == 0 {
		states = States()
	}
	if query.States = names(slices.DeleteFunc(slices.Clone(states), func(s State) bool { return !s.ended() })...); len(query.States) == 0 {
		return nil, nil
	}
	if query.Contains = s.Match; s.Since > 0 {
		query.EndedSince = time.Now().Add(-s.Since)
	}
	if s.ThisRun {
		query.Run = e.memory.Run
	}
	queries := []ledger.Query{query}
	if len(s.Tasks) > 0 {
		queries = nil
	}
	for _, ref := range s.Tasks {
		q, isID := query, false
		if q.FromID, q.ToID, isID = parseIDs(ref); !isID {
			q.Name, q.LastBatch = ref, s.LastBatch
		}
		queries = append(queries, q)
	}
	found := map[int64]*ledger.Task{}
	for _, q := range queries {
		rows, err := e.query(q)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			found[row.ID] = row
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *ledger.Task) int { return cmp.Compare(a.ID, b.ID) }), nil
}

// checkRefs refuses an id or a name that no task has.
func (e *engine) checkRefs(refs []string) error {
	if len(refs) == 0 {
		return nil
	}
	var ids []int64
	named := map[string]bool{}
	for _, t := range e.unfinished(Selection{Tasks: refs}) {
		ids, named[t.Name] = append(ids, t.ID), true
	}
	slices.Sort(ids)
	for _, ref := range refs {
		from, to, isID := parseIDs(ref)
		query := ledger.Query{FromID: from, ToID: to, Latest: 1}
		if !isID {
			query.Name = ref
		}
		if i, _ := slices.BinarySearch(ids, from); isID && i < len(ids) && ids[i] <= to || ref != "" && named[ref] {
			continue
		}
		rows, err := e.query(query)
		switch {
		case err != nil:
			return err
		case len(rows) > 0 && ref != "":
		case isID:
			return fmt.Errorf("%s has no task %s; `gpuqueue status --all` lists them", e.shown, ref)
		default:
			known, _ := e.names()
			return fmt.Errorf("%s has no task named %q%s", e.shown, ref, cmp.Or(text.Suggest(ref, known), "; `gpuqueue status --all` lists them"))
		}
	}
	return nil
}

func (e *engine) names() ([]string, error) {
	known, err := e.ledger.Names()
	known = append(known, e.board.names()...)
	slices.Sort(known)
	return slices.Compact(known), err
}
