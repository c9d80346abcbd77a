package state

import (
	"container/heap"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

const (
	// timerRetry is the pause before a timer that has failed is tried again.
	timerRetry = time.Second
	// timersLoad is how full timers may make a commit. It is more than tuples may, which must not crowd them out.
	timersLoad = 4
	// fetchAhead is how many timers are looked at for cells to read together.
	fetchAhead = 1024
)

// timer is stale unless its entry is queued for that very time. A cell whose time
// has moved back keeps its timer, and gets a new one when that comes up.
type timer struct {
	at    core.Time
	entry *entry
}

// timers is a heap, with the soonest first. It uses only heap.Fix, which boxes nothing.
type timers struct {
	queue []timer
	// failed are out of the queue until retryAt.
	failed  []timer
	retryAt core.Time
}

func (h *timers) Len() int           { return len(h.queue) }
func (h *timers) Less(i, j int) bool { return h.queue[i].at < h.queue[j].at }
func (h *timers) Swap(i, j int)      { h.queue[i], h.queue[j] = h.queue[j], h.queue[i] }
func (*timers) Push(any)             {}
func (*timers) Pop() any             { return nil }

func (h *timers) add(t timer) {
	h.queue = append(h.queue, t)
	heap.Fix(h, len(h.queue)-1)
}

func (h *timers) take() timer {
	first, last := h.queue[0], len(h.queue)-1
	h.queue[0], h.queue[last] = h.queue[last], timer{}
	if h.queue = h.queue[:last]; last > 0 {
		heap.Fix(h, 0)
	}
	return first
}

// next returns the time of the first timer, which may be stale.
func (h *timers) next() core.Time {
	if len(h.queue) == 0 {
		return core.Never
	}
	return h.queue[0].at
}

// oldest is next, counting the timers that have failed.
func (h *timers) oldest() core.Time {
	oldest := h.next()
	for _, t := range h.failed {
		oldest = min(oldest, t.at)
	}
	return oldest
}

func (h *timers) retry() {
	for _, t := range h.failed {
		h.add(t)
	}
	h.failed = nil
}

// schedule notes when a cell is due.
func (p *partition) schedule(e *entry, due core.Timers) {
	if none := (core.Timers{}); e.due == none && due != none {
		p.timed++
	} else if e.due != none && due == none {
		p.timed--
	}
	e.due = due
	for clock, at := range due {
		if at == 0 || e.queued[clock] != 0 && e.queued[clock] <= at {
			continue
		}
		h := &p.timers[clock]
		if e.queued[clock] = at; len(h.queue) > 2*len(p.entries)+fetchAhead {
			h.queue = slices.DeleteFunc(h.queue, func(t timer) bool { return t.entry.queued[clock] != t.at })
			heap.Init(h)
		}
		h.add(timer{at, e})
	}
}

// nextDue takes out the first timer that is due by a time, or returns none.
func (s *Share) nextDue(p *partition, clock core.Clock, until core.Time) (_ timer, ok bool) {
	for h := &p.timers[clock]; len(h.queue) > 0 && h.next() <= until; {
		t := h.take()
		switch e := t.entry; {
		case e.queued[clock] != t.at:
		case e.due[clock] != t.at:
			e.queued[clock] = 0
			p.schedule(e, e.due)
		case e.onlyInStore():
			keys := []string{e.key}
			for _, soon := range h.queue[:min(len(h.queue), fetchAhead)] {
				if soon.at <= until && soon.entry.onlyInStore() {
					keys = append(keys, soon.entry.key)
				}
			}
			return t, s.fetch(map[*partition][]string{p: keys}) == nil
		default:
			return t, true
		}
	}
	return timer{}, false
}

// fire calls a partition's timers that are due, for as long as the commit has room.
func (s *Share) fire(p *partition, clock core.Clock, until core.Time) {
	h := &p.timers[clock]
	if s.call.Now >= h.retryAt {
		h.retry()
	}
	for s.load() < timersLoad && s.bolt.worker.Alive.Err() == nil {
		t, ok := s.nextDue(p, clock, until)
		if !ok {
			return
		}
		if err := s.ring(t, clock, func(cell core.Cell) error { return cell.Fire(&s.call, clock) }); err != nil {
			h.failed, h.retryAt = append(h.failed, t), s.call.Now+core.Time(timerRetry)
			s.host.Failed("a timer or a window's result failed, and will be tried again", err)
		}
	}
}

// ring makes the call of a timer that has been taken out. The caller must put it back after an error.
func (s *Share) ring(t timer, clock core.Clock, call func(core.Cell) error) error {
	e := t.entry
	err := s.conclusively(e.partition, e.key, call, func(cell core.Cell) { cell.Discard(&s.call, clock) })
	if err == nil && !e.partition.gone {
		e.queued[clock] = 0
		e.partition.schedule(e, e.due)
	}
	return err
}

// nextAlarm returns when a timer must next be looked at, if the watermark stays where it is.
func (p *partition) nextAlarm() core.Time {
	next := p.timers[core.ProcessingClock].next()
	if p.timers[core.EventClock].next() <= p.head.Watermark {
		return 0
	}
	for i := range p.timers {
		if h := &p.timers[i]; len(h.failed) > 0 {
			next = min(next, h.retryAt)
		}
	}
	return next
}
