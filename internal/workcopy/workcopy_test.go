package workcopy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/dev/testrepo"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/snapshot"
)

// A lab is a project with a snapshot.
type lab struct {
	testrepo.Repo
	t     *testing.T
	order Order
	made  int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newLab commits a few files, runs a script, and takes the snapshot.
func newLab(t *testing.T, name, script string) *lab {
	t.Parallel()
	dir := t.TempDir()
	l := &lab{t: t}
	l.Repo = testrepo.New(t, filepath.Join(dir, "work", name), `echo old >code; mkdir src; echo 'v = "old"' >src/mod.py; printf 'data/\n*.pt\n' >.gitignore`)
	l.Do("mkdir data; echo ignored >data/x\n" + script)

	l.order.Own.StateDir = filepath.Join(dir, "state")
	taken, err := snapshot.Open(l.Dir, l.order.Own).Take()
	must(t, err)
	l.order.Snapshot = ledger.Snapshot{Source: taken.Source, Root: l.Dir, Branch: taken.Branch, Taken: time.Now()}
	return l
}

// start makes a copy and runs a script there, in which @ stands for the project's path, and ABOVE for its parent's.
func (l *lab) start(task int64, script string) (*Copy, string) {
	l.t.Helper()
	l.made++
	o := l.order
	o.Task = task
	o.Token = fmt.Sprint(task, "-", l.made)
	o.WorkDir = l.Dir
	c, start, err := Make(Start{Dir: l.Dir, Env: []string{"PATH=" + os.Getenv("PATH"), "PROJECT=" + l.Dir, o.Variable()}, Script: strings.NewReplacer("@", l.Dir, "ABOVE", filepath.Dir(l.Dir)).Replace(script)})
	must(l.t, err)

	cmd := exec.Command("bash", "-ec", start.Script)
	cmd.Dir = start.Dir
	cmd.Env = start.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return c, strings.Join(strings.Fields(string(out)), " ")
}

// end closes a copy, checks that nothing is left of it, and returns the names that outputs got in place of their own.
func (l *lab) end(c *Copy) (names string) {
	l.t.Helper()
	c.Close()
	besides, err := Finish(l.order.Own.StateDir, c.order.Token)
	must(l.t, err)
	if _, err := os.Stat(c.order.Place); err == nil {
		l.t.Fatal("the copy is still there")
	}
	for _, b := range besides {
		names += " " + strings.TrimPrefix(b.As, l.Dir+"/")
	}
	return strings.TrimSpace(names)
}

// sees runs a whole attempt, and checks what it prints.
func (l *lab) sees(task int64, script, want string) {
	l.t.Helper()
	c, got := l.start(task, script)
	l.end(c)
	if got != want {
		l.t.Fatalf("%s printed %q, want %q", script, got, want)
	}
}

func TestWhatATaskSees(t *testing.T) {
	for name, c := range map[string]struct{ before, after, script, want string }{
		"frozen":          {"echo a >untracked", "echo b >untracked; rm -r src", "cat code untracked; ls src", "old a mod.py"},
		"live data":       {"truncate -s 1M big", "echo new >data/x; echo w >w.pt; echo r >result", "cat data/x w.pt result; wc -c <big", "new w r 1048576"},
		"no new module":   {"", "touch src/new.py; mkdir src/__pycache__", "ls src", "mod.py"},
		"submodule":       {"git init -q sub; echo s >sub/f; git -C sub add f; git -C sub commit -qm a; git add sub; git commit -qm a", "", "cat sub/f; git status --short", "s"},
		"siblings":        {"echo s >../sibling; echo u >../../uncle; ln -s ../sibling link", "", "cat ../sibling ../../uncle link", "s u s"},
		"absolute paths":  {`ln -s "$PWD/code" link`, "", `cat "@/code" "$PROJECT/code" link; cd "@"; cat code`, "old old old old"},
		"cd by any way":   {`ln -s "$PWD" ../alias`, "", `cd /; cd "$(dirname "@")/alias/src"; cat ../code; bash -c 'cd "$GPUQUEUE_PROJECT"; cat code'`, "old old"},
		"a linked path":   {`ln -s "$PWD" ../alias`, "", `cat ABOVE/alias/code`, "old"},
		"git":             {"git tag v1; echo x >src/mod.py", "git commit -qam later", "git describe --tags; git rev-parse --abbrev-ref HEAD; git status --short", "v1 main M src/mod.py"},
		"after git's gc":  {"", "git commit -q --amend -am b; git reflog expire --expire=now --all; git gc -q --prune=now", "cat code", "old"},
		"modes and names": {`echo 'echo ran' >run; chmod +x run; echo odd >$'a\nb\xff'`, "rm run a*", `./run; cat a*`, "ran odd"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, "my project", c.before)
			l.Do("echo new >code\n" + c.after)
			l.sees(1, c.script, c.want)
			l.Prints("cat code; find . -name '*.gq-*' -o -name gpuqueue", "new")
		})
	}
}

