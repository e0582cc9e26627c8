package queue

// Limits on what a file may hold.
const (
	maxFileBytes  = 256 << 20
	maxTaskBytes  = 1 << 20
	maxEntryBytes = 16 << 20 // an invalid entry beyond this is too large even to keep track of
	maxExpansion  = 1_000_000
	maxNesting    = 100
)

type chunkKind uint8

const (
	plainChunk   chunkKind = iota // a comment or blank line: it stays and means nothing
	contextChunk                  // set-up, or YAML's skeleton and defaults: it stays and shapes the tasks
	waitChunk                     // the barrier `wait`
	taskChunk                     // an entry: one task, or the many of a matrix, loop or array
)

// A chunk is a run of bytes that stays in the file or leaves it as a whole.
// A parser's chunks, joined, are exactly its input. Taking out any task or wait
// chunk (leaving its residue) does not change what the others mean, unless
// another still uses one of its anchors.
type chunk struct {
	text  string
	kind  chunkKind
	tasks []*Task // at least one in a task chunk; an invalid entry has one, with a Problem

	// open marks the last chunk that is not plain when more text could become
	// part of it. It is parsed again with the next append.
	open openness
	// fence is text to write below a chunk that would swallow the next line.
	// With it in place the chunk reads as invalid, includes it, and is closed.
	fence string
	// residue is the whole-line comments inside an entry, which stay when it leaves.
	residue string

	defines, uses []string // YAML anchors
	facts         []fact   // what expanding the entry learned from outside the text
	warnings      []string // about a context chunk; a task carries its own
}

type openness uint8

const (
	closed     openness = iota
	extensible          // whole as it stands, like the last entry of a YAML list
	unfinished          // an open block, quote or heredoc, a final \, or a #gq line with no task yet
)

// A fact is something drawn once, such as a sample's seed or a glob's matches.
type fact struct {
	key, value string
	fromDisk   bool // it depends on the reader's directory
}

// A reader holds what a parser needs besides the text.
type reader struct {
	dir     string // where relative globs and sbatch scripts are looked for
	cluster bool   // tasks go to Slurm, so several nodes or ranks are no fault
	// recall returns the value that an earlier reading drew for key. It may be nil.
	recall func(key string) (value string, ok bool)

	memo readerMemo // so a reader serves one goroutine at a time
}

// A parser cuts text into chunks. The text is UTF-8 without a BOM (stray bytes
// and CRLF may occur), and is empty or ends in a newline. Tasks get their Line
// within text. An error means that nothing in the text can be trusted.
type parser func(text string, r *reader) ([]*chunk, error)

// A syntaxError is a parser's error: where the text stops making sense.
type syntaxError struct {
	line  int
	cause string // with the next step
}

func (e *syntaxError) Error() string { return e.cause }
