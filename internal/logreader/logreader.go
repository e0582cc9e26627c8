// Package logreader reads tasks' logs with package reading, at a cost in step with what is new in them.
//
// How far each log has been read, and what was found up to there, is kept in the state directory.
// That is only a cache: one that is missing, damaged, of another version or of another log is passed
// over. It is replaced by a rename, so commands need no lock, and only the queue's owner writes it.
package logreader

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/text"
)

// A Task says whose output to read.
type Task struct {
	ID      int64
	Files   ledger.Files // whole, as the ledger has them
	Running bool         // so its last line may be half written
}

// errMixed is for a log of which nobody can tell which line is whose.
var errMixed = errors.New("is not read, since the lines of several tasks in it cannot be told apart; put {id} in its name")

// Read returns what a task's logs say of its last attempt. A log that is gone, or is no file, says nothing.
// Read takes as long as the logs' disk does, so it is not for the runner's loop.
func Read(stateDir string, t Task) (reading.Summary, error) {
	cache := cache{stateDir: stateDir, task: t.ID}
	return readLogs(t, func(p part) (*reading.Reader, error) {
		b, err := cache.readOn(p, p.to)
		return &b.Reader, err
	})
}

// ReadAll is Read for many tasks, on all cores. A log that cannot be read has an empty summary, and a part in the error.
func ReadAll(stateDir string, tasks []Task) ([]reading.Summary, error) {
	summaries := make([]reading.Summary, len(tasks))
	errs := make([]error, len(tasks))
	tasks = markUnparted(tasks)
	inParallel(len(tasks), func(i int) { summaries[i], errs[i] = Read(stateDir, tasks[i]) })

	// Tasks that share a log share its error.
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	errs = slices.CompactFunc(errs, func(a, b error) bool { return a.Error() == b.Error() })
	return summaries, errors.Join(errs...)
}

// markUnparted marks the logs that tasks have shared under the first release, which noted no parts.
func markUnparted(tasks []Task) []Task {
	writers := map[string]int{}
	for _, t := range tasks {
		writers[t.Files.Log]++
	}
	tasks = slices.Clone(tasks)
	for i, t := range tasks {
		if writers[t.Files.Log] > 1 && t.Files.LogPart == (ledger.Part{}) && !t.Running {
			tasks[i].Files.LogPart.Mixed = true
		}
	}
	return tasks
}

// inParallel calls work with each number below n.
func inParallel(n int, work func(i int)) {
	next := make(chan int)
	var workers sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := range next {
				work(i)
			}
		})
	}
	for i := range n {
		next <- i
	}
	close(next)
	workers.Wait()
}

// endWindow is how much counts as the end of a log. The other ranks of a job may print 100 KB after one has failed.
const endWindow = 256 << 10

// ReadEnd is Read for only the end of a task's logs, so it is quick whatever their size. It uses no cache.
// Metrics that were last printed earlier are missing, and curves are only their ends.
func ReadEnd(t Task) (reading.Summary, error) {
	return readLogs(t, func(p part) (*reading.Reader, error) {
		r := new(reading.Reader)
		return r, readEnd(r, p, p.attempt)
	})
}

// Cause returns the line that explains why a task's last attempt failed, or "". It gives up on a disk that hangs.
func Cause(files ledger.Files) string {
	summary, _ := aside.Do(files.Log, func() (reading.Summary, error) { return ReadEnd(Task{Files: files}) })
	return summary.Cause
}

// readEnd has a reader that has got as far as from read the rest of a part or, if that is long, its end.
func readEnd(r *reading.Reader, p part, from int64) error {
	if p.to-from > endWindow {
		r.Skip()
		from = p.to - endWindow
	}
	_, err := io.Copy(r, io.NewSectionReader(p.file, from, p.to-from))
	return err
}

// A part is the bytes of an open log that belong to a task.
type part struct {
	file     *os.File
	info     os.FileInfo
	stream   int // its place among the task's logs
	from, to int64
	attempt  int64 // where the last attempt begins
}

// readLogs sums up a task's logs.
func readLogs(t Task, read func(part) (*reading.Reader, error)) (all reading.Summary, err error) {
	// A log may hold anything. If that trips a rule, it must not end the runner, and again after each restart.
	defer func() {
		if fault := recover(); fault != nil {
			all = reading.Summary{}
			err = fmt.Errorf("%s could not be read, which is a bug in gpuqueue: %v", t.Files.Log, fault)
		}
	}()

	for stream, output := range t.Files.Outputs() {
		file, _, err := text.OpenLog(output.Path)
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, text.ErrNoFile) {
			continue
		}
		if err != nil {
			return reading.Summary{}, err
		}
		defer file.Close()
		if output.Mixed {
			return reading.Summary{}, fmt.Errorf("%s %w", output.Path, errMixed)
		}
		info, err := file.Stat()
		if err != nil {
			return reading.Summary{}, err
		}

		p := partOf(*output.Part, info)
		p.info = info
		p.file = file
		p.stream = stream
		if t.Files.OwnLog && output.Path == t.Files.Log {
			p.from = 0 // the curves of a task that has resumed go on from its earlier attempts
		}
		r, err := read(p)
		if err != nil {
			return reading.Summary{}, err
		}
		all = merge(all, r.Summary(t.Running))
	}
	return all, nil
}

// partOf finds a stored part in a log as it is now.
func partOf(stored ledger.Part, log os.FileInfo) part {
	size := log.Size()
	untouched := log.ModTime().UnixNano() == stored.Modified
	switch {
	case stored.Overwrites && untouched != stored.Closed:
		return part{} // the attempt has yet to write it, or another has since
	case stored.Closed && size < stored.To:
		return part{} // what is there now is another's
	case stored.Closed:
		size = stored.To
	}
	if size < stored.From {
		return part{to: size} // the task has emptied its log
	}
	return part{from: stored.From, attempt: stored.From, to: size}
}

// merge joins the summaries of two logs. Bars and tracebacks are more likely in the second.
func merge(out, errs reading.Summary) reading.Summary {
	printed := out.Metrics
	for _, m := range errs.Metrics {
		isNew := !slices.ContainsFunc(printed, func(other reading.Metric) bool { return other.Name == m.Name })
		if isNew && len(out.Metrics) < reading.MostMetrics {
			out.Metrics = append(out.Metrics, m)
		}
	}
	if errs.Progress.Known && !out.Progress.WholeRun {
		out.Progress = errs.Progress
	}
	out.LastLine = cmp.Or(out.LastLine, errs.LastLine)
	out.Cause = cmp.Or(errs.Cause, out.Cause)
	return out
}
