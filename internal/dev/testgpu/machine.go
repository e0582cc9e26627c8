// Package testgpu is a GPU machine for tests: a stand-in NVIDIA driver that the
// real go-nvml loads, and a stand-in training script,
//
//	gpuwork NAME [SECONDS [MIB [WARMUP [EXIT]]]]
//
// which holds memory on the GPUs in CUDA_VISIBLE_DEVICES and records what it did.
package testgpu

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A GPU is the settings of one card. Sizes are in MiB.
type GPU struct {
	Name                  string
	Total, Reserved, Used int // Used and Util are beside those of processes
	Util                  int // percent

	Lost, Hang                bool
	NoUtil, NoMemory, NoProcs bool          // the card does not report these
	HostPIDs                  bool          // process ids are another namespace's
	ComputeMode               int           // 2 forbids work, 3 allows one process
	MIG                       int           // slices
	Bridge                    int           // the card reached over NVLink, or -1
	Slow                      time.Duration // how long a reading takes
	Recovery                  int           // the action that the driver asks for; -1 if it does not know that field
	NUMANode                  bool          // Linux manages its memory
	Windows                   bool          // Windows does, as under WSL2
}

// A Machine is some GPUs, a home and a lock directory. When the test ends, so
// does every process that has its environment.
type Machine struct {
	Dir       string // holds all of it
	Home      string
	Locks     string
	OldDriver bool // makes Env name a driver that lacks what came after 470

	t     testing.TB
	tools string
	gpus  map[int]GPU
}

// New makes a machine of so many idle A100s.
func New(t testing.TB, gpus int) *Machine {
	t.Helper()
	m := &Machine{t: t, gpus: map[int]GPU{}}
	var err error
	m.tools, err = Tools()
	m.must(err)
	m.Dir, err = os.MkdirTemp("", "gq") // unlike t.TempDir, other users can reach it
	m.must(err)
	t.Cleanup(m.end)
	m.Home = filepath.Join(m.Dir, "home")
	m.Locks = filepath.Join(m.Dir, "locks")
	for _, dir := range []string{m.Dir, m.Home, m.Locks, m.state(""), m.state("procs")} {
		m.must(os.MkdirAll(dir, 0o700))
		m.must(os.Chmod(dir, 0o777|fs.ModeSticky))
	}
	m.must(os.Chmod(m.Home, 0o755))
	m.write("audit", "")
	m.write("sessions", "")
	for i := range gpus {
		m.SetGPU(i, func(*GPU) {})
	}
	return m
}

func (m *Machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *Machine) state(name string) string { return filepath.Join(m.Dir, "state", name) }

// write is atomic, since the driver may be reading.
func (m *Machine) write(name, content string) {
	m.t.Helper()
	m.must(os.WriteFile(m.state("next"), []byte(content), 0o666))
	m.must(os.Chmod(m.state("next"), 0o666))
	m.must(os.Rename(m.state("next"), m.state(name)))
}

// Env is the whole environment of a program that is to run on this machine.
func (m *Machine) Env() []string {
	library := m.tools
	if m.OldDriver {
		library += "/old"
	}
	return []string{
		"PATH=" + m.tools + ":" + os.Getenv("PATH"), "HOME=" + m.Home, "SHELL=/bin/bash", "LANG=C.UTF-8",
		m.mark(), "LD_LIBRARY_PATH=" + library, "GPUQUEUE_LOCK_DIR=" + m.Locks,
	}
}

func (m *Machine) mark() string { return "TESTGPU_DIR=" + m.state("") }

// Enter points a stand-in driver that the test's own process has loaded at this machine.
func (m *Machine) Enter() { m.t.Setenv("TESTGPU_DIR", m.state("")) }

