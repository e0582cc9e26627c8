package proc

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/crash"
)

// supervisorName is a supervisor's argv[0]. With a record's path after it, it only stops that task's orphans.
const supervisorName = "gpuqueue-supervisor"

// supervisorThreads covers what can block at once: the wait for children, a read of the record, the claims' upkeep and the timers.
const supervisorThreads = 4

// Main makes this process a supervisor if a Pool started it as one, and then
// never returns. A program that uses a Pool calls it first thing in main.
//
// using tells whether any of the processes that a successful task left behind
// is on a GPU. If it is nil or does not know, they keep the claims while they live.
func Main(using func(pids []int) (using, known bool)) {
	if len(os.Args) == 0 || os.Args[0] != supervisorName {
		return
	}
	_ = os.WriteFile("/proc/self/comm", []byte("gq-supervisor"), 0) // else top shows "exe"
	debug.SetGCPercent(50)
	unignoreSignals()
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT)
	aside.KeepThreads(supervisorThreads) // now, while dying for lack of them costs no task
	if len(os.Args) > 1 {
		closeInherited()
		stopOrphans(os.Args[1])
	} else if err := supervise(using); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// spawn starts a supervisor that shares nothing with this process but the socket, if there is one.
func spawn(environ []string, socket int, args ...string) (int, error) {
	null, err := open(os.DevNull, unix.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()

	// A child inherits the signal mask of the thread that forks it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var none, old unix.Sigset_t
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &none, &old); err != nil {
		return 0, err
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) }()

	// /proc/self/exe is this very build, even after an upgrade has replaced the file.
	pid, err := syscall.ForkExec("/proc/self/exe", append([]string{supervisorName}, args...), &syscall.ProcAttr{
		Dir:   "/",
		Env:   overlay(slices.Concat(environ, []string{"GOMAXPROCS=1"})),
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), uintptr(socket)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return 0, fmt.Errorf("start a supervisor: %w", err)
	}
	return pid, nil
}

// wait collects one child and returns its exit code.
func wait(pid int) int {
	var status unix.WaitStatus
	_, _ = unix.Wait4(pid, &status, 0, nil) // Go's signal handlers restart it
	return exitCode(status)
}

// unignoreSignals undoes nohup and its like, which tasks would inherit. Package signal cannot reach them all.
func unignoreSignals() {
	const sigIgn, maskSize = 1, 8
	for sig := uintptr(1); sig <= 64; sig++ {
		var old, standard [4]uint64 // struct sigaction, which starts with the handler
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, 0, uintptr(unsafe.Pointer(&old)), maskSize, 0, 0)
		if errno == 0 && old[0] == sigIgn {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&standard)), 0, maskSize, 0, 0)
		}
	}
}

// A supervisor is the state that lasts from one task to the next.
type supervisor struct {
	self   identity
	socket int
	wake   chan os.Signal
	using  func(pids []int) (using, known bool)
}

// supervise serves orders until the Pool goes or a task leaves processes behind.
func supervise(using func([]int) (bool, bool)) error {
	// The first high descriptor makes the kernel grow the table, which can take
	// milliseconds in a process with threads: better now than during a start.
	socket, err := unix.FcntlInt(3, unix.F_DUPFD_CLOEXEC, highFD-1)
	if err != nil {
		socket = 3
		unix.CloseOnExec(socket)
	}
	closeInherited()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	self, _ := readProcess(os.Getpid())
	s := &supervisor{self.identity, socket, make(chan os.Signal, 1), using}
	signal.Notify(s.wake, wakeSignal)

	for last := ""; ; {
		t := s.nextTask()
		if t == nil {
			syncRecord(last) // the Pool may have gone before it stored that result
			return nil
		}
		last = t.record.Name()
		if again, err := s.serve(t); !again {
			return err
		}
	}
}

// nextTask waits for an attempt that is to begin. It returns nil once the Pool has closed the socket.
func (s *supervisor) nextTask() *task {
	o, err := receiveOrder(s.socket)
	if err != nil {
		return nil
	}
	crash.At("supervisor-received")

	t := &task{order: o, hold: newHold(o.Claims, o.Markers)}
	if t.beginBy == awaitsStart && !s.awaitStart(t) {
		t.hold.drop()
		t.record.Close()
		return nil
	}
	return t
}

// awaitStart gets ready for an order that was only expected, and reports whether it is then to begin.
func (s *supervisor) awaitStart(t *task) (begins bool) {
	t.shell = t.startAhead()
	crash.At("supervisor-expecting")
	t.beginBy, begins = s.readDeadline()
	if t.shell != nil && (!begins || t.shell.isStale() || t.shell.nameLog(t.Log) != nil) {
		t.discardShell()
	}
	return begins
}

// tell passes news to the Pool, if that is still there.
func (s *supervisor) tell(r record) {
	_ = unix.Send(s.socket, r.encode(), unix.MSG_NOSIGNAL)
}
