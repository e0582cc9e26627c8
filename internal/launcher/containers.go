package launcher

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// requested is the setting that says how many GPUs a container asks for, in whichever form.
const requested = "gpus"

var (
	cdiDevice    = regexp.MustCompile(`^--device=nvidia\.com/gpu=`)
	namesDevices = regexp.MustCompile(`^(?:--device=nvidia\.com/gpu|(?:-e=?|--env=)NVIDIA_VISIBLE_DEVICES)=(.*)`)
	passedMask   = regexp.MustCompile(`^(?:-e=?|--env=)CUDA_VISIBLE_DEVICES=(.+)`)
	deviceFile   = regexp.MustCompile(`^--device=/dev/nvidia\d`)
	capabilities = regexp.MustCompile(`capabilities=[a-z0-9]+(?:,(?:compute|compat32|graphics|utility|video|display))*`)
	// gpusOption matches the options in the value of --gpus that say nothing of which GPUs.
	gpusOption = regexp.MustCompile(`,?(?:` + capabilities.String() + `|driver=\w+),?`)
)

// learnDevices reads the flags of docker run: how many GPUs they ask for, and what a queue cannot follow.
func learnDevices(c *Call) {
	var lists []string
	for _, f := range c.flags {
		switch m := namesDevices.FindStringSubmatch(f.String()); {
		case f.name == "--gpus":
			lists = append(lists, listInGPUsFlag(f.value))
		case m != nil:
			lists = append(lists, m[1])
		case deviceFile.MatchString(f.String()):
			c.warn("--device /dev/nvidiaN names a GPU that may be another's; write --gpus all, which becomes the task's own")
		}
	}
	if !slices.ContainsFunc(lists, func(list string) bool { return list != "all" }) {
		// Of all GPUs, the container uses those that its own mask names.
		for _, f := range c.flags {
			if m := passedMask.FindStringSubmatch(f.String()); m != nil {
				lists = []string{m[1]}
			}
		}
	}

	list := strings.Join(lists, ",")
	if count := CountDevices(list); count > 0 {
		c.settings[requested] = strconv.Itoa(count)
	} else if !shell.IsKnown(list) {
		c.unread = "--gpus"
	} else if len(lists) > 0 {
		c.unread = ""
	}

	if c.hasSwitch("d", "--detach") {
		c.warn(c.Name() + " run -d runs the work outside the queue, so the task ends at once and its GPUs count as free; remove -d")
	} else if c.hasSwitch("i", "--interactive") && c.hasSwitch("t", "--tty") {
		c.warn(c.Name() + " run -it needs a terminal, which a queued task does not have; remove -it")
	}
}

// listInGPUsFlag returns the devices that a value of --gpus asks for, by name or by count.
func listInGPUsFlag(value string) string {
	value = gpusOption.ReplaceAllString(strings.ReplaceAll(value, `"`, ""), "")
	if list, ok := strings.CutPrefix(value, "device="); ok {
		return list
	}
	value = strings.TrimPrefix(value, "count=")
	if count, err := strconv.Atoi(value); err == nil {
		return FirstDevices(min(count, 1<<10))
	}
	return value
}

// FirstDevices lists the devices from 0, as a container with only that many counts them.
func FirstDevices(count int) string {
	var indices []int
	for i := range count {
		indices = append(indices, i)
	}
	return text.Ints(indices)
}

func (c *Call) warn(warning string) { c.warnings = append(c.warnings, warning) }

func (c *Call) hasFlag(like *regexp.Regexp) bool {
	return slices.ContainsFunc(c.flags, func(f flag) bool { return like.MatchString(f.String()) })
}

// hasSwitch reports whether a switch is on, by its long name or by its letter among others.
func (c *Call) hasSwitch(letter, long string) bool {
	return slices.ContainsFunc(c.flags, func(f flag) bool {
		joined := f.name[1:]
		letters := joined[:len(joined)-len(strings.TrimLeft(joined, "ditPq"))]
		return f.value != "false" && (f.name == long || strings.Contains(letters, letter))
	})
}

func confineDocker(c *Call, p Place, ch *Change) {
	if c.hasFlag(cdiDevice) && !c.has("--gpus") {
		c.confineEngine(p, ch, cdiRequest(p))
		return
	}
	// The value is read as CSV, so a field with commas needs double quotes of its own.
	field := func(s string, hasCommas bool) string {
		if hasCommas {
			return `\"` + s + `\"`
		}
		return s
	}
	value := field("device="+p.devices(), len(p.GPUs) > 1)
	if wanted := capabilities.FindString(c.settings["--gpus"]); wanted != "" {
		value += "," + field(wanted, strings.Contains(wanted, ","))
	}
	c.confineEngine(p, ch, []string{"--gpus", value})
}

