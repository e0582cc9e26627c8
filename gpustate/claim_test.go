package gpustate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/dev/testgpu"
)

func refused(t *testing.T, m *Machine, r Request, gpus ...int) {
	t.Helper()
	if _, err := m.Claim(on(r, gpus...)); !errors.Is(err, ErrConflict) {
		t.Fatalf("got %v, want a conflict", err)
	}
}

func TestClaimIsAllOrNothing(t *testing.T) {
	w := newWorld(t, 2)
	a, b := w.open(), w.open()
	until := time.Now().Add(time.Hour)
	h := w.claim(a, Request{Task: 7, Until: until}, 1)
	refused(t, b, Request{}, 0, 1)
	if c := w.expect(b.Glance, "idle claimed").GPUs[1].Claims[0]; !c.Mine || c.Task != 7 || c.Queue != "q" || !c.Until.Equal(until) {
		t.Errorf("%+v", c)
	}
	h.Release()
	w.claim(b, Request{}, 0, 1)
}

func TestSharing(t *testing.T) {
	w := newWorld(t, 4)
	w.SetGPU(3, func(g *testgpu.GPU) { g.ComputeMode = 3 })
	m := w.open()
	sized, counted := Request{Shared: true, VRAM: 30 << 30}, Request{Shared: true, PerGPU: 2}
	for gpu, r := range []Request{sized, counted} {
		w.claim(m, r, gpu)
		refused(t, m, Request{VRAM: 1}, gpu)
		w.claim(m, r, gpu)
		refused(t, m, r, gpu)
	}
	w.claim(m, Request{}, 2)
	refused(t, m, sized, 2)
	w.claim(m, sized, 3)
	refused(t, m, sized, 3)
}

func TestCap(t *testing.T) {
	w := newWorld(t, 4)
	w.Occupy(0, testgpu.Work{})
	w.Occupy(0, testgpu.Work{})
	m := w.open()
	r := Request{MaxPerUser: 2, Shared: true, VRAM: 1}
	w.claim(m, r, 1)
	refused(t, w.open(), r, 2)
	w.Occupy(3, testgpu.Work{})
	m.Survey()
	w.claim(m, r, 1) // over the cap already, but it adds no GPU
}

func TestClaimLastsAsLongAsItsHolder(t *testing.T) {
	w := newWorld(t, 1)
	m := w.open(func(c *Config) { c.LockFiles = w.Home + "/lock{n}" })
	h := w.claim(m, Request{}, 0)
	path, task := h.Files[0].Name(), w.Command("sleep", "600")
	task.ExtraFiles = h.Files
	check(t, task.Start())
	for _, f := range h.Files {
		f.Close()
	}
	other := w.open()
	other.Wait(&Waiter{Need: 1})
	w.expect(other.Glance, "claimed")
	check(t, task.Process.Kill())
	w.changed(other)
	w.eventually(other.Glance, "idle")
	for _, left := range []string{path, w.Home + "/lock1"} {
		if _, err := os.Stat(left); err == nil {
			t.Errorf("%s was left behind", left)
		}
	}
	wantError(t, task.Wait(), "killed")
}

func TestJunkDoesNoHarm(t *testing.T) {
	w := newWorld(t, 2)
	victim, name := w.Home+"/victim", w.Locks+"/"+testgpu.UUID(0)+"."
	check(t, os.WriteFile(victim, []byte(`{"v":1}`), 0o600))
	for _, suffix := range []string{claimSuffix, placeSuffix, stampSuffix} {
		check(t, os.Symlink(victim, name+"link"+suffix))
		check(t, unix.Mkfifo(name+"fifo"+suffix, 0o666))
		check(t, os.Mkdir(name+"dir"+suffix, 0o777))
		check(t, os.WriteFile(name+"big"+suffix, bytes.Repeat([]byte("["), 1<<20), 0o666))
	}
	check(t, os.Symlink(victim, fmt.Sprint(name, os.Geteuid(), stampSuffix)))
	lock := func(path, content string, kind int16) {
		check(t, os.WriteFile(path, []byte(content), 0o644))
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		check(t, err)
		t.Cleanup(func() { f.Close() })
		check(t, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind}))
	}
	lock(name+"read"+claimSuffix, `{"v":1}`, unix.F_RDLCK)
	lock(w.Locks+"/"+testgpu.UUID(1)+".newer"+claimSuffix, `{"v":2,"shared":true,"vram":1}`, unix.F_WRLCK)
	m := w.open()
	w.expect(m.Survey, "idle claimed")
	w.claim(m, Request{}, 0)
	refused(t, m, Request{Shared: true, VRAM: 1}, 1)
	if data, _ := os.ReadFile(victim); string(data) != `{"v":1}` {
		t.Errorf("a link was followed: %q", data)
	}
}

func TestLockDirIsMadeForEveryone(t *testing.T) {
	w := newWorld(t, 1)
	m := w.open()
	defer unix.Umask(unix.Umask(0o077))
	check(t, os.Remove(w.Locks))
	h := w.claim(m, Request{}, 0)
	for path, want := range map[string]fs.FileMode{w.Locks: fs.ModeDir | fs.ModeSticky | 0o777, h.Files[0].Name(): 0o644} {
		if info, err := os.Stat(path); err != nil || info.Mode() != want {
			t.Errorf("%s: %v, %v; want %v", path, info, err, want)
		}
	}
	check(t, os.RemoveAll(w.Locks))
	check(t, os.WriteFile(w.Locks, nil, 0o600))
	if w.expect(m.Glance, "unavailable").Problem == "" {
		t.Error("no problem is reported")
	}
}

