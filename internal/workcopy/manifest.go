package workcopy

import (
	"bytes"
	"encoding/gob"
	"os"
	"path/filepath"

	"gpuqueue/internal/snapshot"
)

// A manifest says what a copy held before the task began. Its paths are from the top of the tree. The order has its version.
type manifest struct {
	Began int64 // by the file system's clock, in nanoseconds
	Files map[string]placed
	Dirs  map[string]bool
}

// A placed is a file or a link that was put into a copy.
type placed struct {
	Stamp snapshot.Stamp // in the copy
	Blob  string         // its content; "" for a link
	Link  bool           // it stands for a file or a directory of the project

	// These are set unless it came from the snapshot.
	From string         // its place in the project: the same path, or the one beside it where an earlier attempt left it
	Live snapshot.Stamp // of that; zero above the project, where a look could hang
}

func (o Order) manifestPath() string { return filepath.Join(o.Place, "manifest") }

func (o Order) storeManifest(m manifest) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(m); err != nil {
		return err
	}
	return snapshot.WriteFile(o.manifestPath(), data.Bytes())
}

// loadManifest returns an empty manifest for one that cannot be read. Every file then counts as an output, and none replaces another.
func (o Order) loadManifest() (m manifest) {
	data, _ := os.ReadFile(o.manifestPath())
	if gob.NewDecoder(bytes.NewReader(data)).Decode(&m) != nil {
		return manifest{}
	}
	return m
}
