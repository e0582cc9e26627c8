package snapshot

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"gpuqueue/internal/ledger"
)

// Diff returns how the code of an attempt differed from its commit, as a patch for `git apply`.
// It is empty for code that was not dirty. It only reads the state directory, and needs no git.
func Diff(stateDir string, source ledger.Source) ([]byte, error) {
	if source.Code == "" {
		return nil, errors.New("its code is not recorded: it has not started, it ran outside a git repository, or the code changed just as it started")
	}
	if !source.Dirty {
		return nil, nil
	}

	file, err := os.Open(diffPath(stateDir, source))
	if err != nil {
		return nil, fmt.Errorf("the difference from its commit is gone: %w", err)
	}
	defer file.Close()

	patch, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return io.ReadAll(patch)
}

func diffPath(stateDir string, source ledger.Source) string {
	return filepath.Join(stateDir, "code", "diffs", fmt.Sprintf("%.12s-%s.patch.gz", source.Commit, source.Code))
}
