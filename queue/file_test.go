package queue

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"gpuqueue/internal/appender"
	"gpuqueue/internal/taskfile"
)

// newQueue writes a file and leaves it to the test to open it.
func newQueue(t testing.TB, name, text string) *liveQueue {
	q := &liveQueue{t: t, path: filepath.Join(t.TempDir(), name), store: memoryStore{}, now: time.Now()}
	q.append(text)
	return q
}

// runQueue returns a queue whose runner has read the file and rewritten it.
func runQueue(t testing.TB, name, text string) *liveQueue {
	q := newQueue(t, name, text)
	q.restart()
	return q
}

func (q *liveQueue) restart() {
	q.t.Helper()
	q.must(q.open())
	q.settle()
}

// onBoth runs a test on a local file system and on a shared one.
func onBoth(t *testing.T, text string, test func(*liveQueue)) {
	for _, network := range []bool{false, true} {
		t.Run(fmt.Sprint("network=", network), func(t *testing.T) {
			q := newQueue(t, "q.txt", text)
			q.network = network
			q.restart()
			test(q)
		})
	}
}

// startNext starts the first n tasks and lets their lines leave.
func (q *liveQueue) startNext(n int) {
	for _, t := range q.Waiting()[:n] {
		q.start(t)
	}
	q.settle()
}

func (q *liveQueue) commands() (commands []string) {
	for _, t := range q.Waiting() {
		commands = append(commands, t.Command)
	}
	return commands
}

// wants settles, and fails unless these commands wait.
func (q *liveQueue) wants(commands ...string) {
	q.t.Helper()
	q.settle()
	if got := q.commands(); !slices.Equal(got, commands) {
		q.t.Fatalf("waiting: %q, want %q; the file:\n%s", got, commands, q.text())
	}
}

// shows fails unless this text stands below the revision comment.
func (q *liveQueue) shows(want string) {
	q.t.Helper()
	q.settle()
	if stamp, got, _ := strings.Cut(q.text(), "\n"); stampOf(stamp) == "" || got != want {
		q.t.Fatalf("the file holds %q, want the comment and %q", q.text(), want)
	}
}

func (q *liveQueue) said(part string) {
	q.t.Helper()
	if !strings.Contains(strings.Join(q.notes, "\n"), part) {
		q.t.Fatalf("no note says %q: %q", part, q.notes)
	}
}

func (q *liveQueue) fails(err error, part string) {
	q.t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		q.t.Fatalf("got error %v, want one that says %q", err, part)
	}
}

func TestStartedLinesLeave(t *testing.T) {
	for _, c := range []struct{ name, file, text, left string }{
		{"set-up and comments stay", "q.txt", "# why\ncd /\n\na\nb\n", "# why\ncd /\n\nb\n"},
		{"identical lines", "q.txt", "a\na\n", "a\n"},
		{"residue", "q.txt", "{ a\n  # one\n  # two\n  b; }\nc\n", "  # one\n  # two\nc\n"},
		{"wait", "q.txt", "wait\na\n", "a\n"},
		{"half a loop", "q.txt", "for i in 1 2; do a $i; done #gq each\n", "for i in 1 2; do a $i; done #gq each\n"},
		{"an anchor in use", "q.yaml", "- &x {run: a}\n- {<<: *x, run: b}\n", "- &x {run: a}\n- {<<: *x, run: b}\n"},
		{"an unused anchor", "q.yaml", "- &x {run: a}\n- b\n", "- b\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			q := runQueue(t, c.file, c.text)
			q.startNext(1)
			q.shows(c.left)
			rest := q.commands()
			q.restart()
			q.wants(rest...)
			q.startNext(len(rest))
			if q.restart(); len(q.Waiting()) > 0 || strings.Contains(q.text(), "run:") {
				t.Errorf("left: %q in\n%s", q.commands(), q.text())
			}
		})
	}
}

func TestAnAppendedEntryKeepsItsMeaning(t *testing.T) {
	q := runQueue(t, "q.yaml", "- run: |\n    a\n- b\n")
	q.append("      - \"c\"\n")
	q.settle()
	before := q.commands()
	q.start(q.Waiting()[1])
	q.settle()
	tasks, _, err := Check(q.path, Config{})
	q.must(err)
	if got := tasks[0].Command; got != before[0] {
		t.Errorf("%q has become %q in\n%s", before[0], got, q.text())
	}
}

