package machine

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/gpustate"
	"gpuqueue/internal/aside"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

// Strays carries out the verdicts on tasks that use GPUs that are not their own.
//
// A task's supervisor holds the claims that it started with. The claim on a GPU that it takes later is
// held here, and so ends with the runner. The ledger lists that GPU, and the next runner claims it again.
type Strays struct {
	machine  *gpustate.Machine
	queue    *state.Queue
	narrator *narrator.Narrator

	holds map[taken]*gpustate.Hold
}

// A taken is a GPU that an attempt has taken.
type taken struct{ token, uuid string }

// judge looks for a task on other GPUs, and decides about each on which it works.
// It gets the scene anew for each, since a GPU that was just taken counts toward the cap.
func (s *Strays) judge(t *state.Task, now func() scene) {
	seen := now()
	for _, stray := range seen.straysOf(t.ID) {
		if t.MustStop() {
			return
		}
		if t.NoMask || !stray.works() || stray.gpu.State == gpustate.Unavailable || !idsAreLocal(seen.gpus) {
			s.narrator.WarnOnce(fmt.Sprintf("%s is using GPU %d, which is not its own; look for a device number in its code", t.Label(), stray.gpu.Index))
			continue
		}

		leak := leakOf(environOf(stray.process.PID), stray.gpu)
		leak.NoGPU = t.Need == 0
		if objection := now().objection(stray.gpu); objection.By != reason.ByNothing {
			s.queue.Condemn(t, reason.Escaped{GPU: stray.gpu.Index, Taken: objection, Cause: leak})
			s.narrator.Warnf("%s is being %s", t.Label(), t.AttemptReason())
		} else {
			s.queue.AddGPU(t, stray.gpu)
			s.narrator.Warnf("%s is using GPU %d, which is not its own; it was idle, and is now claimed for the task; %s", t.Label(), stray.gpu.Index, leak)
		}
	}
}

// idsAreLocal reports whether every process that the driver lists exists here. In a
// container the ids may be the host's, and one of them may by chance be that of a task.
func idsAreLocal(gpus []gpustate.GPU) bool {
	for _, gpu := range gpus {
		for _, p := range gpu.Processes {
			if _, err := unix.Getpgid(p.PID); p.PID <= 0 || errors.Is(err, unix.ESRCH) {
				return false
			}
		}
	}
	return true
}

// environOf returns nothing for a process that has gone, or is stuck in the driver.
func environOf(pid int) []string {
	path := fmt.Sprintf("/proc/%d/environ", pid)
	data, _ := aside.Do(path, func() ([]byte, error) { return os.ReadFile(path) })
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
}

// claim claims the GPUs that a task has taken. A claim that fails is tried again at the next reading.
func (s *Strays) claim(t *state.Task) {
	row := t.Stored()
	for _, uuid := range row.Taken {
		key := taken{token: row.Token, uuid: uuid}
		if s.holds[key] != nil {
			continue
		}
		request := gpustate.Request{Task: t.ID, UUIDs: []string{uuid}}
		if t.Time > 0 {
			request.Until = row.Started.Add(t.Time)
		}
		if hold, err := s.machine.Claim(request); err == nil {
			s.holds[key] = hold
		}
	}
}

// Ended lets go of what is kept for an attempt. It does nothing for a guest, who has no Strays.
func (s *Strays) Ended(token string) {
	if s == nil {
		return
	}
	for key, hold := range s.holds {
		if key.token == token {
			hold.Release()
			delete(s.holds, key)
		}
	}
}

// Close lets go of all claims.
func (s *Strays) Close() {
	if s == nil {
		return
	}
	for key := range s.holds {
		s.Ended(key.token)
	}
}
