package gpustate

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"gpuqueue/internal/wake"
)

// Config says where claims meet and what counts as idle. No field has a default.
type Config struct {
	LockDir string
	Queue   string // an opaque tag for the caller's claims; its tasks carry it in GPUQUEUE_QUEUE

	MaxLoad, MaxMemory float64 // from 0 to 1
	IgnoreProcesses    bool    // judge by the two thresholds alone
	Settle             time.Duration

	Only, Exclude []string // indices or UUID prefixes
	Visible       *string  // an inherited CUDA_VISIBLE_DEVICES; it stands in for an empty Only on real GPUs
	Users         []string // other accounts whose processes count as this user's

	AvoidContainers bool   // leave alone the GPUs of running Docker containers
	LockFiles       string // the path of gpuR's lock files, with {n} for the index plus one
	Simulate        int    // so many pretend GPUs in place of the real ones; give them a private LockDir
}

// A Machine is one user's view of the GPUs. It is safe for concurrent use.
type Machine struct {
	config  Config
	rules   rules
	changed chan struct{}
	hides   func() bool

	mu         sync.Mutex
	closed     bool
	sensor     *sensor
	choice     choice
	dir        *lockDir
	line       line
	containers containers
	history    map[string]history // by UUID, as are the next three
	latest     map[string]GPU
	readAt     map[string]time.Time // when the reading behind latest was asked for
	working    map[string]bool      // where this user had a process at work
	rest       *time.Timer
}

// restAfter is how long the driver's session outlasts its use. Opening one can
// take seconds, but an open one can block a reset or a driver upgrade.
const restAfter = 30 * time.Second

// Open connects to the driver and the lock directory. It waits up to five
// seconds for cards that are slow to answer.
func Open(c Config) (*Machine, error) {
	m := &Machine{config: c, changed: make(chan struct{}, 1), history: map[string]history{}}
	m.hides = sync.OnceValue(func() bool { return c.Simulate > 0 && hasRealGPUs() })
	if c.Simulate < 0 || c.Simulate > maxGPUs {
		return nil, fmt.Errorf("--simulate %d: give a number of GPUs from 1 to %d", c.Simulate, maxGPUs)
	}
	var err error
	m.rules, err = newRules(c)
	if err != nil {
		return nil, err
	}
	if err := checkLockFiles(c.LockFiles); err != nil {
		return nil, err
	}
	var d driver = &nvmlDriver{}
	if c.Simulate > 0 {
		d = simulated(c.Simulate)
		c.Visible = nil
	}
	m.sensor = newSensor(d, m.signal)
	if err := m.connect(c); err != nil {
		m.sensor.disconnect()
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rest = time.AfterFunc(restAfter, m.closeSession)
	return m, nil
}

func (m *Machine) connect(c Config) (err error) {
	if err := m.sensor.first(); err != nil {
		return fmt.Errorf("%w; to try gpuqueue without a GPU, pass --simulate 2", err)
	}
	m.choice, err = newChoice(c, m.sensor.identities())
	if err != nil {
		return err
	}
	m.dir, err = openLockDir(c.LockDir)
	if err != nil {
		return err
	}
	if c.AvoidContainers {
		if _, err := m.containers.read(m.signal, 2*answerWithin); err != nil {
			return fmt.Errorf("--avoid-containers: %w; make `docker ps` work for this user, or drop the flag", err)
		}
	}
	return nil
}

func (m *Machine) closeSession() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.sensor.disconnect() && !m.closed {
		m.rest.Reset(restAfter)
	}
}

// Changed is signalled when another survey may find more: a late reading has
// arrived or, while the caller is in line, another's claim or place has gone.
func (m *Machine) Changed() <-chan struct{} { return m.changed }

func (m *Machine) signal() { wake.Up(m.changed) }

// Driver returns the driver's version, or "simulated".
func (m *Machine) Driver() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sensor.version
}

// HidesRealGPUs reports whether pretend GPUs stand in front of real ones, which
// tasks must then be kept from seeing.
func (m *Machine) HidesRealGPUs() bool { return m.hides() }

var errClosed = fmt.Errorf("the machine: %w", os.ErrClosed)

// Close leaves the line and lets go of the driver. Claims stay with their holders.
func (m *Machine) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.closed = true
	m.rest.Stop()
	m.line.close()
	m.sensor.disconnect()
	if posted, err := m.dir.scan(); err == nil {
		m.dir.sweepStamps(posted)
	}
	for _, g := range m.latest {
		m.dir.sweepMarker(markerPath(m.config.LockFiles, g.Index))
	}
}

var errNoCards = errors.New("the NVIDIA driver sees no GPU; check nvidia-smi")

// Wait posts or renews the caller's place in line, from w's Foreground, Since,
// Need and UUIDs. A place lapses after five seconds without a call. Nil leaves the line.
func (m *Machine) Wait(w *Waiter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w == nil || m.closed {
		m.line.leave()
		return
	}
	m.line.post(w, m.dir, m.signal)
}
