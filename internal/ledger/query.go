package ledger

import (
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/task"
)

// A Query selects tasks. Its zero fields select everything.
type Query struct {
	FromID, ToID int64
	Name         string
	ByPattern    bool // Name is a task.Pattern, and the tasks that fit it count as having one name
	LastBatch    bool // with Name: only the last batch under it in the given States
	Key          string
	States       []string
	Run          int64
	Contains     string // part of the command
	EndedSince   time.Time
	EndedBefore  time.Time
	Latest       int // only so many, those that ended last, newest first
	WithSpec     bool
}

// where takes the name of the column of keys, which a ledger of format 1 lacks.
func (q Query) where(key string) (string, []any) {
	terms := []string{"1"}
	args := []any{}
	add := func(wanted bool, term string, values ...any) {
		if wanted {
			terms = append(terms, term)
			args = append(args, values...)
		}
	}
	states := make([]any, len(q.States))
	for i, s := range q.States {
		states[i] = s
	}
	// An id or a name narrows the search more than a state; the plus keeps SQLite off the index of states.
	inStates := "state IN (" + strings.TrimSuffix(strings.Repeat("?,", len(states)), ",") + ")"
	if len(states) == 0 {
		inStates = "1"
	} else if q.ToID != 0 || q.Name != "" {
		inStates = "+" + inStates
	}
	add(q.ToID != 0, "id BETWEEN ? AND ?", q.FromID, q.ToID)
	named, names := q.nameTerm()
	add(q.Name != "", named, names...)
	add(q.LastBatch, "batch = (SELECT batch FROM tasks WHERE "+named+" AND "+inStates+" ORDER BY batch DESC LIMIT 1)", slices.Concat(names, states)...)
	add(len(states) > 0, inStates, states...)
	add(q.Key != "", key+" = ? AND "+key+" != ''", q.Key)
	add(q.Run != 0, "run = ?", q.Run)
	add(q.Contains != "", "instr(command, ?) > 0", q.Contains)
	add(!q.EndedSince.IsZero(), "ended >= ?", nanos(q.EndedSince))
	add(!q.EndedBefore.IsZero(), "ended < ?", nanos(q.EndedBefore))
	return strings.Join(terms, " AND "), args
}

// onlyStars takes the meaning from GLOB's other special characters.
var onlyStars = strings.NewReplacer("?", "[?]", "[", "[[]")

func (q Query) nameTerm() (term string, values []any) {
	if !q.ByPattern {
		return "name = ? AND name != ''", []any{q.Name}
	}
	// The bounds let SQLite use the index of names.
	prefix := task.Pattern(q.Name).Prefix()
	return "name >= ? AND name < ? AND name GLOB ? AND name != ''", []any{prefix, prefix + "\xff", onlyStars.Replace(q.Name)}
}

func (q Query) fitsName(name string) bool {
	if q.ByPattern {
		return task.Pattern(q.Name).Fits(name)
	}
	return q.Name == name
}

func (l *Ledger) statement(q Query) (string, []any) {
	key := l.column("key", "''")
	where, args := q.where(key)
	spec := "NULL, ''"
	if q.WithSpec {
		spec = "spec, " + l.column("setup", "''")
	}
	order := "+id"
	if q.Latest > 0 {
		order = "ended DESC LIMIT ?"
		args = append(args, q.Latest)
	}
	return "SELECT id, run, state, name, " + key + ", batch, command, started, ended, cause, details, " + spec + " FROM tasks WHERE " + where + " ORDER BY " + order, args
}

// fits applies the query to a task in memory, as where does in SQL. It leaves out LastBatch.
func (q Query) fits(t *Task) bool {
	switch {
	case q.ToID != 0 && (t.ID < q.FromID || t.ID > q.ToID),
		q.Name != "" && !q.fitsName(t.Name),
		q.Key != "" && q.Key != t.Key,
		len(q.States) > 0 && !slices.Contains(q.States, t.State),
		q.Run != 0 && q.Run != t.Run,
		!strings.Contains(t.Command, q.Contains),
		t.Ended.Before(q.EndedSince),
		!q.EndedBefore.IsZero() && !t.Ended.Before(q.EndedBefore):
		return false
	}
	return true
}

// Overlay brings the result of a query up to date with a batch that is not
// committed, as on a full disk. The batch's tasks come last, beyond any limit.
func (b *Batch) Overlay(q Query, stored []*Task) []*Task {
	tasks := slices.DeleteFunc(stored, func(t *Task) bool {
		_, changed := b.tasks[t.ID]
		return changed
	})
	for _, t := range b.tasks {
		if t != nil && q.fits(t) {
			tasks = append(tasks, t)
		}
	}
	return tasks
}
