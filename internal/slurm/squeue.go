package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/text"
)

// callTimeout bounds a Slurm command. They give up by themselves sooner, unless they hang.
const callTimeout = time.Minute

// A row is one of the user's jobs, as squeue shows it.
type row struct {
	id, state, reason string
	gpus              int
	batch             string // the path of its batch script
}

func (r *row) finished() bool {
	return r.state == "COMPLETED" || r.state == "FAILED" || r.state == "REVOKED" || slurmEndings[r.state] != ""
}

// token returns the token of a job of gpuqueue's, whichever queue it came from; else "".
func (r *row) token() string {
	if filepath.Base(r.batch) != batchFile {
		return ""
	}
	return filepath.Base(filepath.Dir(r.batch))
}

// Paths and reasons may hold any printable character, so control characters part them.
const (
	fieldEnd = "\x1f"
	rowEnd   = "\x1e"
)

var columns = []string{"JobID", "State", "Reason", "NumNodes", "NumTasks",
	"tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task", "tres-per-socket", "Command"}

// squeue lists all of the user's jobs that the controller remembers.
func (c *cluster) squeue(ctx context.Context) ([]*row, error) {
	out, err := c.call(ctx, "squeue", "--noheader", "--all", "--array", "--states=all",
		fmt.Sprintf("--user=%d", os.Getuid()), "--Format="+strings.Join(columns, ":"+fieldEnd+",")+":"+rowEnd)
	if err != nil {
		return nil, err
	}
	return parseRows(out)
}

// parseRows fails on anything strange: a job that is missing from a listing is taken to have ended.
func parseRows(out string) ([]*row, error) {
	var rows []*row
	for line := range strings.SplitSeq(out, rowEnd) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		f := strings.Split(line, fieldEnd)
		if len(f) != len(columns) {
			return nil, fmt.Errorf("squeue: cannot read %q", text.Clip(line, 80))
		}
		nodes := leadingCount(f[3])
		tasks := leadingCount(f[4])
		// tres-alloc has the true count, but only where the site accounts for GPUs.
		count := sbatch.CountGPUs
		gpus := max(count(f[5]), count(f[6]), count(f[7])*nodes, count(f[8])*tasks, count(f[9])*nodes)
		id := f[0][strings.LastIndexByte(f[0], '\n')+1:]
		rows = append(rows, &row{id: id, state: f[1], reason: f[2], gpus: gpus, batch: f[10]})
	}
	return rows, nil
}

// leadingCount reads "2" or the range "2-4"; anything else counts as 1.
func leadingCount(s string) int {
	least, _, _ := strings.Cut(s, "-")
	n, err := strconv.ParseInt(least, 10, 32)
	if err != nil {
		return 1
	}
	return max(int(n), 1)
}

// call runs one of Slurm's commands and returns its output.
func (c *cluster) call(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, c.programs[name], args...)
	cmd.Env = c.Environ
	cmd.Dir = "/"
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	switch {
	case err == nil:
		return string(out), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s did not answer in time", name)
	case stderr.Len() > 0:
		return "", errors.New(complaint(name, stderr.String()))
	}
	return "", fmt.Errorf("%s: %w", name, err)
}

// complaint makes one line of a command's error output.
func complaint(name, stderr string) string {
	var lines []string
	for line := range strings.Lines(stderr) {
		line = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(line), name+": "), "error: ")
		if line != "" {
			lines = append(lines, line)
		}
	}
	return name + ": " + strings.Join(lines, "; ")
}

// findProgram looks for a command on the PATH of environ.
func findProgram(name string, environ []string) (string, error) {
	for _, dir := range filepath.SplitList(getenv(environ, "PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("--backend slurm needs %s, which is not on PATH; run gpuqueue on a login node, or load the site's Slurm module", name)
}
