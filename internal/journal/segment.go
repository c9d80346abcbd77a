package journal

import (
	"encoding/binary"
	"errors"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
)

// A segment's body is the shape of its payloads, all the payloads as one sized field, and then an entry for each message.
// An entry is a number with the payload's length above the flags below, and then the parts that those announce.
const (
	// newStamp announces the steps from the last message's event time and horizon. Without it, the stamp repeats.
	newStamp = 1 << iota
	// labelled announces a label and a trace.
	labelled
	entryFlagBits = iota
)

const payloadsSizeBytes = 4

// About is all of a message but its payload.
type About struct {
	Label string
	Trace []byte
	core.Stamp
}

// Message is one entry of a segment.
type Message struct {
	About
	Payload []byte
}

// Segment is consecutive messages as the store has them.
type Segment struct {
	// Shape is the one with which the payloads are packed.
	Shape    codec.Shape
	Messages []Message
}

// SegmentWriter builds the stored form of a segment. To add a message, append its payload to Value, and call Add.
type SegmentWriter struct {
	Value []byte

	// start and end bound the payloads of the messages that have been added.
	start, end int
	entries    []byte
	stamp      core.Stamp
}

// BeginSegment starts a segment of about so many messages in buffer.
func BeginSegment(buffer []byte, shape codec.Shape, messages int) SegmentWriter {
	value := field.AppendText(append(buffer[:0], Version), string(shape))
	value = append(value, make([]byte, payloadsSizeBytes)...)
	return SegmentWriter{Value: value, start: len(value), end: len(value), entries: make([]byte, 0, 2*messages)}
}

// Add ends a message. One with no event time has no horizon either.
func (w *SegmentWriter) Add(label string, trace []byte, stamp core.Stamp) {
	entry := uint64(len(w.Value)-w.end) << entryFlagBits
	w.end = len(w.Value)
	if stamp.Time == 0 {
		stamp.Horizon = 0
	}
	if stamp != w.stamp {
		entry |= newStamp
	}
	if label != "" || len(trace) > 0 {
		entry |= labelled
	}
	w.entries = binary.AppendUvarint(w.entries, entry)
	if entry&newStamp != 0 {
		w.entries = field.AppendStamp(w.entries, stamp, w.stamp)
		w.stamp = stamp
	}
	if entry&labelled != 0 {
		w.entries = field.AppendText(field.AppendText(w.entries, label), trace)
	}
}

// End returns the stored form.
func (w *SegmentWriter) End() []byte {
	binary.LittleEndian.PutUint32(w.Value[w.start-payloadsSizeBytes:], uint32(w.end-w.start))
	return End(append(w.Value, w.entries...))
}

// DecodeSegment reads a segment of any version. The bytes of its messages point into value.
func DecodeSegment(value []byte) (s Segment, err error) {
	body, err := Verify(value)
	switch {
	case err != nil:
		return Segment{}, err
	case value[0] == 1:
		s.Messages, err = readFirstVersion(&field.Reader{Rest: body})
	default:
		s, err = readSegment(&field.Reader{Rest: body})
	}
	if err != nil {
		return Segment{}, damaged(err)
	}
	return s, nil
}

func readSegment(r *field.Reader) (s Segment, err error) {
	s.Shape = codec.Shape(r.Text())
	payloads := field.Reader{Rest: r.Sized()}
	var stamp core.Stamp
	for len(r.Rest) > 0 {
		entry := r.Number()
		if entry&newStamp != 0 {
			stamp = r.StampAfter(stamp)
		}
		m := Message{Payload: payloads.Bytes(entry >> entryFlagBits)}
		if stamp.Time != 0 {
			m.Stamp = stamp
		}
		if entry&labelled != 0 {
			m.Label = string(r.Text())
			m.Trace = r.Text()
		}
		s.Messages = append(s.Messages, m)
	}
	if len(payloads.Rest) > 0 {
		return s, errors.New("a segment has payloads that belong to no message")
	}
	return s, errors.Join(r.Err, payloads.Err)
}

// readFirstVersion reads a run of messages. Each is a label, a trace, an event time, unless
// that is zero a horizon, and a payload that stands alone.
func readFirstVersion(r *field.Reader) (messages []Message, err error) {
	for len(r.Rest) > 0 {
		var m Message
		m.Label = string(r.Text())
		m.Trace = r.Text()
		m.Time = r.Time()
		if m.Time != 0 {
			m.Horizon = r.Time()
		}
		m.Payload = r.Sized()
		messages = append(messages, m)
	}
	return messages, r.Err
}
