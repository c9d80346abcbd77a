package journal

import (
	"encoding/binary"
	"fmt"

	"github.com/holdfast/holdfast/replay"
)

// A segment's body is a run of messages. Each is a label and then a payload,
// with their lengths before them: the label's as a uvarint, and the payload's
// in four bytes, so that it can be encoded in place.
const lengthBytes = 4

// Message is one entry of a segment.
type Message struct {
	Label   string
	Payload []byte
}

// EncodeSegment builds the stored form of n messages in buffer. For each it
// calls label, and then payload, which appends to dst.
func EncodeSegment(buffer []byte, n int, label func(i int) string, payload func(dst []byte, i int) []byte) []byte {
	value := buffer[:0]
	value = append(value, Version)
	for i := range n {
		text := label(i)
		value = append(binary.AppendUvarint(value, uint64(len(text))), text...)
		start := len(value) + lengthBytes
		value = payload(append(value, 0, 0, 0, 0), i)
		binary.LittleEndian.PutUint32(value[start-lengthBytes:], uint32(len(value)-start))
	}
	return seal(value)
}

// DecodeSegment returns a segment's messages. Their payloads point into value.
func DecodeSegment(value []byte) ([]Message, error) {
	body, err := unseal(value)
	var messages []Message
	for len(body) > 0 {
		length, n := binary.Uvarint(body)
		if n <= 0 || length > uint64(len(body)-n) || uint64(len(body)-n)-length < lengthBytes {
			return nil, fmt.Errorf("%w: a label runs past the end of its segment", replay.ErrDamaged)
		}
		label, rest := body[n:n+int(length)], body[n+int(length):]
		length, rest = uint64(binary.LittleEndian.Uint32(rest)), rest[lengthBytes:]
		if length > uint64(len(rest)) {
			return nil, fmt.Errorf("%w: a payload runs past the end of its segment", replay.ErrDamaged)
		}
		messages, body = append(messages, Message{string(label), rest[:length]}), rest[length:]
	}
	return messages, err
}
