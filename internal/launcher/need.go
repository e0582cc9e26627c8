package launcher

import (
	"fmt"
	"strconv"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// Assigned stands for the task's own GPUs in a list of devices.
const Assigned = "{gpu}"

// A Need is what a call asks for.
type Need struct {
	GPUs     int    // -1 if it does not say
	Exact    bool   // it would ignore a pin
	Unknown  string // what should give the count, and does not
	Warnings []string
}

// Need counts the GPUs that the call uses on this machine.
func (c *Call) Need() Need {
	n := Need{GPUs: -1, Warnings: c.warnings}
	if c.has(c.noGPUs) {
		return n
	}
	for _, names := range c.factors {
		name, value := c.setting(names)
		count, err := strconv.ParseUint(value, 10, 15)
		switch {
		case name == "":
		case err != nil || count == 0:
			n.Unknown = name
		default:
			n.GPUs = max(n.GPUs, 1) * int(count)
		}
	}
	if machines := c.machines(); c.overall && n.GPUs > 0 && machines > 1 {
		n.GPUs = max(n.GPUs/machines, 1)
	}

	if name, list := c.setting(c.lists); name != "" {
		list, _, _ = strings.Cut(list, "@") // HOST:0,1@HOST:0,1
		list = list[strings.IndexByte(list, ':')+1:]
		if count := CountDevices(list); count > 0 {
			n.GPUs = max(n.GPUs, count)
		} else if n.GPUs < 0 && list != Assigned && list != "all" {
			n.Unknown = name
		}
	}
	if n.GPUs < 0 && n.Unknown == "" && len(c.factors) > 0 {
		n.Unknown = c.unread
	}
	n.Exact = c.exact && n.GPUs > 0
	return n
}

// machines returns over how many machines the call spreads, or 0 if that cannot be told.
func (c *Call) machines() int {
	name, value := c.setting(c.nodes)
	switch {
	case name == "":
		return 1
	case !shell.IsKnown(value):
		return 0
	}
	most, _ := strconv.Atoi(value[strings.LastIndexByte(value, ':')+1:]) // torchrun takes MIN:MAX
	return max(most, 1)
}

// picksElsewhere reports whether the call spreads over machines by the very flags that would escape the mask.
func (c *Call) picksElsewhere() bool {
	return c.machines() > 1 && strings.Contains(c.escapes, c.nodes)
}

// Problem says why the call cannot be kept on the task's GPUs, or returns "". It does not apply under mask=no or Slurm.
func (c *Call) Problem() string {
	if !c.picksElsewhere() {
		return ""
	}
	return fmt.Sprintf("%s would pick GPUs on %s itself, whoever uses them; add %s=1 to run on this one, or mask=no to allow it",
		c.Name(), text.Count(c.machines(), "machine"), c.nodes)
}

// CountDevices counts a list of devices as CUDA reads it: up to the first entry that
// names none. It returns -1 for a list that does not say how many.
func CountDevices(list string) int {
	if list == "all" || strings.ContainsAny(list, "{}$") || !shell.IsKnown(list) {
		return -1
	}
	seen := map[string]bool{}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if _, err := strconv.ParseUint(entry, 10, 32); err != nil && !strings.HasPrefix(entry, "GPU-") && !strings.HasPrefix(entry, "MIG-") {
			if len(seen) == 0 && entry != "" && entry != "-1" {
				return -1 // a slip such as [0,1] is no wish to run on the CPU
			}
			break
		}
		seen[entry] = true
	}
	return len(seen)
}

// learnDPAttention knows that with this flag sglang's replicas share the GPUs of one.
func learnDPAttention(c *Call) {
	if c.has("--enable_dp_attention") {
		c.settings["--dp_size"] = "1"
	}
}
