package plan

import (
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/internal/reason"
)

// Impossible says why a task can never run on these GPUs under these limits, or returns nil.
// With no GPUs to go by, as on a cluster, only the cap counts.
func Impossible(c *Candidate, gpus []gpustate.GPU, limits Limits) reason.Reason {
	if c.Need <= 0 {
		return nil
	}
	if limits.MaxPerUser > 0 && c.Need > limits.MaxPerUser {
		return reason.OverCap{Need: c.Need, Cap: limits.MaxPerUser}
	}
	if len(gpus) == 0 {
		return nil
	}

	n := countSuitable(c, gpus)
	switch {
	case len(gpus) < c.Need:
		return reason.TooFewGPUs{Need: c.Need, Have: len(gpus)}
	case n.named == 0:
		return &reason.NoSuchDevice{Devices: c.Devices, Models: modelsOf(gpus)}
	case n.named < c.Need:
		return &reason.TooFewDevices{Need: c.Need, Have: n.named, Devices: c.Devices}
	case n.allowed < c.Need:
		return reason.TooFewAllowed{Need: c.Need, Have: n.allowed}
	case n.whole < c.Need:
		return reason.TooFewWhole{Need: c.Need, Have: n.whole}
	case n.large == 0:
		return reason.VRAMTooLarge{VRAM: c.VRAM, Largest: n.largestSize}
	case n.large < c.Need:
		return reason.TooFewLarge{Need: c.Need, Have: n.large, VRAM: c.VRAM}
	case n.notExcluded-limits.LeaveFree < c.Need:
		return reason.OverLeaveFree{Need: c.Need, LeaveFree: limits.LeaveFree, Allowed: n.notExcluded}
	}
	return nil
}

// suitable counts the GPUs that meet a task's conditions. Each count is a part of the one above it.
type suitable struct {
	named   int // by its device option
	allowed int // by the user's settings
	whole   int // or slices, if those will do
	large   int // enough for its vram

	largestSize int64 // among the whole ones
	notExcluded int   // whether they suit the task or not
}

func countSuitable(c *Candidate, gpus []gpustate.GPU) suitable {
	var n suitable
	for i := range gpus {
		g := &gpus[i]
		if g.State != gpustate.Excluded {
			n.notExcluded++
		}

		// A card that has never answered may turn out to be any model.
		neverAnswered := g.Name == "" && g.State == gpustate.Unavailable
		if !neverAnswered && !isAmong(g, c.Devices) {
			continue
		}
		n.named++

		if g.State == gpustate.Excluded {
			continue
		}
		n.allowed++

		if !wholeEnough(g, c.Need) {
			continue
		}
		n.whole++
		n.largestSize = max(n.largestSize, g.Total)

		if largeEnough(g, c.VRAM) {
			n.large++
		}
	}
	return n
}

func modelsOf(gpus []gpustate.GPU) []reason.Model {
	var models []reason.Model
	for _, g := range gpus {
		i := slices.IndexFunc(models, func(m reason.Model) bool { return m.Name == g.Name })
		if i < 0 {
			i = len(models)
			models = append(models, reason.Model{Name: g.Name})
		}
		// The slices of a card share its index.
		models[i].Indices = slices.Compact(append(models[i].Indices, g.Index))
	}
	return models
}
