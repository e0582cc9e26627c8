package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"gpuqueue/internal/terms"
	"gpuqueue/internal/wake"
)

// pollEvery is how often a record is read where no event would tell of a change.
const pollEvery = 100 * time.Millisecond

// A Pool starts, follows and stops the attempts whose records are in one
// directory. Its methods are safe for concurrent use, and none waits for a task.
type Pool struct {
	folder  folder
	warm    bool
	environ []string
	changed chan struct{}

	mu       sync.Mutex
	attempts map[string]*attempt // those that have not ended
	news     []Status
	idle     []*link // the most recently used last
	tidying  *time.Timer
	closed   bool
}

// An attempt is the Pool's side of a Spec. The Pool shares its record and
// claims, so that it can turn to another supervisor if one dies before it begins.
type attempt struct {
	spec   Spec
	record *os.File // nil once it is followed through its record alone
	hold   hold
	last   Status
	handed bool // a supervisor or a task may be using the claims
	tries  int
	leeway time.Duration // how long its last confirmation lasted
	nudge  *time.Timer   // runs until a supervisor has begun it

	expecting *link // the supervisor that has its order and waits for Start, or nil

	remote   bool // it runs on another host
	stopping bool // it is remote, and Stop has been called
}

// NewPool returns a Pool over dir, whose supervisors get environ. A warm Pool
// creates dir and keeps a supervisor ready. One that is not suits a short
// command: it starts nothing ahead, and looks at adopted attempts ten times a second.
func NewPool(dir string, warm bool, environ []string) (*Pool, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if warm {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	p := &Pool{folder: folderAt(dir), warm: warm, environ: environ, changed: make(chan struct{}, 1), attempts: map[string]*attempt{}}
	if warm {
		p.tidying = time.AfterFunc(surplusAge, p.tidy)
		p.tidy()
	}
	return p, nil
}

func validToken(token string) bool {
	return token != "" && token[0] != '.' && !strings.ContainsAny(token, "/\x00")
}

// Reserve creates an attempt's record, so that a full disk shows before the
// caller commits to the start. On success the Pool owns the claims and the
// markers. Start or Forget must follow.
func (p *Pool) Reserve(token string, claims []*os.File, markers []string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reserve(token, claims, markers)
}

func (p *Pool) reserve(token string, claims []*os.File, markers []string) error {
	if !validToken(token) {
		return fmt.Errorf("the token %q is not a plain file name", token)
	}
	record, err := p.folder.create(token)
	if errors.Is(err, fs.ErrNotExist) && os.Mkdir(p.folder.dir, 0o700) == nil {
		record, err = p.folder.create(token)
	}
	if err != nil {
		return err
	}
	p.attempts[token] = &attempt{spec: Spec{Token: token}, record: record, hold: newHold(claims, markers)}
	return nil
}

// Expect says that Start is likely to follow with the same Spec, so that a supervisor can get ready meanwhile.
// It comes after Reserve, runs nothing of the attempt, and is undone by Forget. It helps only if the Log does not exist yet.
func (p *Pool) Expect(spec Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.attempts[spec.Token]
	isReserved := a != nil && a.record != nil && a.tries == 0 && a.expecting == nil
	// On a file server, renaming the log would cost more than is gained.
	if !isReserved || p.folder.direct || !suitsAhead(spec) {
		return
	}

	l, err := p.idleOrNew()
	if err != nil {
		return // Start tries again, and says why not
	}
	if sendOrder(l.fd, a.completed(spec), a.record, awaitsStart) != nil {
		l.hangUp()
		return
	}
	a.expecting = l
	p.tidyLater()
}

// Start begins an attempt, at most once for each token. What becomes of it, a
// refusal too, comes from Poll. The Spec's Claims and Markers count only if
// Reserve has not been called.
func (p *Pool) Start(spec Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.attempts[spec.Token] == nil {
		if err := p.reserve(spec.Token, spec.Claims, spec.Markers); err != nil {
			new(newHold(spec.Claims, spec.Markers)).release()
			p.publish(Status{Token: spec.Token, Phase: Failed, Reason: err.Error(), Ended: time.Now()})
			return
		}
	}
	a := p.attempts[spec.Token]
	if a.record == nil || a.tries > 0 {
		return
	}
	a.spec = a.completed(spec)
	if err := spec.check(); err != nil {
		p.refuse(a, Status{Phase: Failed, Reason: err.Error()})
		return
	}
	if !p.startExpected(a) {
		p.launch(a)
	}
}

// completed returns a Spec as the attempt's supervisor gets it.
func (a *attempt) completed(spec Spec) Spec {
	spec.Claims = a.hold.claims
	spec.Markers = a.hold.markers
	spec.Env = spec.environment()
	return spec
}

// refuse ends an attempt that no supervisor has begun.
func (p *Pool) refuse(a *attempt, s Status) {
	s.Ended = time.Now()
	_ = writeRecord(a.record, record{Status: s}) // if this fails the record reads as Unbegun, which is true too
	p.report(a, s)
}

// Adopt follows an attempt that another Pool started on this host. The next Poll tells where it stands.
func (p *Pool) Adopt(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !validToken(token) {
		p.publish(Status{Token: token, Phase: Lost, Reason: "it has no record"})
	} else if p.attempts[token] == nil {
		a := &attempt{spec: Spec{Token: token}, handed: true}
		p.attempts[token] = a
		p.follow(a)
	}
}

// follow reports an attempt from its record, now and whenever that may have changed.
func (p *Pool) follow(a *attempt) {
	s := p.folder.inspect(a.spec.Token)
	if s.Phase.final() && s.ExitCode == nil {
		a.handed = false // no process is left to use the claims
	}
	p.report(a, s)

	switch {
	case s.Phase.final():
	// A wait for the lock cannot be cancelled, so the Pool of a short command polls instead.
	case !p.warm || s.Phase == Pending || s.Reason != "":
		p.later(pollEvery, a, p.follow)
	// On NFS that wait backs off for up to half a minute.
	case p.folder.direct:
		p.later(remotePollEvery, a, p.follow)
	default:
		go func() {
			pause := time.Duration(0)
			if p.folder.awaitUnlock(a.spec.Token) != nil {
				pause = pollEvery
			}
			p.later(pause, a, p.follow)
		}()
	}
}

// later takes an attempt up again after a pause, unless it has ended by then.
func (p *Pool) later(pause time.Duration, a *attempt, next func(*attempt)) *time.Timer {
	return time.AfterFunc(pause, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.tracks(a) {
			next(a)
		}
	})
}