func TestEncodings(t *testing.T) {
	const clean = "# é\na 二\nb \\\n  c\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{"BOM": "\uFEFF" + clean, "CRLF": crlf, "UTF-16LE": little, "UTF-16BE": big} {
		for _, keep := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ",keep=", keep), func(t *testing.T) {
				q := newQueue(t, "q.txt", text)
				q.config.Keep = keep
				q.must(q.open())
				q.absorb()
				q.start(q.Waiting()[0])
				q.append("d\n") // before any rewrite
				q.wants("b \\\n  c", "d")
				q.checkLines()
			})
		}
	}
}

func TestASaveInAnotherEncodingRepeatsNothing(t *testing.T) {
	q := runQueue(t, "q.txt", "a\nb\n")
	loaded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(q.text(), "\n", "\r\n"))
	q.startNext(1)
	q.saveInPlace(loaded)
	q.wants("b")
}

func TestALastLineWithoutNewline(t *testing.T) {
	onBoth(t, "", func(q *liveQueue) {
		q.append("a")
		if q.read(); len(q.Waiting()) > 0 {
			q.t.Fatalf("it was taken at once")
		}
		if q.network {
			q.wants()
			q.said("unchanged for a minute: a")
			q.pass(stillUnseenFor)
		}
		q.shows("a\n")
	})
}

func TestAFinalBackslashIsFenced(t *testing.T) {
	q := runQueue(t, "q.txt", "")
	q.append("a \\\n")
	q.settle()
	q.append("b\n")
	for range 2 {
		q.restart()
		if w := q.Waiting(); len(w) != 2 || w[0].Problem == "" || w[1].Command != "b" {
			t.Fatalf("read %q from\n%s", q.commands(), q.text())
		}
	}
}

func TestAPieceIsLeftToItsWriter(t *testing.T) {
	onBoth(t, "", func(q *liveQueue) {
		writer := q.writer(q.path, os.O_APPEND)
		defer writer.Close()
		q.write(writer, "a\npython tr")
		q.wants("a")
		q.append("b\n")
		q.settle()
		q.saveByRename(q.text() + "python train.py\n")
		q.wants("a", "b", "python train.py")
		q.pass(quietAfter)
		if q.read(); q.NextRead().Sub(q.now) < pollNetwork {
			q.t.Fatalf("a piece that stays is polled every %v", q.NextRead().Sub(q.now))
		}
		q.write(writer, "y.py\n")
		q.wants("a", "b", "python train.py", "python try.py")
	})
}

func TestAPieceAloneIsMovedOutOfTheWay(t *testing.T) {
	q := runQueue(t, "q.txt", "")
	writer := q.writer(q.path, os.O_APPEND)
	defer writer.Close()
	q.write(writer, "a --se")
	q.settle()
	q.append("b\n")
	q.write(writer, "ed\n")
	q.wants("a --seed", "b")
}

func TestAYAMLEntryWaitsOnlyForAPieceOfItsOwn(t *testing.T) {
	q := runQueue(t, "q.yaml", "tasks:\n")
	writer := q.writer(q.path, os.O_APPEND)
	defer writer.Close()
	q.write(writer, "  - run: a\n    gp")
	q.wants()
	q.write(writer, "us: 2\n  - ru")
	if q.wants("a"); q.Waiting()[0].GPUs != 2 {
		t.Errorf("it was read without its options")
	}
}

func TestCopiesGoOnceNoWriterCanHoldThem(t *testing.T) {
	onBoth(t, "", func(q *liveQueue) {
		writer := q.writer(q.path, os.O_APPEND)
		// NFS gives an open file a second name when the first is removed.
		q.must(os.Link(q.path, filepath.Join(filepath.Dir(q.path), ".nfs0001")))
		q.write(writer, "a\n")
		q.settle()
		q.pass(keepUnseenFor / 2)
		q.restart()
		q.write(writer, "b\n")
		q.must(writer.Close())
		q.pass(time.Minute)
		q.wants("a", "b")
		if q.pass(dropAfter); q.network {
			q.pass(keepUnseenFor)
		}
		if q.settle(); q.countCopies() != 1 || !q.network && !q.NextRead().IsZero() {
			q.t.Fatalf("%d copies are left; the next Read is at %v", q.countCopies(), q.NextRead())
		}
	})
}

