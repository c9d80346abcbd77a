package pending

import (
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
)

// This file converts between messages and their stored forms.

// FromStore returns the messages of a stored segment.
func FromStore(stored journal.Segment) Messages {
	bytes := 0
	for i := range stored.Messages {
		bytes += len(stored.Messages[i].Payload)
	}
	m := Messages{Shape: stored.Shape, data: make([]byte, 0, bytes), ends: make([]int, 0, len(stored.Messages))}
	for i := range stored.Messages {
		one := &stored.Messages[i]
		m.AddPayload(one.Payload)
		m.AddStamp(one.Stamp)
		m.AddTrace(telemetry.ReadTraceContext(one.Trace))
		m.AddLabel(one.Label)
		m.Commit(len(one.Payload))
	}
	return m
}

// FromRecord returns the one message of a stored record, without its trace context.
func FromRecord(stored journal.Record) Messages {
	m := Messages{data: stored.Payload, ends: []int{len(stored.Payload)}}
	m.SetDetail(stored.Detail)
	m.AddOffset(stored.Position)
	m.AddStamp(stored.Stamp)
	m.AddLabel(stored.Label)
	m.Commit(len(stored.Payload))
	return m
}

// Encode returns the messages as the store has a segment, built in buffer.
func (m *Messages) Encode(buffer []byte) []byte {
	shape := m.Shape
	var values *codec.Codec
	if !m.Encoded() {
		values = m.Values.Codec()
		shape = values.Shape
	}
	w, traces := journal.BeginSegment(buffer, shape, m.n), m.traces
	for i := range m.n {
		if values != nil {
			w.Value, _ = values.Pack(w.Value, m.Values.At(i)) // a plain value that has been checked always encodes
		} else {
			w.Value = append(w.Value, m.Payload(i)...)
		}
		var trace []byte
		if len(traces) > 0 && traces[0].Index == i {
			trace = traces[0].Append(nil)
			traces = traces[1:]
		}
		w.Add(m.Label(i), trace, m.Stamp(i))
	}
	return w.End()
}

// alone returns the value of message i in the form that needs no shape, as a record has it.
func (m *Messages) alone(i int) []byte {
	if m.Encoded() {
		return m.Shape.Alone(m.Payload(i))
	}
	payload, _ := m.Values.Codec().Append(nil, m.Values.At(i)) // a plain value that has been checked always encodes
	return payload
}
