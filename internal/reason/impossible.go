package reason

import (
	"fmt"
	"strings"

	"gpuqueue/internal/text"
)

// The codes of a task that can never run on these GPUs under these limits.
const (
	CodeOverCap       Code = "over_cap"
	CodeTooFewGPUs    Code = "too_few_gpus"
	CodeNoSuchDevice  Code = "no_such_device"
	CodeTooFewDevices Code = "too_few_devices"
	CodeTooFewAllowed Code = "too_few_allowed"
	CodeTooFewWhole   Code = "too_few_whole"
	CodeVRAMTooLarge  Code = "vram_too_large"
	CodeTooFewLarge   Code = "too_few_large"
	CodeOverLeaveFree Code = "over_leave_free"
)

// CodeBadLine is the code of a task that is invalid as it is written, on any machine.
const CodeBadLine Code = "bad_line"

// BadLine says that a task cannot be run as it is written.
type BadLine struct {
	Problem string // as the task language words it
}

func (BadLine) Code() Code { return CodeBadLine }

func (r BadLine) String() string { return r.Problem }

// OverCap says that a task needs more GPUs than --max-per-user.
type OverCap struct {
	Need, Cap int
}

func (OverCap) Code() Code { return CodeOverCap }

func (r OverCap) String() string {
	return fmt.Sprintf("%s but --max-per-user is %d; lower gpus or raise the cap", wants(r.Need), r.Cap)
}

// TooFewGPUs says that a task needs more GPUs than the machine has.
type TooFewGPUs struct {
	Need, Have int
}

func (TooFewGPUs) Code() Code { return CodeTooFewGPUs }

func (r TooFewGPUs) String() string {
	return fmt.Sprintf("%s but this machine has %d; lower gpus", wants(r.Need), r.Have)
}

// NoSuchDevice says that a task's device option matches no GPU.
type NoSuchDevice struct {
	Devices []string
	Models  []Model // what the machine has
}

func (*NoSuchDevice) Code() Code { return CodeNoSuchDevice }

func (r *NoSuchDevice) String() string {
	var models []string
	for _, m := range r.Models {
		models = append(models, text.Ints(m.Indices)+": "+text.Line(m.Name))
	}
	return fmt.Sprintf("%s matches no GPU here; give an index, a UUID or part of a model name (%s)", deviceOption(r.Devices), strings.Join(models, "; "))
}

// TooFewDevices says that a task's device option matches fewer GPUs than it needs.
type TooFewDevices struct {
	Need, Have int
	Devices    []string
}

func (*TooFewDevices) Code() Code { return CodeTooFewDevices }

func (r *TooFewDevices) String() string {
	return fmt.Sprintf("%s but %s matches %d; lower gpus or name more devices", wants(r.Need), deviceOption(r.Devices), r.Have)
}

// TooFewAllowed says that the user's settings rule out GPUs that a task needs.
type TooFewAllowed struct {
	Need, Have int
}

func (TooFewAllowed) Code() Code { return CodeTooFewAllowed }

func (r TooFewAllowed) String() string {
	return fmt.Sprintf("%s but --only, --exclude or CUDA_VISIBLE_DEVICES leaves it %d; change the task or allow more GPUs", wants(r.Need), r.Have)
}

// TooFewWhole says that a task for several GPUs would need MIG slices.
type TooFewWhole struct {
	Need, Have int
}

func (TooFewWhole) Code() Code { return CodeTooFewWhole }

func (r TooFewWhole) String() string {
	return fmt.Sprintf("%s but only %d are whole cards, and a MIG slice serves one-GPU tasks only; lower gpus", wants(r.Need), r.Have)
}

// VRAMTooLarge says that no GPU has a task's vram.
type VRAMTooLarge struct {
	VRAM, Largest int64
}

func (VRAMTooLarge) Code() Code { return CodeVRAMTooLarge }

func (r VRAMTooLarge) String() string {
	return fmt.Sprintf("task wants vram=%s but the largest GPU it may use has %s; lower vram", text.Size(r.VRAM), text.Size(r.Largest))
}

// TooFewLarge says that some GPUs have a task's vram, but fewer than it needs.
type TooFewLarge struct {
	Need, Have int
	VRAM       int64
}

func (TooFewLarge) Code() Code { return CodeTooFewLarge }

func (r TooFewLarge) String() string {
	return fmt.Sprintf("%s with vram=%s but finds that much on only %d; lower gpus or vram", wants(r.Need), text.Size(r.VRAM), r.Have)
}

// OverLeaveFree says that a task would leave fewer GPUs idle than --leave-free.
type OverLeaveFree struct {
	Need, LeaveFree int
	Allowed         int // GPUs that are not excluded
}

func (OverLeaveFree) Code() Code { return CodeOverLeaveFree }

func (r OverLeaveFree) String() string {
	return fmt.Sprintf("%s but --leave-free keeps %d of %d idle; lower gpus or --leave-free", wants(r.Need), r.LeaveFree, r.Allowed)
}

// A Model is the GPUs that have one name.
type Model struct {
	Name    string
	Indices []int
}

func wants(gpus int) string { return "task wants " + text.Count(gpus, "GPU") }

func deviceOption(devices []string) string {
	return "device=" + text.Line(strings.Join(devices, ","))
}
