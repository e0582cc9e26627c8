package control

import (
	"bytes"
	"fmt"
	"os"
)

// Stopped reports whether the runner is on this host and a signal has stopped it, as Ctrl-Z does.
func (c Card) Stopped() bool {
	if c.PID == 0 || c.Remote() {
		return false
	}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.PID)) // what cannot be seen is not known to be stopped
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	return bytes.HasPrefix(afterName, []byte(" T "))
}
