package task

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
	"gpuqueue/internal/when"
)

// OptionNames are the keys that Options.Set takes.
var OptionNames = []string{
	"name", "gpus", "vram", "share", "device", "after", "priority",
	"time", "retries", "dir", "env", "log", "mask", "sbatch",
	"preemptible", "signal", "hold", "begin", "stall", "snapshot", "after-any", "key",
}

// optionHints answer keys that other schedulers use and that no spelling check would find.
var optionHints = map[string]string{
	"mem": "vram", "memory": "vram", "timeout": "time", "cwd": "dir", "workdir": "dir",
	"output": "log", "depends": "after", "needs": "after", "ngpus": "gpus", "num_gpus": "gpus",
}

const (
	maxTaskGPUs    = 4096
	maxOptionItems = 10_000
)

var errTooManyItems = fmt.Errorf("the options have over %d items; after= also takes ranges, and a name that tasks share", maxOptionItems)

var (
	idOrRange     = regexp.MustCompile(`^(\d+)(?:-(\d+))?$`)
	decimalNumber = regexp.MustCompile(`^[-+]?\d+(\.\d+)?$`)
)

// NewOptions returns the options of a task that sets none.
func NewOptions() *Options { return &Options{GPUs: -1} }

// Set reads one option as it is typed after #gq, in YAML or on a command line.
// The values of env, after, after-any, device and sbatch add up; any other replaces the
// last. After an error o is as it was. A plain copy of o is not affected.
func (o *Options) Set(key, value string) error {
	key = strings.ToLower(key)
	if !slices.Contains(OptionNames, key) {
		return UnknownOption(key, OptionNames)
	}
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("option %s has no value; give one or leave the option out", key)
	}
	if len(o.Env)+len(o.After)+len(o.AfterAny)+len(o.Devices)+len(o.Sbatch) > maxOptionItems {
		return errTooManyItems
	}
	next := *o
	if err := next.set(key, value); err != nil {
		return fmt.Errorf("option %s: %w", key, err)
	}
	if next.List(key) == nil && next.Typed(key) == "" {
		next.plain |= keySetOf(key)
	}
	*o = next
	return nil
}

// UnknownOption is the error for a key that is not among the known ones, with a guess at what was meant.
func UnknownOption(key string, known []string) error {
	hint := text.Suggest(key, known)
	if meant := optionHints[key]; meant != "" {
		hint = fmt.Sprintf("; did you mean %q?", meant)
	} else if hint == "" {
		hint = "; the options are " + strings.Join(known, ", ")
	}
	return fmt.Errorf("unknown option %q%s", text.Clip(key, 40), hint)
}

func (o *Options) set(key, value string) (err error) {
	if strings.ContainsRune(value, 0) {
		return errors.New("the value holds a NUL byte; remove it")
	}
	var yes bool
	var items []string
	switch key {
	case "name":
		err = validTaskName(value)
		o.Name = value
	case "gpus":
		o.GPUs, o.MaxGPUs, err = parseGPUCount(value)
	case "vram":
		o.VRAM, o.AutoVRAM, err = parseVRAM(value)
	case "share":
		yes, err = text.ParseYesNo(value)
		o.NoShare = !yes
	case "mask":
		yes, err = text.ParseYesNo(value)
		o.NoMask = !yes
	case "device":
		items, err = commaList(value)
		o.Devices = slices.Concat(o.Devices, items)
	case "after":
		items, err = parseAfter(value)
		o.After = slices.Concat(o.After, items)
	case "after-any":
		items, err = parseAfter(value)
		o.AfterAny = slices.Concat(o.AfterAny, items)
	case "key":
		o.Key = value
	case "priority":
		o.Priority, err = text.ParseInt(value, -1_000_000_000, 1_000_000_000)
	case "retries":
		o.Retries, err = text.ParseInt(value, 0, 1_000_000)
	case "time":
		o.Time, err = text.ParseDuration(value)
	case "stall":
		o.Stall, err = text.ParseDuration(value)
	case "preemptible":
		o.Preemptible, err = text.ParseYesNo(value)
	case "hold":
		o.Hold, err = text.ParseYesNo(value)
	case "begin":
		_, err = when.Parse(value)
		o.Begin = value
	case "snapshot":
		o.Snapshot, err = text.ParseYesNo(value)
	case "signal":
		o.Signal, err = parseSignal(value)
	case "dir":
		o.Dir = value
	case "log":
		o.Log = value
	case "env":
		o.Env = slices.Concat(o.Env, []string{value})
		err = shell.CheckAssignment(value)
	case "sbatch":
		items, _, err = splitWords(value, nil)
		o.Sbatch = slices.Concat(o.Sbatch, items)
	}
	return err
}

