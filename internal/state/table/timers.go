package table

import (
	"container/heap"

	"github.com/holdfast/holdfast/internal/core"
)

// wantedPerRead is how many pages are read together because they are due.
const wantedPerRead = 256

// Timer is a time at which a cell is due. One that has been taken must be given back with Done, Failed or PutBack.
//
// A timer in a queue is stale unless its entry is queued for that very time. A cell whose time has
// become later keeps its timer, and gets a new one when that comes up.
type Timer struct {
	Entry *Entry
	at    core.Time
}

// Timers finds the cells of a table that are due, in the order of their times.
//
// A cell has a timer only once its time has come. Until then, its page is due no later than it is. When a
// page is due, its records are searched, and those that are due get entries and are queued.
// So a cell that waits costs nothing, and the cells of a window that closes are found in one pass.
type Timers struct {
	entries *entries
	// until is how far each clock has come.
	until  core.Timers
	queues [core.Clocks]queue
	// maxQueued is about how many timers a queue should have.
	maxQueued int
	// found is a buffer.
	found []record
}

// set notes when a cell is due.
func (t *Timers) set(e *Entry, due core.Timers) {
	e.due = due
	for clock := range core.Clocks {
		switch at := due[clock]; {
		case at == 0 || e.queued[clock] != 0 && e.queued[clock] <= at:
		case at <= t.until[clock]:
			e.queued[clock] = at
			t.queues[clock].heap.add(Timer{e, at})
		default:
			t.entries.pages.lowerDue(t.entries.pageOf(e), clock, at)
		}
	}
}

// Take removes the first timer of a clock whose time has come, if there is one. If that cannot
// be told without some pages, they are wanted, and lacking is set.
func (t *Timers) Take(clock core.Clock) (_ Timer, found, lacking bool) {
	q := &t.queues[clock]
	for {
		p := t.entries.pages.firstDue(clock)
		switch at := min(p.due[clock], q.heap.first()); {
		case at > t.until[clock] || at == core.Never:
			return Timer{}, false, false
		case at == q.heap.first():
			first := q.heap.take()
			if first.Entry.queued[clock] != at {
				continue
			}
			if first.Entry.due[clock] == at {
				return first, true, false
			}
			t.Done(clock, first)
		case p.complete:
			t.search(p, clock)
		default:
			t.wantDue(clock)
			return Timer{}, false, true
		}
	}
}

// search queues the cells of a page that are due. If their times differ, it takes only
// the page's share of the queue, since the other pages may all have as many that come between them.
func (t *Timers) search(p *page, clock core.Clock) {
	until, first, last, rest := t.until[clock], core.Never, core.Time(0), core.Never
	found := t.found[:0]
	for r := range p.all() {
		switch at := r.dueBy(clock); {
		case at < p.due[clock]: // it has no time, is queued, or has changed since it was saved
		case at > until:
			rest = min(rest, at)
		default:
			found = append(found, r)
			first = min(first, at)
			last = max(last, at)
		}
	}
	if share := t.maxQueued/len(t.entries.pages.list) + 1; len(found) > share {
		until = first + (last-first)/core.Time(len(found))*core.Time(share)
	}
	t.entries.pages.setDue(p, clock, rest)
	for _, r := range found {
		if at := r.dueBy(clock); at > until {
			t.entries.pages.lowerDue(p, clock, at)
		} else {
			t.enqueue(p, r)
		}
	}
	clear(found)
	t.found = found
}

func (t *Timers) enqueue(p *page, r record) {
	name := r.name()
	hash := hashOf(name)
	e := t.entries.index.find(hash, name)
	if e == nil {
		e = t.entries.add(hash, name, p, r)
	}
	t.set(e, e.due)
}

// wantDue has the next read take the pages that are due, among about the first.
func (t *Timers) wantDue(clock core.Clock) {
	soonest := t.entries.pages.byDue[clock].pages
	for _, p := range soonest[:min(len(soonest), wantedPerRead)] {
		if p.due[clock] <= t.until[clock] && p.due[clock] != core.Never {
			t.entries.pages.want(p)
		}
	}
}

// shed empties a queue that is far too long, and leaves it to the pages to find those cells again. No cell may be dirty.
func (t *Timers) shed() {
	for clock := range core.Clocks {
		q := &t.queues[clock]
		if len(q.heap) <= 2*t.maxQueued {
			continue
		}
		for _, timer := range q.heap {
			if e := timer.Entry; e.queued[clock] == timer.at {
				e.queued[clock] = 0
				t.entries.pages.lowerDue(t.entries.pageOf(e), clock, e.due[clock])
				e.ReleaseIfIdle()
			}
		}
		q.heap = nil
	}
}

// Done ends a timer, and notes the next of its cell. It releases the entry if that is then idle.
func (t *Timers) Done(clock core.Clock, done Timer) {
	e := done.Entry
	e.queued[clock] = 0
	t.set(e, e.due)
	e.ReleaseIfIdle()
}

// Failed sets a timer aside. All that are aside come back with the first Retry at or after retryAt.
func (t *Timers) Failed(clock core.Clock, failed Timer, retryAt core.Time) {
	q := &t.queues[clock]
	q.failed = append(q.failed, failed)
	q.retryAt = retryAt
}

// PutBack returns a timer to its queue.
func (t *Timers) PutBack(clock core.Clock, taken Timer) { t.queues[clock].heap.add(taken) }

// Retry puts back the timers that have failed, if their time has come.
func (t *Timers) Retry(clock core.Clock, now core.Time) {
	q := &t.queues[clock]
	if now < q.retryAt {
		return
	}
	for _, failed := range q.failed {
		q.heap.add(failed)
	}
	q.failed = nil
}

// first returns a time that no timer of a clock is before, but for those that have failed.
func (t *Timers) first(clock core.Clock) core.Time {
	return min(t.queues[clock].heap.first(), t.entries.pages.firstDue(clock).due[clock])
}

// Oldest returns a time that no timer of a clock is before, counting those that have failed.
func (t *Timers) Oldest(clock core.Clock) core.Time {
	q := &t.queues[clock]
	oldest := t.first(clock)
	for _, failed := range q.failed {
		oldest = min(oldest, failed.at)
	}
	return oldest
}

// NextAlarm returns the processing time at which a timer must next be looked at, if the watermark stays where it is.
func (t *Timers) NextAlarm(watermark core.Time) core.Time {
	if t.first(core.EventClock) <= watermark {
		return 0
	}
	next := t.first(core.ProcessingClock)
	for clock := range t.queues {
		if q := &t.queues[clock]; len(q.failed) > 0 {
			next = min(next, q.retryAt)
		}
	}
	return next
}

type queue struct {
	heap timerHeap
	// failed are out of the heap until retryAt.
	failed  []Timer
	retryAt core.Time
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
