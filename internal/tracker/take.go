package tracker

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/git"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/snapshot"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
)

// takes are the requests for snapshots. Those that come in while some are served are served together, with one snapshot for each project.
type takes struct {
	waiting  []*state.Request
	underWay bool
}

// A take is the work for one request.
type take struct {
	request *state.Request
	dir     string // the request's, or a guess

	snapshot *ledger.Snapshot
	err      error
}

var errNoRepository = errors.New("is not in a git repository")

func (t *Tracker) beginTakes() {
	if t.takes.underWay || len(t.takes.waiting) == 0 {
		return
	}
	var work []*take
	for _, r := range t.takes.waiting {
		dir := r.Dir
		if task := t.queue.Task(r.Task); dir == "" && task != nil {
			dir = task.WorkDir(t.code.GuessedBase())
		}
		work = append(work, &take{request: r, dir: dir})
	}
	t.takes = takes{underWay: true}

	own := t.own
	go func() {
		takeAll(work, own)
		t.mail.post(func(time.Time) { t.give(work) })
	}()
}

func (t *Tracker) give(work []*take) {
	t.takes.underWay = false
	var silent []*state.Request
	for _, w := range work {
		switch {
		case errors.Is(w.err, aside.ErrSilent) && t.sources != nil:
			silent = append(silent, w.request)
		case errors.Is(w.err, aside.ErrSilent), w.err != nil && w.request.Dir == "": // a guest leaves it to the runner
			t.code.Give(w.request, nil, nil)
		case w.err != nil:
			t.code.Give(w.request, nil, t.refusal(w))
		default:
			t.code.Give(w.request, w.snapshot, nil)
			for _, warning := range w.snapshot.Warnings {
				t.narrator.WarnOnce(warning)
			}
		}
	}
	if len(silent) > 0 {
		again := func(time.Time) { t.takes.waiting = append(t.takes.waiting, silent...) }
		time.AfterFunc(time.Second, func() { t.mail.post(again) })
	}
}

func (t *Tracker) refusal(w *take) reason.Reason {
	why := reason.NoSnapshot{Why: text.Line(w.err.Error()), Mend: "mend that"}
	why.Again = t.code.Command("set", strconv.FormatInt(w.request.Task, 10), "snapshot=yes")
	switch {
	case errors.Is(w.err, errNoRepository):
		why.Mend = "enter the project by `dir` or a `cd` line above the task, or run `git init` there,"
	case errors.Is(w.err, git.ErrMissing):
		why.Mend = "put it on the runner's PATH"
	case errors.Is(w.err, snapshot.ErrTooBig):
		why.Mend = "name what is not code in .gitignore (after `git rm --cached`, if it is tracked)"
	}
	return why
}

// A taken is the outcome for one project.
type taken struct {
	snapshot.Taken
	at  time.Time
	err error
}

func takeAll(work []*take, own snapshot.Own) {
	byRoot := map[string]taken{}
	byDir := map[string]*take{}
	for _, w := range work {
		if same := byDir[w.dir]; same != nil && same.request.Before == w.request.Before {
			w.snapshot = same.snapshot
			w.err = same.err
			continue
		}
		byDir[w.dir] = w
		w.snapshot, w.err = takeOne(w.dir, w.request.Before, own, byRoot)
	}
}

func takeOne(dir string, before *ledger.Snapshot, own snapshot.Own, byRoot map[string]taken) (*ledger.Snapshot, error) {
	root, err := rootOf(dir)
	switch {
	case err != nil:
		return nil, err
	case root == "":
		return nil, fmt.Errorf("%s %w", dir, errNoRepository)
	case before != nil && before.Root == root:
		kept := *before
		kept.Dir = dir
		kept.Named = cmp.Or(git.NameOf(root, dir), kept.Named)
		return &kept, nil
	}

	result, known := byRoot[root]
	if !known {
		result.at = time.Now()
		result.Taken, result.err = snapshot.Open(root, own).Take()
		byRoot[root] = result
	}
	if result.err != nil {
		return nil, fmt.Errorf("%s: %w", root, result.err)
	}

	s := &ledger.Snapshot{Source: result.Source, Root: root, Named: git.NameOf(root, dir), Dir: dir, Branch: result.Branch, Taken: result.at}
	if result.NamesRoot != "" {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s names code by its absolute path in %s, which may lead to the live files and not to the snapshot; use a relative path",
			text.Line(result.NamesRoot), text.Line(root)))
	}
	if inside, _ := filepath.Rel(root, git.Physical(dir)); !result.HasCodeIn(inside) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the snapshot of %s has no file in %s, so whatever runs from there is live; see .gitignore, or `git init` there",
			text.Line(root), text.Line(inside)))
	}
	return s, nil
}

// rootOf keeps one directory that hangs from holding up the work for all others.
func rootOf(dir string) (string, error) {
	return aside.Do(filepath.Join(dir, ".git"), func() (string, error) { return git.Root(dir), nil })
}
