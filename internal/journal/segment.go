package journal

import (
	"encoding/binary"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
)

// A segment's body is a run of messages. Each is a label, a trace, an event time, unless
// that is zero a horizon, and a payload, in the forms of package field.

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

// EncodeSegment builds the stored form of n messages in buffer. For each it
// calls about, and then payload, which appends to dst.
func EncodeSegment(buffer []byte, n int, about func(i int, a *About), payload func(dst []byte, i int) []byte) []byte {
	value, a := buffer[:0], new(About)
	value = append(value, Version)
	for i := range n {
		about(i, a)
		value = field.AppendText(field.AppendText(value, a.Label), a.Trace)
		if value = binary.AppendUvarint(value, uint64(a.Time)); a.Time != 0 {
			value = binary.AppendUvarint(value, uint64(a.Horizon))
		}
		value, _ = field.AppendSized(value, func(dst []byte) ([]byte, error) { return payload(dst, i), nil })
	}
	return Seal(value)
}

// EncodeMessages returns the stored form of a segment whose messages are at hand.
func EncodeMessages(messages []Message) []byte {
	const mostFraming = 2*2 + 2*binary.MaxVarintLen64 + 4
	size := 1 + checksumBytes
	for _, m := range messages {
		size += mostFraming + len(m.Label) + len(m.Trace) + len(m.Payload)
	}
	return EncodeSegment(make([]byte, 0, size), len(messages),
		func(i int, a *About) { *a = messages[i].About },
		func(dst []byte, i int) []byte { return append(dst, messages[i].Payload...) })
}

// DecodeSegment returns a segment's messages, whose bytes point into value.
func DecodeSegment(value []byte) (messages []Message, err error) {
	body, err := Unseal(value)
	if err != nil {
		return nil, err
	}
	r := field.Reader{Rest: body}
	for len(r.Rest) > 0 {
		var m Message
		m.Label, m.Trace = string(r.Text()), r.Text()
		if m.Time = r.Time(); m.Time != 0 {
			m.Horizon = r.Time()
		}
		m.Payload = r.Sized()
		messages = append(messages, m)
	}
	if r.Err != nil {
		return nil, damaged(r.Err)
	}
	return messages, nil
}
