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
	named := map[string]bool{}
	var ranges [][2]int64
	for _, ref := range s.Tasks {
		if from, to, ok := parseIDs(ref); ok && from != to {
			ranges = append(ranges, [2]int64{from, to})
		} else {
			named[ref] = true
		}
	}
	var tasks []*task
	for _, t := range e.board.tasks {
		if (len(s.States) == 0 || slices.Contains(s.States, t.state())) && strings.Contains(t.def.Command, s.Match) &&
			(len(s.Tasks) == 0 || t.Name != "" && named[t.Name] || named[fmt.Sprint(t.ID)] ||
				slices.ContainsFunc(ranges, func(r [2]int64) bool { return r[0] <= t.ID && t.ID <= r[1] })) {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, compareTasks)
	return tasks
}

// finished returns the ended tasks that a selection chooses, by id. query carries any further terms.
func (e *engine) finished(s Selection, query ledger.Query) ([]*ledger.Task, error) {
	states := s.States
	if len(states) == 0 {
		states = States()
	}
	if query.States = names(slices.DeleteFunc(slices.Clone(states), func(s State) bool { return !s.Ended() })...); len(query.States) == 0 {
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
		rows, err := e.ledger.Tasks(q)
		if err != nil {
			return nil, e.explain(err)
		}
		for _, row := range rows {
			if e.board.tasks[row.ID] == nil {
				found[row.ID] = row
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *ledger.Task) int { return cmp.Compare(a.ID, b.ID) }), nil
}

// checkRefs refuses an id or a name that no task has.
func (e *engine) checkRefs(refs []string) error {
	for _, ref := range refs {
		from, to, isID := parseIDs(ref)
		query := ledger.Query{FromID: from, ToID: to, Latest: 1}
		if !isID {
			query.Name = ref
		}
		if ref != "" && (e.board.tasks[from] != nil || len(e.unfinished(Selection{Tasks: []string{ref}})) > 0) {
			continue
		}
		rows, err := e.ledger.Tasks(query)
		switch {
		case err != nil:
			return e.explain(err)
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
