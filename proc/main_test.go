package proc

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const patience = 20 * time.Second

// The test binary is also the supervisor and, by $ROLE, a runner or a foreground command.
func TestMain(m *testing.M) {
	Main(usingPerFile)
	switch os.Getenv("ROLE") {
	case "runner":
		actAsRunner()
	case "foreground":
		actInForeground()
	}
	os.Exit(m.Run())
}

// usingPerFile stands in for the driver: $BENCH/gpu lists the ids on the GPU, and $BENCH/looks counts the calls.
func usingPerFile(pids []int) (using, known bool) {
	data, err := os.ReadFile(os.Getenv("BENCH") + "/gpu")
	looks, _ := os.ReadFile(os.Getenv("BENCH") + "/looks")
	_ = os.WriteFile(os.Getenv("BENCH")+"/looks", append(looks, '.'), 0o600)
	on, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return slices.Contains(pids, on), err == nil
}

// actAsRunner starts its argument as task "t" when its input ends or has a line, and stays.
func actAsRunner() {
	dir := os.Getenv("BENCH")
	p := must(NewPool(dir+"/results", true, os.Environ()))
	_, _ = os.Stdin.Read(make([]byte, 1))
	for _, token := range strings.Fields(os.Getenv("TOKENS")) {
		p.Start(Spec{Token: token, Script: os.Args[1], Dir: dir, Env: os.Environ(), Log: dir + "/log", Grace: patience})
	}
	time.Sleep(patience)
	os.Exit(1)
}

func actInForeground() {
	limit, _ := time.ParseDuration(os.Getenv("LIMIT"))
	claims := []*os.File{postClaim(os.Getenv("BENCH") + "/claim")}
	status, err := Run(os.Args[1:], Spec{Limit: limit, Grace: 100 * time.Millisecond, Claims: claims})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(err error) { must(0, err) }

func postClaim(path string) *os.File {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	f := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600))
	check(lock(f, unix.F_OFD_SETLK, unix.F_WRLCK))
	must(f.WriteString("GPU-1\n"))
	check(f.Chmod(0o644))
	return f
}

// A bench is a scratch directory with a Pool. The processes that it starts carry its name, and end with the test.
type bench struct {
	testing.TB
	*Pool
	dir  string
	env  []string
	seen []Status
}

func newBench(t testing.TB, env ...string) *bench {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	b := &bench{TB: t, dir: t.TempDir()}
	b.env = append([]string{"BENCH=" + b.dir, "PATH=" + os.Getenv("PATH")}, env...)
	t.Cleanup(func() {
		b.Close()
		b.until("the test's processes to end", func() bool {
			left := b.processes()
			for _, p := range left {
				p.signal(unix.SIGKILL)
			}
			return len(left) == 0
		})
	})
	b.reopen(true)
	return b
}

func (b *bench) processes() []process {
	return slices.DeleteFunc(allProcesses(), func(p process) bool {
		env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
		return !bytes.Contains(env, []byte("BENCH="+b.dir+"\x00"))
	})
}

func (b *bench) reopen(warm bool) {
	if b.Pool != nil {
		b.Close()
	}
	b.Pool, b.seen = must(NewPool(b.file("results"), warm, b.env)), nil
}

func (b *bench) file(name string) string { return filepath.Join(b.dir, name) }
func (b *bench) write(name, text string) { check(os.WriteFile(b.file(name), []byte(text), 0o700)) }

func (b *bench) read(name string) string {
	data, _ := os.ReadFile(b.file(name))
	return string(data)
}

func (b *bench) exists(name string) bool {
	_, err := os.Lstat(b.file(name))
	return err == nil
}

func (b *bench) spec(token, script string) Spec {
	return Spec{Token: token, Script: script, Dir: b.dir, Env: b.env, Log: b.file("log"), Grace: 200 * time.Millisecond}
}

// reserveClaim reserves "t" with locks/claim and a marker. The link, which
// outlives the claim's name, shows whether the lock has really ended.
func (b *bench) reserveClaim() {
	claim := postClaim(b.file("locks/claim"))
	check(os.Link(claim.Name(), b.file("link")))
	b.write("marker", "ours")
	check(b.Reserve("t", []*os.File{claim}, []string{b.file("marker")}))
}

func (b *bench) isLocked(name string) bool {
	f, err := os.Open(b.file(name))
	if err != nil {
		return false
	}
	defer f.Close()
	return must(locked(f))
}

func (b *bench) claimed() bool {
	return b.isLocked("locks/claim") && b.exists("marker")
}

func (b *bench) released() bool {
	return !b.exists("locks/claim") && !b.exists("marker") && !b.isLocked("link")
}

func (b *bench) until(what string, condition func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("waited in vain for %s; log: %q", what, b.read("log"))
		}
	}
}

func (b *bench) expect(ok bool, format string, args ...any) {
	b.Helper()
	if !ok {
		b.Fatalf(format, args...)
	}
}

// reaches waits, by Changed alone, for a phase, and fails if the attempt ends in another.
func (b *bench) reaches(token string, phase Phase) Status {
	b.Helper()
	for timeout := time.After(patience); ; {
		for i, s := range b.seen {
			if s.Token == token && (s.Phase == phase || s.Phase.final()) {
				b.expect(s.Phase == phase, "%s is %s (%s), want %s; log: %q", token, s.Phase, s.Reason, phase, b.read("log"))
				b.seen = slices.Delete(b.seen, i, i+1)
				return s
			}
		}
		select {
		case <-b.Changed():
			b.seen = append(b.seen, b.Poll()...)
		case <-timeout:
			b.Fatalf("%s never became %s: %v; log: %q", token, phase, b.seen, b.read("log"))
		}
	}
}

func (b *bench) exits(token string, code int) Status {
	b.Helper()
	s := b.reaches(token, Exited)
	b.expect(*s.ExitCode == code, "exit code %d, want %d; log: %q", *s.ExitCode, code, b.read("log"))
	return s
}

// adopted is what a command without a runner would see.
func (b *bench) adopted(token string) Status {
	b.Helper()
	p := must(NewPool(b.file("results"), false, b.env))
	defer p.Close()
	p.Adopt(token)
	news := p.Poll()
	b.expect(len(news) > 0, "the first Poll after Adopt is empty")
	return news[0]
}

// process waits for a task to write a process id to a file.
func (b *bench) process(name string) identity {
	b.Helper()
	b.until(name, func() bool { return strings.HasSuffix(b.read(name), "\n") })
	p, _ := readProcess(must(strconv.Atoi(strings.TrimSpace(b.read(name)))))
	return p.identity
}

func (id identity) alive() bool { return id.signal() }

func (b *bench) kill(id identity) {
	b.expect(id.signal(unix.SIGKILL), "process %d had already ended", id.PID)
	b.until("the kill", func() bool { return !id.alive() })
}

func (b *bench) command(role string, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = b.dir, slices.Concat(b.env, []string{"ROLE=" + role, "TOKENS=t"})
	return cmd
}

var self = must(os.Executable())

const (
	// gate holds a script until the test creates the file "go".
	gate = "until [ -e go ]; do sleep 0.02; done; "
	// stubborn starts a process in a new session, whose parent is gone and which ignores TERM.
	stubborn = `(setsid bash -c 'trap "" TERM; echo $$ >stubborn; exec sleep 60' &); until [ -s stubborn ]; do sleep 0.01; done; `
)
