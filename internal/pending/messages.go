package pending

import (
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/telemetry"
)

// MaxSegmentBytes is the size at which no more messages should be added to a segment.
const MaxSegmentBytes = 4 << 20

// maxStaleBytes is how much the values in a spare buffer may point to. Clearing a buffer costs as much as filling it.
const maxStaleBytes = 128 << 10

// Column holds the values of consecutive messages, in a slice of their own type.
type Column interface {
	// Cap returns how many values fit.
	Cap() int
	// Bytes returns the size of the values, without what they point to.
	Bytes() int
	// Empty returns a new column of the same type.
	Empty() Column
	AppendZero()
	AppendAll(from Column)
	// Only returns a column with a copy of one value, and the size of what that points to.
	Only(i int) (one Column, bytes int)
	// Add appends the value that v points to, and At returns a pointer to value i.
	Add(v any)
	At(i int) any
	// Truncate keeps the first n values, and lets go of the others.
	Truncate(n int)
	// Rewind empties the column, and may leave the values in its buffer until they are overwritten.
	Rewind()
	// Codec returns that of the values.
	Codec() *codec.Codec
}

// Messages is the contents of consecutive messages, in columns. The zero value has none.
//
// To add a message, append its value or payload, then what else it has, and at last call Commit.
// The messages of a [Segment] do not change, so whoever has retained it may read them without a lock.
type Messages struct {
	// Values has plain values as they are. Others are kept encoded, and decoded
	// for each delivery, so that no bolt or spout can change what is replayed.
	Values Column
	// Shape is the one with which the payloads are packed.
	Shape codec.Shape
	data  []byte
	ends  []int

	n, bytes int
	offsets  []uint64      // empty unless the input has positions
	details  []detailStart // one entry for each change
	labels   []string      // may stop short of those with none
	stamps   []core.Stamp  // likewise
	traces   []Trace       // most messages have none
}

type detailStart struct {
	index  int
	detail string
}

// Trace is the trace context of the message with an index.
type Trace struct {
	Index int
	*telemetry.TraceContext
}

// AddPayload gives the next message its encoded value.
func (m *Messages) AddPayload(payload []byte) {
	m.data = append(m.data, payload...)
	m.ends = append(m.ends, len(m.data))
}

// AddOffset gives the next message the offset of its position.
func (m *Messages) AddOffset(offset uint64) { m.offsets = append(m.offsets, offset) }

// SetDetail gives the next message and those after it the detail of their positions.
func (m *Messages) SetDetail(detail string) {
	if last := len(m.details) - 1; last >= 0 && m.details[last].index == m.n {
		m.details = m.details[:last]
	}
	if detail != m.detail(m.n) {
		m.details = append(m.details, detailStart{m.n, detail})
	}
}

// AddStamp gives the next message its place in event time.
func (m *Messages) AddStamp(stamp core.Stamp) {
	if stamp != (core.Stamp{}) {
		for len(m.stamps) < m.n {
			m.stamps = append(m.stamps, core.Stamp{})
		}
		m.stamps = append(m.stamps, stamp)
	}
}

// AddTrace gives the next message a trace context, unless that is nil.
func (m *Messages) AddTrace(trace *telemetry.TraceContext) {
	if trace != nil {
		m.traces = append(m.traces, Trace{m.n, trace})
	}
}

// AddLabel gives the next message the id that its sender chose, unless that is empty.
func (m *Messages) AddLabel(label string) {
	if label != "" {
		m.labels = append(m.labels, make([]string, m.n-len(m.labels))...)
		m.labels = append(m.labels, label)
		m.bytes += len(label)
	}
}

// Commit counts the next message, whose value points to so many bytes.
func (m *Messages) Commit(bytes int) {
	m.n++
	m.bytes += bytes
}

// DropLast takes back the last message, which has no position.
func (m *Messages) DropLast() {
	m.n--
	m.bytes -= len(m.Label(m.n))
	if m.Encoded() {
		m.bytes -= len(m.Payload(m.n))
		m.data = m.data[:len(m.data)-len(m.Payload(m.n))]
		m.ends = m.ends[:m.n]
	} else {
		_, bytes := m.Values.Only(m.n)
		m.bytes -= bytes
		m.Values.Truncate(m.n)
	}
	m.labels = m.labels[:min(len(m.labels), m.n)]
	m.stamps = m.stamps[:min(len(m.stamps), m.n)]
	m.traces = m.traces[:searchTraces(m.traces, m.n)]
}

// Number gives messages that have no positions offsets that count on from the first.
func (m *Messages) Number(first uint64) {
	m.offsets = slices.Grow(m.offsets[:0], m.n)[:m.n]
	for i := range m.offsets {
		m.offsets[i] = first + uint64(i)
	}
}

// Len returns the number of messages.
func (m *Messages) Len() int { return m.n }

// Bytes returns the size of the payloads and labels, or of what the plain values point to.
func (m *Messages) Bytes() int { return m.bytes }

// Load returns what the messages cost in memory.
func (m *Messages) Load() Load {
	load := Load{Messages: int64(m.n), Bytes: int64(m.bytes)}
	if m.Values != nil {
		load.Bytes += int64(m.Values.Bytes())
	}
	return load
}

// Encoded reports whether the messages have payloads in place of Values.
func (m *Messages) Encoded() bool { return len(m.ends) > 0 }

// Payload returns the value of an encoded message.
func (m *Messages) Payload(i int) []byte {
	if i == 0 {
		return m.data[:m.ends[0]]
	}
	return m.data[m.ends[i-1]:m.ends[i]]
}

// Labels returns the labels up to the last message that has one.
func (m *Messages) Labels() []string { return m.labels }

