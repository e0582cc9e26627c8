// Package idmap maps the ids of tasks to values.
//
// Ids mostly follow one another, so they are kept in pages. With a million of
// them that takes a quarter of the memory of Go's map, and a pass over them in
// order seldom misses the processor's cache.
package idmap

import (
	"iter"
	"maps"
	"slices"
)

const (
	pageBits = 5
	pageSize = 1 << pageBits
)

// A Map holds a value for some ids. The zero value of V means none. The zero Map is empty.
type Map[V comparable] struct {
	pages map[int64]*[pageSize]V
	count int
}

// Len counts the ids that have a value.
func (m *Map[V]) Len() int { return m.count }

// Get returns an id's value, or the zero value.
func (m *Map[V]) Get(id int64) (value V) {
	if page := m.pages[id>>pageBits]; page != nil {
		return page[id&(pageSize-1)]
	}
	return value
}

// Set gives an id a value, which must not be the zero value.
func (m *Map[V]) Set(id int64, value V) {
	page := m.pages[id>>pageBits]
	if page == nil {
		if m.pages == nil {
			m.pages = map[int64]*[pageSize]V{}
		}
		page = new([pageSize]V)
		m.pages[id>>pageBits] = page
	}

	var none V
	if page[id&(pageSize-1)] == none {
		m.count++
	}
	page[id&(pageSize-1)] = value
}

// Delete takes an id's value away, if it has one.
func (m *Map[V]) Delete(id int64) {
	var none V
	page := m.pages[id>>pageBits]
	if page == nil || page[id&(pageSize-1)] == none {
		return
	}

	page[id&(pageSize-1)] = none
	m.count--
	if *page == [pageSize]V{} {
		delete(m.pages, id>>pageBits)
	}
}

// Values yields all values in the order of their ids. Ids may be deleted meanwhile.
func (m *Map[V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, number := range slices.Sorted(maps.Keys(m.pages)) {
			if !m.yieldPage(number, number<<pageBits, number<<pageBits+pageSize-1, yield) {
				return
			}
		}
	}
}

// Between is Values for the ids from one to another, both included. The first must not be negative.
func (m *Map[V]) Between(from, to int64) iter.Seq[V] {
	return func(yield func(V) bool) {
		first, last := from>>pageBits, to>>pageBits
		if last-first > int64(len(m.pages)) {
			for _, number := range slices.Sorted(maps.Keys(m.pages)) {
				if number >= first && number <= last && !m.yieldPage(number, from, to, yield) {
					return
				}
			}
			return
		}
		for number := first; number <= last; number++ {
			if !m.yieldPage(number, from, to, yield) {
				return
			}
		}
	}
}

// yieldPage reports whether more values are wanted.
func (m *Map[V]) yieldPage(number, from, to int64, yield func(V) bool) bool {
	page := m.pages[number]
	if page == nil {
		return true
	}
	var none V
	base := number << pageBits
	for i := max(from-base, 0); i <= min(to-base, pageSize-1); i++ {
		if page[i] != none && !yield(page[i]) {
			return false
		}
	}
	return true
}
