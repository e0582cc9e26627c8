package plan

import (
	"slices"
	"strings"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/text"
)

// gddrSizes are the sizes, in GiB, of the cards on which ECC takes a sixteenth of the memory.
var gddrSizes = []int64{8, 12, 16, 20, 24, 32, 48}

// nominalSize is the size that a card is sold as: an 80 GB H100 reports 79.6 GiB, and a 48 GB L40S 45.
func nominalSize(g *gpustate.GPU) int64 {
	const leastPercent = 92 // what is left after ECC and an old driver's reserve

	rounded := (g.Total + text.GiB - 1) / text.GiB
	for _, sold := range gddrSizes {
		if !g.Slice && rounded <= sold && 100*g.Total >= leastPercent*sold*text.GiB {
			return sold * text.GiB
		}
	}
	return rounded * text.GiB
}

// largeEnough reports whether a card has that much memory. One that does not tell its size is taken to.
func largeEnough(g *gpustate.GPU, vram int64) bool { return g.Total == 0 || vram <= nominalSize(g) }

// wholeEnough reports whether a GPU can be one of so many. A MIG slice serves one-GPU tasks only.
func wholeEnough(g *gpustate.GPU, need int) bool { return !g.Slice || need <= 1 }

// isAmong reports whether a task's device option allows a GPU.
func isAmong(g *gpustate.GPU, devices []string) bool {
	return len(devices) == 0 || slices.ContainsFunc(devices, func(word string) bool {
		if isIndex(word) {
			return gpurule.Names(word, g.Index)
		}
		return isUUID(word) && gpurule.StartsWith(g.UUID, word) || inModel(g.Name, word)
	})
}

// isIndex tells an index, which has one or two digits, from a model number such as 4090.
func isIndex(word string) bool {
	return (len(word) == 1 || len(word) == 2) && isDigit(word[0]) && isDigit(word[len(word)-1])
}

// isUUID reports whether word goes beyond the "GPU-" or "MIG-" that every UUID starts with.
func isUUID(word string) bool { return len(word) > 4 && word[3] == '-' }

// inModel finds word in a model's name, but not as the start of a longer number: A10 is not A100.
func inModel(name, word string) bool {
	if word == "" {
		return false
	}
	for end := len(word); end <= len(name); end++ {
		cutsNumber := end < len(name) && isDigit(name[end-1]) && isDigit(name[end])
		if !cutsNumber && strings.EqualFold(name[end-len(word):end], word) {
			return true
		}
	}
	return false
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }
