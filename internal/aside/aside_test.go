package aside

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func TestASilentPlaceIsNotAskedAgainAndItsLateAnswerIsKept(t *testing.T) {
	dir := t.TempDir()
	gate := make(chan int)
	var q Question[int]
	if _, err := q.Ask(dir+"/slow", func() (int, error) { return <-gate, nil }); !errors.Is(err, ErrSilent) {
		t.Fatalf("got %v", err)
	}
	if err := Run(dir+"/slow", func() { t.Error("it was asked again") }); !errors.Is(err, ErrSilent) {
		t.Errorf("got %v", err)
	}
	until(t, "a neighbour answers", func() bool { return Run(dir+"/other", func() {}) == nil })

	gate <- 7
	until(t, "the late answer is there", func() bool {
		got, _ := q.Ask(dir+"/slow", func() (int, error) { return 0, nil })
		return got == 7
	})
	check(t, Run(dir+"/slow", func() {}))
}

func TestAHungMountIsAskedOnlyTwiceHoweverItIsReached(t *testing.T) {
	if _, err := exec.LookPath("bindfs"); err != nil || os.Geteuid() != 0 {
		t.Skip("a mount that hangs needs bindfs and root")
	}
	export, dir := t.TempDir(), t.TempDir()
	far := filepath.Join(dir, "far away")
	check(t, os.Mkdir(far, 0o700))
	check(t, os.Symlink("far away", dir+"/link"))
	server := exec.Command("bindfs", "-f", export, far)
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, server.Start())
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	t.Cleanup(func() {
		_ = unix.Unmount(far, unix.MNT_DETACH)
		_ = server.Process.Kill()
	})
	until(t, "bindfs has mounted", func() bool { return len(ended) > 0 || readMounts()[far] })
	if len(ended) > 0 {
		t.Skip("bindfs cannot mount here")
	}
	check(t, server.Process.Signal(unix.SIGSTOP))
	until(t, "bindfs has stopped", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Process.Pid))
		return strings.Contains(string(status), "stopped")
	})

	for i := range 10 {
		path := fmt.Sprint(dir, "/link/", i)
		err := Run(path, func() { _, _ = os.Stat(path) })
		if !errors.Is(err, ErrSilent) || i > 0 && err.Error() != far+" does not answer" {
			t.Fatalf("%s: got %v", path, err)
		}
	}
	mu.Lock()
	if len(stuck) != 2 {
		t.Errorf("%d calls are stuck", len(stuck))
	}
	mu.Unlock()
	until(t, "another mount answers", func() bool { return Run(export, func() {}) == nil })

	check(t, server.Process.Signal(unix.SIGCONT))
	until(t, "the mount answers", func() bool { return Run(far, func() {}) == nil })
}
