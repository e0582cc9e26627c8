package logs

import (
	"errors"
	"os"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// This file notes which bytes of its logs an attempt has written.

// OpenParts notes where the output of an attempt that is about to start will begin.
func OpenParts(files *ledger.Files, first bool) {
	for _, output := range files.Outputs() {
		if first && files.OwnLog && output.Path == files.Log {
			continue // it is new
		}
		info, err := statAside(output.Path)
		switch {
		case err != nil: // from the start, since nothing better is known
		case output.Overwrites:
			output.Modified = info.ModTime().UnixNano()
		default:
			output.From = info.Size()
		}
	}
}

// CloseParts notes where the output of an attempt has ended, in the logs that other tasks may write later.
func CloseParts(files ledger.Files) ledger.Files {
	for _, output := range files.Outputs() {
		if files.OwnLog && output.Path == files.Log {
			continue
		}
		output.Closed = true
		output.To = output.From // so an attempt that made no such file has no part in a later one
		info, err := statAside(output.Path)
		switch {
		case errors.Is(err, aside.ErrSilent):
			output.Closed = false
		case err != nil:
		case !output.Overwrites:
			output.To = info.Size()
		case output.Modified != info.ModTime().UnixNano():
			output.To = info.Size()
			output.Modified = info.ModTime().UnixNano()
		}
	}
	return files
}

func statAside(log string) (os.FileInfo, error) {
	return aside.Do(log, func() (os.FileInfo, error) { return text.StatLog(log) })
}
