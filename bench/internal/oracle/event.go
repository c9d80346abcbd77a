package oracle

import "encoding/binary"

// The shape of the workload.
const (
	// Sources take turns: message n comes from source n % Sources.
	Sources = 2
	// Leaves is how many tuples of each message must reach the sink.
	Leaves = 2
	// Keys is how many counts the leaves are added to: message n goes to key n % Keys.
	Keys = 1024
)

// Kind says what an event reports.
type Kind uint8

// The kinds of event.
const (
	// Promised: source Part has been told that its first Value messages are safe.
	Promised Kind = iota
	// Received: the sink has leaf Part of message Value, from a Delivery.
	Received
	// Acked and Failed: a source has heard a verdict on message Value.
	Acked
	Failed
	// Died: message Value has become a dead letter, now or earlier.
	Died
	// Dead: message Value is among the dead letters at the end.
	Dead
	// Counted: the count of the key that Delivery names has been Value.
	Counted
	// Started: a process has begun.
	Started
	// Asks: the journalled source is about to run in process Life, and asks where to resume, for the Value'th time there.
	Asks
	// Gauge: the reading of gauge Part in process Life is Value.
	Gauge
)

// The gauges. They are shown, and say when to stop, but no verdict rests on them.
const (
	Pending = iota
	// Exhausted is how many sources have no more messages to emit.
	Exhausted
	Goroutines
	HeapBytes
	StoredEntries
	Gauges
)

// EventBytes is the size of an encoded event.
const EventBytes = 16

// Event is something that the code round the engine has seen.
type Event struct {
	Kind Kind
	Part uint8
	// Life numbers the run of the source that emitted a journalled message. One that was stored and
	// not yet promised is emitted again by the next, and is then two messages to count.
	Life uint16
	// Delivery numbers the times that any message has entered the topology.
	Delivery uint32
	Value    uint64
}

// Append adds the encoded event to dst.
func (e Event) Append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(append(dst, byte(e.Kind), e.Part, byte(e.Life), byte(e.Life>>8)), e.Delivery)
	return binary.LittleEndian.AppendUint64(dst, e.Value)
}

// Decode reads the event at the start of src.
func Decode(src []byte) Event {
	return Event{Kind(src[0]), src[1], binary.LittleEndian.Uint16(src[2:]), binary.LittleEndian.Uint32(src[4:]), binary.LittleEndian.Uint64(src[8:])}
}
