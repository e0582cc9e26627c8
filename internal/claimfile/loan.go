package claimfile

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// EndLoan takes the loan out of one task's claims, so that all runners count it toward its user's cap again.
//
// It spoils the name of the field, which is one byte: a reader sees the claim with the loan or without, and never a mix.
func EndLoan(dir, queue string, task int64) {
	entries, _ := os.ReadDir(dir) // what cannot be listed has no claims
	for _, entry := range entries {
		if entry.Type().IsRegular() && strings.HasSuffix(entry.Name(), ".claim") {
			endLoanIn(filepath.Join(dir, entry.Name()), queue, task)
		}
	}
}

func endLoanIn(path, queue string, task int64) {
	f, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return // it is a colleague's, or has gone
	}
	defer f.Close()

	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return
	}
	content := make([]byte, min(info.Size(), 64<<10))
	_, _ = f.ReadAt(content, 0) // a part does not parse
	var claim struct {
		Queue string
		Task  int64
	}
	at := bytes.Index(content, []byte(`"loan":{`))
	if at >= 0 && json.Unmarshal(content, &claim) == nil && claim.Queue == queue && claim.Task == task {
		_, _ = f.WriteAt([]byte("_"), int64(at+1)) // it needs no room, and the next runner tries again
	}
}