func TestRewritesSlowDownBeforeCopiesPileUp(t *testing.T) {
	c := &copies{at: &Location{Network: true}}
	for elapsed := time.Duration(0); elapsed < keepUnseenFor; elapsed += c.rewritePause(0) {
		c.sources = append(c.sources, &source{})
	}
	if len(c.sources) > maxCopies {
		t.Errorf("a day of rewrites leaves %d copies", len(c.sources))
	}
}

func TestAFailedCommitLeavesNoCopy(t *testing.T) {
	q := runQueue(t, "q.txt", "a\n")
	q.start(q.Waiting()[0])
	before, copies := q.text(), q.countCopies()
	draft := q.Draft(q.now)
	q.must(draft.Write())
	q.fails(q.Replace(draft, q.now, func() error { return syscall.ENOSPC }), "no space")
	if q.text() != before || q.countCopies() != copies {
		t.Errorf("%d copies, were %d; the file:\n%s", q.countCopies(), copies, q.text())
	}
	q.shows("")
}

func TestAFileThatIsAwayDuringTheSwapIsNoError(t *testing.T) {
	q := runQueue(t, "q.txt", "a\n")
	loaded := q.text()
	q.start(q.Waiting()[0])
	draft := q.Draft(q.now)
	q.must(draft.Write())
	q.must(q.Replace(draft, q.now, func() error { return errors.Join(q.commit(), os.Remove(q.path)) }))
	q.read()
	q.saveInPlace(loaded + "b\n")
	q.wants("b")
}

func TestAParkedFileIsNotRead(t *testing.T) {
	onBoth(t, "a\n", func(q *liveQueue) {
		q.must(os.Rename(q.path, q.path+".later"))
		q.append("b\n")
		q.wants("b")
		q.pass(dropAfter)
		q.settle()
		q.writeFile(q.path+".later", os.O_APPEND, "c\n")
		q.wants("b")
	})
}

func TestAMissingFile(t *testing.T) {
	q := newQueue(t, "q.txt", "")
	q.must(os.Remove(q.path))
	q.restart()
	q.said("created")
	q.append("a\n")
	q.wants("a")
	q.must(os.Remove(q.path))
	if q.read(); !q.reader.saving || len(q.removed) > 0 {
		t.Fatalf("a file that is away for a moment counts as empty")
	}
	if q.wants(); !slices.Equal(q.removed, []string{"a"}) {
		t.Errorf("removed: %q", q.removed)
	}
}

func TestRemovedState(t *testing.T) {
	q := runQueue(t, "q.txt", "a\nb\n")
	q.start(q.Waiting()[0])
	q.must(os.RemoveAll(q.copies.path("")))
	q.append("c\n")
	q.shows("b\nc\n")
	q.must(os.RemoveAll(q.State))
	q.absorb()
	q.fails(q.Hold(), "has been removed")
}

func TestSymlinkModeAndOwnerStay(t *testing.T) {
	q := newQueue(t, "real.txt", "a\nb\n")
	target := q.path
	q.path = filepath.Join(t.TempDir(), "link.txt")
	q.must(errors.Join(os.Symlink(target, q.path), os.Chmod(target, 0o640)))
	_ = os.Chown(target, 4242, 4243) // only root may
	before, _ := os.Stat(target)
	q.restart()
	q.startNext(1)
	q.shows("b\n")
	after, _ := os.Stat(target)
	if to, _ := os.Readlink(q.path); to != target || after.Mode() != before.Mode() || stat(after).Uid != stat(before).Uid || stat(after).Gid != stat(before).Gid {
		t.Errorf("links to %q; %v %d:%d", to, after.Mode(), stat(after).Uid, stat(after).Gid)
	}
	if filepath.Dir(q.State) != filepath.Dir(target) {
		t.Errorf("the state is in %s", q.State)
	}
	q.saveByRename(q.text()) // as sed -i does
	q.read()
	q.fails(q.Hold(), "no longer links")
}

