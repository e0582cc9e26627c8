package idmap

import (
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
)

func TestAMapActsAsGosDoes(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		var m Map[int]
		want := map[int64]int{}
		for step := range 200 {
			id := int64(property.Between(rt, -40, 140))
			if property.OneIn(rt, 3) {
				m.Delete(id)
				delete(want, id)
			} else {
				m.Set(id, step+1)
				want[id] = step + 1
			}
		}

		from := int64(property.Between(rt, 0, 150))
		to := rapid.SampledFrom([]int64{from, from + 40, math.MaxInt64}).Draw(rt, "to")
		var all, between []int
		for _, id := range slices.Sorted(maps.Keys(want)) {
			all = append(all, want[id])
			if id >= from && id <= to {
				between = append(between, want[id])
			}
		}
		if m.Len() != len(want) || m.Get(from) != want[from] || !slices.Equal(slices.Collect(m.Values()), all) {
			rt.Fatalf("got %v, want %v", slices.Collect(m.Values()), all)
		}
		if got := slices.Collect(m.Between(from, to)); !slices.Equal(got, between) {
			rt.Fatalf("from %d to %d: got %v, want %v", from, to, got, between)
		}
	})
}
