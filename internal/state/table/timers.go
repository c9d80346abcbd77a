package table

import "github.com/holdfast/holdfast/internal/core"

// The pages that are read together because they are due are among the first
// dueReadPages, and have about dueReadBytes at most.
const (
	dueReadPages = 256
	dueReadBytes = 1 << 20
)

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
	found []hashedRecord
}

// set notes when a cell is due.
func (t *Timers) set(e *Entry, due core.Timers) {
	e.due = due
	for clock := range core.Clocks {
		switch at := due[clock]; {
		case at == 0 || e.queued[clock] != 0 && e.queued[clock] <= at:
		case at <= t.until[clock]:
			e.queued[clock] = at
			t.queues[clock].add(Timer{e, at})
		default:
			t.entries.pages.lowerDue(t.entries.pageOf(e), clock, at)
		}
	}
}

// come reports whether any of some times has come.
func (t *Timers) come(due core.Timers) bool {
	for clock, at := range due {
		if at != 0 && at <= t.until[clock] {
			return true
		}
	}
	return false
}

// Take removes the first timer of a clock whose time has come, if there is one. If that cannot
// be told without some pages, they are wanted, and lacking is set.
func (t *Timers) Take(clock core.Clock) (_ Timer, found, lacking bool) {
	q := &t.queues[clock]
	for {
		p := t.entries.pages.firstDue(clock)
		switch at := min(p.due[clock], q.first()); {
		case at > t.until[clock] || at == core.Never:
			return Timer{}, false, false
		case at == q.first():
			first := q.take()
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
			found = append(found, hashedRecord{hashOf(r.name()), r})
			first = min(first, at)
			last = max(last, at)
		}
	}
	if share := t.maxQueued/len(t.entries.pages.list) + 1; len(found) > share {
		until = first + (last-first)/core.Time(len(found))*core.Time(share)
	}
	t.entries.pages.setDue(p, clock, rest)
	t.entries.index.lookAhead(found)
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

func (t *Timers) enqueue(p *page, r hashedRecord) {
	e := t.entries.index.find(r.hash, r.name())
	if e == nil {
		e = t.entries.add(r.hash, r.name(), p, r.record)
	}
	t.set(e, e.due)
}

// wantDue has the next read take the pages that are due, among about the first.
func (t *Timers) wantDue(clock core.Clock) {
	soonest := t.entries.pages.byDue[clock].pages
	room := dueReadBytes
	for _, p := range soonest[:min(len(soonest), dueReadPages)] {
		if room > 0 && !p.complete && p.due[clock] <= t.until[clock] && p.due[clock] != core.Never {
			t.entries.pages.want(p)
			room -= p.stored.bytes
		}
	}
}

// shed empties a queue that is far too long, and leaves it to the pages to find those cells again. No cell may be dirty.
func (t *Timers) shed() {
	for clock := range core.Clocks {
		q := &t.queues[clock]
		if q.len() <= 2*t.maxQueued {
			continue
		}
		for _, timer := range q.drain() {
			if e := timer.Entry; e.queued[clock] == timer.at {
				e.queued[clock] = 0
				t.entries.pages.lowerDue(t.entries.pageOf(e), clock, e.due[clock])
				e.ReleaseIfIdle()
			}
		}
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
func (t *Timers) PutBack(clock core.Clock, taken Timer) { t.queues[clock].add(taken) }

// Retry puts back the timers that have failed, if their time has come.
func (t *Timers) Retry(clock core.Clock, now core.Time) {
	q := &t.queues[clock]
	if now < q.retryAt {
		return
	}
	for _, failed := range q.failed {
		q.add(failed)
	}
	q.failed = nil
}

// first returns a time that no timer of a clock is before, but for those that have failed.
func (t *Timers) first(clock core.Clock) core.Time {
	return min(t.queues[clock].first(), t.entries.pages.firstDue(clock).due[clock])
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
