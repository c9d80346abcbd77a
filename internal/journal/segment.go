package journal

import (
	"encoding/binary"
	"fmt"

	"github.com/holdfast/holdfast/replay"
)

// A segment's body is a run of messages. Each is a label, a trace and a payload,
// with their lengths before them: the first two as uvarints, and the payload's in
// four bytes, so that it can be encoded in place.
const lengthBytes = 4

var errOverrun = fmt.Errorf("%w: a message runs past the end of its segment", replay.ErrDamaged)

// Message is one entry of a segment.
type Message struct {
	Label          string
	Trace, Payload []byte
}

// EncodeSegment builds the stored form of n messages in buffer. For each it
// calls about, and then payload, which appends to dst.
func EncodeSegment(buffer []byte, n int, about func(i int) (label string, trace []byte), payload func(dst []byte, i int) []byte) []byte {
	value := buffer[:0]
	value = append(value, Version)
	for i := range n {
		label, trace := about(i)
		value = append(binary.AppendUvarint(value, uint64(len(label))), label...)
		value = append(binary.AppendUvarint(value, uint64(len(trace))), trace...)
		start := len(value) + lengthBytes
		value = payload(append(value, 0, 0, 0, 0), i)
		binary.LittleEndian.PutUint32(value[start-lengthBytes:], uint32(len(value)-start))
	}
	return seal(value)
}

// DecodeSegment returns a segment's messages, whose bytes point into value.
func DecodeSegment(value []byte) (messages []Message, err error) {
	body, err := unseal(value)
	take := func(length uint64, after int) (field []byte) {
		if err != nil || after <= 0 || after > len(body) || length > uint64(len(body)-after) {
			err = errOverrun
			return nil
		}
		field, body = body[after:after+int(length)], body[after+int(length):]
		return field
	}
	for err == nil && len(body) > 0 {
		label := take(binary.Uvarint(body))
		trace := take(binary.Uvarint(body))
		if len(body) < lengthBytes {
			return nil, errOverrun
		}
		messages = append(messages, Message{string(label), trace, take(uint64(binary.LittleEndian.Uint32(body)), lengthBytes)})
	}
	if err != nil {
		return nil, err
	}
	return messages, nil
}
