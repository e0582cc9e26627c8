package queue

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/taskfile"
)

// TestEachLineRunsOnce sets writers, editors, a runner and crashes on one file.
// For a long run, pass -rapid.checks=5000 and a -rapid.seed.
func TestEachLineRunsOnce(t *testing.T) {
	for _, name := range []string{"tasks.txt", "tasks.yaml"} {
		for _, network := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,network=%t", name, network), func(t *testing.T) {
				root := t.TempDir()
				property.Check(t, func(rt *rapid.T) {
					dir, _ := os.MkdirTemp(root, "")
					defer os.RemoveAll(dir)
					m := &liveModel{rt: rt, fates: map[string]*lineFate{}, liveQueue: liveQueue{
						t: rt, path: filepath.Join(dir, name), store: memoryStore{}, network: network, now: time.Now(),
					}}
					m.play()
				})
			})
		}
	}
}

// A liveModel knows what its users did, and so what must come of each line.
// They keep within the limits that the manual states.
type liveModel struct {
	liveQueue
	rt      *rapid.T
	fates   map[string]*lineFate
	draft   *Draft
	editors [2][]string // their buffers, cut into entries
	loaded  [2]string   // what each last read from the file or wrote to it
	writers [2]slowWriter
	order   []string // of the lines that `>>` appended
	unseen  bool     // a restarted runner would see the last save for the first time
}

type lineFate struct {
	moved       bool
	deleted     bool     // by the user, so it need not run
	stamps      []string // it was in saves under these comments, and the next such save may drop it
	overwritten bool     // by such a save, so it may be reported as removed
}

type slowWriter struct {
	file  *os.File
	rest  string // of an entry that it has flushed in part
	since time.Time
}

var lineName = regexp.MustCompile(`\bt\d+x\b`)

func (m *liveModel) pick(label string, n int) int { return rapid.IntRange(0, n-1).Draw(m.rt, label) }
func (m *liveModel) chance(label string) bool     { return rapid.Bool().Draw(m.rt, label) }

func (m *liveModel) play() {
	defer m.stop()
	defer m.closeWriters()
	m.config.Keep = m.pick("keep", 4) == 3
	first := ""
	if taskfile.IsYAML(m.path) {
		first = []string{"", "defaults: {gpus: 1}\ntasks:\n"}[m.pick("frame", 2)]
	}
	for range m.pick("lines", 4) {
		first += m.newEntry()
	}
	m.append(first)
	m.must(m.open())
	m.settle()
	steps := []func(){
		m.read, m.appendLine, m.startOne, m.edit, m.rewriteStep, m.load, m.flush, m.wait, m.catchUp,
		m.edit, m.rewriteStep, m.crash, m.failStart, m.closeOne, m.crashInSwap, m.guestVisit, m.switchMode,
	}
	for _, step := range rapid.SliceOfN(rapid.IntRange(0, 1000), 20, 80).Draw(m.rt, "steps") {
		for i := range m.writers {
			if w := &m.writers[i]; m.network && m.now.Sub(w.since) > stillUnseenFor/2 {
				m.finish(w)
			}
		}
		m.rt.Logf("step %d", step%len(steps))
		steps[step%len(steps)]()
	}
	m.drain()
	m.judge()
}

// newEntry returns the text of a task that no other resembles.
func (m *liveModel) newEntry() string {
	name := fmt.Sprintf("t%dx", len(m.fates))
	m.fates[name] = &lineFate{}
	forms := []string{"@\n", "@ \\\n  --more\n", "#gq name=@\n@\n", "{ @\n  # within @\n  true; }\n", "# about @\n@\n"}
	if taskfile.IsYAML(m.path) {
		forms = []string{"- @\n", "- run: @\n  gpus: 2\n", "- {run: @}\n", "- run: @\n  # within @\n  gpus: 2\n", "# about @\n- @\n"}
	}
	return strings.ReplaceAll(forms[m.pick("form", len(forms))], "@", name)
}

func stampOf(text string) string {
	if line, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(line, stampPrefix) {
		return line
	}
	return ""
}