// confinePodman always uses CDI: podman before 5 ignores --gpus, and later ones do not take docker's device=.
func confinePodman(c *Call, p Place, ch *Change) { c.confineEngine(p, ch, cdiRequest(p)) }

func cdiRequest(p Place) (words []string) {
	for _, index := range p.GPUs {
		words = append(words, "--device", "nvidia.com/gpu="+strconv.Itoa(index))
	}
	return words
}

// devices is the list for an engine, which counts GPUs as nvidia-smi does.
func (p Place) devices() string { return text.Ints(p.GPUs) }

// confineEngine puts request in the place of whatever GPUs the container asks for.
// Under Slurm it does nothing, since the job's numbers for its GPUs need not be the engine's.
func (c *Call) confineEngine(p Place, ch *Change, request []string) {
	if p.Cluster {
		return
	}
	ch.add("--label=" + p.Label)
	ch.Engine = c.engine()
	if p.NoMask && !strings.Contains(c.settings["--gpus"], Assigned) {
		return
	}

	ch.drop(c.escapes)
	asks := c.has("--gpus") || c.hasFlag(cdiDevice)
	switch {
	case len(p.GPUs) == 0:
		ch.add("-e", "NVIDIA_VISIBLE_DEVICES=void", "-e", "CUDA_VISIBLE_DEVICES=")
		return
	case asks:
		ch.add(request...)
	default:
		// NVIDIA's runtime may be the engine's default, and CUDA's images ask it for all GPUs.
		ch.add("-e", "NVIDIA_VISIBLE_DEVICES="+p.devices())
		if c.hasHiddenFlags() {
			ch.instead = request
		}
	}

	if c.has("--privileged") { // it has every GPU, whatever it asks for
		ch.add("-e", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "-e", "CUDA_VISIBLE_DEVICES="+p.Mask)
	} else if c.has("--env_file --env_host") { // these may bring a mask, and -e wins over them
		ch.add("-e", "CUDA_VISIBLE_DEVICES="+FirstDevices(len(p.GPUs)))
	}
}

// engine returns the bash that reaches the same engine as the call does, but for its verb.
func (c *Call) engine() string {
	words := []string{"env"}
	for _, name := range []string{"PATH", "DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST"} {
		if value, set := c.variable(name); set && shell.IsKnown(value) {
			words = append(words, name+"="+value)
		}
	}
	if slices.ContainsFunc(c.args[:c.program], func(a argument) bool { return a.value == "sudo" }) {
		words = append(words, "sudo", "-n")
	}
	own := []string{c.Name()}
	var typed []string
	for _, arg := range c.args[c.program:c.head] {
		if arg.value != "container" {
			typed = append(typed, arg.value)
		}
	}
	if shell.IsKnown(strings.Join(typed, "")) {
		own = typed
	}
	return shell.Quote(append(words, own...)...)
}

// MaskVariable is where a task's script keeps the mask that it was given.
const MaskVariable = "__gq_gpus"

// ContainerPrefixes go before the name of a variable that apptainer and singularity are to pass through --cleanenv.
var ContainerPrefixes = []string{"APPTAINERENV_", "SINGULARITYENV_"}

func confineApptainer(c *Call, p Place, ch *Change) {
	mask := "CUDA_VISIBLE_DEVICES=" + p.Mask
	ch.drop(c.escapes)
	if c.has("--env_file") && !p.NoMask { // the file wins over the variables below, and --env over the file
		ch.add("--env", mask)
	} else {
		ch.instead = []string{"--env", mask}
	}
	for _, prefix := range ContainerPrefixes {
		if !p.Cluster {
			ch.Exports = append(ch.Exports, prefix+"CUDA_DEVICE_ORDER=PCI_BUS_ID")
		}
		if !p.NoMask {
			ch.Exports = append(ch.Exports, prefix+mask, prefix+MaskVariable+"="+p.Mask)
		}
	}
}

// ForeignContainer returns the name of a command that does work in a container whose GPUs it does not name, or "".
func ForeignContainer(words []string) string {
	words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "container" })
	name := path.Base(words[0])
	if row := byProgram[strings.TrimSuffix(name, "-compose")]; row == nil || row.box != OnlyOwn || len(words) < 2 {
		return ""
	}
	composes := strings.HasSuffix(name, "-compose") || words[1] == "compose"
	switch {
	case composes && (slices.Contains(words, "up") || slices.Contains(words, "run") || slices.Contains(words, "exec")):
		return strings.TrimSuffix(name, "-compose") + " compose"
	case words[1] == "exec" || words[1] == "start":
		return name + " " + words[1]
	}
	return ""
}
