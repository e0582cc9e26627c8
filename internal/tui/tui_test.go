package tui

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
)

// A source records what it is asked to do. An action lasts as long as the file named by hold.
type source struct {
	busy      sync.Mutex
	calls     []string
	log, hold string
}

func (s *source) enter() func() {
	if !s.busy.TryLock() {
		panic("calls overlap")
	}
	return s.busy.Unlock
}

func (s *source) Status() (dispatch.Status, error) {
	defer s.enter()()
	status := tasks(1, 2, 1)
	status.Tasks[0].Log = s.log
	return status, nil
}

func (s *source) GPUs() ([]gpustate.GPU, error) {
	defer s.enter()()
	return cards(2), nil
}

func (s *source) record(verb string, what any) error {
	defer s.enter()()
	s.calls = append(s.calls, fmt.Sprint(verb, " ", what))
	for _, err := os.Stat(s.hold); err == nil; _, err = os.Stat(s.hold) {
		time.Sleep(5 * time.Millisecond)
	}
	if s.hold != "" && verb == "retry" {
		return errors.New("disk-full")
	}
	return nil
}

func (s *source) Cancel(id int64) error        { return s.record("cancel", id) }
func (s *source) Retry(id int64) error         { return s.record("retry", id) }
func (s *source) BumpNow(id int64) error       { return s.record("now", id) }
func (s *source) Requeue(id int64) error       { return s.record("requeue", id) }
func (s *source) Hold(id int64, on bool) error { return s.record(fmt.Sprint("hold ", on), id) }
func (s *source) Bump(id int64) error          { return s.record("bump", id) }
func (s *source) Pause(on bool) error          { return s.record("pause", on) }

func TestMain(m *testing.M) {
	if dir := os.Getenv("TUI_TEST_DIR"); dir != "" {
		src := &source{log: filepath.Join(dir, "log"), hold: filepath.Join(dir, "hold")}
		err := Run(src)
		fmt.Printf("calls: %v, error: %v;\n", src.calls, err)
		return
	}
	os.Exit(m.Run())
}

// top runs the screen on a terminal that answers no query. await returns all output so far.
func top(t *testing.T, dir string, env ...string) (send func(string), await func(string) string) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(env, "TUI_TEST_DIR="+dir, "TERM=xterm-256color")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 80, Rows: 24})
	if err != nil {
		t.Fatal(err)
	}
	watchdog := time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		watchdog.Stop()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		terminal.Close()
	})
	var output string
	send = func(keys string) { fmt.Fprint(terminal, keys) }
	return send, func(want string) string {
		t.Helper()
		for chunk := make([]byte, 4096); !strings.Contains(output, want); {
			n, err := terminal.Read(chunk)
			output += string(chunk[:n])
			if err != nil {
				t.Fatalf("no %q in %q", want, output)
			}
		}
		return output
	}
}

func TestKeysWorkWhileACallHangsAndNoneIsLostByQuitting(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"log": "\x1b]0;title\x07epoch-one\n", "hold": ""} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	send, await := top(t, dir)
	await("epoch-one")
	send("c")
	await("y/n")
	send("y\tbGrq")
	if output := await("\x1b[?1049l"); strings.Contains(output, "]0;title") { // it has left the alternate screen
		t.Error("the log's escape code reached the terminal")
	}
	if err := os.Remove(filepath.Join(dir, "hold")); err != nil {
		t.Fatal(err)
	}
	await("calls: [cancel 1 bump 2 retry 4], error: disk-full;")
}

func TestNoColor(t *testing.T) {
	colour := regexp.MustCompile(`\x1b\[(\d*;)*[34][0-8](;\d*)*m`)
	for value, want := range map[string]bool{"": true, "1": false, "yes": false} {
		send, await := top(t, t.TempDir(), "NO_COLOR="+value)
		await("A100")
		send("\x03")
		if output := await("error: <nil>;"); colour.MatchString(output) != want {
			t.Errorf("NO_COLOR=%s: %q", value, output)
		}
	}
}

func TestAPipeIsRefused(t *testing.T) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{"TUI_TEST_DIR=" + t.TempDir()}
	if out, err := cmd.Output(); err != nil || !strings.Contains(string(out), "top needs a terminal") {
		t.Errorf("%s, %v", out, err)
	}
}
