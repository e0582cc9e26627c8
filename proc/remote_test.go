package proc

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// mount shows the directory "export" under another name, with a cache and locks of its own, as a client of NFS has.
func (b *bench) mount(name string) {
	if _, err := exec.LookPath("bindfs"); err != nil || os.Geteuid() != 0 {
		b.Skip("a file system like NFS needs bindfs and root")
	}
	check(os.MkdirAll(b.file("export/results"), 0o700))
	check(os.Mkdir(b.file(name), 0o700))
	server := exec.Command("bindfs", "-f", "-o", "kernel_cache,attr_timeout=600", b.file("export"), b.file(name))
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	check(server.Start())
	ended := make(chan struct{})
	go func() {
		_ = server.Wait()
		close(ended)
	}()
	b.Cleanup(func() {
		_ = unix.Unmount(b.file(name), unix.MNT_DETACH)
		_ = server.Process.Kill()
		<-ended
	})
	b.until("bindfs to mount", func() bool {
		select {
		case <-ended:
			b.Skip("bindfs cannot mount here")
		default:
		}
		return b.exists(name + "/results")
	})
}

func TestAnotherHostStopsATaskAndGetsItsResultPastBothCaches(t *testing.T) {
	b := newBench(t)
	b.mount("here")
	b.mount("there")
	b.Close()
	b.Pool = must(NewPool(b.file("there/results"), true, b.env))
	b.Start(b.spec("t", "trap 'exit 7' TERM; echo $$ >pid; "+gate))
	b.process("pid")

	b.Close()
	b.Pool = must(NewPool(b.file("here/results"), true, b.env))
	b.AdoptRemote("t")
	b.reaches("t", Running)
	check(b.Stop("t"))
	s := b.reaches("t", Cancelled)
	b.expect(s.ExitCode != nil && *s.ExitCode == 7, "%+v", s)
}

func TestARecordOutlastsItsDescriptor(t *testing.T) {
	for name, flags := range map[string]int{"writes fail": unix.O_RDONLY, "reads fail": unix.O_WRONLY} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			check(b.Reserve("t", nil, nil))
			a := b.attempts["t"]
			a.record.Close()
			a.record = must(open(a.record.Name(), flags, 0))

			b.Start(b.spec("t", "trap 'exit 7' TERM; echo $$ >pid; "+gate))
			b.process("pid")
			b.reopen(true)
			b.AdoptRemote("t")
			check(b.Stop("t"))
			s := b.reaches("t", Cancelled)
			b.expect(s.ExitCode != nil && *s.ExitCode == 7, "%+v", s)
		})
	}
}

func TestARequestThatWasOverwrittenIsMadeAgain(t *testing.T) {
	b := newBench(t)
	running := string(record{Status: Status{Phase: Running}}.padded(recordSize))
	b.write("results/t", running)
	b.AdoptRemote("t")
	check(b.Stop("t"))
	b.write("results/t", running)
	b.until("the request", func() bool { return b.read("results/t")[stopOffset] == stopByte })

	b.Forget("t")
	b.expect(b.exists("results/t"), "the request went with the record")
}
