package taskfile

import (
	"errors"
	"fmt"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
	"gpuqueue/internal/unroll"
)

// This file has the limits on a whole file. Those on one entry alone would let many add up.

const (
	// MaxTasks bounds a file's tasks, of which a set-up or `wait` line counts as one. It bounds its comments and blank lines too.
	MaxTasks = 1_500_000
	// maxYAMLGrowth bounds, roughly in bytes of memory, what aliases and matrices may add to a file.
	maxYAMLGrowth = 768 << 20
	// maxWasted bounds the values that are listed for loops which then turn out invalid.
	maxWasted = 2 * shell.MaxValues

	// So many tasks, and bytes, are made without counting the whole file first.
	fewTasks = 20_000
	fewBytes = 4 << 20
)

// errNotMade ends the work on an entry in a pass that only counts, or past a limit. No user sees it.
var errNotMade = errors.New("the entry's tasks are not made")

var (
	tooManyTasks    = fmt.Sprintf("the file passes the limit of %d tasks here; move the rest to another file, and queue that when these have run", MaxTasks)
	tooManyComments = fmt.Sprintf("the file passes the limit of %d comments and blank lines here; delete some", MaxTasks)
	tooMuchText     = fmt.Sprintf("the tasks of the file's loops come to over %d MiB here; move the loops' bodies into scripts", MaxFileBytes>>20)
	tooMuchGrowth   = fmt.Sprintf("the file's aliases and matrices expand to more than %s here; move the rest to another file, and queue that when these have run", text.Size(maxYAMLGrowth))
	tooMuchWaste    = "this loop and others above it are invalid, and too large to check; mend them or take them out"
)

func pastLimit(line int, cause string) error {
	return &SyntaxError{Line: line, Cause: cause, PastLimit: true}
}

// IsPastLimit reports whether a parser has refused a text for the size of the whole.
func IsPastLimit(err error) bool {
	fault, ok := errors.AsType[*SyntaxError](err)
	return ok && fault.PastLimit
}

// A pass is one way to go over a file. All but the first only count, each more closely and at more cost than the one before.
type pass uint8

const (
	making pass = iota
	countingAliases
	countingSweeps // loops and matrices
	countingArrays // of batch scripts, which must be read for that
)

// A tally holds a file to its limits.
//
// A few short lines can ask for any number of tasks, and it takes seconds to make as
// many as are allowed. So before the parser makes more than a few, the tally has it
// go over the whole file only counting. Most files never come to that.
type tally struct {
	pass     pass
	countAll func() error // nil once it has been called, and in a pass that counts
	passed   string       // the limit that the entry being read has passed, or ""
	err      error        // what countAll has found

	tasks    int // with those of the rest of the file
	expanded int // made by loops, matrices and arrays
	bytes    int // of the tasks of loops
	growth   int
	wasted   int

	globs map[string][]string // what a pass that counts has listed
}

// A passParser reads a text in the pass that its tally names.
type passParser func(text string, config Config, t *tally) ([]*Chunk, error)

// parseWithin reads a text, unless it passes a limit.
func parseWithin(text string, config Config, parse passParser) ([]*Chunk, error) {
	facts := recollection{recall: config.Recall}
	countAll := func() error {
		for _, p := range countingPasses(text) {
			counting := config
			counting.Recall = facts.fromTheStart()
			if _, err := parse(text, counting, &tally{pass: p, tasks: config.Others, globs: map[string][]string{}}); err != nil {
				return err
			}
		}
		return nil
	}
	config.Recall = facts.fromTheStart()
	return parse(text, config, &tally{countAll: countAll, tasks: config.Others})
}

func countingPasses(text string) (passes []pass) {
	if strings.Contains(text, "&") && strings.Contains(text, "*") {
		passes = append(passes, countingAliases)
	}
	passes = append(passes, countingSweeps)
	if strings.Contains(text, "sbatch") {
		passes = append(passes, countingArrays)
	}
	return passes
}

// stopped reports whether the file is past a limit, so that nothing more need be made.
func (t *tally) stopped() bool { return t.passed != "" || t.err != nil }