// validTaskName refuses names that after= or a command's TASK argument would read as something else.
func validTaskName(name string) error {
	switch {
	case idOrRange.MatchString(name) || decimalNumber.MatchString(name):
		return fmt.Errorf("%q would read as a task id; put a letter in it", text.Clip(name, 40))
	case strings.EqualFold(name, "prev"):
		return errors.New(`"prev" means the task above; choose another name`)
	case strings.ContainsRune(name, ',') || strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name):
		return fmt.Errorf("%q could not be listed in after=; leave out commas, line breaks and outer spaces", text.Clip(name, 40))
	}
	return nil
}

// signals are those that a program can take as a request to save and end.
var signals = []string{"TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "URG", "XCPU"}

func parseSignal(value string) (string, error) {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(value)), "SIG")
	if !slices.Contains(signals, name) {
		return "", fmt.Errorf("%q is no signal to save and end on; give one of %s", text.Clip(value, 40), strings.Join(signals, ", "))
	}
	return name, nil
}

func parseVRAM(value string) (size int64, auto bool, err error) {
	if strings.EqualFold(strings.TrimSpace(value), "auto") {
		return 0, true, nil
	}
	size, err = text.ParseSize(value)
	if err != nil {
		err = fmt.Errorf("%w, or auto", err)
	}
	return size, false, err
}

func parseGPUCount(value string) (least, most int, err error) {
	m := idOrRange.FindStringSubmatch(strings.TrimSpace(value))
	if m == nil {
		hint := "give a count such as 2, or a range such as 2-4"
		if strings.Contains(value, ",") {
			hint += "; device= picks particular GPUs"
		} else if strings.Contains(value, ".") {
			hint += "; vram= shares a GPU"
		}
		return 0, 0, fmt.Errorf("%q is not a number of GPUs; %s", text.Clip(value, 40), hint)
	}
	least, err = text.ParseInt(m[1], 0, maxTaskGPUs)
	if err != nil || m[2] == "" {
		return least, 0, err
	}
	most, err = text.ParseInt(m[2], 0, maxTaskGPUs)
	if err != nil || most == least {
		return least, 0, err
	}
	if least == 0 || most < least {
		return 0, 0, fmt.Errorf("%q is not a range of counts; start at 1 or more and go up, as in 2-4 (device= picks particular GPUs)", value)
	}
	return least, most, nil
}

func parseAfter(value string) ([]string, error) {
	items, err := commaList(value)
	for i, item := range items {
		if strings.EqualFold(item, "prev") {
			items[i] = "prev"
		} else if idOrRange.MatchString(item) {
			if _, _, ok := text.ParseRange(item); !ok {
				return nil, fmt.Errorf("%q names no task; ids start at 1 and a range goes up, as in 3-5", text.Clip(item, 40))
			}
		}
	}
	return items, err
}

func commaList(value string) ([]string, error) {
	items := strings.Split(value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
		if items[i] == "" {
			return nil, fmt.Errorf("%q has an empty item; write the list as a,b with no spaces", text.Clip(value, 40))
		}
	}
	return items, nil
}
