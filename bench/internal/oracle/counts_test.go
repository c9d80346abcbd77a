package oracle

import "testing"

func TestCountsAreHeldAgainstTheDistinctMessagesAtTheSink(t *testing.T) {
	for count, want := range map[uint64]int64{2 * Leaves: 0, 2*Leaves - 1: 1, 3 * Leaves: Leaves} {
		var o Oracle
		// A replay is the same message, and one that a later run of the source has emitted is another.
		for _, life := range []uint16{1, 1, 2, 2} {
			o.Note(Event{Kind: Received, Life: life, Value: Keys + 5})
		}
		o.Note(Event{Kind: Counted, Delivery: 5, Value: count})
		o.Note(Event{Kind: Counted, Delivery: 5, Value: 1})
		if got := o.Totals(func(uint64) bool { return false }).Miscounted; got != want {
			t.Errorf("a count of %d is off by %d, want %d", count, got, want)
		}
	}
}
