package logs

import (
	"os"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// This file notes which bytes of its logs an attempt has written.

// OpenParts notes where the output of an attempt that is about to start will begin.
func OpenParts(files *ledger.Files, first bool) {
	for _, output := range files.Outputs() {
		isNew := first && files.OwnLog && output.Path == files.Log
		if !isNew {
			output.From, _ = sizeOf(output.Path) // from the start, if nothing better is known
		}
	}
}

// CloseParts notes where the output of an attempt has ended, in the logs to which other tasks may add.
func CloseParts(files ledger.Files) ledger.Files {
	for _, output := range files.Outputs() {
		if !files.OwnLog || output.Path != files.Log {
			size, err := sizeOf(output.Path)
			output.To = size
			output.Closed = err == nil
		}
	}
	return files
}

func sizeOf(log string) (int64, error) {
	return aside.Do(log, func() (int64, error) {
		if _, err := os.Stat(log); err != nil {
			return 0, err
		}
		file, size, err := text.OpenLog(log)
		if err == nil {
			file.Close()
		}
		return size, err
	})
}
