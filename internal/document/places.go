package document

import "gpuqueue/internal/idmap"

// A place is where a mark is.
type place struct {
	entry *entry
	index int
}

// places finds marks by their ids. Most are their entry's only one, so an index is kept only where it is not 0.
type places struct {
	entries idmap.Map[*entry]
	indices idmap.Map[int32]
}

func (p *places) count() int { return p.entries.Len() }

// find returns a place without an entry for an id that it does not have.
func (p *places) find(id int64) place { return place{p.entries.Get(id), int(p.indices.Get(id))} }

func (p *places) add(id int64, at place) {
	p.entries.Set(id, at.entry)
	if at.index != 0 {
		p.indices.Set(id, int32(at.index))
	}
}

func (p *places) remove(id int64) {
	p.entries.Delete(id)
	p.indices.Delete(id)
}
