package state

import (
	"os"
	"syscall"

	"gpuqueue/internal/health"
	"gpuqueue/internal/ledger"
	"gpuqueue/queue"
)

// ReadHealth returns what a queue of this user's has committed about its cards. A ledger that cannot be read tells nothing.
func ReadHealth(file string) (record health.Record) {
	at, err := queue.Locate(file)
	if err != nil {
		return record
	}
	// Even a reader may make files beside a ledger, which must not happen to another account's.
	if info, err := os.Stat(LedgerPath(at)); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return record
	}
	if s, err := openStore(at, file, ledger.Options{ReadOnly: true}); err == nil {
		record = s.health
		s.ledger.Close()
	}
	return record
}
