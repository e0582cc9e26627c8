package gpustate

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/dl"

	"gpuqueue/internal/dev/testgpu"
)

const colleague = 60001

// TestMain loads the stand-in by its path, after which go-nvml finds it by its name.
func TestMain(m *testing.M) {
	if os.Getenv("GPUSTATE_CHILD") == "" {
		tools, err := testgpu.Tools()
		if err == nil {
			err = dl.New(filepath.Join(tools, os.Getenv("GPUSTATE_DRIVER"), testgpu.Library), dl.RTLD_LAZY|dl.RTLD_GLOBAL).Open()
		}
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
	if os.Getenv("GPUSTATE_CHILD") == "racer" {
		race(os.Args[1], os.Args[2])
		return
	}
	m.Run()
}

// alone runs the calling test again in a process with this variable, since a
// process can load only one driver. It reports whether this is that process.
func alone(t *testing.T, name, value string) bool {
	t.Helper()
	if os.Getenv(name) == value {
		return true
	}
	cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), name+"="+value)
	switch out, err := cmd.CombinedOutput(); {
	case err == nil && strings.Contains(string(out), "--- SKIP"):
		t.Skipf("%s", out)
	case err != nil || !strings.Contains(string(out), "--- PASS"):
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

type world struct {
	*testgpu.Machine
	t testing.TB
}

func newWorld(t testing.TB, gpus int) world {
	w := world{testgpu.New(t, gpus), t}
	w.Enter()
	t.Cleanup(func() { w.Until("all sessions to end", func() bool { return w.Sessions() <= 0 }) })
	return w
}

func (w world) config() Config {
	return Config{LockDir: w.Locks, Queue: "q", MaxLoad: 0.1, MaxMemory: 0.1, Settle: time.Hour}
}

func (w world) open(changes ...func(*Config)) *Machine {
	w.t.Helper()
	c := w.config()
	for _, change := range changes {
		change(&c)
	}
	m, err := Open(c)
	check(w.t, err)
	w.t.Cleanup(func() {
		m.Close()
		w.Until("calls to return", func() bool { m.mu.Lock(); defer m.mu.Unlock(); return m.sensor.disconnect() })
		<-m.sensor.closing.done
	})
	return m
}

func (w world) claim(m *Machine, r Request, gpus ...int) *Hold {
	w.t.Helper()
	h, err := m.Claim(on(r, gpus...))
	check(w.t, err)
	w.t.Cleanup(h.Release)
	return h
}

func on(r Request, gpus ...int) Request {
	for _, i := range gpus {
		r.UUIDs = append(r.UUIDs, testgpu.UUID(i))
	}
	return r
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var stateNames = []string{"idle", "settling", "occupied", "reserved", "unavailable", "excluded"}

func states(s Survey) string {
	var words []string
	for _, g := range s.GPUs {
		word := stateNames[g.State]
		if g.State == Quiet && !g.Idle() {
			word = "claimed"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// expect looks again only while a card is slow, as any is on a loaded computer.
func (w world) expect(look func() Survey, want string) (s Survey) {
	w.t.Helper()
	w.Until("the cards to answer", func() bool {
		s = look()
		return states(s) == want || !strings.Contains(fmt.Sprint(s.GPUs), "to answer")
	})
	if got := states(s); got != want {
		w.t.Fatalf("got %q, want %q\n%+v", got, want, s)
	}
	return s
}

func (w world) eventually(look func() Survey, want string) (s Survey) {
	w.t.Helper()
	w.Until(want, func() bool { s = look(); return states(s) == want })
	return s
}

func (w world) changed(m *Machine) {
	w.t.Helper()
	w.Until("Changed", func() bool {
		select {
		case <-m.Changed():
			return true
		default:
			return false
		}
	})
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}
