package snapshot

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/dev/testrepo"
	"gpuqueue/internal/git"
	"gpuqueue/internal/ledger"
)

const files = "echo one >train.py; mkdir src; echo lib >src/lib.py; echo data/ >.gitignore"

func newProject(t *testing.T) (testrepo.Repo, Own) {
	dir := t.TempDir()
	return testrepo.New(t, filepath.Join(dir, "a: project"), files), Own{StateDir: filepath.Join(dir, "state")}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func take(t *testing.T, root string, own Own) Taken {
	t.Helper()
	taken, err := Open(root, own).Take()
	must(t, err)
	return taken
}

// later returns a moment that follows all stamps so far, and comes before all to come.
func later() Moment {
	for start := Now(); !Now().tick.After(start.at); {
		time.Sleep(time.Millisecond)
	}
	moment := Now()
	for !Now().tick.After(moment.at) {
		time.Sleep(time.Millisecond)
	}
	return moment
}

func TestEveryKindOfRepository(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		root   string // from the first repository
		diff   string // a part of it; "" for none
	}{
		"clean":           {},
		"only touched":    {script: "touch train.py"},
		"ignored or big":  {script: "mkdir data; echo x >data/x; truncate -s 1M big.pt; echo x >.train.py.swp; echo x >train.py.gq-7"},
		"edited":          {script: "echo two >train.py", diff: "+two"},
		"staged":          {script: "echo two >new.py; git add new.py", diff: "+two"},
		"hidden from git": {script: "git update-index --assume-unchanged train.py; echo two >train.py", diff: "+two"},
		"deleted":         {script: "rm src/lib.py", diff: "deleted file"},
		"file for dir":    {script: "rm -r src; echo two >src", diff: "+two"},
		"executable":      {script: "chmod +x train.py", diff: "new mode 100755"},
		"modes ignored":   {script: "git config core.fileMode false; chmod +x train.py"},
		"symlink":         {script: "ln -s nowhere link", diff: "120000"},
		"binary":          {script: `printf 'a\0b' >blob`, diff: "GIT binary patch"},
		"odd names":       {script: `for n in $'a\nb' $'\xff' '"q\' ' x ' -r ':(top)*'; do echo two >"./$n"; done`, diff: "+two"},
		"locked":          {script: "touch .git/index.lock; echo two >train.py", diff: "+two"},
		"split index":     {script: "git config core.splitIndex true; git update-index --split-index; echo two >train.py", diff: "+two"},
		"hooks":           {script: "echo two >train.py; printf '#!/bin/sh\ntouch .git/ran' | install /dev/stdin .git/hooks/post-index-change; git config core.fsmonitor .git/hooks/post-index-change", diff: "+two"},
		"diff settings":   {script: "git config diff.noprefix true; git config color.ui always; git config diff.external false; echo two >train.py", diff: "+++ b/train.py"},
		"autocrlf":        {script: "git config core.autocrlf true; rm train.py; git checkout -q .; grep -q $'\r' train.py"},
		"filter":          {script: "git config filter.up.clean 'tr a-z A-Z'; echo 'x filter=up' >.gitattributes; echo x >x; git add .; git commit -qm x"},
		"broken filter": {script: `git config filter.lfs.clean 'tr a-z A-Z'; echo 'x* filter=lfs' >.gitattributes; echo x >x; truncate -s 2M xx; touch -d -1hour x xx
			git add .; git commit -qm x; git config filter.lfs.clean no-such-program; git config filter.lfs.required true`},
		"sparse":    {script: "git update-index --skip-worktree src/lib.py; rm -r src"},
		"conflict":  {script: "git checkout -qb b; echo b >train.py; git commit -qam b; git checkout -q main; echo m >train.py; git commit -qam m; ! git rebase b", diff: "<<<<<<<"},
		"submodule": {script: "git init -q sub; git -C sub commit -q --allow-empty -m a; git add sub; git commit -qm sub; git -C sub commit -q --allow-empty -m b", diff: "+Subproject"},
		"work tree": {script: "git worktree add -q ../other; echo two >../other/train.py", root: "../other", diff: "+two"},
		"no commit": {script: "rm -rf .git; git init -q", diff: "+one"},
		"sha256":    {script: "rm -rf .git; git init -q --object-format=sha256 || git init -q; git add .; git commit -qm a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo, own := newProject(t)
			repo.Do(c.script)
			const everything = "find .git -type f -exec cksum {} + | sort"
			before := repo.Do(everything)

			root := git.Root(filepath.Join(repo.Dir, c.root))
			taken := take(t, root, own)
			diff, err := Diff(own.StateDir, taken.Source)
			must(t, err)
			if taken.Dirty != (c.diff != "") || !strings.Contains(string(diff), c.diff) {
				t.Errorf("dirty is %v, and the diff should hold %q:\n%s", taken.Dirty, c.diff, diff)
			}
			if repo.Do(everything) != before {
				t.Error("the user's repository has changed")
			}

			repo.Do("rm -rf .git")
			checkStored(t, root, StoredAs(own.StateDir, taken.Code))
		})
	}
}

// checkStored compares a snapshot with the files on disk.
func checkStored(t *testing.T, root string, stored Stored) {
	entries, err := stored.Entries()
	must(t, err)
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.Path == "train.py" }) {
		t.Errorf("train.py is not among %v", entries)
	}
	must(t, stored.Extract(entries, func(e Entry, content io.Reader) error {
		got, err := io.ReadAll(content)
		want, unread := os.ReadFile(filepath.Join(root, e.Path))
		if e.Mode != ModeSymlink && (unread != nil || string(got) != string(want)) {
			t.Errorf("%q holds %q, want %q (%v)", e.Path, got, want, unread)
		}
		return err
	}))
}

func TestTheDiffRestoresTheCode(t *testing.T) {
	t.Parallel()
	repo, own := newProject(t)
	repo.Do(`echo two >train.py; rm src/lib.py; printf 'a\0b' >blob; ln -s blob link; chmod +x blob`)
	taken := take(t, repo.Dir, own)
	diff, err := Diff(own.StateDir, taken.Source)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(repo.Dir, "../patch"), diff, 0o600))

	repo.Do("git reset -q --hard; git clean -qf; git apply ../patch; git add -A; git commit -qm again")
	if again := take(t, repo.Dir, own); again.Code != taken.Code || again.Dirty {
		t.Errorf("got %+v, want the code %s, and not dirty", again.Source, taken.Code)
	}
}

func TestGitsVariablesAndItsAbsence(t *testing.T) {
	repo, own := newProject(t)
	want := take(t, repo.Dir, own).Source
	for _, name := range []string{"GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"} {
		t.Setenv(name, "/nonexistent")
	}
	if got := take(t, repo.Dir, own).Source; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}

	t.Setenv("HOME", repo.Dir)
	repo.Do("mkdir .ssh; echo key >.ssh/id")
	if got := take(t, repo.Dir, own).Source; got != want {
		t.Errorf("a home's hidden files are code: got %+v, want %+v", got, want)
	}

	t.Setenv("PATH", "/nonexistent")
	if _, err := Open(repo.Dir, own).Take(); !errors.Is(err, git.ErrMissing) {
		t.Errorf("got %v", err)
	}
}

func TestTooMuchCodeIsRefusedUnread(t *testing.T) {
	t.Parallel()
	repo, own := newProject(t)
	repo.Do("truncate -s 1T train.py")
	if _, err := Open(repo.Dir, own).Take(); !errors.Is(err, ErrTooBig) {
		t.Errorf("got %v", err)
	}
}

