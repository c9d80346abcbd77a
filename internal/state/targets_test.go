package state

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/core"
)

func TestTargetsAreNumberedAsInAMapEvenIfTheirHashesAreEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ts targets
		numbers := map[core.Place]int32{}
		locate := func(t *rapid.T) {
			place := core.Place{
				Key:   rapid.SampledFrom([]string{"", "a", "ab", "b"}).Draw(t, "key"),
				Hash:  rapid.SampledFrom([]uint64{0, 1, 15, 1 << 20, 1 << 30, 1 << 40}).Draw(t, "hash"),
				Block: rapid.Int64Range(-1, 1).Draw(t, "block"),
			}
			name := fmt.Sprint(place.Key, place.Hash, place.Block)
			number := ts.find(place.Key, place.Hash, place.Block)
			want, known := numbers[place]
			if !known && number == noTarget {
				want = int32(len(numbers))
				numbers[place] = want
				number = ts.add(&place, 0, name)
			}
			if number != want || ts.name(&ts.list[number]) != name {
				t.Fatalf("%v has the number %d, want %d", place, number, want)
			}
		}
		for range 3 {
			for range rapid.IntRange(0, 100).Draw(t, "tuples") {
				locate(t)
			}
			ts.forget()
			clear(numbers)
		}
	})
}
