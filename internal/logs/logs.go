// Package logs is what the runner does with tasks' logs: it finds room for them,
// parts their attempts, reads their ends and removes them.
//
// A log may be on any mount. The functions in this file give up on one that hangs.
package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/text"
)

// BeginAttempt adds the line that parts an attempt from the one before. The task can do without it.
func BeginAttempt(log string, attempt int) {
	_ = aside.Run(log, func() {
		f, err := os.OpenFile(log, os.O_WRONLY|os.O_APPEND|unix.O_NONBLOCK, 0)
		if err != nil {
			return
		}
		fmt.Fprintf(f, "\n%s%d ---\n", reading.AttemptRule, attempt)
		f.Close()
	})
}

// tail returns up to so many lines from the end of the last attempt's output.
func tail(log string, most int) []string {
	if log == "" {
		return nil
	}
	lines, _ := aside.Do(log, func() ([]string, error) { return text.Tail(log, most), nil })
	for i, line := range slices.Backward(lines) {
		if strings.HasPrefix(line, reading.AttemptRule) {
			return lines[i+1:]
		}
	}
	return lines
}

// LastLine returns the last line that the last attempt wrote, or "".
func LastLine(log string) string { return strings.Join(tail(log, 1), "") }

// Remove removes a log. Its error means that the log's directory does not answer.
func Remove(log string) error {
	return aside.Run(filepath.Dir(log), func() { os.Remove(log) })
}
