package queue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/document"
	"gpuqueue/internal/nfs"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/taskfile"
)

// Add appends a task to a file in one write, as `>>` would, and returns its
// Command. args reach the command as they are; options are keys and values.
func Add(path string, args []string, options [][2]string) (string, error) {
	entry, err := taskfile.NewEntry(path, args, options)
	if err != nil {
		return "", err
	}
	text, err := readText(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	if err := scriptRefusal(path, text); err != nil {
		return "", refuse("%s is a script, which gpuqueue does not change; add the task to another file", path)
	}
	// The entry must read as a task of its own where it will stand.
	chunks, err := document.ParserFor(taskfile.IsYAML(path))(text+entry.Text, taskfile.Config{Dir: "."})
	if err != nil {
		return "", withPlace(path, err)
	}
	last := chunks[len(chunks)-1]
	if strings.TrimSpace(last.Text) != strings.TrimSpace(entry.Text) || len(last.Tasks) == 0 {
		return "", fmt.Errorf("%s ends in something unfinished, which would swallow the new task; `gpuqueue check %s` shows it", path, shell.Word(path))
	}
	t := last.Tasks[len(last.Tasks)-1]
	if t.Problem != "" {
		return "", errors.New(t.Problem)
	}
	return t.Command, appendTo(path, entry.Text)
}

// appendTo creates the file if need be, and adds text on a line of its own.
// After an error, nothing of the text can run.
func appendTo(path, text string) error {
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

	// Where room can be had in advance, a full disk shows before a byte is written.
	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, size, int64(len(text)))
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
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
