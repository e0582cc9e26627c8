// Package appender adds entries to the end of a task file, for one who does not own the queue.
package appender

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/nfs"
)

// Append creates the file if need be, and adds text on a line of its own.
// After an error, nothing of the text can run.
func Append(path, text string) error {
	nfs.Refresh(path) // the runner may have replaced the file that this host remembers
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close() // appendWhole has synced it

	if text == "" {
		return nil
	}
	if err := appendWhole(file, text); err != nil {
		return fmt.Errorf("append to %s: %w; the task is not queued, so free some space or mend that, and add it again", path, err)
	}
	return nil
}

func appendWhole(file *os.File, text string) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	last := []byte{'\n'}
	_, _ = file.ReadAt(last, size-1) // an empty file has no last byte
	if last[0] != '\n' {
		text = "\n" + text
	}

	if err := checkRoom(file, size, text); err != nil {
		return err
	}

	// One call, since the rest of a short write could land behind another writer's line.
	written, err := unix.Write(int(file.Fd()), []byte(text))
	if err != nil {
		return err
	}
	end, _ := file.Seek(0, io.SeekCurrent) // it worked a moment ago
	err = file.Sync()                      // NFS tells of a full disk only now
	if err == nil && written < len(text) {
		err = errors.New("there is room for only a part of it")
	}
	if err != nil {
		return errors.Join(err, blankOut(file, end-int64(written), text[:written]))
	}
	return nil
}

// blankOut turns what an append left at an offset into an empty line. Writing over
// it needs no room, and unlike truncating takes no later writer's bytes along.
func blankOut(appended *os.File, offset int64, text string) error {
	// The same file, opened anew: without O_APPEND, and as the server has it.
	file, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", appended.Fd()), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()

	found := make([]byte, len(text))
	n, _ := file.ReadAt(found, offset) // less may have reached the disk
	if n == 0 || !strings.HasPrefix(text, string(found[:n])) {
		return nil
	}
	blanks := append(bytes.Repeat([]byte{' '}, n-1), '\n')
	_, err = file.WriteAt(blanks, offset)
	if err == nil {
		err = file.Sync()
	}
	if err != nil {
		return fmt.Errorf("a part of the command may be left in the file, so delete it there: %w", err)
	}
	return nil
}