// holdsPiece reports whether a writer is in the middle of an entry in the file at the path.
func (m *liveModel) holdsPiece() bool {
	at, _ := os.Stat(m.path)
	return m.pieceIn(at)
}

func (m *liveModel) pieceIn(at os.FileInfo) bool {
	return slices.ContainsFunc(m.writers[:], func(w slowWriter) bool {
		info, _ := w.file.Stat()
		return w.rest != "" && os.SameFile(info, at)
	})
}

func (m *liveModel) appendLine() {
	if !m.holdsPiece() {
		entry := m.newEntry()
		m.order = append(m.order, lineName.FindString(entry))
		m.rt.Logf("append %q", entry)
		m.append(entry)
	}
}

func (m *liveModel) flush() {
	w := &m.writers[m.pick("writer", 2)]
	if w.rest != "" {
		m.finish(w)
		return
	} else if w.file == nil {
		w.file = m.writer(m.path, os.O_APPEND)
	}
	if info, _ := w.file.Stat(); m.pieceIn(info) {
		return
	}
	entry := m.newEntry()
	cut := len(entry) - m.pick("cut", len(entry))
	if cut < len(entry) && entry[cut-1] == '\n' && taskfile.IsYAML(m.path) {
		cut++ // the lines so far would be a whole entry
	}
	if m.network && m.unseen {
		cut = len(entry) // a piece would pass for a save's last line
	}
	m.rt.Logf("flush %q", entry[:cut])
	m.write(w.file, entry[:cut])
	w.rest, w.since = entry[cut:], m.now
}

func (m *liveModel) finish(w *slowWriter) {
	if w.rest != "" {
		m.write(w.file, w.rest)
		w.rest = ""
	}
}

func (m *liveModel) close(w *slowWriter) {
	m.finish(w)
	w.file.Close()
	w.file = nil
}

func (m *liveModel) closeOne() { m.close(&m.writers[m.pick("writer", 2)]) }

func (m *liveModel) closeWriters() {
	for i := range m.writers {
		m.close(&m.writers[i])
	}
}

var entryStart = regexp.MustCompile(`^(t\d+x|#gq|\{|- |# |defaults|tasks)`)

func (m *liveModel) load() { m.loadInto(m.pick("editor", 2)) }

func (m *liveModel) loadInto(editor int) {
	text := m.text()
	if m.holdsPiece() || stampOf(text) == "" && !m.config.Keep {
		return
	}
	buffer := []string{""} // the head, which stays
	for line := range strings.Lines(text) {
		last := &buffer[len(buffer)-1]
		afterDirective := strings.HasPrefix(*last, "#gq") && strings.Count(*last, "\n") == 1
		if entryStart.MatchString(line) && lineName.MatchString(line) && !afterDirective {
			buffer = append(buffer, line)
		} else {
			*last += line
		}
	}
	m.editors[editor], m.loaded[editor] = buffer, text
}

// edit changes a buffer, however stale, and saves it.
func (m *liveModel) edit() {
	editor := m.pick("editor", 2)
	if m.editors[editor] == nil {
		m.loadInto(editor)
	}
	inPlace := m.chance("in place")
	if m.config.Keep {
		m.closeWriters() // no copy is kept for them to write to
	}
	if m.editors[editor] == nil || m.holdsPiece() && (inPlace || m.network) {
		return
	}
	// What nobody has read cannot be saved from being overwritten.
	held := m.writers[0].file != nil || m.writers[1].file != nil
	if m.unseen && held || m.text() != m.loaded[editor] && (inPlace || m.unseen || m.config.Keep) {
		m.takeIn()
	}
	m.save(editor, inPlace)
}

