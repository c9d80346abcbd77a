package tuple

import (
	"context"
	"encoding/binary"
	"unique"

	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/internal/codec"
)

// Info says where a tuple comes from. For a tuple with several anchors it
// describes the message of the first.
type Info struct {
	// MessageID is the id that the spout gave, or else a UUID.
	MessageID string
	// Attempt counts from 1.
	Attempt int

	tuple interface{ key() string }
}

// Key returns an idempotency key for the tuple, in the form of a UUID. It differs
// among siblings and between different values, and is the same on a replay in
// which the bolts above emit the same values in the same order.
//
// It reads all of the value, but for what lies behind unexported pointers and maps.
func (i Info) Key() string {
	if i.tuple == nil {
		return ""
	}
	return i.tuple.key()
}

type infoKey struct{}

// From describes the tuple that a handler was given ctx for. A task uses one
// context for many tuples, so call From before the handler returns; only the
// context of a manual bolt's tuple may be kept. Elsewhere it returns a zero Info.
func From(ctx context.Context) Info {
	if describe, ok := ctx.Value(infoKey{}).(func() Info); ok {
		return describe()
	}
	return Info{}
}

// NewContext returns a context for which [From] calls describe.
func NewContext(ctx context.Context, describe func() Info) context.Context {
	return context.WithValue(ctx, infoKey{}, describe)
}

// ID identifies a message. It is formatted only on demand, which most messages
// never meet.
type ID struct {
	// Label is the id that the caller gave, if any. It need not be unique.
	Label string
	// Seq is the message's number in its partition.
	Seq uint64
	// A handle keeps an ID within the four words that the compiler holds in registers.
	partition unique.Handle[uuid.UUID]
}

// NewID returns the id of message zero of the partition with a random UUID.
func NewID(partition uuid.UUID) ID { return ID{partition: unique.Make(partition)} }

// Partition returns the UUID of the partition that accepted the message.
func (id ID) Partition() uuid.UUID {
	if id.partition == (unique.Handle[uuid.UUID]{}) {
		return uuid.Nil
	}
	return id.partition.Value()
}

// String returns the label, or else the UUID.
func (id ID) String() string {
	if id.Label != "" {
		return id.Label
	}
	return format(id.UUID())
}

// UUID returns an id that no other message has, whatever the labels.
func (id ID) UUID() uuid.UUID {
	const belowVariant = 1<<62 - 1
	u := id.Partition()
	binary.BigEndian.PutUint64(u[8:], binary.BigEndian.Uint64(u[8:])^id.Seq&belowVariant)
	return u
}

// Describe returns the Info of the tuple with value v at a path in a message's tree.
func Describe[T any](id ID, attempt int, path uint64, v T) Info {
	d := &described[T]{value: v}
	return Info{d.place.set(id, path), attempt, d}
}

type described[T any] struct {
	place place
	value T
}

func (d *described[T]) key() string { return d.place.keyOf(&d.value) }

// place is the UUID of a tuple's message, and then its path.
type place [24]byte

// set returns the message's id as text.
func (p *place) set(id ID, path uint64) string {
	message := id.UUID()
	copy(p[:], message[:])
	binary.BigEndian.PutUint64(p[len(message):], path)
	if id.Label != "" {
		return id.Label
	}
	return format(message)
}

// keyOf returns the idempotency key of the value that v points to.
func (p *place) keyOf(v any) string {
	var seed [len(p) + 8]byte
	copy(seed[:], p[:])
	binary.BigEndian.PutUint64(seed[len(p):], codec.Hash(v))
	key := uuid.UUID(xxh3.Hash128(seed[:]).Bytes())
	key[6] = key[6]&0x0F | 0x80 // version 8: a UUID of our own making
	key[8] = key[8]&0x3F | 0x80
	return format(key)
}
