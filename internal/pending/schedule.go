package pending

import (
	"slices"
	"time"
)

// instant is a time on the monotonic clock, counted from a [clock]'s start. It is a third of the size of a time.Time.
type instant time.Duration

// clock converts between times and instants.
type clock struct{ start time.Time }

func (c clock) instantOf(t time.Time) instant { return instant(t.Sub(c.start)) }

func (c clock) timeAt(i instant) time.Time { return c.start.Add(time.Duration(i)) }

// schedule is a heap of messages that wait for their next attempt, by when that is due and then by their numbers.
// Package heap would box each entry, or else follow two pointers for each comparison.
type schedule []scheduled

type scheduled struct {
	due     instant
	seq     uint64
	segment *Segment
}

func (w scheduled) before(other scheduled) bool {
	return w.due < other.due || w.due == other.due && w.seq < other.seq
}

func (h *schedule) add(s *Segment) {
	*h = append(*h, scheduled{})
	h.raise(len(*h)-1, scheduled{s.record.due, s.first, s})
}

// raise puts an entry in the hole at an index, or above it.
func (h schedule) raise(hole int, w scheduled) {
	for hole > 0 && w.before(h[(hole-1)/2]) {
		h[hole] = h[(hole-1)/2]
		hole = (hole - 1) / 2
	}
	h[hole] = w
}

// first returns nil if the schedule is empty.
func (h schedule) first() *Segment {
	if len(h) == 0 {
		return nil
	}
	return h[0].segment
}

// take removes the first message. The hole that this leaves sinks to the bottom, and the last entry fills it.
func (h *schedule) take() *Segment {
	all := *h
	first, last := all[0].segment, len(all)-1
	hole := 0
	for child := 1; child < last; child = 2*hole + 1 {
		if child+1 < last && all[child+1].before(all[child]) {
			child++
		}
		all[hole] = all[child]
		hole = child
	}
	all.raise(hole, all[last])
	*h = slices.Delete(all, last, last+1)
	return first
}

// remove takes out the messages whose numbers are chosen.
func (h *schedule) remove(chosen func(seq uint64) bool) (removed []*Segment) {
	var kept schedule
	for _, w := range *h {
		if chosen(w.seq) {
			removed = append(removed, w.segment)
		} else {
			kept.add(w.segment)
		}
	}
	*h = kept
	return removed
}