func TestPlacesInLine(t *testing.T) {
	w := newWorld(t, 2)
	a, b := w.open(), w.open()
	w.claim(a, Request{}, 0)
	a.Wait(&Waiter{Need: 2, UUIDs: []string{testgpu.UUID(0), testgpu.UUID(1)}})
	mine := &Waiter{Foreground: true, Need: 1, Since: epoch}
	a.Wait(mine)
	b.Wait(&Waiter{Need: 3})
	if all := b.Glance().Waiters; len(all) != 1 || !all[0].Mine || !all[0].Foreground || all[0].Holds != 1 ||
		all[0].Need != 1 || !all[0].Since.Equal(epoch) || all[0].UUIDs != nil {
		t.Fatalf("%+v", all)
	}
	past := time.Now().Add(-lapseAfter)
	check(t, os.Chtimes(a.line.file.Name(), past, past))
	if all := b.Glance().Waiters; all != nil {
		t.Fatalf("a place did not lapse: %+v", all)
	}
	check(t, os.Remove(a.line.file.Name()))
	w.changed(b)
	w.Until("the place to be put back", func() bool { a.Wait(mine); return len(b.Glance().Waiters) == 1 })
	a.Wait(nil)
	if all := b.Glance().Waiters; all != nil {
		t.Fatalf("after leaving: %+v", all)
	}
}

func TestLockFiles(t *testing.T) {
	w := newWorld(t, 3)
	marked := func() string {
		paths, _ := filepath.Glob(w.Home + "/*")
		for i := range paths {
			paths[i] = filepath.Base(paths[i])
		}
		return fmt.Sprint(paths)
	}
	check(t, os.WriteFile(w.Home+"/lock1", nil, 0o644))
	check(t, os.WriteFile(w.Home+"/lock3", []byte(markerPrefix+"/before/a/reboot.claim\n"), 0o644))
	m := w.open(func(c *Config) { c.LockFiles = w.Home + "/lock{n}" })
	w.expect(m.Survey, "reserved idle idle")
	refused(t, m, Request{}, 1, 0)
	r := Request{Shared: true, PerGPU: 2}
	first, second := w.claim(m, r, 1), w.claim(m, r, 1)
	first.Release()
	w.expect(m.Glance, "reserved claimed idle")
	if got := marked(); got != "[lock1 lock2]" {
		t.Errorf("while the second sharer runs: %s", got)
	}
	second.Release()
	m.Close()
	if got := marked(); got != "[lock1]" {
		t.Errorf("afterwards: %s", got)
	}
}

const racedGPUs, racedCap, racedWins = 3, 2, 100

// race claims and releases pretend GPUs. While it holds one, it keeps two
// directories in seats: one for the GPU, and one that counts toward its user's cap.
func race(lockDir, seats string) {
	m, err := Open(Config{LockDir: lockDir, Simulate: racedGPUs})
	if err != nil {
		log.Fatal(err)
	}
	gpus := m.Survey().GPUs
	for wins := 0; wins < racedWins; {
		uuid := gpus[rand.N(len(gpus))].UUID
		h, err := m.Claim(Request{UUIDs: []string{uuid}, MaxPerUser: racedCap})
		if errors.Is(err, ErrConflict) {
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		// One listing may miss a seat that moves, so seats are counted under a lock.
		turn, _ := os.Open(seats)
		err = errors.Join(unix.Flock(int(turn.Fd()), unix.LOCK_EX), os.Mkdir(seats+"/"+uuid, 0o700))
		mine := fmt.Sprintf("%s/%d-", seats, os.Geteuid())
		if taken, _ := filepath.Glob(mine + "*"); err != nil || len(taken) >= racedCap {
			log.Fatalf("won %s beside %q: %v", uuid, taken, err)
		}
		err = os.Mkdir(mine+uuid, 0o700)
		turn.Close()
		time.Sleep(200 * time.Microsecond)
		if err := errors.Join(err, os.Remove(mine+uuid), os.Remove(seats+"/"+uuid)); err != nil {
			log.Fatal(err)
		}
		h.Release()
		wins++
	}
}

func TestRaceOfProcesses(t *testing.T) {
	w := newWorld(t, 0)
	program, err := os.ReadFile("/proc/self/exe")
	check(t, err)
	check(t, os.WriteFile(w.Home+"/racer", program, 0o700))
	check(t, os.Chmod(w.Home+"/racer", 0o755))
	var racers []*exec.Cmd
	for i := range 6 {
		cmd := w.Command(w.Home+"/racer", w.Locks, w.Dir)
		cmd.Env, cmd.Stderr = append(cmd.Env, "GPUSTATE_CHILD=racer"), &bytes.Buffer{}
		if i >= 4 && os.Geteuid() == 0 {
			w.As(colleague, cmd)
		}
		check(t, cmd.Start())
		racers = append(racers, cmd)
	}
	for _, cmd := range racers {
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v: %s", err, cmd.Stderr)
		}
	}
}

func BenchmarkClaim(b *testing.B) {
	w := newWorld(b, 8)
	m := w.open()
	w.claim(m, Request{}, 0, 1, 2, 3, 4, 5, 6)
	for b.Loop() {
		h, err := m.Claim(on(Request{}, 7))
		check(b, err)
		h.Release()
	}
}
