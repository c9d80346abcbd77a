package spare

import (
	"testing"

	"pgregory.net/rapid"
)

func TestAStackGivesBackWhatItHadRoomForInReverse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := Stack[int]{Limit: rapid.IntRange(0, 4*readAhead).Draw(t, "limit")}
		var kept []*int
		for _, n := range rapid.SliceOf(rapid.IntRange(-3*readAhead, 3*readAhead)).Draw(t, "puts and takes") {
			for range n {
				object := new(int)
				s.Put(object)
				kept = append(kept, object)[:min(len(kept)+1, s.Limit)]
			}
			for range -n {
				var want *int
				if last := len(kept) - 1; last >= 0 {
					want, kept = kept[last], kept[:last]
				}
				if got := s.Take(); got != want {
					t.Fatalf("got %p, want %p", got, want)
				}
			}
		}
	})
}