func TestALogThatIsBeingWrittenStopsNoSnapshot(t *testing.T) {
	t.Parallel()
	repo, own := newProject(t)
	log, err := os.Create(filepath.Join(repo.Dir, "train.log"))
	must(t, err)
	defer log.Close()
	go func() {
		for err := error(nil); err == nil; time.Sleep(time.Millisecond) {
			_, err = log.WriteString("step\n")
		}
	}()
	take(t, repo.Dir, own)
}

func sourceOf(t *testing.T, p *Project, task int64, started Moment) ledger.Source {
	t.Helper()
	reading, err := p.Read()
	must(t, err)
	source, err := reading.SourceOf(task, started)
	must(t, err)
	return source
}

func TestAChangeSinceTheStartLeavesNoID(t *testing.T) {
	t.Parallel()
	for _, change := range []string{
		"echo two >train.py", "echo two >train.py; touch -d -1hour train.py", "rm src/lib.py", "git rm -q train.py", "chmod +x train.py", "echo new >helper.py; git add helper.py",
	} {
		for _, readBefore := range []bool{false, true} {
			t.Run(change, func(t *testing.T) {
				t.Parallel()
				repo, own := newProject(t)
				p := Open(repo.Dir, own)
				started := later()
				must(t, p.Note([]Arrival{{Through: 2, Moment: started}}))
				if readBefore && sourceOf(t, p, 1, started).Code == "" {
					t.Fatal("unchanged code has no id")
				}

				repo.Do(change)
				next := later()
				if got := sourceOf(t, p, 1, started); got.Code != "" {
					t.Errorf("got %+v", got)
				}
				if got := sourceOf(t, p, 2, next); !got.Dirty {
					t.Errorf("the next task got %+v", got)
				}
			})
		}
	}
}

func TestOutputsAreNoCodeOfTasksThatWereReadBefore(t *testing.T) {
	t.Parallel()
	repo, own := newProject(t)
	own.Paths = []string{filepath.Join(repo.Dir, "queue")}
	repo.Do("echo a >queue; echo a >other.txt; mkdir .other.txt.gpuqueue; git add queue; git commit -qm queue; echo a >helper")
	p := Open(repo.Dir, own)
	read := later()
	repo.Do("echo 1 >early")
	must(t, p.Note([]Arrival{{Through: 3, Moment: read}}))
	first := sourceOf(t, p, 1, read)

	repo.Do("echo 2 >>early; echo 1 >late; echo b >queue; echo b >other.txt")
	p = Open(repo.Dir, own) // as after a restart
	must(t, p.Note([]Arrival{{Through: 4, Moment: later()}}))
	if got := sourceOf(t, p, 2, later()); got != first || !got.Dirty {
		t.Errorf("got %+v, want %+v", got, first)
	}
	if got := sourceOf(t, p, 4, later()); got.Code == first.Code || got.Code == "" {
		t.Errorf("a task that was read later got %+v", got)
	}

	repo.Do("echo b >new; mv new helper") // as an editor saves
	if got := sourceOf(t, p, 3, later()); got.Code == first.Code || got.Code == "" {
		t.Errorf("after an edit got %+v", got)
	}
}

func TestMentions(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	isCode := func(path string) bool { return slices.Contains([]string{".", "src", "src/a.py"}, path) }
	for text, want := range map[string]int{
		"cd /home/u/p":                         1,
		"python ~/p/src/a.py":                  1,
		`python "$HOME"/p/src/$name.py`:        1,
		"PYTHONPATH=lib:${HOME}/p/src:~/p x":   2,
		"x --config=/home/u/p/src/a.py":        1,
		"cd ${P:-/home/u/p}":                   1,
		"x --out /home/u/p/runs/1 ~/p/runs/$i": 0,
		"x /home/u/p2 /mnt/home/u/p ~/p$i":     0,
		"rsync -a x host:/home/u/p":            0,
		"x /home/u/p/.venv/bin/python ~/p.sh":  0,
	} {
		if got := Mentions(text, Spellings("/home/u/p"), isCode); len(got) != want {
			t.Errorf("%s: got %v, want %d", text, got, want)
		}
	}
}
