// Package metrics shows the GPUs and the queue to Prometheus and TensorBoard.
package metrics

import (
	"strconv"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
)

// A Sample is the machine and the queue at one moment.
type Sample struct {
	GPUs   []gpustate.GPU
	Counts map[dispatch.State]int
	Paused bool
}

// names gives each GPU its index, or "3.1" for the second MIG slice of card 3.
func names(gpus []gpustate.GPU) []string {
	out := make([]string, len(gpus))
	seen := map[int]int{}
	for i, g := range gpus {
		out[i] = strconv.Itoa(g.Index)
		if g.Slice || seen[g.Index] > 0 {
			out[i] += "." + strconv.Itoa(seen[g.Index])
		}
		seen[g.Index]++
	}
	return out
}

// hasMemory and hasLoad tell a reading from its absence, which a chart must show as a gap and not as zero.
func hasMemory(g gpustate.GPU) bool { return g.Total > 0 }
func hasLoad(g gpustate.GPU) bool   { return g.Load >= 0 }

func free(g gpustate.GPU) int64 { return max(0, g.Usable-g.Used) }
