package appender

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// checkRoom finds out, before a byte is written, whether text will fit behind the size bytes of a file.
// A runner starts the first lines of a write that is cut short, sooner than they could be blanked out.
func checkRoom(file *os.File, size int64, text string) error {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_FSIZE, &limit)
	if err == nil && uint64(size)+uint64(len(text)) > limit.Cur {
		return fmt.Errorf("%w (see ulimit -f)", unix.EFBIG)
	}

	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, size, int64(len(text)))
	if errors.Is(err, unix.EOPNOTSUPP) && strings.Count(text, "\n") > 1 {
		err = tryBeside(file.Name(), text)
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return err
	}
	return nil
}

// tryBeside writes text to a file of its own, and removes that. It is for a file system such as NFS, which sets no room aside.
func tryBeside(path, text string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	trial, err := os.CreateTemp(filepath.Dir(path), ".gpuqueue-add-*")
	if err != nil {
		return err
	}
	defer trial.Close()

	if err := os.Remove(trial.Name()); err != nil {
		return err
	}
	if _, err := trial.WriteString(text); err != nil {
		return err
	}
	return trial.Sync()
}
