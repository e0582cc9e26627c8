package steer

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/inforce"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/state"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// set changes options of the chosen tasks: of all, or of none.
func (o Owner) set(chosen state.Selection, words []inforce.Word, now time.Time) (outcome Outcome, err error) {
	edit, err := state.NewEdit(o.Queue, chosen, words, now)
	if err != nil || len(edit.Tasks) == 0 {
		return outcome, err
	}
	if err := o.checkSite(edit); err != nil {
		return outcome, err
	}

	outcome.Tasks, err = edit.Make(now)
	if err != nil {
		return outcome, err
	}
	o.Narrator.Infof("set %s for %s: %s", typed(words), text.Count(len(outcome.Tasks), "task"), narrator.IDRanges(outcome.Tasks))

	for _, t := range outcome.Tasks {
		switch t.State() {
		case state.Invalid:
			outcome.notef("%s is still invalid: %s", t.Label(), t.Problem())
		case state.Skipped:
			outcome.notef("%s is skipped: %s", t.Label(), t.Stored().Reason)
		}
	}
	if edit.Sets("gpus") || edit.Sets("mask") {
		outcome.warnOfCount(outcome.Tasks[0])
	}
	return outcome, nil
}

// checkSite refuses a time limit that an attempt could not be told of.
func (o Owner) checkSite(edit *state.Edit) error {
	for _, t := range edit.Tasks {
		if !edit.Sets("time") || !t.UnderWay() || t.Stored().Cluster || t.MustStop() {
			continue
		}
		if err := o.Site.Amend(t); err != nil {
			return fmt.Errorf("the time of %s cannot be changed: %w", t.Label(), err)
		}
	}
	return nil
}

// warnOfCount passes on what a line with the new count of GPUs would have been warned of, as when a launcher asks for more.
func (o *Outcome) warnOfCount(t *state.Task) {
	details := task.DetailsOf(t.Def)
	if details.Job() != nil {
		return
	}
	for _, warning := range new(task.Reader).Tasks(t.Def.Command, t.Options, details.Setup)[0].Warnings {
		if !slices.Contains(t.Def.Warnings, warning) {
			o.notef("warning: %s: %s", t.Label(), warning)
		}
	}
}

// typed writes words for the log. A variable's value may be a secret.
func typed(words []inforce.Word) string {
	shown := make([]string, len(words))
	for i, w := range words {
		if w.Key == "env" {
			w.Value, _, _ = strings.Cut(w.Value, "=")
		}
		shown[i] = text.Clip(text.Line(w.String()), 80)
	}
	return strings.Join(shown, " ")
}