// Label returns the id that a message's sender gave it, if any.
func (m *Messages) Label(i int) string {
	if i < len(m.labels) {
		return m.labels[i]
	}
	return ""
}

// Stamp returns a message's place in event time.
func (m *Messages) Stamp(i int) core.Stamp {
	if i < len(m.stamps) {
		return m.stamps[i]
	}
	return core.Stamp{}
}

// Offset returns the offset of a message's position, or zero if it has none.
func (m *Messages) Offset(i int) uint64 {
	if i < len(m.offsets) {
		return m.offsets[i]
	}
	return 0
}

// Position returns where the input resumes after a message.
func (m *Messages) Position(i int) core.Position {
	return core.Position{Offset: m.Offset(i), Detail: m.detail(i)}
}

func (m *Messages) detail(i int) string {
	later := sort.Search(len(m.details), func(n int) bool { return m.details[n].index > i })
	if later == 0 {
		return ""
	}
	return m.details[later-1].detail
}

// FirstUntimed returns the index of the first message from lo up to hi that has no event time, or else hi.
func (m *Messages) FirstUntimed(lo, hi int) int {
	stamped := max(min(hi, len(m.stamps)), lo)
	for i := lo; i < stamped; i++ {
		if m.stamps[i].Time == 0 {
			return i
		}
	}
	return stamped
}

// LowestHorizon returns the lowest horizon of all the messages, or [core.Never] if there are none.
func (m *Messages) LowestHorizon() core.Time {
	if len(m.stamps) < m.n {
		return 0
	}
	lowest := core.Never
	for _, stamp := range m.stamps {
		lowest = min(lowest, stamp.Horizon)
	}
	return lowest
}

// TraceAt returns the trace context that message i came with, or nil.
func (m *Messages) TraceAt(i int) *telemetry.TraceContext {
	if found := m.tracesIn(i, i+1); len(found) > 0 {
		return found[0].TraceContext
	}
	return nil
}

// tracesIn returns the trace contexts of the messages from lo up to hi.
func (m *Messages) tracesIn(lo, hi int) []Trace {
	if len(m.traces) == 0 {
		return nil
	}
	return m.traces[searchTraces(m.traces, lo):searchTraces(m.traces, hi)]
}

func searchTraces(traces []Trace, index int) int {
	return sort.Search(len(traces), func(n int) bool { return traces[n].Index >= index })
}

// Sample gives an empty trace context to each of the chosen messages that has none, and returns all that there are.
// It must come before anyone else can read the messages.
func (m *Messages) Sample(chosen []int) []Trace {
	had := len(m.traces)
	for _, i := range chosen {
		if at := searchTraces(m.traces[:had], i); at == had || m.traces[at].Index != i {
			m.traces = append(m.traces, Trace{i, new(telemetry.TraceContext)})
		}
	}
	if had > 0 && len(m.traces) > had {
		slices.SortFunc(m.traces, func(a, b Trace) int { return a.Index - b.Index })
	}
	return m.traces
}

// only returns a copy of message i, without its trace context.
func (m *Messages) only(i int) (one Messages) {
	var bytes int
	if m.Encoded() {
		one.Shape = m.Shape
		one.AddPayload(m.Payload(i))
		bytes = len(one.data)
	} else {
		one.Values, bytes = m.Values.Only(i)
	}
	if len(m.offsets) > 0 {
		one.SetDetail(m.detail(i))
		one.AddOffset(m.offsets[i])
	}
	one.AddStamp(m.Stamp(i))
	one.AddLabel(m.Label(i))
	one.Commit(bytes)
	return one
}

// moveFrom fills empty messages with all of another's. It swaps their buffers if both suit, and otherwise copies:
// one slow message must not pin a buffer that was grown for thousands, nor the other have to grow a new one.
func (m *Messages) moveFrom(from *Messages) {
	if !from.tooRoomyFor(from) && m.capacity() >= from.n {
		*m, *from = *from, *m
		return
	}
	if m.tooRoomyFor(from) {
		*m = Messages{}
	}
	if from.Values != nil {
		if m.Values == nil {
			m.Values = from.Values.Empty()
		}
		m.Values.AppendAll(from.Values)
	}
	m.Shape = from.Shape
	m.n = from.n
	m.bytes = from.bytes
	m.data = append(m.data, from.data...)
	m.ends = append(m.ends, from.ends...)
	m.offsets = append(m.offsets, from.offsets...)
	m.details = append(m.details, from.details...)
	m.labels = append(m.labels, from.labels...)
	m.stamps = append(m.stamps, from.stamps...)
	m.traces = from.traces
	from.reset()
}

// capacity is how many messages the buffers hold.
func (m *Messages) capacity() int {
	if m.Values != nil {
		return m.Values.Cap()
	}
	return cap(m.ends)
}

// tooRoomyFor reports whether the buffers are far larger than some messages need.
func (m *Messages) tooRoomyFor(contents *Messages) bool {
	const slack = 4
	return m.capacity() > slack*contents.n+16 || cap(m.data) > slack*len(contents.data)+4096
}

// reset empties the buffers for reuse, but for one that a huge message left behind.
func (m *Messages) reset() {
	switch {
	case m.Values == nil:
	case m.bytes <= maxStaleBytes:
		m.Values.Rewind()
	default:
		m.Values.Truncate(0)
	}
	clear(m.labels)
	clear(m.details)
	if cap(m.data) > 2*MaxSegmentBytes {
		m.data = nil
	}
	*m = Messages{
		Values:  m.Values,
		data:    m.data[:0],
		ends:    m.ends[:0],
		offsets: m.offsets[:0],
		details: m.details[:0],
		labels:  m.labels[:0],
		stamps:  m.stamps[:0],
	}
}
