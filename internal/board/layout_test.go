package board_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpuqueue/internal/board"
	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/queue"
)

// A deafListener hears the news of a queue that only starts, ends and changes tasks.
type deafListener struct{ state.Listener }

func (deafListener) Noted(queue.Note)         {}
func (deafListener) Queued(*state.Task, bool) {}
func (deafListener) Refused(*state.Task)      {}
func (deafListener) Finished(*state.Task)     {}
func (deafListener) Dropped([]*state.Task)    {}

// openOn returns a runner's queue on a file that it never writes.
func openOn(t rapid.TB, path string) *state.Queue {
	at, err := queue.Locate(path)
	if err != nil {
		t.Fatal(err)
	}
	q, err := state.Open(state.Config{
		At:       at,
		Ledger:   ledger.Options{InMemory: true},
		File:     queue.Config{Keep: true, Trust: true, Dir: "/"},
		Listener: deafListener{},
		Command:  func(args ...string) string { return strings.Join(args, " ") },
	})
	if err == nil {
		_, err = q.Run(state.Settings{DefaultGPUs: 1, Limits: plan.Limits{MaxPerUser: 4}}, true)
	}
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func describeQueue(q *state.Queue) string {
	snapshot, err := state.Look{Unattended: reason.AboutToStart{}}.At(q, time.Now())
	var b strings.Builder
	fmt.Fprintln(&b, err, snapshot.Counts)
	for _, view := range snapshot.Tasks {
		fmt.Fprintln(&b, view.ID, view.Name, view.State, view.Place, reason.Text(view.Reason))
	}
	for _, c := range q.PlanInput(time.Now()).Waiting {
		fmt.Fprintln(&b, c.ID, c.Held)
	}
	return b.String()
}

func TestKeepingTasksAndGatesChangesNoLayout(t *testing.T) {
	root := t.TempDir()
	cycles := 0
	property.Check(t, func(rt *rapid.T) {
		dir, _ := os.MkdirTemp(root, "")
		path := filepath.Join(dir, "tasks.txt")
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(rt, "word") }
		name := func() string { return pick("a1", "a2", "b", "c", "a*") }
		id := func() string { return fmt.Sprint(property.Between(rt, 1, 12)) }
		option := func() string {
			return pick("name="+name(), "name="+name(), "after="+name(), "after="+id(), "after-any="+name(), "after=2-5", "priority="+pick("-1", "1"), "gpus=9")
		}

		var lines []string
		made := 0
		queues := []*state.Queue{openOn(rt, path), openOn(rt, path)}
		defer queues[0].Close()
		defer queues[1].Close()
		write := func() {
			rt.Logf("%q", lines)
			if err := os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600); err != nil {
				rt.Fatal(err)
			}
		}
		now := time.Now()
		read := func(q *state.Queue) error { return q.Read(now) }

		for step := range 30 {
			now = now.Add(time.Minute)
			chosen := state.Selection{Tasks: []string{id()}}
			var do func(q *state.Queue) error
			switch kind := property.Between(rt, 0, 9); {
			case kind < 3 || step < 4:
				made++
				line := fmt.Sprintf("t%d #gq %s %s\n", made, pick("name="+name(), "after=prev", "retries=0"), pick("after="+name(), "after="+id(), "after-any="+name(), "priority=1", "mask=yes", "mask=yes"))
				lines = append(lines, pick(line, line, line, line, "wait\n"))
				write()
				do = read
			case kind == 3 && len(lines) > 1:
				at := property.Between(rt, 0, len(lines)-1)
				lines = slices.Delete(lines, at, at+1)
				write()
				do = read
			case kind == 4:
				do = func(q *state.Queue) error {
					q.Cancel(chosen, false, now)
					return nil
				}
			case kind == 5:
				do = func(q *state.Queue) error {
					_, _, err := q.Bump(chosen, now)
					return err
				}
			case kind == 6:
				do = func(q *state.Queue) error {
					_, err := q.Retry(chosen, nil, now)
					return err
				}
			case kind == 7:
				words, _ := inforce.ParseWords([]string{option()}, "/", now)
				do = func(q *state.Queue) error {
					edit, err := state.NewEdit(q, chosen, words, now)
					if err == nil {
						_, err = edit.Make(now)
					}
					return err
				}
			default:
				ending := state.Ending{State: state.State(pick("done", "done", "failed"))}
				do = func(q *state.Queue) error {
					waiting := q.PlanInput(now).Waiting
					if i := slices.IndexFunc(waiting, func(c *plan.Candidate) bool { return !c.Held }); i >= 0 {
						t := q.Task(waiting[i].ID)
						q.Begin(t, state.Start{Attempt: ledger.LastAttempt{Token: "token"}}, now)
						q.EndAttempt(t, ending, now)
					}
					return nil
				}
			}

			board.ForgetAll(board.Of(queues[1].Cards()))
			var found []string
			for _, q := range queues {
				err := do(q)
				q.PassWaits()
				found = append(found, fmt.Sprintln(err, q.Refresh(now), q.Commit())+describeQueue(q))
			}
			if found[0] != found[1] {
				rt.Fatalf("after step %d, with all kept:\n%s\nwith nothing kept:\n%s", step, found[0], found[1])
			}
			if in := queues[0].PlanInput(now); !slices.IsSortedFunc(in.Waiting, in.Compare) {
				rt.Fatalf("the planner's list is out of order:\n%s", found[0])
			}
		}
		found, wrong := board.CheckCycles(board.Of(queues[0].Cards()))
		if wrong != nil {
			rt.Fatalf("the two searches for cycles differ about task %d:\n%s", wrong.ID, describeQueue(queues[0]))
		}
		cycles += found
	})
	if cycles == 0 {
		t.Error("no case had a cycle")
	}
}
