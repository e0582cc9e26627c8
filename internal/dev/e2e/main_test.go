// Package e2e drives the real binary as a user would, through go-nvml against
// the stand-in driver and against a real Slurm. It holds only tests.
//
// The binary is built with the crashpoints tag, so GPUQUEUE_CRASH_AT kills it at
// a named step. What ran is judged by gpuwork's own record, not by the ledger.
package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var binDir string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more fit side by side than there are cores. -parallel still wins.
	err := flag.Set("test.parallel", "8")
	if err == nil {
		binDir, err = os.MkdirTemp("", "gpuqueue-e2e-")
	}
	if err == nil {
		err = os.Chmod(binDir, 0o755) // tests act as other users too
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var binary = sync.OnceValues(func() (string, error) {
	const module = "../../.."
	// go test reuses a result until something that the test has read changes, and does not see what go build reads.
	err := filepath.WalkDir(module, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != module && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return "", err
	}
	path := filepath.Join(binDir, "gpuqueue")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-tags", "crashpoints", "-o", path, module).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build gpuqueue: %w\n%s", err, out)
	}
	return path, os.Chmod(path, 0o755)
})
