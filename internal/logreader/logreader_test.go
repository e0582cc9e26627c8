package logreader

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logs"
)

// A bench is a state directory with one task's log.
type bench struct {
	*testing.T
	state string
	task  Task
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	state := t.TempDir()
	return &bench{T: t, state: state, task: Task{ID: 1, Files: ledger.Files{Log: filepath.Join(state, "1.log"), OwnLog: true}}}
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) open(path string, flag int) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	b.must(err)
	b.Cleanup(func() { file.Close() })
	return file
}

func (b *bench) print(text string) {
	_, err := b.open(b.task.Files.Log, os.O_APPEND).WriteString(text)
	b.must(err)
}

func (b *bench) expect(t Task, want string) {
	b.Helper()
	summary, err := Read(b.state, t)
	var got []string
	for _, m := range summary.Metrics {
		got = append(got, fmt.Sprint(m.Name, "=", m.Value))
	}
	if strings.Join(got, " ") != want || err != nil {
		b.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func (b *bench) bookmarks() []string {
	found, _ := filepath.Glob(filepath.Join(b.state, cacheFolder, "*"))
	return found
}

var filler = strings.Repeat("nothing to see\n", worthSaving/10)

func TestWhatHasBeenReadIsNotReadAgain(t *testing.T) {
	b := newBench(t)
	b.print(filler + "acc: 0.25\n" + filler + "loss: 0.")
	b.expect(Task{ID: 1, Files: b.task.Files, Running: true}, "acc=0.25")

	_, err := b.open(b.task.Files.Log, 0).WriteAt([]byte("acc: 0.75"), int64(len(filler)))
	b.must(err)
	b.print("5\n")
	b.expect(b.task, "acc=0.25 loss=0.5")

	Forget(b.state, map[int64]bool{2: true})
	b.expect(b.task, "acc=0.25 loss=0.5")
	Forget(b.state, map[int64]bool{1: true})
	b.expect(b.task, "acc=0.75 loss=0.5")
}

func TestABookmarkThatDoesNotFitIsPassedOver(t *testing.T) {
	b := newBench(t)
	replace := func(log, want string) {
		t.Helper()
		b.must(os.WriteFile(b.task.Files.Log, []byte(log), 0o600))
		b.expect(b.task, want)
	}
	replace("acc: 0.25\n"+filler, "acc=0.25")
	replace("f1: 0.5\n"+filler+filler, "f1=0.5")
	replace("f1: 0.75\n", "f1=0.75")
	replace(filler+"f1: 0.1\n"+filler, "f1=0.1")
	b.must(os.WriteFile(b.task.Files.Log, []byte(filler+"f1: 0.2\n"+filler), 0o600))
	b.must(os.Chtimes(b.task.Files.Log, time.Time{}, time.Now().Add(time.Hour)))
	b.expect(b.task, "f1=0.2")

	stored, err := os.ReadFile(b.bookmarks()[0])
	b.must(err)
	for _, damaged := range []string{"", string(stored[:len(stored)/2]), strings.ReplaceAll(string(stored), "f1", "f2")} {
		b.must(os.WriteFile(b.bookmarks()[0], []byte(damaged), 0o600))
		b.expect(b.task, "f1=0.2")
	}
}

func TestCommandsMayReadAtOnce(t *testing.T) {
	b := newBench(t)
	b.print(filler + "acc: 0.25\n")
	var commands sync.WaitGroup
	for range 8 {
		commands.Go(func() { b.expect(b.task, "acc=0.25") })
	}
	commands.Wait()
	if found := b.bookmarks(); len(found) != 1 {
		t.Errorf("left %q", found)
	}
}

func TestLookingChangesNothingForAnotherAccount(t *testing.T) {
	b := newBench(t)
	b.print(filler + "acc: 0.25\n")
	if err := os.Chown(b.state, os.Geteuid()+1, -1); err != nil {
		t.Skip("only root can give a directory away")
	}
	b.expect(b.task, "acc=0.25")
	if _, err := os.Stat(filepath.Join(b.state, cacheFolder)); err == nil {
		t.Error("it made a cache")
	}
}

func TestTasksThatShareALogHaveTheirOwnParts(t *testing.T) {
	b := newBench(t)
	run := func(id int64, output string) Task {
		files := ledger.Files{Log: b.task.Files.Log}
		logs.OpenParts(&files, true)
		b.print(output)
		return Task{ID: id, Files: logs.CloseParts(files)}
	}
	first := run(1, "acc: 0.25\nKeyError: 'a'\n")
	second := run(2, "")
	third := run(3, "loss: 0.5\n")
	b.expect(first, "acc=0.25")
	b.expect(second, "")
	b.expect(third, "loss=0.5")
	if got := Cause(first.Files) + "|" + Cause(second.Files); got != "KeyError: 'a'|" {
		t.Errorf("the causes are %q", got)
	}

	ledger.MarkMixed(&first.Files, &third.Files)
	unparted := []Task{{ID: 4, Files: ledger.Files{Log: first.Files.Log}}, {ID: 5, Files: ledger.Files{Log: first.Files.Log}}}
	for _, tasks := range [][]Task{{first, third}, unparted} {
		summaries, err := ReadAll(b.state, tasks)
		if !errors.Is(err, errMixed) || len(summaries[0].Metrics)+len(summaries[1].Metrics) > 0 {
			t.Errorf("got %v and %v", summaries, err)
		}
	}
}

func TestAFileThatIsOverwrittenCountsOnlyForItsWriter(t *testing.T) {
	b := newBench(t)
	path := filepath.Join(b.state, "out.txt")
	run := func(id int64, output string) Task {
		files := ledger.Files{Redirect: path, RedirectPart: ledger.Part{Overwrites: true}}
		logs.OpenParts(&files, true)
		b.expect(Task{ID: id, Files: files, Running: true}, "")
		if output != "" {
			b.must(os.WriteFile(path, []byte(output), 0o600))
			b.must(os.Chtimes(path, time.Time{}, time.Unix(id, 0)))
		}
		return Task{ID: id, Files: logs.CloseParts(files)}
	}
	first := run(1, "acc: 0.25\n")
	b.expect(first, "acc=0.25")
	b.expect(run(2, ""), "")
	b.expect(run(3, "acc: 0.75\n"), "acc=0.75")
	b.expect(first, "")
}

func TestAGlanceSkipsTheMiddleOfAHugeLog(t *testing.T) {
	b := newBench(t)
	b.print("Epoch 1/9\n")
	b.must(os.Truncate(b.task.Files.Log, 100<<30)) // a hole, which reading through would time the test out
	b.print("\r 25%|#  | 5/20 [00:05<00:15,  1.00it/s]")

	glance := GlanceAt(b.state, []Task{b.task})[0]
	if p := glance.Progress; p.Fraction != 0.25 || p.WholeRun || !strings.HasPrefix(glance.LastLine, "25%") || glance.Written.IsZero() {
		t.Errorf("got %+v", glance)
	}
}
