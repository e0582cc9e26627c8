package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

// remotePollEvery is how often the record of an attempt on another host is read.
const remotePollEvery = time.Second

// AdoptRemote follows an attempt that runs on another host, which shares the
// directory. That host's locks and process ids mean nothing here, so the attempt
// is Running until its result is in its record, and Stop only leaves the request there.
func (p *Pool) AdoptRemote(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !validToken(token) || p.attempts[token] != nil {
		return
	}
	a := &attempt{spec: Spec{Token: token}, handed: true, remote: true}
	p.attempts[token] = a
	p.followRemote(a)
}

func (p *Pool) followRemote(a *attempt) {
	r, _ := p.visitRemote(a) // the next visit tries again
	if r.Phase != "" && r.Phase.final() {
		p.report(a, r.Status)
		return
	}
	p.report(a, Status{Phase: Running, Began: r.Began})
	p.later(remotePollEvery, a, p.followRemote)
}

// visitRemote reads a record, and leaves the request to stop if that is due and
// is not there. An older supervisor can overwrite it from its cache.
func (p *Pool) visitRemote(a *attempt) (record, error) {
	f, err := p.folder.open(a.spec.Token, unix.O_RDWR)
	if err != nil {
		return record{}, err
	}
	defer f.Close()

	r, err := readRecord(f)
	stopIsDue := a.stopping && !r.stopped && !r.Phase.final()
	if err != nil || !stopIsDue {
		return r, err
	}
	return r, writeStop(f)
}
