package source

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/tuple"
)

// spec describes a source. It does not change once the source has been planned.
type spec struct {
	name      string
	input     core.Input
	tasks     int
	output    *flow.Output
	shape     codec.Shape
	schema    map[string]string
	newColumn func() pending.Column
	// newEmitter returns the emitter of one pump.
	newEmitter func(*flow.Outlets) emitter
	// spout is nil for a source that a bolt's hooks or state emit into.
	spout typedSpout
	// read runs the spout on one partition.
	read func(ctx context.Context, partition string, in core.Intake) error
	// plain values can never change, so they are kept as they are. Others are kept encoded.
	plain                    bool
	noReplay                 bool
	hasAck, hasFail, hasTime bool
}

func (s *spec) isSpout() bool { return s.spout != nil }

// typedSpout does all that depends on the type of a spout's values. It is safe for concurrent use.
type typedSpout interface {
	// timeAt asks the spout for the event time of message i.
	timeAt(m *pending.Messages, i int) (core.Time, error)
	// callBack makes the calls that are left. After a panic it can be called again for the rest.
	callBack(ctx context.Context, c *calls)
}

// emitter sends a run into the source's output, up to the first message that does not decode
// or for which a grouping panics. It calls [run.begin] before each.
type emitter func(r *run) error

// run is some consecutive messages that are being emitted.
type run struct {
	parent   *batch.Parent
	messages *pending.Messages
	lo       int
	// trees has one entry for each message. The edges of the messages count on from edge.
	trees []tuple.Anchor
	edge  uint64
	// trace is set for a traced message, which is a run of its own.
	trace *batch.Trace
	// sent counts the messages before the one that is being emitted.
	sent int
}

// begin makes the run's message i the parent of the next emit.
func (r *run) begin(i int) {
	r.sent = i
	anchor := tuple.Anchor{Root: r.trees[i].Root, Edge: r.edge + uint64(i)}
	if r.trace == nil {
		r.parent.Reset(anchor)
		return
	}
	r.beginTraced(anchor)
}

func (r *run) beginTraced(anchor tuple.Anchor) {
	r.parent.ResetLineage(&batch.Lineage{Anchors: []tuple.Anchor{anchor}})
	r.parent.Trace = r.trace
}

// calls is the calls of OnAck, or of OnFail if failure is set, for a span. Its Lo moves on before each call.
type calls struct {
	pending.Span
	failure *tuple.Failure
	names   *pending.Names
}

// bareAcks reports whether the calls are of OnAck, with ids that differ only in their numbers.
func (c *calls) bareAcks() bool {
	return c.failure == nil && c.names.Label == nil && len(c.Segment.Labels()) == 0
}

// eventTime converts the answer of a spout's EventTime function.
func eventTime(ask func() (time.Time, error)) (at core.Time, err error) {
	err = core.Protect(func() error {
		t, err := ask()
		if err == nil {
			at, err = core.TimeOf(t)
		}
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("the message has no event time: %w", err)
	}
	return at, nil
}
