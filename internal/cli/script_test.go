package cli

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"

	"gpuqueue/gpustate"
	"gpuqueue/internal/dev/testgpu"
	"gpuqueue/proc"
)

func TestMain(m *testing.M) {
	proc.Main(gpustate.Using) // a supervisor is this binary under another name
	testscript.Main(m, map[string]func(){"gpuqueue": func() {
		machineConfig = os.Getenv("MACHINE_CONFIG")
		os.Exit(Main())
	}})
}

// TestScripts runs each file in testdata in a home of its own, on a machine with two stand-in GPUs.
// In a task, `hold FILE` lasts until that file exists in the home.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Setup: setUp, RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "until": until, "append": appendLines, "machine": changeMachine,
			"terminal": terminal, "listen": listen, "freeport": freePort, "fetch": fetch,
		},
	})
}

// A world is what a script's commands share.
type world struct {
	*testgpu.Machine
	env     *testscript.Env
	workers map[string]*testgpu.Worker
	screen  *onScreen
}

func worldOf(ts *testscript.TestScript) *world { return ts.Value("world").(*world) }

func setUp(env *testscript.Env) error {
	w := &world{Machine: testgpu.New(env.T().(testing.TB), 2), env: env, workers: map[string]*testgpu.Worker{}}
	env.Values["world"] = w
	env.Defer(w.EndProcesses) // before the home is removed
	env.Vars = append(env.Vars, w.Env()...)
	examples, err := filepath.Abs("../../examples")
	bin := filepath.Join(env.WorkDir, "bin")
	env.Setenv("EXAMPLES", examples)
	env.Setenv("HOME", env.WorkDir)
	env.Setenv("PATH", bin+":"+env.Getenv("PATH"))
	env.Setenv("MACHINE_CONFIG", filepath.Join(env.WorkDir, "etc.yaml"))
	env.Setenv("TERM", "xterm-256color")
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	err = errors.Join(err, os.MkdirAll(bin, 0o755),
		os.WriteFile(filepath.Join(bin, "hold"), []byte("#!/bin/sh\nuntil [ -e \"$HOME/$1\" ]; do sleep 0.05; done\n"), 0o755))
	// An archive keeps no modes, and a runner minds who can write its file.
	return errors.Join(err, filepath.WalkDir(env.WorkDir, func(path string, _ os.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(path, 0o755))
	}))
}

func statusOf(ts *testscript.TestScript, err error) string {
	if failure := (*exec.ExitError)(nil); errors.As(err, &failure) {
		return strconv.Itoa(failure.ExitCode())
	}
	ts.Check(err)
	return "0"
}

// exits STATUS PROGRAM ARGS...
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if got := statusOf(ts, ts.Exec(args[1], args[2:]...)); got != args[0] {
		ts.Fatalf("exit status %s, want %s", got, args[0])
	}
}

// awaitMatch waits until what look returns matches a pattern.
func awaitMatch(ts *testscript.TestScript, pattern string, look func() string) {
	re := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(30 * time.Millisecond) {
		if seen := look(); re.MatchString(seen) {
			return
		} else if time.Now().After(deadline) {
			ts.Fatalf("waited a minute for %q in:\n%s", pattern, seen)
		}
	}
}

// until PATTERN PROGRAM ARGS... runs the program until its stdout matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	awaitMatch(ts, args[0], func() string {
		_ = ts.Exec(args[1], args[2:]...) // it may fail until then
		return ts.ReadFile("stdout")
	})
}