func TestWhatComesBack(t *testing.T) {
	for name, c := range map[string]struct{ before, script, meanwhile, check, want, beside string }{
		"new":             {script: "mkdir -p a/b empty; echo 1 >a/b/c; echo 2 >data/y; echo 3 >../../../up", check: "cat a/b/c data/y ../../../up; ls -d empty", want: "1 2 3 empty"},
		"same size":       {script: "echo mod >code", check: "cat code", want: "mod"},
		"changed there":   {script: "echo task >code", meanwhile: "echo usr >code", check: "cat code code.gq-7", want: "usr task", beside: "code.gq-7"},
		"changed before":  {before: "echo usr >code", script: "echo task >code", check: "cat code code.gq-7", want: "usr task", beside: "code.gq-7"},
		"only touched":    {script: "touch code; cp code x; mv x code", meanwhile: "echo usr >code", check: "cat code*", want: "usr"},
		"made by both":    {before: "mkdir out", script: "echo task >out/r", meanwhile: "echo usr >out/r", check: "cat out/*", want: "usr task", beside: "out/r.gq-7"},
		"the same twice":  {script: "echo a >r", meanwhile: "echo a >r", check: "cat r*", want: "a"},
		"beside taken":    {script: "echo task >r", meanwhile: "echo a >r; echo b >r.gq-7", check: "cat r*", want: "a b task", beside: "r.gq-7.2"},
		"earlier result":  {before: "mkdir out; echo a >out/r", script: "echo b >>out/r", check: "cat out/*", want: "a b"},
		"file in the way": {script: "mkdir d; echo task >d/r", meanwhile: "echo usr >d", check: "cat d d.gq-7/r", want: "usr task", beside: "d.gq-7/r"},
		"dir in the way":  {script: "echo task >d", meanwhile: "mkdir d", check: "cat d.gq-7", want: "task", beside: "d.gq-7"},
		"deletions":       {before: "echo r >r; echo w >w.pt", script: "rm -r code src r w.pt data", check: "cat code r w.pt data/x; ls src", want: "old r w ignored mod.py"},
		"saved by rename": {before: "echo 1 >last.pt", script: "echo 2 >tmp; mv tmp last.pt", check: "cat *.pt*", want: "2"},
		"rotated":         {before: "echo 1 >last.pt", script: "mv last.pt prev.pt; echo 2 >last.pt", check: "cat prev.pt last.pt*", want: "1 2"},
		"dir made anew":   {before: "sleep 0.02", script: "rm -r data; mkdir data; echo task >data/x", check: "cat data/*", want: "task"},
		"dir moved away":  {script: "mv data old; mkdir data; echo task >data/x", check: "cat old/x data/x.gq-7", want: "ignored task", beside: "data/x.gq-7"},
		"links":           {script: `echo 1 >r; ln -s "$PWD/r" abs; ln -s r rel; mkfifo pipe`, check: "cat abs rel", want: "1 1"},
		"read-only":       {script: "mkdir d; echo 1 >d/r; chmod 400 d/r; chmod 500 d", check: "cat d/r; stat -c %a d/r", want: "1 400"},
		"git clean":       {script: "echo 1 >r", meanwhile: `test -z "$(git status --porcelain)"; git clean -qffdx`, check: "cat r", want: "1"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, "project", "")
			l.Do(c.before)
			held, _ := l.start(7, c.script)
			l.Do(c.meanwhile)
			if got := l.end(held); got != c.beside {
				t.Errorf("beside: got %q, want %q", got, c.beside)
			}
			l.Prints(c.check, c.want)
		})
	}
}

