package snapshot

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/git"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// MostStored bounds the bytes of a snapshot, which every attempt copies.
const MostStored = 256 << 20

const (
	draftPrefix  = ".draft-"
	storeVersion = 1
	factsName    = "gpuqueue.json"
)

// facts are what a stored snapshot knows beside its files.
type facts struct {
	Version   int
	Untracked []string // quoted, since JSON holds only UTF-8
	NamesRoot string   // a file that names a part of the code by its absolute path, or ""
}

// A Stored is a snapshot in a state directory.
type Stored struct{ dir string }

// StoredAs returns the snapshot of a code, which need not exist.
func StoredAs(stateDir, code string) Stored {
	return Stored{dir: filepath.Join(Dir(stateDir), "stored", code)}
}

func (s Stored) repo() git.Repository {
	return git.Repository{Dir: s.dir, Env: []string{"GIT_DIR=" + s.dir, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}}
}

func (s Stored) facts() (f facts, err error) {
	data, err := os.ReadFile(filepath.Join(s.dir, factsName))
	if err == nil {
		err = json.Unmarshal(data, &f)
	}
	if err == nil && f.Version > storeVersion {
		err = errors.New("a newer gpuqueue has stored it")
	}
	return f, err
}

// Untracked returns the paths of the files that git did not track when they were stored.
func (s Stored) Untracked() (map[string]bool, error) {
	f, err := s.facts()
	paths := map[string]bool{}
	for _, quoted := range f.Untracked {
		path, _ := strconv.Unquote(quoted) // store has quoted it
		paths[path] = true
	}
	return paths, err
}

// A Taken is a snapshot that has just been taken.
type Taken struct {
	ledger.Source
	Branch    string
	NamesRoot string // a file that names a part of the code by its absolute path, or ""
	code      *code
}

// HasCodeIn reports whether any file of the snapshot lies in a directory, given from the root.
func (t Taken) HasCodeIn(dir string) bool {
	return slices.ContainsFunc(t.code.files, func(f *file) bool { return !f.data && (dir == "." || Within(dir, f.Path)) })
}

// Take stores the code as it is now, unless the same is stored already.
func (p *Project) Take() (taken Taken, err error) {
	began := Now()
	for try := range 8 {
		taken, err = p.take(began, try > 0)
		if !Changing(err) {
			break
		}
		time.Sleep(time.Duration(try) * 20 * time.Millisecond)
	}
	return taken, err
}

// take may try again. It then leaves out the untracked files that are being written, such as a running task's log.
func (p *Project) take(began Moment, again bool) (Taken, error) {
	paths, err := p.listUntracked()
	if err != nil {
		return Taken{}, err
	}
	untracked := map[string]int64{}
	for _, path := range paths {
		if !again || IsSource(path) || !p.changedSince(path, began) {
			untracked[path] = 1
		}
	}
	// Every file is opened, since only that makes NFS show a save from another host.
	r, err := p.read(untracked, nil, MostStored)
	if err != nil {
		return Taken{}, err
	}
	c := r.codeOf(math.MaxInt64 - 1)
	if i := slices.IndexFunc(c.files, func(f *file) bool { return f.Blob == "" }); i >= 0 {
		return Taken{}, fmt.Errorf("%s: %w", text.Line(c.files[i].Path), errChanging)
	}
	source, err := r.describe(c)
	if err != nil {
		return Taken{}, err
	}

	stored := StoredAs(p.own.StateDir, c.id)
	if _, err := os.Stat(stored.dir); err != nil {
		if err := p.store(c, stored); err != nil {
			return Taken{}, err
		}
	}
	f, err := stored.facts()
	return Taken{Source: source, Branch: p.repo.Branch(), NamesRoot: f.NamesRoot, code: c}, err
}

func (p *Project) changedSince(path string, moment Moment) bool {
	stamp, err := StampOf(filepath.Join(p.Root, path))
	return err != nil || !moment.follows(time.Unix(0, stamp.Changed), true)
}

func draftDir(stateDir string) (string, error) {
	if err := os.MkdirAll(Dir(stateDir), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(Dir(stateDir), draftPrefix)
}

// store writes a snapshot under another name, and renames it once all of it is
// on the disk. So one that has its name is whole, whatever was killed meanwhile.
func (p *Project) store(c *code, final Stored) error {
	dir, err := draftDir(p.own.StateDir)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	err = errors.Join(
		os.Mkdir(filepath.Join(dir, "objects"), 0o700),
		os.Mkdir(filepath.Join(dir, "refs"), 0o700),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/code\n"), 0o600),
	)
	if err != nil {
		return err
	}
	f, err := p.importInto(Stored{dir: dir}, c)
	if err != nil {
		return err
	}
	data, _ := json.Marshal(f) // plain values always encode
	if err := os.WriteFile(filepath.Join(dir, factsName), data, 0o600); err != nil {
		return err
	}

	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, Sync(path)) })
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(final.dir), 0o700)); err != nil {
		return err
	}
	crash.At("snapshot-written")
	if err := os.Rename(dir, final.dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(filepath.Dir(final.dir))
}

