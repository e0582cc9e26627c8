// Package aside keeps a file system that hangs from holding up its caller.
//
// A call into a hung mount cannot be called off. So the work is done on another
// goroutine, and the caller waits for it only a short while. The place where it
// got stuck is not asked again until it has answered, which bounds the waiting
// and the number of stuck threads.
//
// One hung mount may hold the directories of a thousand tasks. So while any
// place is silent, work first finds its way to its own place, one name at a
// time. If it gets stuck on that way, the whole mount counts as silent. If it
// gets stuck later, only its place does: a single file can hang too.
package aside

import (
	"errors"
	"path/filepath"
	"sync"
	"time"
)

// ErrSilent means that a place has not answered. The work may still be done later.
var ErrSilent = errors.New("does not answer")

// patience is how long a caller waits.
const patience = time.Second

// A spot is where work can be stuck.
type spot struct {
	name  string
	mount bool
}

// A silentError is ErrSilent with its spot.
type silentError struct{ spot }

func (s silentError) Error() string { return s.name + " " + ErrSilent.Error() }
func (s silentError) Unwrap() error { return ErrSilent }

// Passed returns a function that reports, without waiting, whether the place
// that err tells of has answered since. It returns nil if err is not ErrSilent.
func Passed(err error) func() bool {
	s, ok := errors.AsType[silentError](err)
	if !ok {
		return nil
	}
	return func() bool { return new(operation).moveTo(s.spot) == nil }
}

var (
	mu    sync.Mutex
	stuck = map[*operation]bool{} // those that are under way, and whose caller has stopped waiting
)

// An operation is one piece of work, with the spot that it is at now.
type operation struct {
	at   spot // guarded by mu
	done chan struct{}
}

// moveTo notes where the operation goes next, unless another is stuck there.
func (op *operation) moveTo(next spot) error {
	mu.Lock()
	defer mu.Unlock()
	for other := range stuck {
		if other != op && other.at == next {
			return silentError{next}
		}
	}
	op.at = next
	return nil
}

// giveUp marks the operation as stuck and says where, unless it has ended.
func (op *operation) giveUp() error {
	mu.Lock()
	defer mu.Unlock()
	select {
	case <-op.done:
		return nil
	default:
		stuck[op] = true
		return silentError{op.at}
	}
}

func (op *operation) end() {
	mu.Lock()
	defer mu.Unlock()
	delete(stuck, op)
	close(op.done)
}

func anyStuck() bool {
	mu.Lock()
	defer mu.Unlock()
	return len(stuck) > 0
}

// Do returns what work returns, or ErrSilent. place is the absolute path that
// work touches, or else any name for what it asks. work may outlast the call,
// so it must share nothing that the caller changes.
func Do[T any](place string, work func() (T, error)) (T, error) {
	return new(Question[T]).Ask(place, work)
}

// Run is Do for work that has no result.
func Run(place string, work func()) error {
	_, err := Do(place, func() (struct{}, error) {
		work()
		return struct{}{}, nil
	})
	return err
}

// A Question is asked until it is answered. Unlike Do, it keeps an answer that
// came late, so that a place which is always slow is not shut out for ever.
type Question[T any] struct {
	open *answer[T]
}

type answer[T any] struct {
	operation
	place string
	value T // these two may be read once the operation is done
	err   error
}

// Ask is Do, except that after ErrSilent the next call for the same place only looks for the answer to the first.
func (q *Question[T]) Ask(place string, work func() (T, error)) (T, error) {
	var none T
	if q.open == nil || q.open.place != place {
		a := &answer[T]{operation: operation{done: make(chan struct{})}, place: place}
		if err := a.moveTo(spot{name: place}); err != nil {
			return none, err
		}
		q.open = a
		go a.fetch(work)

		timer := time.NewTimer(patience)
		defer timer.Stop()
		select {
		case <-a.done:
		case <-timer.C:
		}
	}

	a := q.open
	if err := a.giveUp(); err != nil {
		return none, err
	}
	q.open = nil
	return a.value, a.err
}

func (a *answer[T]) fetch(work func() (T, error)) {
	defer a.end()
	if anyStuck() && filepath.IsAbs(a.place) {
		a.err = a.approach(a.place)
		if a.err == nil {
			a.err = a.moveTo(spot{name: a.place})
		}
	}
	if a.err == nil {
		a.value, a.err = work()
	}
}
