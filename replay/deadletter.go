package replay

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/tuple"
)

// DeadLetter is a message that ran out of attempts or failed for good. It stays
// in the store until it is redriven or discarded.
type DeadLetter struct {
	ID tuple.ID
	// Source is the spout that emitted the message, or the bolt whose tick or
	// end did.
	Source string
	// TraceID names the message's trace, if it has one.
	TraceID string
	// Payload is the encoded value: for a string or a byte slice, the thing itself.
	Payload []byte
	// Failures are the first failure and the latest ones, in order.
	Failures []tuple.Failure
}

// Value decodes a dead letter's payload as the type that its source emits.
func Value[T any](letter DeadLetter) (v T, err error) {
	codec, err := codec.New[T]()
	if err == nil {
		err = codec.Decode(letter.Payload, &v)
	}
	if err != nil {
		return v, fmt.Errorf("dead letter %v: %w", letter.ID, err)
	}
	return v, nil
}
