package document

import "gpuqueue/internal/taskfile"

// What package queue exports is for good. So that this module can ask a queue.File about its
// document and no other can, the File embeds a Holder, whose field and method are unexported.

// A Holder holds a Document inside a queue.File.
type Holder struct{ held *Document }

// Hold returns the Holder of a document.
func Hold(d *Document) Holder { return Holder{d} }

func (h Holder) document() *Document { return h.held }

// A Reading is a document to look at.
type Reading struct{ d *Document }

// Of returns the document of a *queue.File.
func Of(file interface{ document() *Document }) Reading { return Reading{file.document()} }

// TakesEntries reports whether the text is a list of tasks, and ends in nothing that would swallow an appended entry.
// Of an empty one that is not known: its file may not exist yet, and have the name of a script.
func (r Reading) TakesEntries() bool {
	last, _ := openEnd(r.d.entries)
	return !r.d.IsEmpty() && !r.d.Head.Split && (last == nil || last.Open != taskfile.Unfinished)
}
