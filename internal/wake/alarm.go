package wake

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// An Alarm rings at a time on the wall clock, and whenever that clock is set.
//
// Go's timers count only the time for which the machine is awake, and know nothing of the
// wall clock, so after a suspend they ring late. The kernel's timerfd does not. Where there is
// none to be had the alarm is silent, so the caller sets an ordinary timer as well.
type Alarm struct {
	C chan struct{}

	timer *os.File // nil until the alarm is first set
	at    time.Time
	rung  atomic.Bool // since it was last set
}

// NewAlarm returns an alarm that is not set.
func NewAlarm() *Alarm { return &Alarm{C: make(chan struct{}, 1)} }

// Set replaces the alarm's time. Zero means never.
func (a *Alarm) Set(at time.Time) {
	rung := a.rung.Swap(false)
	if at.Equal(a.at) && !rung || a.timer == nil && !a.open() {
		return
	}
	a.at = at

	var spec unix.ItimerSpec
	if !at.IsZero() {
		spec.Value = unix.NsecToTimespec(at.UnixNano())
	}
	raw, _ := a.timer.SyscallConn() // it fails only for a nil file
	_ = raw.Control(func(fd uintptr) {
		if unix.TimerfdSettime(int(fd), unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, &spec, nil) != nil {
			_ = unix.TimerfdSettime(int(fd), unix.TFD_TIMER_ABSTIME, &spec, nil) // a sandbox may lack the second flag
		}
	})
}

func (a *Alarm) open() bool {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return false
	}
	a.timer = os.NewFile(uintptr(fd), "alarm")
	go a.listen()
	return true
}

// listen passes each ring on, until Close. ECANCELED says that the clock was set.
func (a *Alarm) listen() {
	for {
		if _, err := a.timer.Read(make([]byte, 8)); err != nil && !errors.Is(err, unix.ECANCELED) {
			return
		}
		a.rung.Store(true)
		Up(a.C)
	}
}

// Close ends the alarm.
func (a *Alarm) Close() {
	if a.timer != nil {
		a.timer.Close()
	}
}
