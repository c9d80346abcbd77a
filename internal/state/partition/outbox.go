package partition

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/replay"
)

// The size of a segment of an outbox.
const (
	segmentMessages = 4096
	segmentBytes    = 1 << 20
)

// Outbox is what one partition has emitted to one output, until the cursor of that output's source has passed it.
// A message's position is its number among all that were ever emitted there, from 1.
type Outbox struct {
	// Blank returns empty messages to gather results in. They need a column only if [Outbox.StageValue] is called.
	Blank func() *pending.Messages

	name string
	// staged is the segments that the next write will have. None is empty.
	staged []*pending.Messages
	// segments are in the store or on their way, in order. The first confirmed of them are in the store.
	segments  []Segment
	confirmed int
	// passed is the position of the source's stored cursor.
	passed uint64
}

// Segment is messages with consecutive positions, as they are stored.
type Segment struct {
	First uint64
	Value []byte
	last  uint64
	// gathered is what Value was made of.
	gathered *pending.Messages
}

// TakeGathered returns the messages as they were staged, which spares decoding them. It returns nil
// if they have been taken, or if the segment has been read from the store.
func (s *Segment) TakeGathered() *pending.Messages {
	gathered := s.gathered
	s.gathered = nil
	return gathered
}

// StageValue adds a copy of a plain value that has been checked to the next write. It points to so many bytes.
func (o *Outbox) StageValue(v any, bytes int, stamp core.Stamp, trace []byte) {
	m := o.open()
	if m == nil || m.Encoded() {
		m = o.begin()
	}
	m.Values.Add(v)
	commit(m, "", bytes, stamp, trace)
}

// StagePacked adds a copy of a message to the next write. Its payload is packed with a shape.
func (o *Outbox) StagePacked(shape codec.Shape, message journal.Message) {
	m := o.open()
	if m == nil || !m.Encoded() || m.Shape != shape {
		m = o.begin()
		m.Shape = shape
	}
	m.AddPayload(message.Payload)
	commit(m, message.Label, len(message.Payload), message.Stamp, message.Trace)
}

// Stage is StagePacked for a payload that stands alone.
func (o *Outbox) Stage(message journal.Message) { o.StagePacked("", message) }

// commit leaves a message with what it would have after a trip through the store.
func commit(m *pending.Messages, label string, bytes int, stamp core.Stamp, trace []byte) {
	if stamp.Time != 0 {
		m.AddStamp(stamp)
	}
	if trace != nil {
		m.AddTrace(telemetry.ReadTraceContext(trace))
	}
	m.AddLabel(label)
	m.Commit(bytes)
}

// open returns the last staged segment, if it has room.
func (o *Outbox) open() *pending.Messages {
	if len(o.staged) == 0 {
		return nil
	}
	if m := o.staged[len(o.staged)-1]; m.Len() < segmentMessages && m.Load().Bytes < segmentBytes {
		return m
	}
	return nil
}

func (o *Outbox) begin() *pending.Messages {
	m := o.Blank()
	o.staged = append(o.staged, m)
	return m
}

// Unstage takes back the last message.
func (o *Outbox) Unstage() {
	last := len(o.staged) - 1
	o.staged[last].DropLast()
	if o.staged[last].Len() == 0 {
		o.staged = slices.Delete(o.staged, last, last+1)
	}
}

// Pass lets the next write delete the segments that end by a position.
func (o *Outbox) Pass(position uint64) { o.passed = position }

func (o *Outbox) resume(push func(Segment) (messages int, err error)) error {
	slices.SortFunc(o.segments, func(a, b Segment) int { return cmp.Compare(a.First, b.First) })
	for i := range o.segments {
		s := &o.segments[i]
		messages, err := push(*s)
		if err != nil {
			return fmt.Errorf("the outbox of %s: %w", o.name, err)
		}
		s.last = s.First + uint64(messages) - 1
	}
	o.confirmed = len(o.segments)
	return nil
}

// collect adds the outbox's changes to a write, and returns the segments that the store has yet to confirm.
// Emitted is the head's count for each output.
func (o *Outbox) collect(w *replay.Write, emitted map[string]uint64) (unconfirmed []Segment) {
	for o.confirmed > 0 && o.segments[0].last <= o.passed {
		w.Deletes = append(w.Deletes, journal.OutboxKey(o.name, o.segments[0].First))
		o.segments[0] = Segment{}
		o.segments = o.segments[1:]
		o.confirmed--
	}
	o.packStaged(emitted)
	unconfirmed = o.segments[o.confirmed:]
	put := unconfirmed
	if w.Restore {
		put = o.segments
	}
	for _, s := range put {
		w.Puts = append(w.Puts, replay.Entry{Key: journal.OutboxKey(o.name, s.First), Value: s.Value})
	}
	return unconfirmed
}

// scratch has the buffers in which segments are built, as pointers to slices. What is kept is then of the right size.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// packStaged gives the staged segments their positions and their stored form.
func (o *Outbox) packStaged(emitted map[string]uint64) {
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	for _, m := range o.staged {
		before := emitted[o.name]
		last := before + uint64(m.Len())
		emitted[o.name] = last
		*buffer = m.Encode(*buffer)
		o.segments = append(o.segments, Segment{First: before + 1, Value: bytes.Clone(*buffer), last: last, gathered: m})
	}
	clear(o.staged)
	o.staged = o.staged[:0]
}
