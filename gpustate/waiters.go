package gpustate

import (
	"os"
	"path/filepath"
)

// Waiters returns those who are in line in a lock directory, without their Holds. It needs no
// driver and changes nothing. Whatever it cannot read, it passes over.
func Waiters(lockDir string) (waiters []Waiter) {
	entries, _ := os.ReadDir(lockDir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != placeSuffix {
			continue
		}
		p, _ := inspect(filepath.Join(lockDir, entry.Name()))
		if p == nil || !p.locked {
			continue
		}
		if place, counts := readPlace(entry.Name(), p, os.Geteuid()); counts {
			waiters = append(waiters, place.Waiter)
		}
	}
	return waiters
}
