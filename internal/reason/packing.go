package reason

import (
	"fmt"

	"gpuqueue/internal/text"
)

// Packing is what a task with vram=auto is expected to need of each GPU. It is zero until its kind has been measured.
type Packing struct {
	Memory int64
	Load   int // percent
}

// String reads well after "needs 1 GPU".
func (p Packing) String() string {
	if p.Memory == 0 {
		return "to itself until its kind has been measured"
	}
	return fmt.Sprintf("with %s and %d%% of its time free", text.Size(p.Memory), p.Load)
}

// CardFull is why a task with vram=auto gives way to its older neighbours.
func CardFull(gpu int) GaveWay {
	return GaveWay{Why: fmt.Sprintf("GPU %d was nearly full, and it was the youngest task there", gpu)}
}

// CodeFailedSharing is the code of an attempt with vram=auto that failed after it had shared a GPU.
const CodeFailedSharing Code = "failed_sharing"

// FailedSharing says how such an attempt failed, which may have been the sharing's fault.
type FailedSharing struct {
	How Reason
}

func (FailedSharing) Code() Code { return CodeFailedSharing }

func (r FailedSharing) String() string { return "after sharing a GPU: " + Text(r.How) }
