package pending

import (
	"slices"

	"github.com/holdfast/holdfast/internal/journal"
)

// window is the segments that have open messages, in order, and the cursor that has passed all before them.
type window struct {
	segments []*Segment
	cursor   journal.Cursor
}

// place returns the index of the last segment that starts at or before seq, or else zero.
func (w *window) place(seq uint64) int {
	lo, hi := 0, len(w.segments)
	for hi-lo > 1 {
		if mid := (lo + hi) / 2; w.segments[mid].first <= seq {
			lo = mid
		} else {
			hi = mid
		}
	}
	return lo
}

// find returns a message that is open in the window.
func (w *window) find(seq uint64) (_ Span, found bool) {
	if len(w.segments) == 0 {
		return Span{}, false
	}
	s := w.segments[w.place(seq)]
	i := seq - s.first
	if i >= uint64(s.n) || !s.IsOpen(int(i)) {
		return Span{}, false
	}
	return Span{s, int(i), int(i) + 1}, true
}

// drop takes a segment out. If it was the oldest, the cursor passes it. If not, the one before it inherits that duty.
func (w *window) drop(s *Segment) {
	i := w.place(s.first)
	if i > 0 {
		w.segments[i-1].inWindow.resume = s.inWindow.resume
		w.segments = slices.Delete(w.segments, i, i+1)
		return
	}
	w.cursor = s.inWindow.resume
	w.segments[0] = nil
	w.segments = w.segments[1:]
}

// end returns what the cursor will be once the window is empty.
func (w *window) end() *journal.Cursor {
	if len(w.segments) == 0 {
		return &w.cursor
	}
	return &w.segments[len(w.segments)-1].inWindow.resume
}

// floor returns a number below which the window has no message.
func (w *window) floor() uint64 {
	if len(w.segments) == 0 {
		return w.cursor.Seq
	}
	return w.segments[0].first
}