func (m *liveModel) save(editor int, inPlace bool) {
	buffer, known := m.editors[editor], maps.Clone(m.fates)
	for range m.pick("changes", 3) {
		change := m.pick("change", 4) // add, delete, replace, move
		entry, i := "", len(buffer)
		if change > 0 && len(buffer) > 1 {
			i = 1 + m.pick("entry", len(buffer)-1)
			if entry = buffer[i]; change < 3 && !strings.HasPrefix(entry, "# ") {
				m.fates[lineName.FindString(entry)].deleted = true
			}
			m.fates[lineName.FindString(entry)].moved = true
			buffer = slices.Delete(buffer, i, i+1)
		}
		if change%2 == 0 {
			entry = m.newEntry()
			if about, task, _ := strings.Cut(entry, "\n"); strings.HasPrefix(about, "# ") {
				entry = task
			}
		}
		if change != 2 {
			i = len(buffer) - m.pick("place", len(buffer))
		}
		if change != 1 && entry != "" {
			buffer = slices.Insert(buffer, i, entry)
		}
	}
	text := strings.Join(buffer, "")
	for name, fate := range m.fates {
		if slices.ContainsFunc(buffer, func(e string) bool { return strings.Contains(e, name) && !strings.HasPrefix(e, "# ") }) {
			fate.stamps = append(fate.stamps, stampOf(text))
		} else if m.config.Keep || slices.Contains(fate.stamps, stampOf(text)) {
			fate.overwritten = true
		}
	}
	// Lines that a save in place only adds at the end may pass for appended, which only new ones can afford.
	if added, ok := strings.CutPrefix(text, m.text()); ok && slices.ContainsFunc(lineName.FindAllString(added, -1), func(name string) bool { return known[name] != nil }) {
		inPlace = false
	}
	m.rt.Logf("editor %d saves %q", editor, text)
	if inPlace {
		m.saveInPlace("")
		if m.chance("seen empty") {
			m.read()
		}
		m.saveInPlace(text)
	} else {
		m.saveByRename(text)
	}
	m.editors[editor], m.loaded[editor], m.unseen = buffer, text, true
}

// takeIn has the runner read and commit all that is whole.
func (m *liveModel) takeIn() {
	m.absorb()
	m.pass(stillFor)
	m.absorb()
	m.unseen = false
}

func (m *liveModel) wait() {
	m.pass([]time.Duration{10 * time.Millisecond, time.Second, 3 * time.Second, 12 * time.Second}[m.pick("time", 4)])
	m.read()
}

func (m *liveModel) catchUp() {
	for m.draft != nil {
		m.rewriteStep()
	}
	m.settle()
	m.unseen = false
	m.checkLines()
}

// startable returns a task that the runner might start now, or nil.
func (m *liveModel) startable() *Task {
	m.must(m.Hold())
	waiting := m.Waiting()
	if saving, _ := m.Unsettled(); saving || len(waiting) == 0 {
		return nil
	}
	return waiting[m.pick("task", len(waiting))]
}

func (m *liveModel) startOne() {
	if t := m.startable(); t != nil {
		m.start(t)
	}
}

func (m *liveModel) failStart() {
	if t := m.startable(); t != nil {
		m.Take(t.ID)
		m.Checkpoint()
		m.Return(t.ID)
	}
}

// rewriteStep drafts, or ends the rewrite that an earlier step began.
func (m *liveModel) rewriteStep() {
	if m.draft == nil {
		if !m.NextRewrite().IsZero() {
			m.draft = m.Draft(m.now)
		}
		return
	}
	draft, full := m.draft, errors.New("disk full")
	m.draft = nil
	m.must(draft.Write())
	m.read()
	err := m.Replace(draft, m.now, func() error {
		switch editor := m.pick("editor", 2); m.pick("meanwhile", 5) {
		case 1:
			m.appendLine()
		case 2:
			if m.editors[editor] != nil && !m.holdsPiece() {
				m.save(editor, false)
			}
		case 3:
			m.Checkpoint()
			return full
		}
		return m.commit()
	})
	if !errors.Is(err, full) {
		m.must(err)
	}
}

func (m *liveModel) crash() {
	m.draft = nil
	m.must(m.open())
}

