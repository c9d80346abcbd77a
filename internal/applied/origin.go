package applied

import (
	"slices"

	"github.com/google/uuid"
)

// Path names a way from a source to a stateful bolt. Any but the two constants is one
// of several ways, along each of which a message brings at most one tuple.
type Path uint64

// These are part of the stored format.
const (
	// ByValue stands for all the ways along which a message may bring any number of tuples.
	ByValue Path = iota
	// OnlyPath is what a tuple is recorded under if it is all that its message brings to the bolt.
	// The message has then been counted, whichever paths a later deploy gives it.
	OnlyPath
)

// Stream is the tuples that the messages of one source partition bring along one path.
type Stream struct {
	Source uuid.UUID
	Path   Path
}

// Origin is the tuples of a stream that come with one id of a delivery. It must not change once it has been used.
type Origin struct {
	Stream
	Delivery Delivery
}

// Message identifies a message of a source partition.
type Message struct {
	// Seq is its number. Position tells apart the messages that a changed input has given the same number.
	Seq, Position uint64
}

// Shift is the same for all messages of an input that has no positions, or whose positions count the messages.
func (m Message) Shift() uint64 {
	if m.Position == 0 {
		return 0
	}
	return m.Position - m.Seq
}

// Delivery differs between the times that one message is sent into the topology. The messages that one owner of a
// source partition sends for the first time have the same. An earlier owner may have sent them too.
type Delivery uint64

const (
	sentBefore Delivery = 1 << iota
	completedBefore
	deliveryFlags = iota
)

// FirstDelivery returns the id of an owner's first deliveries, given a random number.
func FirstDelivery(random uint64) Delivery { return Delivery(random << deliveryFlags) }

// Again returns the id of the owner's nth delivery that is not a first one, and notes whether the message had completed.
func (d Delivery) Again(n uint64, completed bool) Delivery {
	d += Delivery(n<<deliveryFlags) | sentBefore
	if completed {
		d |= completedBefore
	}
	return d
}

// First reports whether the owner has not sent the message before.
func (d Delivery) First() bool { return d&sentBefore == 0 }

// FollowsCompletion reports whether an earlier delivery has completed, as when a test replays every message.
func (d Delivery) FollowsCompletion() bool { return d&completedBefore != 0 }

// Floor says which messages of a source's partition will never be delivered
// again: those below a number, with exceptions.
type Floor struct {
	Below uint64
	// Except is sorted.
	Except []uint64
}

// Settled reports whether a message is one of them.
func (f Floor) Settled(seq uint64) bool {
	if seq >= f.Below {
		return false
	}
	_, excepted := slices.BinarySearch(f.Except, seq)
	return !excepted
}

// FloorOf returns the floor of a source's partition. One for which it returns false is kept whole.
type FloorOf func(source uuid.UUID) (Floor, bool)
