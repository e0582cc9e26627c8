package watchdog

import (
	"sync/atomic"
	"time"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logreader"
)

// A measurement is an attempt's logs at one moment. The zero value is for logs that have not been seen.
type measurement struct {
	logreader.Size
	at      time.Time
	changed time.Time // when they were first seen to be as they are
}

// silent is the time for which the logs are known not to have changed.
func (m measurement) silent() time.Duration { return m.at.Sub(m.changed) }

// then returns the measurement that follows m. Output that goes to no file is never known to be silent.
func (m measurement) then(size logreader.Size, now time.Time) measurement {
	if size.Written.IsZero() || size.Bytes != m.Bytes || !size.Written.Equal(m.Written) {
		return measurement{Size: size, at: now, changed: now}
	}
	m.at = now
	return m
}

// A meter measures one attempt's logs on a goroutine of its own.
type meter struct {
	ticker  *time.Ticker
	period  time.Duration
	stopped chan struct{}
	latest  atomic.Pointer[measurement]
}

// startMeter returns a meter that waits for its period. It signals alarm while the attempt is past a limit other than 0.
func startMeter(files ledger.Files, limit int64, alarm chan<- struct{}) *meter {
	m := &meter{ticker: time.NewTicker(time.Hour), stopped: make(chan struct{})}
	m.latest.Store(new(measurement))
	go func() {
		for {
			select {
			case <-m.stopped:
				return
			case <-m.ticker.C:
			}
			size, _ := aside.Do(files.Log, func() (logreader.Size, error) { return logreader.Measure(files), nil })
			m.latest.Store(new(m.last().then(size, time.Now())))

			if limit > 0 && size.Bytes > limit {
				select {
				case alarm <- struct{}{}:
				default:
				}
			}
		}
	}()
	return m
}

func (m *meter) setPeriod(period time.Duration) {
	if period != m.period {
		m.period = period
		m.ticker.Reset(period)
	}
}

func (m *meter) last() measurement { return *m.latest.Load() }

func (m *meter) stop() {
	m.ticker.Stop()
	close(m.stopped)
}
