package logreader

import (
	"time"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/text"
)

// A Glance is how a running task is going. The zero value is for one whose logs do not answer.
type Glance struct {
	LastLine string
	Progress reading.Progress // its Left is as of the last write
	Written  time.Time        // when a log last changed; zero if unknown
}

// catchUp is how much further each glance reads from the start of a long log. What came early tells whether a bar covers the run.
const catchUp = 512 << 10

// GlanceAt looks at running tasks, in a time that does not depend on their logs' sizes. It gives up on a disk that hangs.
func GlanceAt(stateDir string, tasks []Task) []Glance {
	glances := make([]Glance, len(tasks))
	inParallel(len(tasks), func(i int) {
		glances[i], _ = aside.Do(tasks[i].Files.Log, func() (Glance, error) { return glanceAt(stateDir, tasks[i]), nil })
	})
	return glances
}

func glanceAt(stateDir string, t Task) Glance {
	cache := cache{stateDir: stateDir, task: t.ID}
	summary, _ := readLogs(t, func(p part) (*reading.Reader, error) { // one that cannot be read says nothing
		b, err := cache.readOn(p, catchUp)
		if err != nil {
			return nil, err
		}
		if b.To < p.attempt {
			b = &bookmark{To: p.attempt}
		}
		return &b.Reader, readEnd(&b.Reader, p, b.To)
	})
	return Glance{LastLine: summary.LastLine, Progress: summary.Progress, Written: Measure(t.Files).Written}
}

// Silent says for how long a task that started at some time has printed nothing, if that is known.
func (g Glance) Silent(started, now time.Time) (_ time.Duration, known bool) {
	return max(min(now.Sub(g.Written), now.Sub(started)), 0), !g.Written.IsZero()
}

// A Size is how much an attempt has printed, and when it last did.
type Size struct {
	Bytes   int64     // in the largest of its logs, but for a file that its command names
	Log     string    // which that is
	Written time.Time // zero if none of its logs is a file
}

// Measure takes the size of the attempt under way. It takes as long as the logs' disk does.
func Measure(files ledger.Files) (size Size) {
	for _, output := range files.Outputs() {
		info, err := text.StatLog(output.Path)
		if err != nil {
			continue
		}
		if p := partOf(*output.Part, info); p.to-p.from >= size.Bytes && output.Path != files.Redirect {
			size.Bytes = p.to - p.from
			size.Log = output.Path
		}
		if info.ModTime().After(size.Written) {
			size.Written = info.ModTime()
		}
	}
	return size
}
