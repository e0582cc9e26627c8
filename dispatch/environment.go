package dispatch

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
)

// A placement is a Start in the terms that a task and a claim need.
type placement struct {
	indices []int
	uuids   []string
	visible string // for CUDA_VISIBLE_DEVICES
	hidden  bool   // the GPUs are pretend ones, and real ones must stay out of sight
	port    int
}

func placementOf(s plan.Start, survey gpustate.Survey, hidden bool) placement {
	at := placement{hidden: hidden}
	var visible []string
	for _, i := range s.GPUs {
		g := &survey.GPUs[i]
		at.indices, at.uuids, visible = append(at.indices, g.Index), append(at.uuids, g.UUID), append(visible, g.Visible)
	}
	if !hidden {
		at.visible = strings.Join(visible, ",")
	}
	return at
}

// environment returns the variables that every task gets. A cluster sets the GPUs and the port itself.
func (at placement) environment(noMask, cluster bool) []string {
	env := []string{"PYTHONUNBUFFERED=1"}
	if cluster {
		return env
	}
	port := strconv.Itoa(at.port)
	env = append(env, "CUDA_DEVICE_ORDER=PCI_BUS_ID", "MASTER_PORT="+port, "PET_MASTER_PORT="+port)
	if !noMask || at.hidden || len(at.indices) == 0 {
		env = append(env, "CUDA_VISIBLE_DEVICES="+at.visible)
	}
	return env
}

// withoutDevices drops an inherited CUDA_VISIBLE_DEVICES, which has served as --only.
func withoutDevices(environ []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(v string) bool { return strings.HasPrefix(v, "CUDA_VISIBLE_DEVICES=") })
}

func claimFor(s plan.Start, at placement, limits Limits, now time.Time) gpustate.Request {
	request := gpustate.Request{Task: s.Task.ID, UUIDs: at.uuids, VRAM: s.Task.VRAM, Shared: s.Shared, MaxPerUser: limits.MaxPerUser, PerGPU: limits.PerGPU}
	if s.Task.Time > 0 {
		request.Until = now.Add(s.Task.Time)
	}
	return request
}

// backOff parts two runners that have withdrawn from the same GPU. It grows to
// a second, so that a conflict which no survey shows cannot keep one spinning.
func backOff(conflicts int) time.Duration {
	return time.Millisecond + rand.N(16*time.Millisecond<<min(conflicts/2, 6))
}

// freePort picks a port below those that the kernel hands out, and clear of torchrun's 29500.
func freePort(inUse func(int) bool) (port int) {
	for range 100 {
		if port = 20000 + rand.IntN(9000); inUse(port) {
			continue
		}
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			break
		}
		err = unix.Bind(fd, &unix.SockaddrInet4{Port: port})
		unix.Close(fd)
		if err == nil {
			break
		}
	}
	return port
}

// pythonEnvironment names the Python that tasks will find.
func pythonEnvironment() string {
	for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := os.Getenv(name); prefix != "" {
			return prefix
		}
	}
	for _, name := range []string{"python", "python3"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return "none"
}

// gitCommit returns the commit that is checked out at or above dir, or "".
// It reads git's files, since running git would cost more than the start itself.
func gitCommit(dir string) string {
	read := func(elem ...string) string {
		data, _ := os.ReadFile(filepath.Join(elem...)) // a missing file says nothing
		return strings.TrimSpace(string(data))
	}
	from := func(base, path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(base, path)
	}
	for ; filepath.IsAbs(dir); dir = filepath.Dir(dir) {
		git := filepath.Join(dir, ".git")
		if unix.Access(git, unix.F_OK) != nil {
			if dir == "/" {
				break
			}
			continue
		}
		if linked, ok := strings.CutPrefix(read(git), "gitdir: "); ok {
			git = from(dir, linked)
		}
		commit := read(git, "HEAD")
		if ref, ok := strings.CutPrefix(commit, "ref: "); ok {
			common := from(git, read(git, "commondir"))
			if commit = read(common, ref); commit == "" {
				packed, _, _ := strings.Cut(read(common, "packed-refs")+"\n", " "+ref+"\n")
				commit = packed[strings.LastIndexByte(packed, '\n')+1:]
			}
		}
		if len(commit) >= 40 && strings.Trim(commit, "0123456789abcdef") == "" {
			return commit
		}
		break
	}
	return ""
}