func (p *Pool) tracks(a *attempt) bool { return a != nil && p.attempts[a.spec.Token] == a }

// report queues what is new about an attempt, and lets go of one that has ended.
func (p *Pool) report(a *attempt, s Status) {
	if s.Phase == a.last.Phase && s.Reason == a.last.Reason {
		return
	}
	s.Token = a.spec.Token
	a.last = s
	if s.Phase.final() {
		p.abandon(a)
	}
	p.publish(s)
}

// abandon closes the Pool's descriptors of an attempt. It ends the claims too, unless a supervisor or a task may use them.
func (p *Pool) abandon(a *attempt) {
	if a.expecting != nil && !a.expecting.closed {
		a.expecting.hangUp()
	}
	if a.handed {
		a.hold.drop()
	} else {
		a.hold.release()
	}
	if a.record != nil {
		if !a.handed {
			unlock(a.record)
		}
		a.record.Close()
	}
	delete(p.attempts, a.spec.Token)
}

func (p *Pool) publish(s Status) {
	p.news = append(p.news, s)
	wake.Up(p.changed)
}

// Poll returns, in order, what has happened since the last call.
func (p *Pool) Poll() []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	news := p.news
	p.news = nil
	return news
}

// Changed is signalled when Poll has news, and when leftovers have given up their claims.
func (p *Pool) Changed() <-chan struct{} { return p.changed }

// Stop asks for the end of an attempt, whichever Pool started it. It must run on
// this host, or AdoptRemote must have been called for it. The request is
// carried out even if the caller exits at once.
func (p *Pool) Stop(token string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stop(token)
}

// Amend changes the terms of an attempt, from Reserve on, and otherwise as Stop does.
// It is for the gpuqueue command, as its type is.
func (p *Pool) Amend(token string, next terms.Terms) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !validToken(token) {
		return nil
	}
	a := p.attempts[token]
	return amend(p.folder, token, next, a != nil && a.remote)
}

// Forget removes the record of an attempt that has ended, or undoes Reserve. An
// attempt on another host that has not ended keeps its record, for a request to stop may be in it.
func (p *Pool) Forget(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.attempts[token]
	if a != nil {
		p.abandon(a)
	}
	p.news = slices.DeleteFunc(p.news, func(s Status) bool { return s.Token == token })
	if validToken(token) && (a == nil || !a.remote) {
		os.Remove(p.folder.path(token)) // Sweep gets what this misses
	}
}

// Sweep removes the records of attempts that have ended, except those in keep.
func (p *Pool) Sweep(keep map[string]bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	entries, err := os.ReadDir(p.folder.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		token := e.Name()
		isRecord := validToken(token) && e.Type().IsRegular()
		inUse := keep[token] || p.attempts[token] != nil
		if isRecord && !inUse && p.folder.inspect(token).Phase.final() {
			err = errors.Join(err, os.Remove(p.folder.path(token)))
		}
	}
	return err
}

// Close dismisses the idle supervisors and lets go of all attempts. Those that
// have reached a supervisor go on; the others become Unbegun.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, a := range p.attempts {
		p.abandon(a)
	}
	for _, l := range p.idle {
		l.hangUp()
	}
	p.idle = nil
}
