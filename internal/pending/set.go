package pending

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/probation"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// smallMap is a size up to which a map is not worth making anew.
const smallMap = 1024

// Options describe a partition.
type Options struct {
	Names  *Names
	Policy replay.Policy
	// SpareSegments is how many segments may be kept for their buffers. A commit of state frees many at once.
	SpareSegments int
	// Unstored says that the partition has no store, so that no changes are kept for one.
	Unstored bool
	// FeedsState says that the floor and the lowest horizon are asked for. Timed says that messages have horizons.
	FeedsState, Timed bool
	// LettersReturn says that the next run retries the dead letters, which therefore hold the watermark back.
	LettersReturn bool
	// Section is set if the partition gives its messages their horizons. It numbers
	// the parts of the input that each have an event time of their own.
	Section func(offset uint64) int
}

// Set is the pending messages and the dead letters of one partition.
type Set struct {
	Queue   Queue
	Changes Changes

	options Options
	memory  memory
	window  window
	// records has the messages that have left the window, and peakRecords their most since the map was made.
	records     map[uint64]*Segment
	peakRecords int
	reasons     reasons
	// next is above the number of every message here.
	next uint64
	// ahead has the positions of the recovered records that lie beyond the cursor. The input will give them again.
	ahead map[uint64]core.Position
	// dead is the dead letters in the store.
	dead       numbers
	exceptions exceptions
	eventTime  eventTime
	// suspectsBelow is above the messages that were pending when the partition was taken over during a probation.
	suspectsBelow func() uint64
}

// New returns an empty set that goes on from a cursor. It asks the case which of its messages are suspects.
func New(options Options, cursor journal.Cursor, suspects *probation.Case, now time.Time) *Set {
	s := &Set{
		Changes:       Changes{ignored: options.Unstored, records: map[uint64]*Segment{}},
		options:       options,
		records:       map[uint64]*Segment{},
		eventTime:     eventTime{names: options.Names, section: options.Section},
		suspectsBelow: suspects.Below,
	}
	s.Queue = Queue{clock: clock{now}, memory: &s.memory}
	s.memory.maxSpare = max(options.SpareSegments, minSpareSegments)
	s.StartAt(cursor)
	return s
}

// Next returns a number that is above that of every message here.
func (s *Set) Next() uint64 { return s.next }

// Weight returns what the set holds in memory.
func (s *Set) Weight() Weight { return s.memory.weight }

// Empty reports whether no message is pending.
func (s *Set) Empty() bool { return len(s.window.segments) == 0 && len(s.records) == 0 }

// Segments yields the segments of the window in order, and then those of the records.
func (s *Set) Segments() iter.Seq[*Segment] {
	return slices.Values(slices.AppendSeq(slices.Clone(s.window.segments), maps.Values(s.records)))
}

// Take moves some new messages into a segment, which the caller must then [Set.Admit].
//
// They are numbered from first, unless the input has changed where it is being read again.
// Then the numbers go on above the recovered records, so that none is taken for another.
func (s *Set) Take(from *Messages, first uint64) *Segment {
	segment := s.memory.newSegment()
	segment.moveFrom(from)
	segment.first = first
	s.memory.add(segment)
	for i := 0; i < segment.n && len(s.ahead) > 0; i++ {
		if position, known := s.ahead[segment.Seq(i)]; known && position != segment.Position(i) {
			segment.first = slices.Max(slices.Collect(maps.Keys(s.ahead))) + 1
			clear(s.ahead)
		}
	}
	return segment
}

// Admit puts a segment at the end of the window. The horizon is that of the message after it.
// It returns how many of the messages are new: the others have records already, and are closed.
func (s *Set) Admit(segment *Segment, horizon core.Time) (added int) {
	s.enter(segment)
	segment.inWindow.resume.Horizon = horizon
	s.eventTime.advance(segment, horizon)
	added = segment.n
	for i := 0; i < segment.n && len(s.ahead) > 0; i++ {
		if _, known := s.ahead[segment.Seq(i)]; known {
			delete(s.ahead, segment.Seq(i))
			s.Settle(segment.Span(i, i+1))
			added--
		}
	}
	return added
}

