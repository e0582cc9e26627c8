package pack

import (
	"fmt"
	"hash/fnv"
	"strings"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

// A Kind is equal for tasks that are expected to need the same. It is stored, and 0 is none.
type Kind uint64

// KindOf returns the kind of a command that runs on so many GPUs. Numbers in it make no difference.
// For a task of a sweep, give the command as it was written for the whole sweep.
func KindOf(command string, gpus int) Kind {
	words := make([]byte, 0, len(command))
	for i := range len(command) {
		if !inNumber(command, i) {
			words = append(words, command[i])
		}
	}
	h := fnv.New64a()
	h.Write(words)
	return Kind(max(h.Sum64()+uint64(gpus), 1))
}

// inNumber reports whether a byte may be part of a number, such as -0.5 or 3e-4, or of the space around one.
func inNumber(s string, i int) bool {
	const digits = "0123456789."
	isOneOf := func(i int, set string) bool { return 0 <= i && i < len(s) && strings.IndexByte(set, s[i]) >= 0 }
	isExponent := isOneOf(i, "eE") && isOneOf(i-1, digits) && isOneOf(i+1, digits+"+-")
	return isExponent || isOneOf(i, digits+"+- ")
}

// modelOf names the GPUs on which a task uses the same. Some models are sold in several sizes, or cut into slices.
func modelOf(g *gpustate.GPU) model {
	return model{Name: g.Name, GiB: (g.Total + text.GiB/2) / text.GiB}
}

type model struct {
	Name string `json:"model"`
	GiB  int64  `json:"gib"`
}

func (m model) String() string { return fmt.Sprintf("%s (%dG)", m.Name, m.GiB) }
