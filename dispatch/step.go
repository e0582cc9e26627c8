package dispatch

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

// unusedClaim is how long a task may hold GPUs without touching them before the user is told.
const unusedClaim = 15 * time.Minute

// step does everything that is due. Whatever woke the runner, a task's end and
// the next start share one commit.
func (r *Runner) step(now time.Time) error {
	r.surveyed = false
	due := func(at time.Time) bool { return !at.IsZero() && !now.Before(at) }
	if due(r.retryAt) {
		r.retryAt, r.replan = time.Time{}, true
		if r.unwritable != nil {
			r.setUnwritable(r.mend(), now)
		}
	}
	ticked := due(r.tickAt)
	if ticked {
		r.tick(now)
	}
	// Dependencies are looked up in the ledger, which must be up to date for that.
	if r.unwritable == nil {
		if err := r.takeIn(now, r.readDue || due(r.file.NextRead())); err != nil {
			return err
		}
	}
	r.collect(now)
	r.advance()
	if r.unwritable == nil {
		r.start(r.plan(now), now)
		r.advance()
	}
	r.warn()
	if r.draft == nil && r.unwritable == nil && due(r.file.NextRewrite()) {
		draft := r.file.Draft(now)
		r.draft = draft
		go func() { r.drafted <- draft.Write() }()
	}
	r.report(now, ticked)
	return nil
}

// mend tries whether state can be written again.
func (r *Runner) mend() error {
	if err := r.checkRoom(); err != nil {
		return err
	}
	return r.commit()
}

// takeIn brings the board up to date with the file and the cards.
func (r *Runner) takeIn(now time.Time, read bool) error {
	if read {
		r.readDue = false
		wasSaving, _ := r.file.Unsettled()
		if err := r.read(now, r.config.Dir, func() { r.look(false) }); err != nil {
			return err
		}
		hold := ""
		if err := r.file.Hold(); err != nil {
			hold = err.Error()
		}
		if hold != "" && hold != r.lastHold {
			r.log.Error().Msgf("%s; nothing starts until then", text.Line(hold))
			r.emit("paused", nil, hold)
		}
		r.replan, r.lastHold = r.replan || wasSaving || hold != r.lastHold, hold
	}
	if r.stale {
		r.stale, r.replan = false, true
		return r.rebuild(now, noneNew)
	}
	return nil
}

// noneNew is above every id.
const noneNew = 1 << 62

// look reads the GPUs, at most once in a step: all of them, or those that a start could use.
func (r *Runner) look(all bool) {
	if r.machine == nil || r.surveyed {
		return
	}
	problem := r.survey.Problem
	if r.surveyed = true; all {
		r.survey = r.machine.Survey()
	} else {
		r.survey = r.machine.Glance()
	}
	if r.survey.Problem != "" {
		if r.survey.Problem != problem {
			r.log.Error().Msg(text.Line(r.survey.Problem))
		}
		return
	} else if problem != "" {
		r.log.Info().Msg("the GPUs can be used again")
	}
	if cards := cardsOf(r.survey); !slices.EqualFunc(cards, r.memory.Cards, sameCard) {
		for _, g := range r.survey.GPUs {
			if g.State == gpustate.Unavailable {
				r.sayOnce(fmt.Sprintf("GPU %d is %s", g.Index, g.Reason))
			}
		}
		r.memory.Cards, r.stale = cards, true
		r.put(memoryKey, &r.memory)
	}
}

// cardsOf keeps of a survey what decides whether a task can ever run.
func cardsOf(survey gpustate.Survey) []gpustate.GPU {
	cards := make([]gpustate.GPU, len(survey.GPUs))
	for i, g := range survey.GPUs {
		cards[i] = gpustate.GPU{Index: g.Index, UUID: g.UUID, Name: g.Name, Slice: g.Slice, Total: g.Total, Usable: g.Usable}
		if g.State == gpustate.Unavailable || g.State == gpustate.Excluded {
			cards[i].State = g.State
		}
	}
	return cards
}

func sameCard(a, b gpustate.GPU) bool {
	return a.UUID == b.UUID && a.Index == b.Index && a.State == b.State && a.Total == b.Total
}