func (t *tally) limit(have, most int, cause string) {
	if have > most && t.passed == "" {
		t.passed = cause
	}
}

func (t *tally) countAllOnce() {
	if count := t.countAll; count != nil && !t.stopped() {
		t.countAll = nil
		t.err = count()
	}
}

// admit reports whether one task may become many, of so many bytes in all.
func (t *tally) admit(tasks, bytes int) bool {
	t.bytes += bytes
	t.limit(t.bytes, MaxFileBytes, tooMuchText)
	if t.pass != making {
		t.tasks += tasks - 1
		t.limit(t.tasks, MaxTasks, tooManyTasks)
		return false
	}
	t.expanded += tasks
	if t.expanded > fewTasks || t.bytes > fewBytes {
		t.countAllOnce()
	}
	return !t.stopped()
}

func (t *tally) admitArray(tasks int) bool { return t.admit(tasks, 0) }

// admitSweep is admit for a loop or a matrix. Its arrays can be counted only by making its tasks.
func (t *tally) admitSweep(tasks, bytes int, command string) bool {
	return t.admit(tasks, bytes) || t.reads(command)
}

// reads reports whether this pass needs the tasks of a command.
func (t *tally) reads(command string) bool {
	return !t.stopped() && (t.pass == making || t.pass == countingArrays && strings.Contains(command, "sbatch"))
}

// grow accounts for memory that YAML of some length does not explain by its text.
func (t *tally) grow(bytes, length int) {
	t.growth += bytes
	t.limit(t.growth, maxYAMLGrowth, tooMuchGrowth)
	if t.growth > fewBytes+40*length {
		t.countAllOnce()
	}
}

// waste accounts for values that were listed in vain.
func (t *tally) waste(values int) {
	t.wasted += min(values, shell.MaxValues)
	t.limit(t.wasted, maxWasted, tooMuchWaste)
}

// budget is the tally as a loop sees it.
func (t *tally) budget() unroll.Budget {
	return unroll.Budget{MaxBytes: MaxFileBytes, Admit: t.admitSweep, Waste: t.waste, Stopped: t.stopped}
}

// add counts a chunk that starts on a line, and returns an error once the file is past a limit.
func (t *tally) add(c *Chunk, line int) error {
	switch {
	case c.Kind == PlainChunk:
	case t.pass == making:
		t.tasks += max(1, len(c.Tasks))
	default:
		t.tasks++ // admit has counted the others
	}
	t.limit(t.tasks, MaxTasks, tooManyTasks)
	return t.check(line)
}

func (t *tally) check(line int) error {
	if t.err == nil && t.passed != "" {
		return pastLimit(line, t.passed)
	}
	return t.err
}

// checkLength refuses a text with too many statements or comments, without parsing any.
func checkLength(text string, config Config) error {
	if config.Others+strings.Count(text, "\n") <= MaxTasks {
		return nil
	}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	t := tally{tasks: config.Others}
	comments := 0
	for line := 1; text != ""; {
		size := strings.IndexByte(text, '\n') + 1
		if first := strings.TrimSpace(text[:size]); first == "" || first[0] == '#' {
			comments++
		} else {
			size = shell.Scan(text).Size
			t.tasks++
		}
		t.limit(t.tasks, MaxTasks, tooManyTasks)
		t.limit(comments, MaxTasks, tooManyComments)
		if t.stopped() {
			return t.check(line)
		}
		line += strings.Count(text[:size], "\n")
		text = text[size:]
	}
	return nil
}

// A recollection lets several passes have the same facts, though Config.Recall gives each only once.
type recollection struct {
	recall func(key string) (string, bool) // may be nil
	values map[string][]string
}

// fromTheStart returns a Config.Recall for one pass.
func (r *recollection) fromTheStart() func(string) (string, bool) {
	if r.recall == nil {
		return nil
	}
	if r.values == nil {
		r.values = map[string][]string{}
	}
	given := map[string]int{}
	return func(key string) (string, bool) {
		if given[key] == len(r.values[key]) {
			value, ok := r.recall(key)
			if !ok {
				return "", false
			}
			r.values[key] = append(r.values[key], value)
		}
		given[key]++
		return r.values[key][given[key]-1], true
	}
}
