package nfs

import (
	"os"
	"path/filepath"
	"testing"
)

// An editor may take the task file away for a moment, and must find its name free.
func TestRefreshCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	Refresh(filepath.Join(dir, "missing"))
	Refresh(filepath.Join(dir, "missing", "below"))

	found, err := os.ReadDir(dir)
	if err != nil || len(found) > 0 {
		t.Errorf("the directory holds %v: %v", found, err)
	}
}