// crashInSwap leaves the files as a death after some steps of a swap does, and lets the users go on before the restart.
func (m *liveModel) crashInSwap() {
	if m.read(); m.draft != nil || m.NextRewrite().IsZero() {
		return
	}
	draft := m.Draft(m.now)
	m.must(draft.Write())
	steps, exchange := m.pick("steps", 7), m.chance("exchange")
	swap, aside, kept := m.copies.path(exchanged), m.copies.path(movedOut), m.copies.path(fmt.Sprint(usersCopy, m.doc.Head.Serial+1))
	sequence := []func() error{
		func() error {
			defer func() { _ = recover() }()
			return m.Replace(draft, m.now, func() error { m.must(m.commit()); panic("killed") })
		},
		func() error { return os.Link(draft.path, swap) },
		func() error { return unix.Renameat2(unix.AT_FDCWD, swap, unix.AT_FDCWD, m.path, unix.RENAME_EXCHANGE) },
		func() error { return os.Rename(swap, kept) },
	}
	if !exchange {
		sequence = append(sequence[:2],
			func() error { return os.Rename(m.path, aside) },
			func() error { return os.Link(draft.path, m.path) },
			func() error { return os.Rename(aside, kept) },
		)
	}
	for _, step := range sequence[:min(steps, len(sequence))] {
		m.must(step())
	}
	if m.unseen = m.unseen && steps == 0; m.chance("append") {
		m.appendLine()
	}
	if _, err := os.Stat(m.path); err == nil && !m.unseen && !m.holdsPiece() && m.chance("save") {
		if m.loadInto(0); m.editors[0] != nil && stampOf(m.text()) != "" {
			m.save(0, false)
		}
	}
	m.crash()
}

func (m *liveModel) guestVisit() {
	m.config.Guest = true
	m.crash()
	if m.absorb(); m.chance("rewrite") {
		m.catchUp()
	}
	m.config.Guest = false
	m.crash()
}

func (m *liveModel) switchMode() {
	m.closeWriters()
	m.pass(quietAfter)
	m.catchUp()
	if m.config.Keep {
		m.editors = [2][]string{}
	}
	m.config.Keep = !m.config.Keep
	m.crash()
	m.takeIn()
}

// drain runs what is left, and waits out the copies.
func (m *liveModel) drain() {
	m.closeWriters()
	m.pass(stillUnseenFor)
	m.catchUp()
	for _, t := range m.Waiting() {
		m.start(t)
	}
	m.catchUp()
	for range 3 {
		m.pass(keepUnseenFor)
		m.crash()
		m.catchUp()
	}
}

func (m *liveModel) judge() {
	runs, ids := map[string]int{}, map[string]int64{}
	for _, t := range m.ran {
		name := lineName.FindString(t.Command)
		runs[name]++
		ids[name] = t.ID
		if m.fates[name] == nil || t.Problem != "" || strings.Contains(t.Command, "\\") != strings.HasSuffix(t.Command, "--more") {
			m.rt.Fatalf("a piece of an entry ran: %q (%s)", t.Command, t.Problem)
		}
	}
	removed := strings.Join(m.removed, "\n")
	for name, fate := range m.fates {
		if excused := fate.deleted || fate.overwritten && strings.Contains(removed, name); runs[name] > 1 || runs[name] == 0 && !excused {
			m.rt.Fatalf("%s ran %d times (%+v)", name, runs[name], *fate)
		}
	}
	order := slices.DeleteFunc(m.order, func(name string) bool {
		return runs[name] == 0 || m.fates[name].moved || m.fates[name].deleted || strings.Contains(removed, name)
	})
	if !slices.IsSortedFunc(order, func(a, b string) int { return int(ids[a] - ids[b]) }) {
		m.rt.Fatalf("appended in the order %v, read as %v", order, ids)
	}
	if left := m.Waiting(); len(left) > 0 {
		m.rt.Fatalf("%q came back", left[0].Command)
	}
	if m.config.Keep {
		return
	}
	for line := range strings.Lines(m.text()) {
		if lineName.MatchString(line) && !strings.HasPrefix(strings.TrimSpace(line), "# ") {
			m.rt.Fatalf("a line is left in\n%s", m.text())
		}
	}
	if m.countCopies() != 1 {
		m.rt.Fatalf("%d copies are left", m.countCopies())
	}
}