// append FILE LINE... is the shell's >>.
func appendLines(ts *testscript.TestScript, _ bool, args []string) {
	f, err := os.OpenFile(ts.MkAbs(args[0]), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	ts.Check(err)
	_, err = f.WriteString(strings.Join(args[1:], "\n") + "\n")
	ts.Check(errors.Join(err, f.Close()))
}

// machine occupy|vacate|lose GPU, or machine break
func changeMachine(ts *testscript.TestScript, _ bool, args []string) {
	w, last := worldOf(ts), args[len(args)-1]
	gpu, _ := strconv.Atoi(last)
	switch args[0] {
	case "occupy":
		w.workers[last] = w.Occupy(gpu, testgpu.Work{Env: []string{"GPUWORK_UTIL=40"}})
	case "vacate":
		w.workers[last].Stop()
	case "lose":
		w.SetGPU(gpu, func(g *testgpu.GPU) { g.Lost = true })
	case "break":
		w.BreakDriver(true)
	default:
		ts.Fatalf("unknown change %q", args[0])
	}
}

// An onScreen is a program on an 80x24 terminal that answers no query.
type onScreen struct {
	cmd   *exec.Cmd
	tty   *os.File
	ended chan struct{}
	mu    sync.Mutex
	seen  strings.Builder
}

func (s *onScreen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen.Write(p)
}

func (s *onScreen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.ReplaceAll(s.seen.String(), "\r\n", "\n")
}

// terminal start PROGRAM ARGS..., terminal shows PATTERN, terminal type KEYS (with Go's escapes),
// and terminal exits STATUS, after which stdout is all that the terminal got.
func terminal(ts *testscript.TestScript, _ bool, args []string) {
	w := worldOf(ts)
	switch s := w.screen; args[0] {
	case "start":
		s = &onScreen{cmd: exec.Command("env", args[1:]...), ended: make(chan struct{})}
		s.cmd.Env, s.cmd.Dir = w.env.Vars, ts.MkAbs(".")
		var err error
		s.tty, err = pty.StartWithSize(s.cmd, &pty.Winsize{Cols: 80, Rows: 24})
		ts.Check(err)
		ts.Defer(func() { s.tty.Close() })
		go func() {
			_, _ = io.Copy(s, s.tty) // it ends in an error, when the program does
			close(s.ended)
		}()
		w.screen = s
	case "shows":
		awaitMatch(ts, args[1], s.String)
	case "type":
		keys, err := strconv.Unquote(`"` + args[1] + `"`)
		ts.Check(err)
		_, err = s.tty.WriteString(keys)
		ts.Check(err)
	case "exits":
		select {
		case <-s.ended:
		case <-time.After(time.Minute):
			ts.Fatalf("still running:\n%s", s)
		}
		fmt.Fprint(ts.Stdout(), s)
		if got := statusOf(ts, s.cmd.Wait()); got != args[1] {
			ts.Fatalf("exit status %s, want %s", got, args[1])
		}
	default:
		ts.Fatalf("unknown verb %q", args[0])
	}
}

// listen FILE starts a web server at $SERVER that appends each request to the file.
// It answers as PushPlus does, but refuses a path that starts /refuse.
func listen(ts *testscript.TestScript, _ bool, args []string) {
	requests, err := os.OpenFile(ts.MkAbs(args[0]), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	ts.Check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(requests, "%s %s\n%s\n", r.Method, r.URL.Path, body)
		if strings.HasPrefix(r.URL.Path, "/refuse") {
			http.Error(w, "no such hook: "+r.URL.Path, http.StatusNotFound)
		}
		fmt.Fprint(w, `{"code":200,"msg":"ok"}`)
	}))
	ts.Defer(func() { server.Close(); requests.Close() })
	ts.Setenv("SERVER", server.Listener.Addr().String())
}

// freeport sets $PORT.
func freePort(ts *testscript.TestScript, _ bool, _ []string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	defer l.Close()
	ts.Setenv("PORT", strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
}

// fetch URL puts a page on stdout.
func fetch(ts *testscript.TestScript, _ bool, args []string) {
	reply, err := http.Get(args[0])
	ts.Check(err)
	defer reply.Body.Close()
	_, err = io.Copy(ts.Stdout(), reply.Body)
	ts.Check(err)
}
