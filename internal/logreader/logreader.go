// Package logreader reads tasks' logs with package reading, at a cost in step with what is new in them.
//
// How far each log has been read, and what was found up to there, is kept in the state directory.
// That is only a cache: one that is missing, damaged, of another version or of another log is passed
// over. It is replaced by a rename, so commands need no lock, and only the queue's owner writes it.
package logreader

import (
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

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

// Read returns what a task's logs say of its last attempt. A log that is gone, or is no file, says nothing.
// Read takes as long as the logs' disk does, so it is not for the runner's loop.
func Read(stateDir string, t Task) (reading.Summary, error) {
	cache := openCache(stateDir, t.ID)
	return readStreams(t, cache.readOn)
}

// ReadAll is Read for many tasks, on all cores. A log that cannot be read has an empty summary, and a part in the error.
func ReadAll(stateDir string, tasks []Task) ([]reading.Summary, error) {
	summaries := make([]reading.Summary, len(tasks))
	errs := make([]error, len(tasks))
	next := make(chan int)

	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := range next {
				summaries[i], errs[i] = Read(stateDir, tasks[i])
			}
		})
	}
	for i := range tasks {
		next <- i
	}
	close(next)
	workers.Wait()
	return summaries, errors.Join(errs...)
}

// endWindow is how much of a log ReadEnd reads.
const endWindow = 256 << 10

// ReadEnd is Read for only the end of a task's logs, so it is quick whatever their size. It uses no cache.
// Metrics that were last printed earlier are missing, and curves are only their ends.
func ReadEnd(t Task) (reading.Summary, error) {
	return readStreams(t, func(p part) (*reading.Reader, error) {
		r := new(reading.Reader)
		from := max(p.from, p.to-endWindow)
		_, err := io.Copy(r, io.NewSectionReader(p.file, from, p.to-from))
		return r, err
	})
}

// A part is the bytes of an open log that belong to a task.
type part struct {
	file     *os.File
	stream   int // its place among the task's logs
	from, to int64
}

// readStreams sums up a task's log and its error log.
func readStreams(t Task, read func(part) (*reading.Reader, error)) (all reading.Summary, err error) {
	for stream, path := range slices.Compact([]string{t.Files.Log, t.Files.ErrLog}) {
		if path == "" {
			continue
		}
		file, size, err := text.OpenLog(path)
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, text.ErrNoFile) {
			continue
		}
		if err != nil {
			return reading.Summary{}, err
		}
		r, err := read(part{file: file, stream: stream, to: size})
		file.Close()
		if err != nil {
			return reading.Summary{}, err
		}
		all = merge(all, r.Summary(t.Running))
	}
	return all, nil
}

// merge joins the summaries of standard output and standard error. Bars and tracebacks go to the second.
func merge(out, errs reading.Summary) reading.Summary {
	for _, m := range errs.Metrics {
		printed := slices.ContainsFunc(out.Metrics, func(other reading.Metric) bool { return other.Name == m.Name })
		if !printed && len(out.Metrics) < reading.MostMetrics {
			out.Metrics = append(out.Metrics, m)
		}
	}
	if errs.Progress.Known && (errs.Progress.WholeRun || !out.Progress.WholeRun) {
		out.Progress = errs.Progress
	}
	out.LastLine = cmp.Or(out.LastLine, errs.LastLine)
	out.Cause = cmp.Or(errs.Cause, out.Cause)
	return out
}
