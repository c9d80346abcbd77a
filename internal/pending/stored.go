package pending

import (
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
)

// This file has a set's dealings with what is in the store. A new owner recovers the segments in order,
// then the dead letters, and then the records. Either of those overrides the other copies of its message.

// StartAt has the set go on from a cursor, and expect no recovered message from the input. The window must be empty.
func (s *Set) StartAt(cursor journal.Cursor) {
	s.window.cursor = cursor
	s.next = cursor.Seq
	s.eventTime.horizon = cursor.Horizon
	s.ahead = map[uint64]core.Position{}
}

// SkipNumbers is for an input that gives no message twice. New messages are numbered
// above all that were recovered, and so many more. It returns the first of those numbers.
func (s *Set) SkipNumbers(gap uint64) (first uint64) {
	clear(s.ahead)
	s.next += gap
	return s.next
}

// RecoverSegment makes the messages of a stored segment pending, and ready.
func (s *Set) RecoverSegment(first uint64, messages Messages) {
	segment := &Segment{Messages: messages, first: first, inWindow: &inWindow{stored: true}}
	s.memory.add(segment)
	s.enter(segment)
	s.Queue.MakeReady(segment)
}

// RecoverLetter notes a dead letter that the store has.
func (s *Set) RecoverLetter(seq uint64, stored journal.Record) {
	s.override(seq, stored)
	s.dead.add(seq)
	if s.options.FeedsState {
		s.addException(seq, stored.Label, stored.Stamp)
	}
}

// RecoverRecord makes a stored record pending. The caller must add it to the queue, or fail it.
// It returns nil if a crash came between the two parts of a write, and the message has been recovered as a dead letter.
func (s *Set) RecoverRecord(seq uint64, stored journal.Record, now time.Time) *Segment {
	if s.dead.has(seq) {
		s.Changes.erase(journal.RecordKind, seq)
		return nil
	}
	if s.HasRecord(seq) {
		return nil
	}
	s.override(seq, stored)
	due := now
	if n := len(stored.Failures); n > 0 {
		// The clamp keeps a clock that is off from stretching the wait.
		left := stored.Failures[n-1].Time.Add(stored.Wait).Sub(now)
		due = now.Add(min(max(left, 0), stored.Wait))
	}
	return s.revive(seq, stored, Record{
		charged: stored.Charged,
		wait:    stored.Wait,
		stored:  journal.RecordKind,
		due:     s.Queue.clock.instantOf(due),
	})
}

// override closes the copy of a message that a segment has, or has it closed when the input gives it again.
func (s *Set) override(seq uint64, stored journal.Record) {
	if m, found := s.window.find(seq); found {
		s.Settle(m)
	} else if seq >= s.window.cursor.Seq {
		s.ahead[seq] = core.Position{Offset: stored.Position, Detail: stored.Detail}
		s.next = max(s.next, seq+1)
	}
}

func (s *Set) revive(seq uint64, stored journal.Record, record Record) *Segment {
	record.Trace = telemetry.ReadTraceContext(stored.Trace)
	for _, f := range stored.Failures {
		record.failures = record.failures.with(f, false, &s.reasons)
	}
	record.unreadable = stored.Unreadable
	return s.adopt(seq, newLone(FromRecord(stored), record))
}

// Bury settles a dying message, once the store has confirmed its dead letter.
func (s *Set) Bury(own *Segment) {
	s.dead.add(own.first)
	own.record.stored = "" // the entry is not this record's to delete
	s.Settle(own.All())
}

// Dead returns the number of dead letters.
func (s *Set) Dead() int { return s.dead.count }

// Redrive makes a dead letter that the store has pending again, with all its attempts before it.
// It reports false if the letter cannot be redriven yet.
func (s *Set) Redrive(seq uint64, stored journal.Record, now time.Time) bool {
	// A message with a record has only just died, and has yet to be buried. One with
	// a number that has not been given out is from a history that a rollback has undone.
	if s.HasRecord(seq) || seq >= s.next {
		return false
	}
	s.dead.remove(seq)
	own := s.revive(seq, stored, Record{stored: journal.DeadKind, due: s.Queue.clock.instantOf(now)})
	s.Queue.AddRetry(own)
	s.Changes.touch(own)
	return true
}

// Discard deletes a dead letter that the store has. It reports false if the message has yet to be buried.
func (s *Set) Discard(seq uint64) bool {
	if s.HasRecord(seq) {
		return false
	}
	s.Changes.erase(journal.DeadKind, seq)
	s.dead.remove(seq)
	s.reviewException(seq)
	return true
}

// Rewrite is for a store that has lost writes. It notes every record as changed, and returns the stored segments.
func (s *Set) Rewrite() (segments []*Segment) {
	for _, own := range s.records {
		s.Changes.touch(own)
	}
	for _, segment := range s.window.segments {
		if segment.inWindow.stored {
			segments = append(segments, segment)
		}
	}
	return segments
}

// RecountLetters makes the dead letters those that the store has, and returns how many have gone missing.
func (s *Set) RecountLetters(inStore []uint64) (missing int) {
	found := roaring64.New()
	for _, seq := range inStore {
		if !s.HasRecord(seq) { // one that is dying is counted when it is buried
			found.Add(seq)
		}
	}
	for _, seq := range roaring64.AndNot(&s.dead.set, found).ToArray() {
		s.dead.remove(seq)
		s.reviewException(seq)
		missing++
	}
	for _, seq := range found.ToArray() {
		s.dead.add(seq)
	}
	return missing
}
