package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
)

// A user is someone at a machine, with one task file. It is a value, so that a variant is a changed copy.
type user struct {
	*testgpu.Machine
	t       *testing.T
	program []string // what starts gpuqueue
	dir     string   // the working directory
	file    string   // "" for the default
	env     []string
	uid     int // 0 for the test's own
}

// newUser makes a machine, and lets the test run beside others.
func newUser(t *testing.T, gpus int) user {
	t.Helper()
	t.Parallel()
	return newSerialUser(t, gpus)
}

func newSerialUser(t *testing.T, gpus int) user {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	m := testgpu.New(t, gpus)
	return user{Machine: m, t: t, program: []string{path}, dir: m.Home, env: []string{"GPUQUEUE_INTERVAL=100ms"}}
}

func (u user) with(env ...string) user {
	u.env = slices.Concat(u.env, env)
	return u
}

func (u user) onFile(name string) user {
	u.file = u.path(name)
	return u
}

// under starts gpuqueue through another program.
func (u user) under(argv ...string) user {
	u.program = slices.Concat(argv, u.program)
	return u
}

// colleague is another account on the same machine.
func (u user) colleague(uid int) user {
	cmd := u.Command("true")
	u.As(uid, cmd)
	u.uid, u.dir, u.file = uid, cmd.Dir, ""
	return u
}

func (u user) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u user) equal(what string, got, want any) {
	u.t.Helper()
	if !reflect.DeepEqual(got, want) {
		u.t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func (u user) contains(text string, parts ...string) {
	u.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			u.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func (u user) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.dir, name)
}

func (u user) queue() string {
	if u.file == "" {
		return u.path("task_queue.txt")
	}
	return u.file
}

func (u user) state(name string) string {
	dir, file := filepath.Split(u.queue())
	return filepath.Join(dir, "."+file+".gpuqueue", name)
}

// read returns "" for a file that is not there.
func (u user) read(name string) string {
	data, _ := os.ReadFile(u.path(name))
	return string(data)
}

func (u user) write(name, content string) {
	u.t.Helper()
	u.must(os.WriteFile(u.path(name), []byte(content), 0o644))
}

// add appends lines as `echo >>` does.
func (u user) add(lines ...string) {
	u.t.Helper()
	f, err := os.OpenFile(u.queue(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	u.must(err)
	if u.uid != 0 {
		u.must(f.Chown(u.uid, u.uid))
	}
	_, err = f.WriteString(strings.Join(lines, "\n") + "\n")
	u.must(err)
	u.must(f.Close())
}

// left is the task file without the runner's own comment.
func (u user) left() string {
	text := u.read(u.queue())
	if strings.HasPrefix(text, "# gpuqueue") {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

func (u user) untilLeft(want string) {
	u.t.Helper()
	u.Until(fmt.Sprintf("the file to hold %q", want), func() bool { return u.read(u.queue()) != "" && u.left() == want })
}

// ran checks that these runs of gpuwork took place and no others.
func (u user) ran(names ...string) {
	u.t.Helper()
	u.equal("runs", u.Names(), slices.Sorted(slices.Values(names)))
}

// works returns names, and a line for each that runs gpuwork with the arguments.
func works(prefix string, n int, args string) (names, lines []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
		lines = append(lines, fmt.Sprintf("gpuwork %s%d %s", prefix, i, args))
	}
	return names, lines
}

// A process is a gpuqueue that a test has started.
type process struct {
	u      user
	cmd    *exec.Cmd
	stdout transcript
	stderr transcript
	ended  chan struct{}
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func (u user) prepare(args ...string) *process {
	if u.file != "" {
		at := len(args)
		if at > 0 && args[0] == "add" {
			at = 1 // what follows the command is the task's
		}
		args = slices.Insert(slices.Clone(args), at, "--file", u.file)
	}
	p := &process{u: u, cmd: u.Command(u.program[0], slices.Concat(u.program[1:], args)...), ended: make(chan struct{})}
	if u.uid != 0 {
		u.As(u.uid, p.cmd)
	}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = u.dir, append(p.cmd.Env, u.env...), &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.u.t.Helper()
	p.u.must(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // see exit
		close(p.ended)
	}()
	return p
}

// start starts a runner, the end of whose log is shown if the test fails.
func (u user) start(args ...string) *process {
	u.t.Helper()
	return u.prepare(args...).start().watched()
}

func (p *process) watched() *process {
	p.u.t.Cleanup(func() {
		p.kill()
		if p.u.t.Failed() {
			said := p.stderr.String()
			p.u.t.Logf("gpuqueue %q said:\n%s", p.cmd.Args[1:], said[max(0, len(said)-3000):])
		}
	})
	return p
}

func (p *process) over() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

const killed = 128 + int(syscall.SIGKILL)

// exit waits for the end, and returns the status as a shell would.
func (p *process) exit() int {
	p.u.t.Helper()
	p.u.Until(fmt.Sprintf("gpuqueue %q to end", p.cmd.Args[1:]), p.over)
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// exits waits for the end, checks the status, and returns the messages.
func (p *process) exits(want int) string {
	p.u.t.Helper()
	if got := p.exit(); got != want {
		p.u.t.Fatalf("gpuqueue %q exited %d, want %d:\n%s", p.cmd.Args[1:], got, want, &p.stderr)
	}
	return p.stderr.String()
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

func (p *process) says(part string) *process {
	p.u.t.Helper()
	p.u.Until(fmt.Sprintf("the runner to say %q", part), func() bool { return p.over() || strings.Contains(p.stderr.String(), part) })
	p.u.contains(p.stderr.String(), part)
	return p
}

// drain runs the queue to its end, and returns the runner's log.
func (u user) drain(status int, args ...string) string {
	u.t.Helper()
	return u.start(append(args, "--exit-when-empty")...).exits(status)
}

// do runs a command that must succeed, and returns its data.
func (u user) do(args ...string) string {
	u.t.Helper()
	p := u.prepare(args...).start()
	p.exits(0)
	return p.stdout.String()
}

// A task is what these tests use of `status --json`.
type task struct {
	ID       int
	Command  string
	State    string
	Reason   string
	Code     string `json:"reason_code"`
	GPUs     []int
	ExitCode *int `json:"exit_code"`
	Attempts int
	Log      string
}

// outcome is the state and any exit code, as in "failed 7".
func (t task) outcome() string {
	if t.ExitCode == nil {
		return t.State
	}
	return fmt.Sprint(t.State, " ", *t.ExitCode)
}

func (u user) tasks() []task {
	u.t.Helper()
	var status struct{ Tasks []task }
	u.must(json.Unmarshal([]byte(u.do("status", "--all", "--json")), &status))
	return status.Tasks
}

// outcomes checks every task's outcome, in id order.
func (u user) outcomes(want ...string) []task {
	u.t.Helper()
	tasks := u.tasks()
	if !slices.EqualFunc(tasks, want, func(t task, outcome string) bool { return t.outcome() == outcome }) {
		u.t.Fatalf("want %q, got:\n%s", want, u.do("status", "--all"))
	}
	return tasks
}

// await waits until a task has an outcome, and a reason that contains some text.
func (u user) await(id int, outcome, reason string) task {
	u.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		for _, t := range u.tasks() {
			if t.ID == id && t.outcome() == outcome && strings.Contains(t.Reason, reason) {
				return t
			}
		}
	}
	u.t.Fatalf("task %d never became %s (%q):\n%s", id, outcome, reason, u.do("status", "--all"))
	return task{}
}

// alive reports whether a process of this machine runs. A zombie does not.
func (u user) alive(pid int) bool { return slices.Contains(u.PIDs(), pid) }
