// Package gpurule holds the rules about GPUs that gpustate and the planner must apply alike.
package gpurule

import (
	"strconv"
	"strings"
)

// ForegroundTag is the queue in the claims of `gpuqueue run`, whose task is its process id.
const ForegroundTag = "run"

// SmallMemory is the least memory that counts as work.
const SmallMemory = 100 << 20

// LargeMemory is the least memory at which a process that computes is surely at work, whatever else it does.
const LargeMemory = 1 << 30

// IsWork reports whether a process on a GPU is someone's work. Its memory is negative if unknown.
// A small process is not work, except on a card in exclusive mode, which has room for only one.
func IsWork(memory int64, graphics, exclusive bool) bool {
	return !graphics && (memory < 0 || memory >= SmallMemory || exclusive)
}

// Names reports whether entry is a GPU's index, or the start of one of its UUIDs.
func Names(entry string, index int, uuids ...string) bool {
	if n, err := strconv.Atoi(entry); err == nil {
		return n == index
	}
	for _, uuid := range uuids {
		if StartsWith(uuid, entry) {
			return true
		}
	}
	return false
}

// StartsWith reports whether a UUID starts with entry, in any case. Nothing starts with "".
func StartsWith(uuid, entry string) bool {
	return entry != "" && len(entry) <= len(uuid) && strings.EqualFold(uuid[:len(entry)], entry)
}