// importInto has git write the files as one pack, which is quicker than a file for each. `add` waits for it, so it is not compressed.
func (p *Project) importInto(s Stored, c *code) (facts, error) {
	f := facts{Version: storeVersion}
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := p.writeCommit(writer, c, &f)
		writer.CloseWithError(err)
		written <- err
	}()

	// Without this, glibc gives zlib's memory back to the kernel after each file, which doubles the time.
	repo := s.repo().With("MALLOC_TOP_PAD_=16777216")
	_, err := repo.Run(reader, "-c", "pack.compression=0", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--done", "--depth=0")
	reader.Close()
	if unwritten := <-written; unwritten != nil && !errors.Is(unwritten, io.ErrClosedPipe) {
		return f, unwritten
	}
	return f, err
}

// writeCommit writes the input of git fast-import, and fills in the facts on the way.
func (p *Project) writeCommit(to io.Writer, c *code, known *facts) error {
	w := bufio.NewWriterSize(to, 1<<16)
	fmt.Fprintf(w, "commit refs/heads/code\ncommitter gpuqueue <> %d +0000\ndata 0\n", time.Now().Unix())
	spellings := Spellings(p.Root)
	var content bytes.Buffer
	for _, f := range c.files {
		if f.data {
			continue
		}
		content.Reset()
		blob, err := copyBlob(&content, filepath.Join(p.Root, f.Path), f.stamp)
		if err == nil && blob != f.Blob {
			err = errChanging
		}
		if err != nil {
			return fmt.Errorf("%s: %w", text.Line(f.Path), err)
		}
		fmt.Fprintf(w, "M %s inline %s\ndata %d\n", f.Mode, quoteForGit(f.Path), content.Len())
		_, _ = w.Write(content.Bytes()) // Flush reports it

		if f.since > 0 {
			known.Untracked = append(known.Untracked, strconv.Quote(f.Path))
		}
		if known.NamesRoot == "" && IsSource(f.Path) && len(Mentions(content.String(), spellings, Taken{code: c}.HasCodeIn)) > 0 {
			known.NamesRoot = f.Path
		}
	}
	fmt.Fprint(w, "\ndone\n")
	return w.Flush()
}

var quoteEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quoteForGit(path string) string { return `"` + quoteEscapes.Replace(path) + `"` }

// Entries lists the files of a snapshot.
func (s Stored) Entries() ([]Entry, error) {
	byPath, err := listEntries(s.repo(), 2, "ls-tree", "-z", "-r", "HEAD")
	entries := make([]Entry, 0, len(byPath))
	for _, e := range byPath {
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return entries, err
}

// Extract passes the content of each entry to write, which must read all of it.
func (s Stored) Extract(entries []Entry, write func(Entry, io.Reader) error) error {
	var blobs bytes.Buffer
	for _, e := range entries {
		blobs.WriteString(e.Blob + "\n")
	}
	return s.repo().Stream(&blobs, []string{"cat-file", "--batch"}, func(stdout io.Reader) error {
		reader := bufio.NewReaderSize(stdout, 1<<16)
		for _, e := range entries {
			var blob, kind string
			var size int64
			if _, err := fmt.Fscanln(reader, &blob, &kind, &size); err != nil {
				return fmt.Errorf("%s is damaged: %w", text.Line(e.Path), err)
			}
			if err := write(e, io.LimitReader(reader, size)); err != nil {
				return err
			}
			if _, err := reader.Discard(1); err != nil {
				return err
			}
		}
		return nil
	})
}

// Prune drops the snapshots and the differences that are not named, and what a kill has left half written.
// Nothing else may be storing meanwhile.
func Prune(stateDir string, snapshots, attempts []ledger.Source) error {
	keep := map[string]bool{}
	for _, source := range snapshots {
		keep[StoredAs(stateDir, source.Code).dir] = true
	}
	for _, source := range slices.Concat(snapshots, attempts) {
		keep[diffPath(stateDir, source)] = true
	}

	var errs []error
	for _, folder := range []string{"stored", "diffs"} {
		entries, _ := os.ReadDir(filepath.Join(Dir(stateDir), folder)) // none before the first
		for _, entry := range entries {
			// The name goes first, so that a kill leaves no half of a snapshot under it.
			if path := filepath.Join(Dir(stateDir), folder, entry.Name()); !keep[path] {
				errs = append(errs, os.Rename(path, filepath.Join(Dir(stateDir), fmt.Sprint(draftPrefix, time.Now().UnixNano(), entry.Name()))))
			}
		}
	}
	entries, _ := os.ReadDir(Dir(stateDir))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			errs = append(errs, os.RemoveAll(filepath.Join(Dir(stateDir), entry.Name())))
		}
	}
	return errors.Join(errs...)
}
