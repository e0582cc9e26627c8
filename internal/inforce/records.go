package inforce

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// A Book is stored in pages of neighbouring ids, so that the cost of a change does not grow with the book.
// Within a page, neighbours with equal changes are one entry: a sweep of 100,000 takes a hundred short records.

// RecordPrefix starts the key of each record.
const RecordPrefix = "dispatch/set/"

const (
	pageSize = 1024
	format   = 1
)

type page struct {
	Format  int     `json:"format"`
	Entries []entry `json:"entries"`
}

type entry struct {
	From    int64    `json:"from"`
	To      int64    `json:"to"`
	Changes []change `json:"changes"`
}

// TakeUnsaved returns the records that have changed since it was last called. A nil value is one to delete.
func (b *Book) TakeUnsaved() map[string][]byte {
	if len(b.unsaved) == 0 {
		return nil
	}
	records := map[string][]byte{}
	for number := range b.unsaved {
		records[RecordPrefix+strconv.FormatInt(number, 10)] = b.encode(number)
	}
	clear(b.unsaved)
	return records
}

func (b *Book) encode(number int64) []byte {
	var entries []entry
	for id := number * pageSize; id < (number+1)*pageSize; id++ {
		list := b.byTask[id].all()
		switch last := len(entries) - 1; {
		case list == nil:
		case last >= 0 && entries[last].To == id-1 && slices.Equal(entries[last].Changes, list):
			entries[last].To = id
		default:
			entries = append(entries, entry{From: id, To: id, Changes: list})
		}
	}
	if entries == nil {
		return nil
	}
	data, _ := json.Marshal(page{Format: format, Entries: entries}) // strings and numbers always encode
	return data
}

// Load adds a stored record to the book.
func (b *Book) Load(record []byte) error {
	var p page
	if err := json.Unmarshal(record, &p); err != nil {
		return err
	}
	if p.Format != format {
		return fmt.Errorf("it has format %d, and this gpuqueue reads only %d", p.Format, format)
	}
	if b.byTask == nil {
		b.byTask = map[int64]*changes{}
	}

	for _, e := range p.Entries {
		if e.From/pageSize != e.To/pageSize {
			return fmt.Errorf("tasks %d to %d are not of one page", e.From, e.To)
		}
		shared := &changes{e.Changes}
		for id := e.From; id <= e.To; id++ {
			b.byTask[id] = shared
		}
	}
	return nil
}
