package task

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/text"
)

// This file turns options back into words, and keeps track of which ones a task has given.

// Typed returns an option's value as one would type it, or "" if it has the value that it has unless given.
func (o *Options) Typed(key string) string {
	if list := o.List(key); list != nil {
		return strings.Join(*list, listSeparators[key])
	}
	switch {
	case key == "name":
		return o.Name
	case key == "gpus" && o.MaxGPUs > 0:
		return strconv.Itoa(o.GPUs) + "-" + strconv.Itoa(o.MaxGPUs)
	case key == "gpus" && o.GPUs >= 0:
		return strconv.Itoa(o.GPUs)
	case key == "vram" && o.AutoVRAM:
		return "auto"
	case key == "vram" && o.VRAM > 0:
		return text.Size(o.VRAM)
	case key == "priority" && o.Priority != 0:
		return strconv.Itoa(o.Priority)
	case key == "retries" && o.Retries > 0:
		return strconv.Itoa(o.Retries)
	case key == "time" && o.Time > 0:
		return text.Limit(o.Time)
	case key == "stall" && o.Stall > 0:
		return text.Limit(o.Stall)
	case key == "key":
		return o.Key
	case key == "dir":
		return o.Dir
	case key == "log":
		return o.Log
	case key == "signal":
		return o.Signal
	case key == "begin":
		return o.Begin
	case key == "share" && o.NoShare, key == "mask" && o.NoMask:
		return "no"
	case key == "preemptible" && o.Preemptible, key == "hold" && o.Hold, key == "snapshot" && o.Snapshot:
		return "yes"
	}
	return ""
}

var listSeparators = map[string]string{"after": ",", "after-any": ",", "device": ",", "env": " ", "sbatch": " "}

// List returns the field of an option whose values add up, and nil for any other.
func (o *Options) List(key string) *[]string {
	switch key {
	case "after":
		return &o.After
	case "after-any":
		return &o.AfterAny
	case "device":
		return &o.Devices
	case "env":
		return &o.Env
	case "sbatch":
		return &o.Sbatch
	}
	return nil
}

// Says reports whether an option was given, if only as `retries=0`, or was read from the command.
func (o *Options) Says(key string) bool { return o.Typed(key) != "" || o.plain.has(key) }

// A keySet has a bit for each of OptionNames.
type keySet uint32

func (s keySet) has(key string) bool { return s&keySetOf(key) != 0 }

func keySetOf(keys ...string) (s keySet) {
	for _, key := range keys {
		if i := slices.Index(OptionNames, key); i >= 0 {
			s |= 1 << i
		}
	}
	return s
}

// plainKeys names the options in plain. o may be nil.
func (o *Options) plainKeys() (keys []string) {
	for i, key := range OptionNames {
		if o != nil && o.plain&(1<<i) != 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// CheckSbatchGPUs refuses options for sbatch that ask for another number of GPUs than their task.
func CheckSbatchGPUs(options []string, need int) error {
	gpus, err := sbatch.GPUsOf(options)
	if err == nil && gpus >= 0 && gpus != need {
		err = fmt.Errorf("its sbatch options ask for %s, and the task for %d; make them agree on its line", text.Count(gpus, "GPU"), need)
	}
	return err
}
