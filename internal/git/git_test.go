package git

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCommit(t *testing.T) {
	dir, commit := t.TempDir(), strings.Repeat("ab", 20)
	write := func(name, content string) {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	write("main/.git/HEAD", "ref: refs/heads/unborn\n")
	write("main/.git/packed-refs", "# pack-refs\n"+commit+" refs/heads/side\n")
	write("main/.git/worktrees/side/HEAD", "ref: refs/heads/side\n")
	write("main/.git/worktrees/side/commondir", "../..\n")
	write("side/.git", "gitdir: ../main/.git/worktrees/side\n")
	if unborn, packed := Commit(dir+"/main"), Commit(dir+"/side/src"); unborn != "" || packed != commit {
		t.Errorf("got %q and %q", unborn, packed)
	}
}