func TestTrust(t *testing.T) {
	for name, c := range map[string]struct{ file, dir os.FileMode }{"writable by everyone": {0o666, 0o700}, "anyone can replace it": {0o600, 0o777}} {
		t.Run(name, func(t *testing.T) {
			q := runQueue(t, "q.txt", "")
			writer := q.writer(q.path, os.O_APPEND)
			defer writer.Close()
			q.write(writer, "a\n")
			q.settle()
			q.must(errors.Join(os.Chmod(q.path, c.file), os.Chmod(filepath.Dir(q.path), c.dir)))
			q.pass(dropAfter)
			q.read()
			q.fails(q.Hold(), name)
			if err := q.open(); !errors.As(err, new(*Refusal)) {
				t.Fatalf("a new runner gets %v", err)
			}
			q.config.Trust = true
			q.restart()
			q.write(writer, "b\n")
			q.wants("a", "b")
		})
	}
	t.Run("a sticky directory", func(t *testing.T) {
		q := newQueue(t, "q.txt", "a\n")
		q.must(os.Chmod(filepath.Dir(q.path), 0o777|os.ModeSticky))
		q.restart()
		q.wants("a")
	})
	t.Run("a linked state directory", func(t *testing.T) {
		q := newQueue(t, "q.txt", "")
		at, _ := Locate(q.path)
		q.must(os.Symlink(t.TempDir(), at.State))
		q.fails(at.MakeState(), "no link")
	})
}

func TestRefusals(t *testing.T) {
	q := newQueue(t, "q.txt", "#!/bin/bash\na\nb\n")
	q.fails(q.open(), "--split")
	q.config.Split = true
	q.restart()
	if q.startNext(1); q.text() != "#!/bin/bash\na\nb\n" {
		t.Errorf("the script has become %q", q.text())
	}
	q.must(os.Truncate(q.path, taskfile.MaxFileBytes+1))
	q.read()
	q.fails(q.Hold(), "256 MiB")
	q.fails(q.open(), "256 MiB")
	_, _, err := Check(q.path, Config{})
	q.fails(err, "256 MiB")
}

func TestAReadOnlyFileIsKept(t *testing.T) {
	q := newQueue(t, "q.txt", "a\nb\n")
	q.must(os.Chmod(q.path, 0o400))
	q.restart()
	q.said("read-only")
	q.startNext(1)
	q.restart()
	if q.wants("b"); q.text() != "a\nb\n" {
		t.Errorf("it has become %q", q.text())
	}
	q.must(os.Chmod(q.path, 0o600))
	q.restart()
	q.shows("b\n")
}

func TestKeepFile(t *testing.T) {
	q := newQueue(t, "q.txt", stampPrefix+"other-7\na\na\n")
	q.config.Keep = true
	q.restart()
	q.startNext(1)
	q.restart()
	q.checkLines()
	q.startNext(1)
	q.saveInPlace("b\na\n")
	q.wants("b")
	q.append("a\n") // as often as it has started
	q.wants("b")
	q.said("3: passed over")
	q.append("a\nc")
	q.wants("b", "a", "c")
	q.append(" --more\n")
	q.wants("b", "a", "c --more")
	q.checkLines()
}

func TestKeepFileTellsOfUnreadCopies(t *testing.T) {
	q := runQueue(t, "q.txt", "")
	writer := q.writer(q.path, os.O_APPEND)
	defer writer.Close()
	q.write(writer, "a\n")
	q.settle()
	q.write(writer, "b\n")
	q.config.Keep = true
	q.restart()
	q.said("older copy")
	q.config.Keep = false
	q.restart()
	q.wants("a", "b")
}

