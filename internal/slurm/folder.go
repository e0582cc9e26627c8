package slurm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/dispatch"
	"gpuqueue/internal/nfs"
	"gpuqueue/internal/text"
)

// A folder holds the files of one job, and is named after its token.
type folder string

const (
	scriptFile = "script"     // the task's bash
	batchFile  = "job"        // what sbatch is given; squeue shows its path, and so the token
	idFile     = "id"         // sbatch's output; made before sbatch starts, and locked while it runs
	errorFile  = "sbatch.err" // sbatch's complaints
	markFile   = "mark"       // "1 job ID TIME GPUS NONCE" or "1 fence PHASE REASON"
	stopFile   = "stop"       // the user has asked to end the job
	resultFile = "result"     // "1 HOW CODE TIME"
	saidFile   = "slurm.out"  // what Slurm and the batch script say; the task writes to its log

	version = "1" // also in job.bash
)

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// A mark says who has won the right to decide whether the task runs. It is a
// symbolic link, which is made exclusively and with its content, on NFS too.
type mark struct {
	// The job's:
	id    string
	began time.Time
	gpus  []int

	// The backend's:
	fence *verdict
}

// isTheJobs reports whether the job has taken the mark, which may be nil.
func (m *mark) isTheJobs() bool { return m != nil && m.fence == nil }

// A verdict is how a job that will never begin has ended.
type verdict struct {
	phase  dispatch.Phase
	reason string
}

var phaseWords = map[dispatch.Phase]string{
	dispatch.JobUnbegun: "unbegun", dispatch.JobCancelled: "cancelled", dispatch.JobFailed: "failed",
}

// fence tries to take the mark, so that the job cannot. The verdict is kept in
// it: a runner that dies before recording it leaves the same one to the next.
func (f folder) fence(v verdict) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	err := os.Symlink(version+" fence "+phaseWords[v.phase]+" "+text.Clip(text.Line(v.reason), 240), f.path(markFile))
	if errors.Is(err, fs.ErrExist) {
		f.refresh()
		return nil
	}
	return errors.Join(err, syncDir(string(f)))
}

// readMark returns nil if nobody has taken the mark.
func (f folder) readMark() (*mark, error) {
	line, err := os.Readlink(f.path(markFile))
	words, err := f.fields(markFile, line, err, 4)
	if words == nil {
		return nil, err
	}
	if words[1] == "fence" {
		for phase, word := range phaseWords {
			if word == words[2] {
				return &mark{fence: &verdict{phase, words[3]}}, nil
			}
		}
	}
	var began int64
	var gpus string
	if _, err := fmt.Sscan(words[3], &began, &gpus); err != nil || words[1] != "job" {
		return nil, f.damaged(markFile)
	}
	m := &mark{id: words[2], began: time.Unix(began, 0)}
	for word := range strings.SplitSeq(gpus, ",") {
		if n, err := strconv.Atoi(word); err == nil {
			m.gpus = append(m.gpus, n)
		}
	}
	return m, nil
}

// A result is what the batch script saw.
type result struct {
	how   string // exit, signal (Slurm was ending the job), timeout or setup
	code  int
	ended time.Time
}

// readResult returns nil if there is none yet.
func (f folder) readResult() (*result, error) {
	line, err := os.ReadFile(f.path(resultFile))
	if len(line) == 0 && err == nil {
		return nil, nil // the node went down before its disk had the content
	}
	words, err := f.fields(resultFile, strings.TrimSpace(string(line)), err, 4)
	if words == nil {
		return nil, err
	}
	code, err1 := strconv.Atoi(words[2])
	ended, err2 := strconv.ParseInt(words[3], 10, 64)
	if err1 != nil || err2 != nil {
		return nil, f.damaged(resultFile)
	}
	return &result{words[1], code, time.Unix(ended, 0)}, nil
}

// fields cuts the outcome of reading a versioned file into n words; nil if it is absent.
func (f folder) fields(name, line string, err error, n int) ([]string, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	words := strings.SplitN(line, " ", n)
	switch {
	case words[0] != version && isNumber(words[0]):
		return nil, fmt.Errorf("%s has format %s, from a newer gpuqueue; upgrade", f.path(name), words[0])
	case words[0] != version || len(words) < n:
		return nil, f.damaged(name)
	}
	return words, nil
}

func (f folder) damaged(name string) error {
	return fmt.Errorf("%s is damaged; delete it if the job has ended", f.path(name))
}

// readID returns the id that sbatch printed, if any. A site's wrapper may print other lines.
func (f folder) readID() (id string) {
	out, _ := os.ReadFile(f.path(idFile))
	for line := range strings.Lines(string(out)) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "Submitted batch job ")
		if word, _, _ := strings.Cut(line, ";"); isNumber(word) {
			id = word
		}
	}
	return id
}

// inFlight reports whether an earlier runner's sbatch is still at work.
func (f folder) inFlight() bool {
	file, err := os.Open(f.path(idFile))
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	return err == nil && time.Since(info.ModTime()) < callTimeout &&
		errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// lacks reports whether a file is certainly absent.
func (f folder) lacks(name string) bool {
	_, err := os.Lstat(f.path(name))
	return errors.Is(err, fs.ErrNotExist)
}

// refresh makes an NFS client ask the server again about files that it found missing.
func (f folder) refresh() { _, _ = os.ReadDir(string(f)) }

// remove deletes the script first: a job that arrives late and finds the mark free must find nothing to run.
func (f folder) remove() error {
	if err := os.Remove(f.path(scriptFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(string(f))
}

func (f folder) write(name, content string) error {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Sync(), file.Close())
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, unix.EINVAL) { // not every file system can
		return err
	}
	return nil
}

// cacheDelay is how long a file that a node wrote in dir may stay unseen here.
func cacheDelay(dir string) time.Duration {
	if nfs.IsLocal(dir) {
		return 0
	}
	return 90 * time.Second // NFS caches a directory for 60 s by default
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
