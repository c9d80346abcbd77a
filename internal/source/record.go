package source

import (
	"container/heap"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/tuple"
)

// keptFailures is how much of a message's history is kept: its first failure,
// and the latest ones.
const keptFailures = 12

// record is what is known of a message that has a segment of its own.
type record struct {
	charged  int
	failures []journal.Failure
	wait     time.Duration
	due      time.Time
	// final is the failure that made the message a dead letter. It stays
	// pending until the store has that.
	final *tuple.Failure
	// stored is the kind of entry that the store has, or is being sent.
	stored journal.Kind
	// repeated is set once a message has been replayed for no fault of its own.
	repeated bool
}

func (r *record) remember(f journal.Failure) {
	// The writer may be encoding the old slice.
	r.failures = append(slices.Clip(r.failures), f)
	if len(r.failures) > keptFailures {
		r.failures = slices.Delete(r.failures, 1, 2)
	}
}

// failed reports whether a segment counts toward the cap on retries.
func (s *segment[T]) failed() bool { return s.record != nil && len(s.record.failures) > 0 }

func (s *segment[T]) attempt() int {
	if s.record == nil {
		return 1
	}
	return s.record.charged + 1
}

// schedule holds the messages that wait for the pump, the soonest due first.
type schedule[T any] []*segment[T]

func (h *schedule[T]) add(s *segment[T]) { heap.Push(h, s) }

// dueBy reports whether any message is due by t.
func (h *schedule[T]) dueBy(t time.Time) bool { return len(*h) > 0 && !(*h)[0].record.due.After(t) }

func (h *schedule[T]) take() *segment[T] { return heap.Pop(h).(*segment[T]) }

func (h *schedule[T]) Len() int      { return len(*h) }
func (h *schedule[T]) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *schedule[T]) Push(s any)    { *h = append(*h, s.(*segment[T])) }

func (h *schedule[T]) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	order := a.record.due.Compare(b.record.due)
	return order < 0 || order == 0 && a.first < b.first
}

func (h *schedule[T]) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