func TestRecordsThatCannotBeRead(t *testing.T) {
	const headKey, pagePrefix = "queue/head", "queue/page/"
	for _, c := range []struct{ prefix, value, want string }{
		{headKey, `{"version": 2, "sources": "changed"}`, "newer gpuqueue"},
		{headKey, `{"version": 1, "queue": "x`, "damaged"},
		{headKey, `{"version": 1, "queue": "x", "sources": [null]}`, "damaged"},
		{headKey, "", "damaged"},
		{pagePrefix, "\x7f", "damaged"},
		{pagePrefix, "\x04a\n\x00", "damaged"},
	} {
		q := runQueue(t, "q.txt", "a\n")
		for key := range q.store {
			if strings.HasPrefix(key, c.prefix) {
				if q.store[key] = []byte(c.value); c.value == "" {
					delete(q.store, key)
				}
			}
		}
		q.fails(q.open(), c.want)
	}
}

func TestANewLedgerRunsNoOldCopy(t *testing.T) {
	q := runQueue(t, "q.txt", "a\nb\n")
	q.startNext(1)
	clear(q.store)
	q.restart()
	q.wants("b")
	q.said("unread-copies")
}

func TestAdd(t *testing.T) {
	for name, text := range map[string]string{"q.txt": "a", "q.yaml": "- a"} {
		q := newQueue(t, name, text)
		command, err := Add(q.path, []string{"b", "x y"}, [][2]string{{"gpus", "2"}})
		q.must(err)
		q.restart()
		q.wants("a", command)
	}
	q := newQueue(t, "q.txt", "if true; then\n")
	_, err := Add(q.path, []string{"b"}, nil)
	q.fails(err, "swallow")
}

func TestWatch(t *testing.T) {
	q := newQueue(t, "q.txt", "")
	// Like a bind mount, a link elsewhere changes the file behind its directory's back.
	other := filepath.Join(t.TempDir(), "other")
	q.must(os.Link(q.path, other))
	at, err := Locate(q.path)
	q.must(err)
	for _, change := range []func(){func() { q.writeFile(other, os.O_APPEND, "a\n") }, func() { q.saveByRename("b\n") }} {
		changed := at.Watch(t.Context().Done())
		change()
		select {
		case <-changed:
		case <-time.After(30 * time.Second):
			t.Fatal("no signal")
		}
	}
}

func BenchmarkFile(b *testing.B) {
	for _, format := range [][2]string{{"q.txt", ""}, {"q.yaml", "- "}} {
		for _, lines := range []int{10_000, 100_000} {
			var text strings.Builder
			for i := range lines {
				fmt.Fprintf(&text, "%spython train.py --lr 1e-3 --seed %d\n", format[1], i)
			}
			open := func(b *testing.B, keep bool) *File {
				q := newQueue(b, format[0], text.String())
				q.config.Keep = keep
				q.must(q.open())
				if change, err := q.Read(q.now); err != nil || len(change.Added) != lines {
					b.Fatalf("read %d tasks: %v", len(change.Added), err)
				}
				q.must(q.commit())
				return q.File
			}
			b.Run(fmt.Sprintf("load/%s/%d", format[0], lines), func(b *testing.B) {
				for b.Loop() {
					open(b, false)
				}
			})
			for _, mode := range []string{"append", "append-kept"} {
				b.Run(fmt.Sprintf("%s/%s/%d", mode, format[0], lines), func(b *testing.B) {
					f := open(b, mode != "append")
					for b.Loop() {
						err := appender.Append(f.Path, format[1]+"python more.py\n")
						if change, problem := f.Read(time.Now()); len(change.Added) != 1 {
							b.Fatalf("read %d tasks: %v, %v", len(change.Added), err, problem)
						}
						f.Checkpoint()
						f.Committed()
					}
				})
			}
		}
	}
}

func TestASlowServerPutsOffOnlyTheRewritesForStartedLines(t *testing.T) {
	onBoth(t, "a\nb\n", func(q *liveQueue) {
		q.settle()
		q.copies.swapTook = time.Second
		putOff := func() bool { return q.NextRewrite().Sub(q.now) > slowServerPause/2 }

		q.start(q.Waiting()[0])
		if putOff() != q.network {
			q.t.Fatalf("after a start, the next rewrite is in %v", q.NextRewrite().Sub(q.now))
		}
		q.append("c\n")
		q.read()
		if q.NextRewrite().IsZero() || putOff() {
			q.t.Fatalf("after an append, the next rewrite is in %v", q.NextRewrite().Sub(q.now))
		}
	})
}
