package queue

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/appender"
	"gpuqueue/internal/document"
)

// onTwoHosts returns a queue on a mount that, like an NFS client, remembers names
// and attributes, and a user who changes the same file behind that mount's back.
func onTwoHosts(t *testing.T, text string) (here, there *liveQueue) {
	if _, err := exec.LookPath("bindfs"); err != nil || os.Geteuid() != 0 {
		t.Skip("a mount that caches names needs bindfs and root")
	}
	there = newQueue(t, "q.txt", text)
	mount := t.TempDir()
	here = &liveQueue{t: t, path: filepath.Join(mount, "q.txt"), store: memoryStore{}, network: true, now: time.Now()}

	server := exec.Command("bindfs", "-f", "-o", "entry_timeout=600,attr_timeout=600", filepath.Dir(there.path), mount)
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	here.must(server.Start())
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	for isMissing(here.path) {
		select {
		case err := <-ended:
			t.Skipf("bindfs cannot mount here: %v", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	t.Cleanup(func() {
		here.must(unix.Unmount(mount, unix.MNT_DETACH))
		_ = server.Process.Kill() // it may have ended by itself
		<-ended
	})
	return here, there
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return err != nil
}

func TestASaveFromAnotherHostIsSeen(t *testing.T) {
	for name, keep := range map[string]bool{"rewritten": false, "kept": true} {
		t.Run(name, func(t *testing.T) {
			here, there := onTwoHosts(t, "a\ndoomed\n")
			here.config.Keep = keep
			here.restart()
			here.read()

			there.saveByRename(strings.Replace(there.text(), "doomed", "a typed line", 1))
			here.wants("a", "a typed line")
		})
	}
}

// When an NFS client moves aside a name that another host has just saved over,
// it goes on taking the new name for the old file.
func TestASaveIsNotUnlinkedAsAKnownCopy(t *testing.T) {
	here, there := onTwoHosts(t, "a\ndoomed\n")
	here.restart()
	name := here.copies.newName(usersCopy)
	here.must(os.Link(here.path, here.copies.path(name)))
	_, err := os.Lstat(here.copies.path(name))
	here.must(err)

	save := strings.Replace(there.text(), "doomed", "typed", 1)
	there.path = filepath.Join(filepath.Dir(there.path), ".q.txt.gpuqueue", "copies", name)
	there.saveByRename(save)

	_, err = here.copies.register(name, 0, document.Progress{})
	here.must(err)
	here.wants("a", "typed")
}

func TestCopiesAreMadeAgain(t *testing.T) {
	onBoth(t, "a\nb\n", func(q *liveQueue) {
		q.start(q.Waiting()[0])
		draft := q.Draft(q.now)
		q.must(os.RemoveAll(q.copies.path("")))
		q.must(draft.Write())

		// The swap now displaces a file that has no other name, with a line that nobody has read.
		q.must(q.Replace(draft, q.now, func() error { return errors.Join(appender.Append(q.path, "c\n"), q.commit()) }))
		q.shows("b\nc\n")
	})
}

// Unlike NFS as it is usually mounted, this mount does not ask for a file's size when it is opened.
func TestAnAppendFromAnotherHostIsSeen(t *testing.T) {
	here, there := onTwoHosts(t, "a\n")
	here.restart()
	for _, name := range []string{"b", "c"} {
		here.read()
		there.append(name + "\n")
		here.read()
		if got := here.commands(); got[len(got)-1] != name {
			t.Fatalf("waiting: %q", got)
		}
	}
}
