package gpustate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/gpurule"
)

// An identity is what a user or a container can call a GPU by.
type identity struct {
	index      int
	uuid, card string // they differ for a slice; empty until the card has answered
}

// is reports whether entry, an index or the start of a UUID, names this GPU or its card.
func (id identity) is(entry string) bool {
	return gpurule.Names(entry, id.index, id.uuid, id.card)
}

// A choice is the GPUs that the user's settings allow.
type choice struct {
	only, exclude []string
	onlyFrom      string         // the setting that only came from; "" allows all
	firstIndex    map[string]int // by card: the driver renumbers when one goes, but the user meant the old numbers
}

func newChoice(c Config, gpus []identity) (choice, error) {
	ch := choice{firstIndex: map[string]int{}}
	for _, id := range gpus {
		ch.pin(id)
	}
	var err error
	ch.only, err = readEntries("--only", c.Only, gpus)
	if err != nil {
		return ch, err
	}
	if len(ch.only) > 0 {
		ch.onlyFrom = "--only"
	} else if c.Visible != nil {
		ch.only = readVisible(*c.Visible, gpus)
		ch.onlyFrom = "CUDA_VISIBLE_DEVICES"
	}
	ch.exclude, err = readEntries("--exclude", c.Exclude, gpus)
	return ch, err
}

// pin gives a GPU the index that its card had when it was first seen.
func (ch choice) pin(id identity) identity {
	if first, ok := ch.firstIndex[id.card]; ok {
		id.index = first
	} else if id.card != "" {
		ch.firstIndex[id.card] = id.index
	}
	return id
}

// excludes says which setting rules a GPU out, or "".
func (ch choice) excludes(id identity) string {
	id = ch.pin(id)
	switch {
	case slices.ContainsFunc(ch.exclude, id.is):
		return "ruled out by --exclude"
	case ch.onlyFrom != "" && !slices.ContainsFunc(ch.only, id.is):
		return "ruled out by " + ch.onlyFrom
	}
	return ""
}

// named lists the different cards and slices that an entry could mean.
func named(entry string, gpus []identity) []string {
	var names []string
	_, err := strconv.Atoi(entry)
	for _, id := range gpus {
		switch {
		case !id.is(entry):
		case err == nil || gpurule.StartsWith(id.card, entry):
			names = append(names, strconv.Itoa(id.index))
		default:
			names = append(names, id.uuid)
		}
	}
	// A UUID that matches nothing may be that of a card that does not answer.
	isUUID := gpurule.StartsWith(entry, "GPU-") || gpurule.StartsWith(entry, "MIG-")
	someUnread := slices.ContainsFunc(gpus, func(id identity) bool { return id.card == "" })
	if names == nil && isUUID && someUnread {
		return []string{entry}
	}
	return slices.Compact(names)
}

func readEntries(flag string, values []string, gpus []identity) ([]string, error) {
	entries := strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' || r == ' ' })
	for _, entry := range entries {
		switch n := len(named(entry, gpus)); {
		case n == 0:
			return nil, fmt.Errorf("%s %q: there is no such GPU; give an index from 0 to %d or a UUID from `nvidia-smi -L`", flag, entry, gpus[len(gpus)-1].index)
		case n > 1:
			return nil, fmt.Errorf("%s %q: %d GPUs start with that; give more of the UUID", flag, entry, n)
		}
	}
	return entries, nil
}

// readVisible reads CUDA_VISIBLE_DEVICES as CUDA does: up to the first bad
// entry, and as nothing at all if a GPU comes twice.
func readVisible(value string, gpus []identity) []string {
	var entries, seen []string
	for entry := range strings.SplitSeq(value, ",") {
		entry = strings.TrimSpace(entry)
		if digits := len(entry) - len(strings.TrimLeft(entry, "0123456789")); digits > 0 {
			entry = entry[:digits]
		}
		names := named(entry, gpus)
		if len(names) != 1 {
			break
		}
		if slices.Contains(seen, names[0]) {
			return nil
		}
		entries = append(entries, entry)
		seen = append(seen, names[0])
	}
	return entries
}