// Command prepares a program to run in Home, with Env, in a session of its own.
func (m *Machine) Command(name string, args ...string) *exec.Cmd {
	if name == "gpuwork" {
		name = filepath.Join(m.tools, name)
	}
	cmd := exec.Command(name, args...)
	cmd.Dir = m.Home
	cmd.Env = m.Env()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// SetGPU changes a card, or adds one.
func (m *Machine) SetGPU(index int, change func(*GPU)) {
	m.t.Helper()
	g, ok := m.gpus[index]
	if !ok {
		g = GPU{Name: "NVIDIA A100-SXM4-80GB", Total: 81920, Reserved: 764, Used: 4, Bridge: -1}
	}
	change(&g)
	m.gpus[index] = g
	numbers := fmt.Sprintln(g.Total, g.Reserved, g.Used, g.Util, g.Lost, g.Hang, g.NoUtil, g.NoMemory, g.NoProcs,
		g.HostPIDs, g.ComputeMode, g.MIG, g.Bridge, g.Slow.Milliseconds(), g.Recovery, g.NUMANode, g.Windows, serial)
	m.write(fmt.Sprint("gpu", index), strings.NewReplacer("true", "1", "false", "0", "\n", " ").Replace(numbers)+g.Name+"\n")
}

const serial = "5ca1ab1e0000"

// UUID is that of the card at an index.
func UUID(index int) string { return fmt.Sprintf("GPU-%08x-0000-4000-8000-%s", index, serial) }

// RemoveGPU takes the last card out of the driver's list.
func (m *Machine) RemoveGPU() {
	m.t.Helper()
	last := len(m.gpus) - 1
	delete(m.gpus, last)
	m.must(os.Remove(m.state(fmt.Sprint("gpu", last))))
}

// BreakDriver makes the driver fail as it does after an upgrade, or mends it.
func (m *Machine) BreakDriver(broken bool) {
	m.t.Helper()
	m.write("driver-mismatch", "")
	if !broken {
		m.must(os.Remove(m.state("driver-mismatch")))
	}
}

// WidenRecords gives the driver the process records of versions 535.43 to 535.86.
func (m *Machine) WidenRecords() { m.write("wide-records", "") }

// Sessions counts the driver's sessions that were opened and not shut down.
func (m *Machine) Sessions() int {
	data, err := os.ReadFile(m.state("sessions"))
	m.must(err)
	return bytes.Count(data, []byte("+")) - bytes.Count(data, []byte("-"))
}

// Work describes work that is started by hand. The zero value is a training run of the test's user.
type Work struct {
	MiB      int // 0 means 20000
	Idle     bool
	Graphics bool
	Renders  bool     // it computes, and is in the graphics list too
	UID      int      // another user, for which the test must be root
	Program  string   // what it calls itself
	Env      []string // more variables
}

// A Worker is work that Occupy started.
type Worker struct {
	PID int
	cmd *exec.Cmd
}

// Stop ends the work, and returns when it has left its GPU.
func (w *Worker) Stop() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait() // it reports the kill
}

// Occupy starts work outside any queue, and returns when it is on the GPU.
// A test that asks for another user is skipped unless it runs as root.
func (m *Machine) Occupy(gpu int, w Work) *Worker {
	m.t.Helper()
	if w.MiB == 0 {
		w.MiB = 20000
	}
	cmd := m.Command("gpuwork", outside, "600", strconv.Itoa(w.MiB))
	cmd.Env = append(append(cmd.Env, fmt.Sprint("CUDA_VISIBLE_DEVICES=", gpu)), w.Env...)
	if w.Idle {
		cmd.Env = append(cmd.Env, "GPUWORK_UTIL=0")
	}
	if w.Graphics {
		cmd.Env = append(cmd.Env, "GPUWORK_KIND=G")
	}
	if w.Renders {
		cmd.Env = append(cmd.Env, "GPUWORK_KIND=B")
	}
	if w.Program != "" {
		cmd.Args[0] = w.Program
	}
	if w.UID != 0 {
		m.As(w.UID, cmd)
	}
	m.must(cmd.Start())
	worker := &Worker{cmd.Process.Pid, cmd}
	m.t.Cleanup(worker.Stop)
	m.Until("outside work to start", func() bool {
		data, _ := os.ReadFile(m.state(fmt.Sprintf("procs/%d-%d", gpu, worker.PID)))
		return len(data) > 0
	})
	return worker
}

// As makes a Command run as another user, in a home of their own. It skips the test unless that runs as root.
func (m *Machine) As(uid int, cmd *exec.Cmd) {
	m.t.Helper()
	if os.Geteuid() != 0 {
		m.t.Skip("acting as another user needs root")
	}
	cmd.Dir = fmt.Sprint(m.Home, uid)
	m.must(os.MkdirAll(cmd.Dir, 0o755))
	m.must(os.Chown(cmd.Dir, uid, uid))
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir)
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
}

// Until waits for a condition, and fails the test after 30 seconds.
func (m *Machine) Until(what string, condition func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatalf("waited 30s for %s", what)
		}
	}
}

// PIDs lists the live processes that were started with this machine's environment.
func (m *Machine) PIDs() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() {
			environ, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "environ"))
			if slices.Contains(strings.Split(string(environ), "\x00"), m.mark()) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// EndProcesses kills the processes that PIDs lists, until it lists none.
func (m *Machine) EndProcesses() {
	m.t.Helper()
	m.Until("the machine's processes to end", func() bool {
		pids := m.PIDs()
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended by itself
		}
		return len(pids) == 0
	})
}

// end removes the machine. A process shows no environment while it execs or dies,
// and may still make a file then. So a removal that meets a new file begins again.
func (m *Machine) end() {
	var err error
	m.Until("the machine's files to stop appearing", func() bool {
		m.EndProcesses()
		err = os.RemoveAll(m.Dir)
		return !errors.Is(err, syscall.ENOTEMPTY)
	})
	m.must(err)
}
