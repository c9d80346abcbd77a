package source

import (
	"container/heap"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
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
	story    *telemetry.Story
	// delivery tells the latest one from the others. The first is zero.
	delivery uint64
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

// crashes returns how many of the latest failures in a row were crashes.
func (r *record) crashes() (n int) {
	for n < len(r.failures) && r.failures[len(r.failures)-1-n].Cause == tuple.Crashed {
		n++
	}
	return n
}

// failed reports whether a segment counts toward the cap on retries.
func (s *segment[T]) failed() bool { return s.record != nil && len(s.record.failures) > 0 }

func (s *segment[T]) failedIn() string {
	if !s.failed() {
		return ""
	}
	return s.record.failures[len(s.record.failures)-1].Component
}

func (s *segment[T]) attempt() int {
	if s.record == nil {
		return 1
	}
	return s.record.charged + 1
}

// schedule holds the messages that wait for their next attempt.
type schedule[T any] struct {
	queue byDue[T]
	// horizon, if set, is the latest that a message may be due and still be taken.
	horizon time.Time
}

// add reports whether the message is now the first.
func (h *schedule[T]) add(s *segment[T]) bool {
	heap.Push(&h.queue, s)
	return h.queue[0] == s
}

// next returns when the first message is due, or zero if none will be taken.
func (h *schedule[T]) next() time.Time {
	if len(h.queue) == 0 || !h.horizon.IsZero() && h.queue[0].record.due.After(h.horizon) {
		return time.Time{}
	}
	return h.queue[0].record.due
}

// due returns the first message, if its time has come.
func (h *schedule[T]) due() *segment[T] {
	if next := h.next(); next.IsZero() || next.After(time.Now()) {
		return nil
	}
	return h.queue[0]
}

func (h *schedule[T]) take() *segment[T] { return heap.Pop(&h.queue).(*segment[T]) }

// byDue is a heap, with the soonest first.
type byDue[T any] []*segment[T]

func (h *byDue[T]) Len() int      { return len(*h) }
func (h *byDue[T]) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *byDue[T]) Push(s any)    { *h = append(*h, s.(*segment[T])) }

func (h *byDue[T]) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	order := a.record.due.Compare(b.record.due)
	return order < 0 || order == 0 && a.first < b.first
}

func (h *byDue[T]) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