func (s *Set) enter(segment *Segment) {
	segment.closed = append(segment.closed[:0], make([]byte, segment.n)...)
	segment.open = int32(segment.n)
	segment.users = 2 // the window, and the queue until it has passed the segment
	if s.options.Timed {
		segment.inWindow.lowestHorizon = segment.LowestHorizon()
	}
	end := segment.Seq(segment.n)
	segment.inWindow.resume = journal.Cursor{Seq: end}
	if len(segment.offsets) > 0 {
		segment.inWindow.resume.MoveTo(segment.Position(segment.n - 1))
	}
	s.next = max(s.next, end)
	s.window.segments = append(s.window.segments, segment)
	s.Queue.backlog += segment.n
}

// Advance notes that the input has no message between the last admitted one and a position.
// The horizon is that of the message after the position.
func (s *Set) Advance(position core.Position, horizon core.Time) {
	end := s.window.end()
	end.MoveTo(position)
	end.Horizon = horizon
	s.eventTime.horizon = horizon
	s.Changes.Note(Lazy)
}

// Find returns an open message. Its Segment is nil if there is none with that number.
func (s *Set) Find(seq uint64) Span {
	// The window comes first, since a look into a large map would miss the cache for every message.
	if m, found := s.window.find(seq); found {
		return m
	}
	return Span{s.records[seq], 0, 1}
}

// Settle closes some open messages that do not wait in the queue, and drops their segment if they were its last.
func (s *Set) Settle(m Span) {
	segment := m.Segment
	closed := segment.closed[m.Lo:m.Hi]
	for i := range closed {
		closed[i] = isClosed
	}
	segment.open -= int32(len(closed))
	if segment.open > 0 {
		return
	}
	if segment.record == nil {
		s.window.drop(segment)
		s.Changes.drop(segment)
	} else {
		delete(s.records, segment.first)
		s.Queue.markSuspect(segment.record, false)
		s.reviewException(segment.first)
		s.Changes.touch(segment)
	}
	s.memory.release(segment)
}

// Release undoes [Segment.Retain].
func (s *Set) Release(segment *Segment) { s.memory.release(segment) }

// MoveOut gives an open message a segment of its own, unless it has one, and returns that.
func (s *Set) MoveOut(from *Segment, i int, now time.Time) *Segment {
	if from.record == nil {
		from.inWindow.lent = true
	}
	return s.MoveOutIdle(from, i, now)
}

// MoveOutIdle is [Set.MoveOut] for a message that has no tuple anywhere.
func (s *Set) MoveOutIdle(from *Segment, i int, now time.Time) *Segment {
	if from.record != nil {
		return from
	}
	if delivered := s.Queue.AttemptTime(from, i); !delivered.IsZero() {
		now = delivered
	}
	record := Record{Trace: from.TraceOf(i), due: s.Queue.clock.instantOf(now)}
	if stamp := from.Stamp(i); stamp.Time != 0 && stamp.Time < stamp.Horizon {
		record.RaisedBy = s.eventTime.raisedBy(from, i, stamp.Horizon)
	}
	own := s.adopt(from.Seq(i), newLone(from.only(i), record))
	s.Queue.markSuspect(own.record, own.first < s.suspectsBelow())
	s.Changes.touch(own)
	s.Settle(from.Span(i, i+1))
	return own
}

// adopt adds a message that has a record.
func (s *Set) adopt(seq uint64, own *Segment) *Segment {
	own.first = seq
	s.memory.add(own)
	s.records[seq] = own
	s.peakRecords = max(s.peakRecords, len(s.records))
	if s.options.FeedsState {
		s.addException(seq, s.options.Names.In(own, 0).Label, own.Stamp(0))
	}
	return own
}

// Reject moves out a message that the source could not read, before its first delivery. The caller must fail it.
func (s *Set) Reject(from *Segment, i int, now time.Time) *Segment {
	own := s.MoveOut(from, i, now)
	own.record.unreadable = true
	return own
}

// Repeat has a message that has completed delivered once more. It reports false if that has been done already.
func (s *Set) Repeat(m Span, now time.Time) bool {
	if record := m.Segment.record; record != nil && record.repeated {
		return false
	}
	own := s.MoveOut(m.Segment, m.Lo, now)
	own.record.repeated = true
	s.Queue.retryAfter(own, 0, now)
	return true
}

