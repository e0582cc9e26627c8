package notify

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gpuqueue/dispatch"
)

func failure(id int64, command, log string) Event {
	code := 3
	return Event{Kind: "failed", File: "/home/u/tasks.txt", Task: &dispatch.TaskStatus{
		ID: &id, Name: "sweep", Command: command, State: dispatch.Failed, ExitCode: &code, GPUs: []int{1, 2}, Attempts: 1, Log: log,
	}}
}

func writeLog(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "1.log")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// lines collects text from any goroutine.
type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) add(s string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, s)
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.all, "\n")
}

func open(t *testing.T, c Config) (*Notifier, *lines) {
	t.Helper()
	warnings := new(lines)
	c.Warn = warnings.add
	n, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n, warnings
}

// serve answers on loopback, and takes the requests meant for services with a fixed host too.
func serve(t *testing.T, status int, reply string) (host string, bodies chan string) {
	t.Helper()
	bodies = make(chan string, 100)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		w.WriteHeader(status)
		fmt.Fprint(w, reply)
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	usual := http.DefaultTransport
	http.DefaultTransport = &http.Transport{
		DialTLSContext: func(context.Context, string, string) (net.Conn, error) {
			return tls.Dial("tcp", secure.Listener.Addr().String(), secure.Client().Transport.(*http.Transport).TLSClientConfig)
		},
	}
	t.Cleanup(func() {
		http.DefaultTransport = usual
		plain.Close()
		secure.Close()
	})
	return plain.Listener.Addr().String(), bodies
}

func wantAll(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

func wantNone(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			t.Errorf("%q in:\n%s", part, got)
		}
	}
}

func TestASweepOfFailuresIsOneMessageThatEachServiceTakes(t *testing.T) {
	log := writeLog(t, "\x1b[31m@everyone <!channel> ``` [a](b)\n"+strings.Repeat("损", 3000)+"\nCUDA out of memory\n")
	for _, c := range []struct {
		url, reply, field string
		size              int
	}{
		{"pushplus://s3cret", `{"code":200}`, "content", 20000},
		{"pushplus://s3cret@HOST?disabletls=yes", `{"code":200}`, "content", 20000},
		{"ntfy://HOST/s3cret?scheme=http", `{"id":"a"}`, "", 4096},
		{"generic+http://HOST/s3cret", "", "", 4096},
		{"discord://s3cret@123456789", "", "content", 2000},
		{"telegram://12345:s3cret@telegram?chats=1&parsemode=HTML", `{"ok":true,"result":{}}`, "text", 4096},
		{"wecom://693axxx6-7aoc-4bc4-97a0-0ec2sifa5aaa", `{"errcode":0}`, "text", 2048},
		{"slack://hook:T00000000-B00000000-XXXXXXXXXXXXXXXXXXXXXXXX@webhook", "ok", "attachments", 40000},
	} {
		t.Run(c.url[:strings.Index(c.url, ":")], func(t *testing.T) {
			host, bodies := serve(t, http.StatusOK, c.reply)
			n, warnings := open(t, Config{URLs: []string{strings.Replace(c.url, "HOST", host, 1)}})
			for id := range int64(500) {
				n.Send(failure(id+1, "python train.py", log))
			}
			n.Send(Event{Kind: "start", Task: &dispatch.TaskStatus{}})
			n.Send(Event{Kind: "empty", Message: "500 failed"})
			n.Close()
			if len(bodies) != 1 || warnings.String() != "" {
				t.Fatalf("%d requests; warnings: %s", len(bodies), warnings)
			}
			body := <-bodies
			if c.field != "" {
				var fields map[string]any
				if err := json.Unmarshal([]byte(body), &fields); err != nil {
					t.Fatal(err)
				}
				if fields["parse_mode"] != nil || strings.HasPrefix(c.url, "pushplus") && (fields["template"] != "txt" || fields["token"] != "s3cret") {
					t.Errorf("wrong fields in %s", body)
				}
				body = fmt.Sprint(fields[c.field])
			}
			if len(body) > c.size {
				t.Errorf("%d bytes, over %d", len(body), c.size)
			}
			wantAll(t, body, "the queue is empty: 500 failed", "task 1 (sweep) failed with exit status 3 on GPU 1,2", "python train.py", "CUDA out of memory", "more; see gpuqueue status --all --file ")
			wantNone(t, body, "@everyone", "<!channel>", "](", "\x1b", "started")
		})
	}
}

