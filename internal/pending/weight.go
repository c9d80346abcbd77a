package pending

import "slices"

// minSpareSegments is how many freed segments may be kept for their buffers, whatever the options say.
const minSpareSegments = 8

// Load is an amount of messages.
type Load struct{ Messages, Bytes int64 }

// Plus returns the sum of two loads.
func (l Load) Plus(other Load) Load { return Load{l.Messages + other.Messages, l.Bytes + other.Bytes} }

// Minus returns the difference of two loads.
func (l Load) Minus(other Load) Load { return Load{l.Messages - other.Messages, l.Bytes - other.Bytes} }

// Weight is what a set holds in memory. A segment counts whole until its last user has let it go.
type Weight struct {
	// Failed is the messages that have failed before, and Fresh is all others.
	Fresh, Failed Load
	// HistoryBytes is the size of the failed messages' errors.
	HistoryBytes int64
}

// Minus returns the difference of two weights.
func (w Weight) Minus(other Weight) Weight {
	return Weight{w.Fresh.Minus(other.Fresh), w.Failed.Minus(other.Failed), w.HistoryBytes - other.HistoryBytes}
}

// memory weighs the segments that are in use, and recycles the others.
type memory struct {
	weight   Weight
	spare    []*Segment
	maxSpare int
}

func (m *memory) add(s *Segment) {
	if !s.hasFailed() {
		m.weight.Fresh = m.weight.Fresh.Plus(s.Load())
		return
	}
	m.weight.Failed = m.weight.Failed.Plus(s.Load())
	m.weight.HistoryBytes += s.record.failures.bytes()
}

func (m *memory) subtract(s *Segment) {
	if !s.hasFailed() {
		m.weight.Fresh = m.weight.Fresh.Minus(s.Load())
		return
	}
	m.weight.Failed = m.weight.Failed.Minus(s.Load())
	m.weight.HistoryBytes -= s.record.failures.bytes()
}

// newSegment returns an empty segment for the window.
func (m *memory) newSegment() *Segment {
	last := len(m.spare) - 1
	if last < 0 {
		return &Segment{inWindow: new(inWindow)}
	}
	s := m.spare[last]
	m.spare = m.spare[:last]
	return s
}

// shrink lets go of half of the spare segments beyond the minimum.
func (m *memory) shrink() {
	kept := min(len(m.spare), (len(m.spare)+minSpareSegments)/2)
	m.spare = slices.Delete(m.spare, 0, len(m.spare)-kept)
}

// release ends one use of a segment.
func (m *memory) release(s *Segment) {
	s.users--
	if s.users > 0 {
		return
	}
	m.subtract(s)
	if s.record == nil && len(m.spare) < m.maxSpare {
		if s.inWindow.lent {
			s.Values = nil
		}
		s.reset()
		*s.inWindow = inWindow{picks: s.inWindow.picks[:0]}
		m.spare = append(m.spare, s)
	}
}