// Circumstances are what decides the fate of a failed message, besides its failure.
type Circumstances struct {
	// Suspect has the message run again at once, since a probation is waiting for it.
	Suspect bool
	// BriefErrors has the error's text cut short, unless the failure is final.
	BriefErrors bool
	// Jitter is random, from 0 up to 1.
	Jitter float64
}

// Fail adds a failure to a message that has a record and does not wait in the queue. On entry, failure.Time is the
// present, and failure.Final marks a permanent error. Fail sets failure.Attempt, and sets failure.Final if the
// message is now dying. Otherwise the message waits for its next attempt.
func (s *Set) Fail(own *Segment, failure *tuple.Failure, c Circumstances) {
	record := own.record
	failure.Attempt = own.Attempt()
	if failure.Cause != tuple.Lost {
		record.charged++
	}
	outOfAttempts := record.charged >= s.options.Policy.Attempts
	killer := failure.Cause == tuple.Crashed && record.failures.crashes()+1 >= probation.MaxCrashes
	failure.Final = failure.Final || outOfAttempts || killer

	s.memory.subtract(own)
	record.failures = record.failures.with(journal.NewFailure(*failure), c.BriefErrors, &s.reasons)
	s.memory.add(own)

	s.Queue.markSuspect(record, false)
	switch {
	case failure.Final:
		record.final = new(*failure)
	case c.Suspect || record.accused:
		s.Queue.AddSuspect(own)
	default:
		s.Queue.retryAfter(own, s.options.Policy.Delay(max(record.charged, record.failures.len()), c.Jitter), failure.Time)
	}
	s.Changes.touch(own)
}

// Accuse makes suspects of some messages that have records. Those that wait run next. One that
// is in flight stays a suspect if that attempt fails.
func (s *Set) Accuse(seqs map[uint64]bool) {
	for seq := range seqs {
		s.records[seq].record.accused = true
	}
	for _, own := range s.Queue.Withdraw(func(seq uint64) bool { return seqs[seq] }) {
		s.Queue.AddSuspect(own)
	}
}

// HasRecord reports whether a message is pending, and has left the window.
func (s *Set) HasRecord(seq uint64) bool { return s.records[seq] != nil }

// HasOpenSuspects reports whether a message that has been admitted or recovered is a suspect, and has yet to run through.
func (s *Set) HasOpenSuspects() bool {
	return s.Queue.suspectRecords > 0 || len(s.window.segments) > 0 && s.window.floor() < s.suspectsBelow()
}

// MoveOutStragglers empties the segments that a few slow messages have pinned
// since the last call, so that their memory is freed and the cursor moves on.
func (s *Set) MoveOutStragglers(now time.Time) {
	s.moveOutOf(now, func(segment *Segment) bool {
		w := segment.inWindow
		w.sweeps++
		return w.sweeps > 1 && w.passed == segment.n && int(segment.open) <= segment.n/4
	})
}

// MoveOutBegun empties the segments of which a message has been picked, so that the next
// owner repeats nothing that has settled. Nothing may be picked afterwards.
func (s *Set) MoveOutBegun(now time.Time) {
	s.moveOutOf(now, func(segment *Segment) bool { return segment.inWindow.passed > 0 })
}

// MoveOutAll empties the window. Nothing may be picked afterwards.
func (s *Set) MoveOutAll(now time.Time) { s.moveOutOf(now, func(*Segment) bool { return true }) }

func (s *Set) moveOutOf(now time.Time, chosen func(*Segment) bool) {
	for _, segment := range slices.Clone(s.window.segments) {
		if !chosen(segment) {
			continue
		}
		segment.Retain()
		for i := range segment.n {
			if segment.IsOpen(i) {
				s.MoveOut(segment, i, now)
			}
		}
		s.Release(segment)
	}
}

// Shrink gives back the room that a burst of failures took, which a map never does by itself.
// It reports whether there was any.
func (s *Set) Shrink() bool {
	s.memory.shrink()
	if s.peakRecords <= smallMap || len(s.records) > s.peakRecords/8 {
		return false
	}
	s.records = maps.Collect(maps.All(s.records))
	s.Changes.records = maps.Collect(maps.All(s.Changes.records))
	s.Queue.retries = slices.Clone(s.Queue.retries)
	s.peakRecords = len(s.records)
	return true
}
