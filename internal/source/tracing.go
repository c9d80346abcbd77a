package source

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/tuple"
)

// tracing records the spans and the failures of a partition's messages. Its methods are called with the state locked.
type tracing struct {
	source *shared
	state  *state
}

// describe returns what a span says of the latest attempt at message i.
func (t tracing) describe(segment *pending.Segment, i int) telemetry.Message {
	delivered := t.state.set.Queue.AttemptTime(segment, i)
	if delivered.IsZero() {
		delivered = time.Now()
	}
	return telemetry.Message{
		Source:    t.source.name,
		ID:        t.state.names.In(segment, i),
		Attempt:   segment.Attempt(),
		Delivered: delivered,
	}
}

// sample decides which messages of a new segment are traced.
func (t tracing) sample(segment *pending.Segment) {
	tracer := t.source.worker.Tracer
	chosen := tracer.Choose(segment.Len())
	for _, trace := range segment.Sample(chosen) {
		_, isChosen := slices.BinarySearch(chosen, trace.Index)
		tracer.Send(trace.TraceContext, t.describe(segment, trace.Index), isChosen || t.source.input.Fed && trace.Traced())
	}
}

func (t tracing) stored(segment *pending.Segment, began time.Time) {
	for _, trace := range segment.All().Traces() {
		if trace.Traced() {
			t.source.worker.Tracer.Stored(trace.TraceContext, t.describe(segment, trace.Index), began)
		}
	}
}

// tracedTree is a message of a round whose tuples carry a trace.
type tracedTree struct {
	index int // among the round's messages
	trace *batch.Trace
}

// delivered begins an attempt at each traced message of a round, and appends those to trees.
func (t tracing) delivered(round *pending.Round, trees []tracedTree) []tracedTree {
	before := 0
	for _, m := range round.Spans {
		for _, trace := range m.Traces() {
			if trace.Traced() {
				carried := t.source.worker.Tracer.Deliver(trace.TraceContext, t.describe(m.Segment, trace.Index))
				trees = append(trees, tracedTree{before + trace.Index - m.Lo, carried})
			}
		}
		before += m.Len()
	}
	return trees
}

func (t tracing) completed(m pending.Span) {
	for _, trace := range m.Traces() {
		if trace.Traced() {
			t.source.worker.Tracer.Settle(trace.TraceContext, t.describe(m.Segment, trace.Index), nil)
		}
	}
}

// failed records the failure of an attempt at a message that has a record, and traces the message from here on.
func (t tracing) failed(own *pending.Segment, attempt telemetry.Message, failure *tuple.Failure) {
	w, record := t.source.worker, own.Record()
	record.Trace = w.Tracer.Force(record.Trace, attempt, failure.Time)
	if record.Trace.Traced() {
		w.Tracer.Settle(record.Trace, attempt, failure)
	}
	w.Metrics.Failed(attempt.ID, record.Trace, *failure)
	if t.source.isSpout() {
		t.source.stats.Failed(failure)
	}
}
