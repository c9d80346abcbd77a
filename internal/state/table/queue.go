package table

import (
	"container/heap"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
)

// queue has timers, of which it gives the soonest first. Most come in their order,
// as those of one window or of early results do, and never go through its heap.
type queue struct {
	// The timers that came in their order are in sorted, from the index next on.
	sorted []Timer
	next   int
	heap   timerHeap

	// failed are out of the queue until retryAt.
	failed  []Timer
	retryAt core.Time
}

func (q *queue) len() int { return len(q.sorted) - q.next + len(q.heap) }

func (q *queue) add(t Timer) {
	if last := len(q.sorted) - 1; last < 0 || q.sorted[last].at <= t.at {
		q.sorted = append(q.sorted, t)
	} else {
		q.heap.add(t)
	}
}

// first returns the time of the first timer, which may be stale.
func (q *queue) first() core.Time {
	if len(q.sorted) == 0 {
		return q.heap.first()
	}
	return min(q.sorted[q.next].at, q.heap.first())
}

// take removes the first timer.
func (q *queue) take() Timer {
	if len(q.sorted) == 0 || q.heap.first() < q.sorted[q.next].at {
		return q.heap.take()
	}
	if q.next%lookaheadCells == 0 {
		q.lookAhead()
	}
	first := q.sorted[q.next]
	q.next++
	if q.next == len(q.sorted) {
		q.sorted = q.sorted[:0]
		q.next = 0
	}
	return first
}

// lookAhead reads ahead for the next timers. It also moves them to the front, once they are the smaller part.
func (q *queue) lookAhead() {
	if q.next > len(q.sorted)/2 {
		q.sorted = slices.Delete(q.sorted, 0, q.next)
		q.next = 0
	}
	next := q.sorted[q.next:min(q.next+lookaheadCells, len(q.sorted))]
	if len(next) < lookaheadCells/4 {
		return
	}
	var entries [lookaheadCells]*Entry
	for i, t := range next {
		entries[i] = t.Entry
	}
	var ahead Lookahead
	ahead.addEntries(entries[:len(next)], nil, false)
}

// drain removes all timers but those that have failed, and returns them in no order.
func (q *queue) drain() []Timer {
	all := slices.Concat(q.sorted[q.next:], q.heap)
	*q = queue{failed: q.failed, retryAt: q.retryAt}
	return all
}

// timerHeap has the soonest timer first. It uses only heap.Fix and heap.Init, which
// box nothing, and which never call Push or Pop.
type timerHeap []Timer

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }
func (h *timerHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (*timerHeap) Push(any)             {}
func (*timerHeap) Pop() any             { return nil }

func (h *timerHeap) add(t Timer) {
	*h = append(*h, t)
	heap.Fix(h, len(*h)-1)
}

func (h *timerHeap) take() Timer {
	first := (*h)[0]
	last := len(*h) - 1
	(*h)[0] = (*h)[last]
	(*h)[last] = Timer{}
	*h = (*h)[:last]
	if last > 0 {
		heap.Fix(h, 0)
	}
	return first
}

// first returns the time of the first timer, which may be stale.
func (h *timerHeap) first() core.Time {
	if len(*h) == 0 {
		return core.Never
	}
	return (*h)[0].at
}