func (e *engine) input(now time.Time) Input {
	e.board.tidy()
	in := Input{
		Now: now, Waiting: e.board.waiting, Light: e.board.light, Limits: e.memory.Limits, History: &e.history,
		Survey: gpustate.Survey{GPUs: e.memory.Cards},
		// A list of ten thousand gpus=0 lines must not become as many processes.
		LightSlots: max(16, runtime.NumCPU()),
	}
	for _, t := range e.board.running {
		in.Running = append(in.Running, Occupant{Candidate: &t.Candidate, Started: t.row.Started, UUIDs: t.row.UUIDs})
	}
	slices.SortFunc(in.Running, func(a, b Occupant) int { return int(a.ID - b.ID) })
	return in
}

// decide asks Plan, or its cousin for a cluster.
func (r *Runner) decide(now time.Time, explain bool) Decision {
	in := r.input(now)
	in.Since, in.User, in.Seed, in.Explain = r.since, text.User(os.Getuid()), rand.Uint64(), explain
	if cluster, ok := r.backend.(Cluster); ok {
		return planCluster(in, cluster.Room())
	}
	r.look(false)
	in.Survey = r.survey
	return Plan(in)
}

// plan returns what to start now, and keeps the runner's place in line.
func (r *Runner) plan(now time.Time) []Start {
	if !r.replan {
		return nil
	}
	r.replan, r.decision = false, Decision{}
	if saving, _ := r.file.Unsettled(); !saving && r.paused() == "" && r.board.ready() {
		r.decision = r.decide(now, false)
		for _, c := range r.decision.Fronts {
			c.Front = now
		}
	}
	if r.decision.Next == nil || len(r.decision.Starts) > 0 {
		r.since = time.Time{}
	}
	if r.since.IsZero() && r.decision.Next != nil {
		r.since = now
	}
	if r.machine != nil {
		r.machine.Wait(waiterFor(r.decision, r.since, false))
	}
	return r.decision.Starts
}

func waiterFor(d Decision, since time.Time, foreground bool) *gpustate.Waiter {
	if d.Next == nil || len(d.Wanted) == 0 {
		return nil
	}
	return &gpustate.Waiter{Foreground: foreground, Since: since, Need: d.Next.Need, UUIDs: d.Wanted}
}

// tick renews the place in line and, every interval, reads all GPUs.
func (r *Runner) tick(now time.Time) {
	if r.tickAt = (time.Time{}); now.Before(r.surveyAt) {
		if r.machine != nil {
			r.machine.Wait(waiterFor(r.decision, r.since, false))
		}
		return
	}
	r.surveyAt, r.replan = now.Add(r.config.Interval-time.Millisecond), true
	r.look(true)
	for _, t := range r.board.running {
		if t.running.lookAgain {
			t.running.lookAgain = false
			r.backend.Adopt(t.job())
		} else if t.running.elsewhere == "" && r.machine != nil {
			r.observe(t, now)
		}
	}
}

// observe notes a running task's peak memory, and reports one that is not where it should be.
func (r *Runner) observe(t *task, now time.Time) {
	row, a := t.row, t.running
	changed := !a.saved
	for _, g := range r.survey.GPUs {
		for _, c := range g.Claims {
			if c.Queue == r.tag && c.Task == t.ID {
				a.used = a.used || c.Used > 0 || g.Total == 0 || g.Load > 0.1
				changed = changed || c.Used > row.PeakVRAM+row.PeakVRAM/8
				row.PeakVRAM = max(row.PeakVRAM, c.Used)
			}
		}
		if !slices.Contains(row.UUIDs, g.UUID) && slices.ContainsFunc(g.Processes, func(p gpustate.Process) bool { return p.Queue == r.tag && p.Task == t.ID }) {
			r.sayOnce(fmt.Sprintf("%s is using GPU %d, which is not its own; look for a device number in its code", t.label(), g.Index))
		}
	}
	if !a.used && len(row.UUIDs) > 0 && now.Sub(row.Started) > unusedClaim && r.config.Machine.Simulate == 0 {
		r.sayOnce(fmt.Sprintf("%s has held GPU %s for %s without using it; if it needs none, give it gpus=0", t.label(), text.Ints(row.GPUs), text.Duration(unusedClaim)))
	}
	if a.saved = true; changed {
		r.batch.Save(row)
	}
}

