package text

import (
	"errors"
	"io"
	"os"
	"strings"

	"gpuqueue/internal/nfs"
)

// ErrNoFile marks a log that is no regular file, such as a pipe, on which a reader would hang.
var ErrNoFile = errors.New("the log is not a file")

// OpenLog opens a task's log and returns its size now, also while another host writes it.
func OpenLog(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		nfs.Refresh(path)
		info, err = os.Stat(path)
	}
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, ErrNoFile
	}

	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	// The size from before the open may be one that an NFS client remembered.
	info, err = f.Stat()
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

// StatLog describes a log as it is now. It opens the log, since NFS may otherwise answer from its cache.
func StatLog(path string) (os.FileInfo, error) {
	f, _, err := OpenLog(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// Tail returns the last n lines of a log as plain lines: colours are dropped
// and a progress bar shows only its last state. It reads at most 64 KiB, and
// gives nothing for a log that is not a readable file.
func Tail(path string, n int) []string {
	f, size, err := OpenLog(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	const window = 64 << 10
	data, err := io.ReadAll(io.NewSectionReader(f, max(0, size-window), window))
	if err != nil || len(data) == 0 {
		return nil
	}
	lines := strings.Split(strings.TrimRight(string(data), "\r\n"), "\n")
	lines = lines[max(0, len(lines)-n):]
	for i, line := range lines {
		line = strings.TrimRight(escapeCode.ReplaceAllString(line, ""), "\r")
		lines[i] = Line(line[strings.LastIndexByte(line, '\r')+1:])
	}
	return lines
}
