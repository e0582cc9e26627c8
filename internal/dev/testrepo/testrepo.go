// Package testrepo makes git repositories for tests.
package testrepo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Repo is a work tree.
type Repo struct {
	Dir string // physical
	t   testing.TB
}

// New makes a repository in dir, runs a script there, and commits all that it has made. It skips the test without git.
func New(t testing.TB, dir, script string) Repo {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}

	r := Repo{Dir: dir, t: t}
	r.Do("git init -q; git symbolic-ref HEAD refs/heads/main\n" + script + "\ngit add -A; git commit -q --allow-empty -m first")
	return r
}

// Do runs a bash script in the repository, which must succeed, and returns what it prints.
func (r Repo) Do(script string) string {
	r.t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = r.Dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent", "GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@localhost", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@localhost",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Prints checks what a script prints, with all white space as single spaces.
func (r Repo) Prints(script, want string) {
	r.t.Helper()
	if got := strings.Join(strings.Fields(r.Do(script)), " "); got != want {
		r.t.Fatalf("%s printed %q, want %q", script, got, want)
	}
}
