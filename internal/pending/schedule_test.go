package pending

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAScheduleGivesItsMessagesInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h schedule
		var sorted []*Segment
		for seq, due := range rapid.SliceOfN(rapid.IntRange(-3, 9), 1, 100).Draw(t, "dues, or takes if negative") {
			switch {
			case due >= 0:
				s := &Segment{first: uint64(seq), record: &Record{due: instant(due)}}
				h.add(s)
				sorted = append(sorted, s)
				slices.SortStableFunc(sorted, func(a, b *Segment) int { return cmp.Compare(a.record.due, b.record.due) })
			case len(sorted) > 0:
				if got := h.take(); got != sorted[0] {
					t.Fatalf("took message %d, want %d", got.first, sorted[0].first)
				}
				sorted = sorted[1:]
			}
		}
		if len(h) != len(sorted) {
			t.Fatalf("%d messages wait, want %d", len(h), len(sorted))
		}
	})
}
