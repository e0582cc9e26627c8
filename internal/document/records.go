package document

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/taskfile"
)

// A Store holds the records of all committed checkpoints.
type Store interface {
	// Scan visits the records whose keys are at least from and less than to, in order.
	Scan(from, to string, visit func(key string, value []byte) error) error
}

// ErrDamaged marks a checkpoint that cannot be decoded.
var ErrDamaged = errors.New("the record of the task file is damaged")

// The records of format 1. Numbers in keys are 16 hex digits.
const (
	recordVersion = 1

	headKey    = "queue/head"   // the head, as JSON
	pagePrefix = "queue/page/"  // + page: a few entries, each its text and marks
	takenKey   = "queue/taken/" // + id: a mark taken since its page was written
	gonePrefix = "queue/gone/"  // + the first revision without them + serial: marks that have left
	savePrefix = "queue/save/"  // + revision: the ids in the last save that carried it
)

func numbered(prefix string, n int64) string { return fmt.Sprintf("%s%016x", prefix, uint64(n)) }

func numberOf(key, prefix string) int64 {
	digits, _, _ := strings.Cut(strings.TrimPrefix(key, prefix), "/")
	n, _ := strconv.ParseUint(digits, 16, 64) // a damaged key names nothing
	return int64(n)
}

// scan visits the records under prefix, from the key first on.
func (d *Document) scan(prefix, first string, visit func(key string, value []byte) error) error {
	// Records that are not yet committed count too.
	found := map[string][]byte{}
	err := d.store.Scan(first, prefix+"\x7f", func(key string, value []byte) error {
		found[key] = value
		return nil
	})
	for key, value := range d.pending {
		if key >= first && strings.HasPrefix(key, prefix) {
			found[key] = value
		}
	}
	keys := make([]string, 0, len(found))
	for key, value := range found {
		if value != nil {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		if err == nil {
			err = visit(key, found[key])
		}
	}
	return err
}

// load reads the head and the entries, which have text and marks but no meaning yet.
func (d *Document) load() error {
	err := d.scan(headKey, headKey, func(_ string, value []byte) error {
		err := json.Unmarshal(value, &d.Head) // a newer format may well not fit, but its version is read
		if d.Head.Version > recordVersion {
			return fmt.Errorf("its checkpoint has format %d and this gpuqueue reads format %d; use the newer gpuqueue that wrote it", d.Head.Version, recordVersion)
		}
		if err != nil || d.Head.Queue == "" {
			return ErrDamaged
		}
		return nil
	})
	if err != nil {
		return err
	}
	taken := map[int64]bool{}
	err = d.scan(takenKey, takenKey, func(key string, _ []byte) error {
		taken[numberOf(key, takenKey)] = true
		return nil
	})
	if err != nil {
		return err
	}
	return d.scan(pagePrefix, pagePrefix, func(key string, value []byte) error {
		in := decoder{rest: string(value)}
		if d.Head.Queue == "" {
			return ErrDamaged // without the head, the file would be read as new and run again
		}
		for in.rest != "" {
			e := &entry{Text: in.text(), Rarities: taskfile.NoRarities, marks: in.marks(), page: numberOf(key, pagePrefix)}
			if len(e.marks) == 0 {
				return ErrDamaged
			}
			for i := range e.marks {
				e.marks[i].taken = e.marks[i].taken || taken[e.marks[i].id]
			}
			d.entries = append(d.entries, e)
		}
		return in.err
	})
}

// HeadChanged has the next checkpoint store the head, and with it the sources.
func (d *Document) HeadChanged() { d.dirtyHead = true }

// Uncommitted reports whether entries or marks have changed since the last commit.
func (d *Document) Uncommitted() bool { return len(d.pending)+len(d.dirtyPages) > 0 }

// Committed says that the last Checkpoint is in the store.
func (d *Document) Committed() { d.pending = map[string][]byte{} }

// Checkpoint encodes what has changed. It stays pending until Committed is called.
// A nil value deletes its key. sources is asked if the head is to be stored.
func (d *Document) Checkpoint(sources func() []*Source) map[string][]byte {
	var value []byte
	for page := range d.dirtyPages {
		value = value[:0]
		i, _ := slices.BinarySearchFunc(d.entries, page, func(e *entry, page int64) int { return cmp.Compare(e.page, page) })
		for ; i < len(d.entries) && d.entries[i].page == page; i++ {
			value = d.appendMarks(appendText(value, d.entries[i].Text), d.entries[i].marks)
		}
		d.pending[numbered(pagePrefix, page)] = append([]byte(nil), value...) // nil for a page that is empty
	}
	if d.dirtyHead || len(d.dirtyPages) > 0 {
		d.Head.Sources = sources()
		d.pending[headKey], _ = json.Marshal(&d.Head) // it holds only numbers and strings
	}
	d.dirtyHead = false
	d.dirtyPages = map[int64]bool{}
	return d.pending
}

func appendText(b []byte, s string) []byte {
	return append(binary.AppendVarint(b, int64(len(s))), s...)
}

const (
	takenFlag = 1 << iota
	notesFlag
)

func (d *Document) appendMarks(b []byte, marks []mark) []byte {
	b = binary.AppendVarint(b, int64(len(marks)))
	for i := range marks {
		m := &marks[i]
		var flags int64
		if m.taken {
			flags |= takenFlag
		}
		hasNotes := m.notes != nil && (m.notes.prev != "" || len(m.notes.facts) > 0)
		if hasNotes {
			flags |= notesFlag
		}
		for _, n := range []int64{flags, m.id, m.firstRevision, m.addedTo, int64(m.entryHash), int64(m.setupHash), int64(m.commandHash)} {
			b = binary.AppendVarint(b, n)
		}
		if !hasNotes {
			continue
		}
		// What a guest found on disk may be wrong for the runner's directory.
		facts := slices.DeleteFunc(slices.Clone(m.notes.facts), func(f taskfile.Fact) bool { return f.FromDisk && d.parser.guest })
		b = binary.AppendVarint(appendText(b, m.notes.prev), int64(len(facts)))
		for _, f := range facts {
			b = appendText(appendText(b, f.Key), f.Value)
		}
	}
	return b
}

// A decoder reads what the append functions wrote. After an error it gives zeros.
type decoder struct {
	rest string
	err  error
}

func (in *decoder) number() int64 {
	n, size := binary.Varint([]byte(in.rest[:min(len(in.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		in.rest = ""
		in.err = ErrDamaged
		return 0
	}
	in.rest = in.rest[size:]
	return n
}

// count reads a length, which cannot exceed the bytes that remain.
func (in *decoder) count() int {
	n := in.number()
	if n < 0 || n > int64(len(in.rest)) {
		in.rest = ""
		in.err = ErrDamaged
		return 0
	}
	return int(n)
}

func (in *decoder) text() string {
	n := in.count()
	s := in.rest[:n]
	in.rest = in.rest[n:]
	return s
}

func (in *decoder) marks() []mark {
	marks := make([]mark, in.count())
	for i := range marks {
		flags := in.number()
		marks[i] = mark{
			id:            in.number(),
			firstRevision: in.number(),
			addedTo:       in.number(),
			entryHash:     uint64(in.number()),
			setupHash:     uint64(in.number()),
			commandHash:   uint64(in.number()),
			taken:         flags&takenFlag != 0,
		}
		if flags&notesFlag != 0 {
			notes := &markNotes{prev: in.text()}
			for range in.count() {
				notes.facts = append(notes.facts, taskfile.Fact{Key: in.text(), Value: in.text()})
			}
			marks[i].notes = notes
		}
	}
	return marks
}