// first reports whether a warning is new to this run.
func (r *Runner) first(message string) bool {
	if r.said[message] {
		return false
	}
	if len(r.said) > 10_000 {
		clear(r.said)
	}
	r.said[message] = true
	return true
}

func (r *Runner) sayOnce(message string) {
	if r.first(message) {
		r.log.Warn().Msg(text.Line(message))
	}
}

// warn logs the warnings of new tasks, a batch in each step so that no start waits for a long list.
func (r *Runner) warn() {
	n := min(len(r.unwarned), 200)
	for _, t := range r.unwarned[:n] {
		warnings := t.def.Warnings
		if missing := t.def.Missing(r.memory.dirOf(t.ID)); missing != "" && r.machine != nil {
			warnings = append(slices.Clone(warnings), missing)
		}
		for _, warning := range warnings {
			if r.first(warning) {
				r.tell(true, t.def.Line, warning)
			}
		}
	}
	clear(r.unwarned[:n])
	r.unwarned = r.unwarned[n:]
}

func (r *Runner) finishDraft(err error) {
	draft := r.draft
	if r.draft = nil; err == nil {
		err = r.replace(draft, r.config.Dir)
	}
	if err != nil {
		r.setUnwritable(err, time.Now())
	}
	r.readDue = true
}

// An estimate is a time left, which costs too much to work out at every step.
type estimate struct {
	left time.Duration
	at   time.Time
}

// report tells of an empty queue, and of progress.
func (r *Runner) report(now time.Time, ticked bool) {
	active := len(r.board.running) > 0 || r.board.ready()
	emptied := r.busy && !active
	if r.busy = active; emptied {
		summary := "the queue is empty: " + Summary(r.countAll())
		if len(r.board.tasks) > 0 {
			summary = "nothing more can start: " + Summary(r.countAll())
		}
		r.log.Info().Msg(summary)
		r.emit("empty", nil, summary)
	}
	if r.config.OnProgress == nil {
		return
	}
	if ticked && now.Sub(r.left.at) > time.Duration(len(r.board.tasks))*200*time.Microsecond {
		r.left = estimate{timeLeft(r.input(now)), now}
	}
	p := Progress{Counts: r.countAll(), Reason: r.paused(), Since: r.since}
	if active && r.left.left > 0 {
		p.Left = max(r.left.left-now.Sub(r.left.at), time.Second)
	}
	if p.Reason == "" && r.decision.Next != nil {
		p.Reason = fmt.Sprintf("task %d %s", r.decision.Next.ID, r.decision.Reason)
	}
	r.config.OnProgress(p)
}

func (e *engine) countAll() map[State]int {
	counts := maps.Clone(e.counts)
	for _, t := range e.board.running {
		if t.running.pending == "" {
			counts[Running]++
		}
	}
	counts[Invalid] = e.board.invalid
	counts[Waiting] = len(e.board.tasks) - counts[Running] - counts[Invalid]
	return counts
}

// Summary writes counts as "2 running, 5 waiting, 1 failed".
func Summary(counts map[State]int) string {
	var parts []string
	for _, state := range States() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	if len(parts) == 0 {
		return "no tasks"
	}
	return strings.Join(parts, ", ")
}

// nextWake says when the runner must step if no event comes; zero for never.
func (r *Runner) nextWake() time.Time {
	now := time.Now()
	if r.tickAt.IsZero() && len(r.board.tasks) > 0 && (r.busy || r.board.invalid > 0 && r.machine != nil) {
		// A place in line lapses after five seconds, whatever the interval.
		period := min(r.config.Interval, time.Second)
		if !r.busy {
			period = max(r.config.Interval, 10*time.Second) // only a new card could help
		}
		r.tickAt = now.Add(period)
	}
	times := []time.Time{r.tickAt, r.retryAt}
	if r.unwritable == nil {
		if times = append(times, r.file.NextRead()); r.draft == nil {
			times = append(times, r.file.NextRewrite())
		}
		if r.replan || r.stale || r.readDue {
			times = append(times, now)
		}
	}
	if len(r.unwarned) > 0 {
		times = append(times, now.Add(time.Millisecond))
	}
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}