func TestAMessageGoesWithoutClose(t *testing.T) {
	host, bodies := serve(t, http.StatusOK, "")
	n, _ := open(t, Config{URLs: []string{"generic+http://" + host}, On: []string{"start,paused"}})
	n.Send(Event{Kind: "paused", Message: "5 tasks failed in a row"})
	wantAll(t, <-bodies, "the queue is paused: 5 tasks failed in a row")
}

func TestWarningsHoldNoSecret(t *testing.T) {
	gone := httptest.NewServer(http.NotFoundHandler())
	gone.Close()
	for _, c := range []struct {
		url         string
		status      int
		reply, want string
	}{
		{"generic+" + gone.URL + "/hooks/S3cret?key=S3cret%2Btoo", 200, "", "connection refused"},
		{"generic+http://u:S3cret@HOST/", 403, "", "403"},
		{"ntfy://HOST/S3cret?scheme=http", 429, `{"code":42901,"error":"limit reached for s3cret"}`, "limit reached"},
		{"telegram://12345:S3cret@telegram?chats=1", 401, `{"ok":false,"description":"Unauthorized S3cret"}`, "not sent"},
		{"pushplus://S3cret", 200, `{"code":500,"msg":"later, S3cret"}`, "code 500"},
		{"pushplus://S3cret", 200, `{"code":903,"msg":"S3cret"}`, "token is wrong"},
		{"pushplus://S3cret", 200, `{"code":905}`, "real-name"},
		{"pushplus://S3cret", 200, `{"code":900}`, "the account is stopped"},
		{"pushplus://S3cret", 502, `<html>`, "502"},
	} {
		t.Run(c.want, func(t *testing.T) {
			host, _ := serve(t, c.status, c.reply)
			n, warnings := open(t, Config{URLs: []string{strings.Replace(c.url, "HOST", host, 1)}})
			n.Send(Event{Kind: "empty"})
			n.Close()
			wantAll(t, warnings.String(), c.want)
			wantNone(t, strings.ToLower(warnings.String()), "s3cret")
		})
	}
}

func TestBadSettingsAreRefusedWithoutTheSecret(t *testing.T) {
	for url, want := range map[string]string{
		"s3cret":                    "does not start with a service",
		"s3cret://x":                "use one of",
		"pushplsu://s3cret":         `did you mean "pushplus"`,
		"https://127.0.0.1/s3cret":  "generic+https://",
		"pushplus://":               "pushplus://TOKEN",
		"pushplus://s3cret?topic=1": "pushplus://TOKEN",
		"discord://s3cret":          "form of discord URLs",
		"slack://s3cret":            "form of slack URLs",
		"generic+http://":           "form of generic URLs",
		"ntfy://s3cret/%zz":         "percent-encode",
	} {
		_, err := New(Config{URLs: []string{url}})
		if err == nil {
			t.Errorf("%s was accepted", url)
			continue
		}
		wantAll(t, err.Error(), "URL 1 of 1", want)
		wantNone(t, err.Error(), "s3cret")
	}
	_, err := New(Config{On: []string{"done,faild"}})
	wantAll(t, fmt.Sprint(err), `did you mean "failed"`)
}

func TestNewContactsNoService(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	n, _ := open(t, Config{URLs: []string{"matrix://u:p@" + server.Listener.Addr().String() + "?disableTLS=yes"}})
	n.Close()
	if requests.Load() != 0 {
		t.Error("it logged in with nothing to send")
	}
}

func BenchmarkSend(b *testing.B) {
	n := &Notifier{on: kinds, destinations: []destination{newOutbox(serviceNamed("ntfy"), nil), newHook(Config{})}}
	e := failure(1, "python train.py --seed 1", "")
	for b.Loop() {
		n.Send(e)
	}
}
