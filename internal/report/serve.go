package report

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// logLines is how much of a log's end is served.
const logLines = 200

// A Site serves the page, and the ends of its tasks' logs. It changes nothing.
//
// Other accounts share loopback, so every path begins with a random token. A cookie would not do:
// browsers send it to every port of a host, and so to whatever a colleague serves there.
type Site struct {
	token string
	read  func() (Facts, error)
	paths http.Handler

	mu      sync.Mutex
	latest  edition
	renewAt time.Time
}

// An edition is the page at one moment, with the logs of the tasks that it shows.
type edition struct {
	page []byte
	logs map[string]string // by the task's id
	err  error
}

// NewSite makes a site with a new token. It calls read from one goroutine at a time.
func NewSite(read func() (Facts, error)) *Site {
	s := &Site{token: strings.ToLower(rand.Text()), read: read}
	paths := http.NewServeMux()
	paths.HandleFunc("GET "+s.Path()+"{$}", s.servePage)
	paths.HandleFunc("GET "+s.Path()+"log/{id}", s.serveLog)
	s.paths = paths
	return s
}

// Path is the page's, with the token.
func (s *Site) Path() string { return "/" + s.token + "/" }

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("X-Content-Type-Options", "nosniff")

	token, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1 {
		http.Error(w, "open the whole address that `gpuqueue report --serve` has printed", http.StatusForbidden)
		return
	}
	s.paths.ServeHTTP(w, r)
}

func (s *Site) servePage(w http.ResponseWriter, _ *http.Request) {
	e := s.edition()
	if e.err != nil {
		http.Error(w, e.err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = w.Write(e.page) // a browser that has gone needs no answer
}

func (s *Site) serveLog(w http.ResponseWriter, r *http.Request) {
	log := s.edition().logs[r.PathValue("id")]
	if log == "" {
		http.Error(w, "this page has no such task, or it has not started", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, tailOf(log, logLines)) // as above
}

// edition makes the page anew at most once a second, and for at most a fifth of the time, however many look at it.
func (s *Site) edition() edition {
	s.mu.Lock()
	defer s.mu.Unlock()

	began := time.Now()
	if began.After(s.renewAt) {
		s.latest = newEdition(s.read, began)
		s.renewAt = began.Add(max(time.Second, 5*time.Since(began)))
	}
	return s.latest
}

func newEdition(read func() (Facts, error), now time.Time) edition {
	facts, err := read()
	if err != nil {
		return edition{err: err}
	}
	logs := map[string]string{}
	for _, t := range facts.Status.Tasks {
		if t.Log != "" {
			logs[strconv.FormatInt(*t.ID, 10)] = t.Log
		}
	}

	var page bytes.Buffer
	err = Write(&page, facts, now)
	return edition{page: page.Bytes(), logs: logs, err: err}
}
