package taskfile

import (
	"slices"

	"gpuqueue/internal/task"
	"gpuqueue/internal/unroll"
)

// MaxFileBytes bounds a task file, and the text that its loops may expand to.
const MaxFileBytes = 256 << 20

// A Kind says what a chunk is to the queue.
type Kind uint8

// The kinds of chunk.
const (
	PlainChunk   Kind = iota // a comment or blank line: it stays and means nothing
	ContextChunk             // set-up, or YAML's skeleton and defaults: it stays and shapes the tasks
	WaitChunk                // the barrier `wait`
	TaskChunk                // an entry: one task, or the many of a matrix, loop or array
)

// A Chunk is a run of bytes that stays in the file or leaves it as a whole.
// A parser's chunks, joined, are exactly its input. Taking out any task or wait
// chunk (leaving its residue) does not change what the others mean, unless
// another still uses one of its anchors.
type Chunk struct {
	Text  string
	Tasks []*task.Task // at least one in a task chunk; an invalid entry has one, with a Problem
	Kind  Kind
	// Open marks the last chunk that is not plain when more text could become
	// part of it. It is parsed again with the next append.
	Open Openness

	*Rarities
}

// Rarities are what few chunks have, of which a file may have a million.
// The chunks that a parser returns share them, so copy them before a change.
type Rarities struct {
	// Prev is set for a split loop. It has what prev means for each of Tasks: others of them or, if none, the entry above.
	Prev []Span

	// Fence is text to write below a chunk that would swallow the next line.
	// With it in place the chunk reads as invalid, includes it, and is closed.
	Fence string
	// Residue is the whole-line comments inside an entry, which stay when it leaves.
	Residue string

	Statement     string   // the code of a set-up line
	Defines, Uses []string // YAML anchors
	Facts         []Fact   // what expanding the entry learned from outside the text
	Warnings      []string // about a context chunk; a task carries its own
}

// A Span is the tasks of a chunk from one index to just before another.
type Span = unroll.Span

// NoRarities are those of a chunk that has none.
var NoRarities = new(Rarities)

// Comment returns a plain chunk.
func Comment(text string) *Chunk { return &Chunk{Text: text, Rarities: NoRarities} }

// compact follows the reading of a chunk, and lets it share what it can with the one above, which may be nil.
func (c *Chunk) compact(above *Chunk) {
	if len(c.Fence)+len(c.Residue)+len(c.Statement)+len(c.Defines)+len(c.Uses)+len(c.Warnings)+len(c.Facts)+len(c.Prev) == 0 {
		c.Rarities = NoRarities
	}
	if above == nil || len(above.Tasks) == 0 {
		return
	}
	for _, t := range c.Tasks {
		if same := above.Tasks[0].Warnings; slices.Equal(t.Warnings, same) {
			t.Warnings = slices.Clip(same)
		}
	}
}

// Openness says whether more text could become part of a chunk.
type Openness uint8

// The degrees of openness.
const (
	Closed     Openness = iota
	Extensible          // whole as it stands, like the last entry of a YAML list
	Unfinished          // an open block, quote or heredoc, a final \, or a #gq line with no task yet
)

// A Fact is something drawn once, such as a sample's seed or a glob's matches.
type Fact struct {
	Key, Value string
	FromDisk   bool // it depends on the reader's directory
}

// Config holds what a parser needs besides the text.
type Config struct {
	Dir     string // where relative globs and sbatch scripts are looked for
	Cluster bool   // tasks go to Slurm, so several nodes or ranks are no fault
	// Recall returns the value of a Fact that an earlier reading drew for key. It may be nil.
	Recall func(key string) (value string, ok bool)
	// Knows reports whether an earlier reading found a task with this command. It may be nil.
	Knows func(command string) bool
	// Others is how many tasks the file has besides those of the text, towards MaxTasks.
	Others int
}

func (c Config) reader(t *tally) *task.Reader {
	return &task.Reader{Dir: c.Dir, Cluster: c.Cluster, AdmitArray: t.admitArray}
}

func (c Config) knows(t *task.Task) bool { return c.Knows != nil && c.Knows(t.Command) }

func (c Config) recalled(key string) (value string) {
	if c.Recall != nil {
		value, _ = c.Recall(key)
	}
	return value
}

// A Parser cuts text into chunks. The text is UTF-8 without a BOM (stray bytes
// and CRLF may occur), and is empty or ends in a newline. Tasks get their Line
// within text. An error means that nothing in the text can be trusted.
type Parser func(text string, config Config) ([]*Chunk, error)

// A SyntaxError is a parser's error: where the text stops making sense.
type SyntaxError struct {
	Line      int
	Cause     string // with the next step
	PastLimit bool   // the text makes sense, but is too much
}

func (e *SyntaxError) Error() string { return e.Cause }