func TestLaterAttemptsSeeWhatWasWritten(t *testing.T) {
	l := newLab(t, "project", "echo stale >result")
	l.Do("echo user >src/mod.py")
	l.sees(1, "echo 1 >code; echo fresh >result; echo 1 >src/mod.py; echo 1 >made.py", "")
	l.sees(1, "cat code result src/mod.py made.py; echo 2 >>src/mod.py", "1 fresh 1 1")
	l.Prints("cat src/mod.py*", "user 1 2")

	// Another task gets the results, but not the changes to tracked code.
	l.sees(2, "cat code result src/mod.py made.py", `old fresh v = "old" 1`)

	must(t, Prune(l.order.Own.StateDir))
	l.Do("echo user >code")
	l.sees(1, "cat code result", "old fresh")
}

func TestATaskThatHasWaitedSeesTrackedResults(t *testing.T) {
	l := newLab(t, "project", "echo stale >best.json; git add best.json; git commit -qm a")
	l.sees(1, "echo fresh >best.json; echo changed >src/mod.py", "")
	l.sees(2, "cat best.json", "stale")
	l.order.Follows = true
	l.sees(3, "cat best.json src/mod.py", `fresh v = "old"`)
}

func TestAScriptOutsideThatNamesTheCodeIsWarnedOf(t *testing.T) {
	l := newLab(t, "project", `echo ": $PWD/code" >../live.sh; echo ": $PWD/data" >../data.sh`)
	l.sees(1, "sh ABOVE/data.sh", "")
	c, got := l.start(2, "sh ABOVE/live.sh")
	l.end(c)
	if !strings.Contains(got, "live.sh names code by its absolute path") {
		t.Errorf("got %q", got)
	}
}

func TestALinkedWorkTreeShowsNoCopy(t *testing.T) {
	l := newLab(t, "project", "mv .git ../git; echo 'gitdir: ../git' >.git")
	c, _ := l.start(1, "echo 1 >r; git rev-parse HEAD")
	l.Prints("git status --porcelain", "")
	l.end(c)
	l.Prints("ls -A", ".git .gitignore code data r src")
}

func TestAfterARebootNothingIsReplaced(t *testing.T) {
	l := newLab(t, "project", "")
	c, _ := l.start(1, ": >src/mod.py; echo task >code; echo 1 >r") // the first stands for a file that never reached the disk
	c.order.Boot = "an earlier one"
	l.end(c)
	l.Prints("cat src/* code* r", `v = "old" old task 1`)
}

func TestWithoutItsManifestACopyLosesNothing(t *testing.T) {
	l := newLab(t, "project", "")
	c, _ := l.start(1, "echo task >code; echo 1 >r")
	must(t, os.Remove(c.order.manifestPath()))
	l.end(c)
	l.Prints("cat code* r; ls . src", "old task 1 .: code code.gq-1 data r src src: mod.py")
}

func TestACopyStaysWhileAnOutputCannotBeMoved(t *testing.T) {
	l := newLab(t, "project", "")
	c, _ := l.start(1, "echo task >code; echo 1 >r")
	l.Do("echo user >code; mkdir " + journalPath(l.order.Own.StateDir)) // so that the move cannot be recorded
	c.Close()
	if _, err := Finish(l.order.Own.StateDir, c.order.Token); err == nil || !strings.Contains(err.Error(), c.order.copyRoot()) {
		t.Fatalf("got %v", err)
	}

	l.Do("rmdir " + journalPath(l.order.Own.StateDir))
	l.end(c)
	l.Prints("cat code* r", "user task 1")
}

func TestARenamedProjectSaysWhereTheOutputsAre(t *testing.T) {
	l := newLab(t, "project", "")
	c, _ := l.start(1, "echo 1 >r")
	must(t, os.Rename(l.Dir, l.Dir+"2"))
	c.Close()
	if _, err := Finish(l.order.Own.StateDir, c.order.Token); err == nil || !strings.Contains(err.Error(), "project2/.git") {
		t.Fatalf("got %v", err)
	}
}

func TestPythonImportsTheSnapshot(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	l := newLab(t, "project", "")
	l.Do(`echo 'v = "live"' >src/mod.py; python3 -m venv --without-pip ../env; echo "$PWD/src" >"$(echo ../env/lib/*/site-packages)/editable.pth"`)
	const show = `../env/bin/python -c 'import mod; print(mod.v)'`
	l.Prints(show, "live")
	l.sees(1, show+"; PYTHONPATH=. "+show+"; env PYTHONPATH=. "+show+"; export PYTHONPATH=x; "+show, "old old old old")

	_, said := l.start(1, `../env/bin/python "$GPUQUEUE_PROJECT/src/mod.py"`)
	if !strings.Contains(said, "is the live file") {
		t.Errorf("got %q", said)
	}
}
