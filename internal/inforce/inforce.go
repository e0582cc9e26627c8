// Package inforce works out a task's options in force: the runner's --defaults,
// over them what its line says, and over that what `gpuqueue set` has changed.
//
// The line is never rewritten, so nothing here touches what identifies a task, and
// no save can undo a change by showing the line as it was. A change notes what the line
// said of its option, and lapses once the line says something else: the later word holds.
//
// A `begin` such as 2h or 22:00 means another time whenever it is read. So when a task
// first has one, the time that it then means is kept as if `set` had given it.
//
// The package does no I/O. Its caller stores a [Book] as keyed records.
package inforce

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/task"
	"gpuqueue/internal/when"
)

// A Word is one option, as in key=value.
type Word struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (w Word) String() string { return w.Key + "=" + w.Value }

// Defaults are options for the tasks that do not say.
type Defaults []Word

// ParseDefaults reads options as they are written after #gq.
func ParseDefaults(typed string) (Defaults, error) {
	var defaults Defaults
	trial := task.NewOptions()
	var fault error
	keep := func(key, value string) error {
		defaults = append(defaults, Word{key, value})
		if key == "name" || key == "key" || strings.HasPrefix(key, "after") {
			fault = fmt.Errorf("%s is for one task and not for all; write it on the task's line", key)
		}
		if key == "sbatch" {
			fault = errors.New("sbatch's options for all tasks go in --sbatch-args")
		}
		return trial.Set(key, value)
	}

	d := task.ReadDirectiveTo(keep, typed, nil)
	switch {
	case len(typed) > 1<<16:
		return nil, errors.New("it is over 64 KiB; give fewer options")
	case d.Err != nil:
		return nil, errors.Unwrap(d.Err) // without its "#gq"
	case d.Each || d.Setup || d.Task || d.Reset || d.NoSetup:
		return nil, fmt.Errorf("%q has a word that is no option; write key=value, as in 'preemptible=yes retries=1'", typed)
	}
	return defaults, fault
}

// Under returns a line's options with the defaults for those that it does not give. It does not change line.
func (d Defaults) Under(line *task.Options) *task.Options {
	if len(d) == 0 {
		return line
	}
	o := *line
	o.Env = nil // the line's own go last, and so win
	for _, w := range d {
		if w.Key == "env" || !line.Says(w.Key) {
			_ = o.Set(w.Key, w.Value) // ParseDefaults has tried it
		}
	}
	o.Env = slices.Concat(o.Env, line.Env)
	return &o
}

// Apply returns options with some of them set. A list is replaced, or emptied by an empty value,
// but a variable joins the others. It does not change from.
func Apply(from *task.Options, words []Word) (*task.Options, error) {
	o := *from
	for _, w := range words {
		if list := o.List(w.Key); list != nil && (w.Key != "env" || w.Value == "") {
			*list = nil
		}
	}
	for _, w := range words {
		if w.Value == "" && o.List(w.Key) != nil {
			continue
		}
		if err := o.Set(w.Key, w.Value); err != nil {
			return nil, err
		}
	}
	return &o, nil
}

// Begin is the word that has a task wait until a time.
func Begin(at time.Time) Word { return Word{"begin", at.Format(time.RFC3339Nano)} }

// beginOf returns the time that a `begin` means now.
func beginOf(typed string, now time.Time) time.Time {
	moment, _ := when.Parse(typed) // Options.Set has tried it
	return moment.After(now)
}

// IsWord reports whether an argument of `gpuqueue set` is an option, and not a task.
func IsWord(argument string) bool { return wordStart.MatchString(argument) }

var wordStart = regexp.MustCompile(`^[A-Za-z][\w-]*=`)

// ParseWords reads the options of `gpuqueue set`, as they are meant by a caller in dir at now.
func ParseWords(arguments []string, dir string, now time.Time) ([]Word, error) {
	var words []Word
	for _, argument := range arguments {
		key, value, _ := strings.Cut(argument, "=")
		w := Word{strings.ToLower(key), value}
		if !task.ListOptions[w.Key] && slices.ContainsFunc(words, func(old Word) bool { return old.Key == w.Key }) {
			return nil, fmt.Errorf("option %s is given twice; keep one", w.Key)
		}
		if _, err := Apply(task.NewOptions(), []Word{w}); err != nil {
			return nil, err
		}

		switch w.Key {
		case "key":
			return nil, errors.New("a task keeps the key under which it was added; leave key out")
		case "begin":
			at, err := when.NowOrLater(value, now)
			if err != nil {
				return nil, fmt.Errorf("option begin: %w", err)
			}
			w = Begin(at)
		case "dir":
			if !filepath.IsAbs(value) && !strings.HasPrefix(value, "~") {
				w.Value = filepath.Join(dir, value)
			}
		}
		words = append(words, w)
	}
	return words, nil
}
