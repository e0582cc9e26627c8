package document

import (
	"hash"
	"hash/crc32"
	"io"
)

// A Head is the small record of a checkpoint. Its JSON is a stored format.
type Head struct {
	Version  int    `json:"version"`
	Queue    string `json:"queue"` // random, so that another queue's revision comment is not taken for ours
	Revision int64  `json:"revision"`
	NextTask int64  `json:"next_task"`
	Serial   int64  `json:"serial"`  // numbers other marks, pages, records and copies
	Stamped  bool   `json:"stamped"` // the file has had the stamp since the last new list
	Stamps   []int  `json:"stamps"`  // the lines that stamps take up
	Last     string `json:"last"`    // the ids of the entry queued last

	Saves   []int64   `json:"saves"`   // the revisions that have a save record, oldest first
	Bare    Progress  `json:"bare"`    // the last save that had no stamp
	Kept    Progress  `json:"kept"`    // what was read of a file that is never written
	Sources []*Source `json:"sources"` // as loaded or last stored

	Oldest    int64 `json:"oldest,omitempty"`     // the first revision whose saves can still be merged
	NewlyGone int   `json:"newly_gone,omitempty"` // marks that have left since old ones were last forgotten

	// How the last runner read the file.
	Keep    bool `json:"keep,omitempty"`
	Split   bool `json:"split,omitempty"`
	Cluster bool `json:"cluster,omitempty"`
}

// setMode records how a runner reads the file, for the guests that come after it.
func (h *Head) setMode(config Config) {
	splitEnds := h.Split && !config.Split
	if splitEnds || h.Cluster != config.Cluster {
		h.Kept = Progress{} // the same text may mean something else
	}
	h.Keep = config.Keep || config.Split
	h.Split = config.Split
	h.Cluster = config.Cluster
}

// A Source is what is stored about a file that stands, or once stood, at the task file's path.
type Source struct {
	Name string `json:"name"` // of its link among the copies
	Progress
	ReplacedAt  int64 `json:"retired,omitempty"`   // when it left the path, in Unix milliseconds; 0 if it has not
	SpareBlocks bool  `json:"reserved,omitempty"`  // it has blocks past its end, which a save in place frees
	MovedAway   bool  `json:"parked,omitempty"`    // the user gave it another name and began a new list
	EndAdded    bool  `json:"end_taken,omitempty"` // lines at the end of its save were added before the merge
}

// A Progress says how much of one file on disk is in the document.
type Progress struct {
	Read int64  `json:"read,omitempty"`
	Sum  uint32 `json:"sum,omitempty"` // CRC-32C of those bytes: if they change, the file was saved over
	// Revision is the one that those bytes carry: 0 before they are read, and
	// OnlyAppends for a file that `>>` created in the middle of a swap.
	Revision int64 `json:"revision,omitempty"`
}

// OnlyAppends is the Revision of a file that has no text but what was appended.
const OnlyAppends = -1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// NewChecksum returns the hash that Progress.Sum holds.
func NewChecksum() hash.Hash32 { return crc32.New(castagnoli) }

// Checksum extends a Progress.Sum by more bytes.
func Checksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

// ProgressOf returns the progress of having read data.
func ProgressOf(data []byte) Progress {
	return Progress{Read: int64(len(data)), Sum: Checksum(0, data)}
}

// Leads reports whether data begins with the bytes that were read.
func (p Progress) Leads(data []byte) bool {
	return p.Read <= int64(len(data)) && Checksum(0, data[:p.Read]) == p.Sum
}

// LeadsFile is Leads without holding the file in memory.
func (p Progress) LeadsFile(file io.ReaderAt) (bool, error) {
	sum := NewChecksum()
	n, err := io.Copy(sum, io.NewSectionReader(file, 0, p.Read))
	return n == p.Read && sum.Sum32() == p.Sum, err
}
