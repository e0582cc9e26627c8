package workcopy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/snapshot"
)

// A delivery is an output that a later attempt could not tell from the user's code, or that did not get its own name.
// A queue's journal has a line for each. The line is written before the file is moved, so one may name a move that never was.
type delivery struct {
	token string
	task  int64
	code  string
	path  string // absolute, as the task meant it
	as    string // where it is
	stamp snapshot.Stamp
}

const deliveryFormat = "1 %q %d %q %q %q %d %d %d\n"

func (d delivery) line() string {
	return fmt.Sprintf(deliveryFormat, d.token, d.task, d.code, d.path, d.as, d.stamp.Inode, d.stamp.Size, d.stamp.Modified)
}

func (d delivery) wentBeside() bool { return d.as != d.path }

// stands reports whether the file in the project is still the task's. A later attempt writes to a big one through a link.
func (d delivery) stands() bool {
	now, err := snapshot.StampOf(d.as)
	writtenThrough := now.Size >= snapshot.BigFile && now.Inode == d.stamp.Inode
	return err == nil && (d.wentBeside() || writtenThrough || now.Size == d.stamp.Size && now.Modified == d.stamp.Modified)
}

func journalPath(stateDir string) string { return filepath.Join(snapshot.Dir(stateDir), "outputs") }

func record(stateDir string, d delivery) error {
	file, err := lock(journalPath(stateDir), os.O_WRONLY|os.O_APPEND|os.O_CREATE, unix.LOCK_EX)
	if err != nil {
		return err
	}
	_, err = file.WriteString("\n" + d.line()) // a full disk may have cut the last line short
	return errors.Join(err, file.Close())
}

func readJournal(stateDir string) []delivery {
	file, err := lock(journalPath(stateDir), os.O_RDONLY, unix.LOCK_SH)
	if err != nil {
		return nil
	}
	defer file.Close()
	return parseJournal(file)
}

func parseJournal(file io.Reader) (deliveries []delivery) {
	data, _ := io.ReadAll(file) // whole lines count, however few
	for line := range strings.Lines(string(data)) {
		var d delivery
		_, err := fmt.Sscanf(line, deliveryFormat, &d.token, &d.task, &d.code, &d.path, &d.as, &d.stamp.Inode, &d.stamp.Size, &d.stamp.Modified)
		if err == nil {
			deliveries = append(deliveries, d)
		}
	}
	return deliveries
}

// Prune drops the journal's lines about files that have since gone or changed.
func Prune(stateDir string) error {
	file, err := lock(journalPath(stateDir), os.O_RDWR, unix.LOCK_EX)
	if snapshot.Missing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()

	collecting := Tokens(stateDir)
	var kept strings.Builder
	for _, d := range parseJournal(file) {
		if d.stands() || slices.Contains(collecting, d.token) {
			kept.WriteString(d.line())
		}
	}
	if _, err := file.WriteAt([]byte(kept.String()), 0); err != nil {
		return err
	}
	return file.Truncate(int64(kept.Len()))
}
