package control

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"
)

// A request by mail is two files in the folder of requests:
//
//  1. The command makes NAME.reply, empty, and keeps it locked. The runner drops
//     a request without that lock: a `cancel` that was killed must not act hours later.
//  2. The command writes the request, and renames it to NAME.request.
//  3. Whoever removes NAME.request has it: the runner to carry it out, or the
//     command to take it back. The server lets only one of them succeed.
//  4. The runner writes into NAME.reply. The command opens that file for each look,
//     which makes an NFS client ask the server; a new name might stay hidden from it.
const (
	mailFolder    = "requests"
	replySuffix   = ".reply"
	draftSuffix   = ".draft"
	requestSuffix = ".request"
)

// How often a runner looks for requests where no event tells of them. One command often sends several.
const (
	mailPeriod      = 250 * time.Millisecond
	eagerMailPeriod = 25 * time.Millisecond
	eagerFor        = 300 * time.Millisecond
)

// A letter is the path of one request's files, without their suffixes.
type letter string

func (l letter) path(suffix string) string { return string(l) + suffix }

func (l letter) remove() {
	for _, suffix := range []string{draftSuffix, requestSuffix, replySuffix} {
		os.Remove(l.path(suffix))
	}
}

func sendByMail(q Queue, card Card, call Call, deadline time.Time) error {
	l := letter(filepath.Join(q.path(mailFolder), rand.Text()))
	defer l.remove()

	lock, err := l.post(call.Request)
	if err != nil {
		return &Unreached{Runner: &card, cause: fmt.Errorf("cannot write to the runner (%s): %w; mend that, or run this command on its host", card, err)}
	}
	defer lock.Close() // before the removal: NFS would keep an open file under another name

	if awaitReply(q, l, card, call.Reply, deadline) {
		return nil
	}
	if os.Remove(l.path(requestSuffix)) == nil {
		return errNotTaken
	}
	if awaitReply(q, l, card, call.Reply, time.Now().Add(replyPatience)) {
		return nil
	}
	return errNoReply
}

// post makes a letter's files, and returns the lock that shows its sender to be alive.
func (l letter) post(request any) (*os.File, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(l.path(replySuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = tryLock(lock, 0) // nobody else knows the file yet
	if err == nil {
		err = os.WriteFile(l.path(draftSuffix), data, 0o600)
	}
	if err == nil {
		err = os.Rename(l.path(draftSuffix), l.path(requestSuffix))
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// awaitReply reports whether a reply came before the deadline, or the end of the runner.
func awaitReply(q Queue, l letter, card Card, reply Reply, deadline time.Time) bool {
	began := time.Now()
	nextCheck := began.Add(2 * mailPeriod)
	for over := false; ; pauseAfter(began) {
		if time.Now().After(nextCheck) {
			nextCheck = time.Now().Add(2 * mailPeriod)
			now, up := q.Runner()
			over = !up || now != card
			// A client may keep a listing that was made in the same tick of the server's clock as the request.
			_ = unix.Utimes(q.path(mailFolder), nil)
		}
		// The reply is read after the runner's end is seen, since it may have answered last thing.
		data, err := os.ReadFile(l.path(replySuffix))
		if bytes.HasSuffix(data, []byte("\n")) && json.Unmarshal(data, reply) == nil {
			return true
		}
		if over || isGone(err) || time.Now().After(deadline) {
			return false
		}
	}
}

// serveMail answers letters until the server is closed.
func (s *Server) serveMail() {
	folder := s.queue.path(mailFolder)
	// A local disk may be exported to other hosts, whose writes raise events here.
	var watcher *fsnotify.Watcher
	var events <-chan fsnotify.Event
	var overflows <-chan error
	if !s.queue.Network {
		watcher, _ = fsnotify.NewWatcher() // without one, the folder is polled
	}
	if watcher != nil {
		defer watcher.Close()
		events, overflows = watcher.Events, watcher.Errors
	}

	var answered time.Time
	for {
		watched := watcher != nil && watcher.Add(folder) == nil // again each time: the folder may be a new one
		if s.answerLetters(folder) {
			answered = time.Now()
		}

		var poll <-chan time.Time
		switch {
		case watched:
		case time.Since(answered) < eagerFor:
			poll = time.After(eagerMailPeriod)
		default:
			poll = time.After(mailPeriod)
		}
		select {
		case <-s.closed:
			return
		case <-poll:
		case <-events:
		case <-overflows:
		}
	}
}

// answerLetters answers the letters in the folder, and reports whether there were any.
func (s *Server) answerLetters(folder string) (answered bool) {
	entries, _ := os.ReadDir(folder) // the next command makes it again
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if name, ok := strings.CutSuffix(path, requestSuffix); ok && s.handler.Ready() {
			s.answerLetter(letter(name))
			answered = true
		}
		if name, ok := strings.CutSuffix(path, replySuffix); ok && isOld(entry) && !letter(name).hasSender() {
			letter(name).remove() // its command was killed
		}
	}
	return answered
}

// isOld spares a file whose sender has yet to lock it, however the hosts' clocks differ.
func isOld(entry os.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && time.Since(info.ModTime()) > time.Hour
}

func (l letter) hasSender() bool {
	file, err := os.Open(l.path(replySuffix))
	if err != nil {
		return false
	}
	defer file.Close()
	return isLocked(file, 0)
}

func (s *Server) answerLetter(l letter) {
	if !l.hasSender() {
		l.remove()
		return
	}
	request, err := os.ReadFile(l.path(requestSuffix))
	if err != nil {
		return
	}
	if os.Remove(l.path(requestSuffix)) != nil {
		return // its sender has taken it back
	}
	s.reply(request, func(reply Reply) {
		if l.writeReply(reply) != nil {
			l.remove() // which ends the sender's wait, and needs no room
		}
	})
}

func (l letter) writeReply(reply Reply) error {
	file, err := os.OpenFile(l.path(replySuffix), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(encode(file, reply), file.Close())
}
