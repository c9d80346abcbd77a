package pending

import (
	"bytes"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/tuple"
)

// Segment is a run of messages with consecutive sequence numbers, or one message with a record.
type Segment struct {
	Messages
	first uint64

	closed []byte // isClosed for each message that has settled, or has moved out
	open   int32  // messages that are not closed
	users  int32  // the set, the queue, and whoever has retained the segment; the last one frees it
	// One of these is set. There may be a quarter of a million records, which must not pay for the other.
	inWindow *inWindow
	record   *Record
}

// newLone returns an open segment of one message with a record, but for its number.
func newLone(message Messages, record Record) *Segment {
	all := &struct { // one allocation in place of three
		segment Segment
		record  Record
		closed  [1]byte
	}{record: record}
	all.segment = Segment{Messages: message, record: &all.record, closed: all.closed[:], open: 1, users: 1}
	return &all.segment
}

// isClosed is a byte and not a bool, so that package bytes can search for it.
const isClosed = 1

// inWindow is what only the segments of the window need.
type inWindow struct {
	// stored says that the segment is an entry in the store, which is to be deleted with it.
	stored bool
	// lent says that a message has moved out while it may have had a tuple, which could read its value here when the segment is gone.
	lent bool
	// passed counts the messages that the queue has picked or skipped, and picks says when it did.
	passed int
	picks  []pick
	// sweeps is how often the segment has been looked at for stragglers.
	sweeps int
	// resume is where to go on once this segment and those before it are gone.
	resume journal.Cursor
	// No open message has a horizon below lowestHorizon.
	lowestHorizon core.Time
	// raisedBy is the message that set the horizon of the segment's first, if that is known.
	raisedBy *tuple.ID
}

// pick is when the messages below an index were picked.
type pick struct {
	below int
	at    instant
}

// Seq returns the sequence number of message i.
func (s *Segment) Seq(i int) uint64 { return s.first + uint64(i) }

// Span returns the messages from lo up to hi.
func (s *Segment) Span(lo, hi int) Span { return Span{s, lo, hi} }

// All returns all the segment's messages.
func (s *Segment) All() Span { return Span{s, 0, s.n} }

// IsOpen reports whether message i is still pending in this segment.
func (s *Segment) IsOpen(i int) bool { return s.closed[i] != isClosed }

// Open returns how many messages are still pending in this segment.
func (s *Segment) Open() int { return int(s.open) }

// Record returns nil for a segment of the window.
func (s *Segment) Record() *Record { return s.record }

// MarkStored notes that a segment of the window is an entry in the store, or is about to be.
func (s *Segment) MarkStored() { s.inWindow.stored = true }

// Retain keeps the segment's messages readable, and counted in the weight, until [Set.Release].
func (s *Segment) Retain() { s.users++ }

// Attempt returns the number of the attempt that is running, or is next.
func (s *Segment) Attempt() int {
	if s.record == nil {
		return 1
	}
	return s.record.charged + 1
}

// LastFailure returns why the latest attempt failed, or the zero Reason if none has.
func (s *Segment) LastFailure() journal.Reason {
	if !s.hasFailed() {
		return journal.Reason{}
	}
	return s.record.failures.latest()
}

// FailedIn returns the component in which the latest attempt failed, if one has.
// A tuple that was lost on its way says nothing of its payload, and does not count.
func (s *Segment) FailedIn() string {
	if !s.hasFailed() || s.record.failures.latest().Cause == tuple.Lost {
		return ""
	}
	return s.record.failures.latest().Component
}

func (s *Segment) hasFailed() bool { return s.record != nil && s.record.failures.any() }

// TraceOf returns the trace context of message i, or nil.
func (s *Segment) TraceOf(i int) *telemetry.TraceContext {
	if s.record != nil {
		return s.record.Trace
	}
	return s.TraceAt(i)
}

// Span is the messages of a segment from Lo up to Hi.
type Span struct {
	Segment *Segment
	Lo, Hi  int
}

// Len returns the number of messages.
func (m Span) Len() int { return m.Hi - m.Lo }

// First returns the sequence number of the first message.
func (m Span) First() uint64 { return m.Segment.Seq(m.Lo) }

// Traces returns the trace contexts of those messages that have one.
func (m Span) Traces() []Trace {
	switch record := m.Segment.record; {
	case record == nil:
		return m.Segment.tracesIn(m.Lo, m.Hi)
	case record.Trace != nil:
		return []Trace{{0, record.Trace}}
	}
	return nil
}

// Extend grows a span of one message over the open ones after it, up to a length.
func (m Span) Extend(limit int) Span {
	closed := m.Segment.closed[m.Lo:min(m.Lo+limit, m.Segment.n)]
	m.Hi = m.Lo + len(closed)
	if n := bytes.IndexByte(closed, isClosed); n >= 0 {
		m.Hi = m.Lo + n
	}
	return m
}

// Record is what is known of a message that has a segment of its own.
type Record struct {
	Trace *telemetry.TraceContext
	// RaisedBy is the message that set this one's horizon, if this one is behind that and the other is known.
	RaisedBy *tuple.ID

	failures failures
	// charged is how many attempts count against the limit.
	charged int
	wait    time.Duration
	// due is when the next attempt is, or when the one that is running began.
	due      instant
	delivery uint64
	// final is the failure that makes the message a dead letter. It is dying until the store has that.
	final *tuple.Failure
	// stored is the kind of entry that the store has, or is being sent.
	stored journal.Kind
	// repeated is set once the message has been replayed for no fault of its own.
	repeated bool
	// suspect says that the message may have caused the last crash, and has not run through since.
	suspect bool
	// accused says that it stays a suspect even if the running attempt fails, which began before that crash.
	accused bool
	// unreadable says that the source could not read the message, and so it has no payload.
	unreadable bool
}

// Delivery tells the message's latest delivery from its others. The first is zero.
func (r *Record) Delivery() uint64 { return r.delivery }

// Repeated reports whether the message has completed, and is being delivered once more.
func (r *Record) Repeated() bool { return r.repeated }

// Failures returns the message's history, oldest first.
func (r *Record) Failures() []journal.Failure { return r.failures.all() }

// Final returns the failure that makes the message a dead letter, or nil.
func (r *Record) Final() *tuple.Failure { return r.final }

// Unreadable reports whether the source could not read the message. Its first failure says why.
func (r *Record) Unreadable() bool { return r.unreadable }

// Names gives a partition's messages their ids. It does not change.
type Names struct {
	// Base has the partition's UUID.
	Base tuple.ID
	// Label, if set, names a message that has no label by its offset.
	Label func(offset uint64) string
	// Partition is the name from which another worker makes the same labels. It is set only with Label.
	Partition string
}

// ID returns the id of a message with a label and a number.
func (n *Names) ID(label string, seq uint64) tuple.ID {
	id := n.Base
	id.Label = label
	id.Seq = seq
	return id
}

// Of returns the id of message i, which has a number.
func (n *Names) Of(m *Messages, i int, seq uint64) tuple.ID {
	id := n.ID(m.Label(i), seq)
	if n.Label != nil && id.Label == "" && i < len(m.offsets) {
		id.Label = n.Label(m.offsets[i])
	}
	return id
}

// In returns the id of message i of a segment.
func (n *Names) In(s *Segment, i int) tuple.ID { return n.Of(&s.Messages, i, s.Seq(i)) }
