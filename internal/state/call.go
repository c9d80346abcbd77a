package state

import (
	"fmt"
	"reflect"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/state/partition"
	"github.com/holdfast/holdfast/internal/state/table"
)

const (
	// keptPayloadBytes is the largest buffer that an emitter keeps from one value to the next.
	keptPayloadBytes = 1 << 20

	// A result links to the latest maxLinks traced tuples that went into its cell, and
	// only the first maxTracedEmits of a call are traced.
	maxLinks       = 16
	maxTracedEmits = 16
	maxTracedCells = 4096
)

// call is the call of the user's code that a task is making, or has made last.
type call struct {
	core.Call
	env      *env
	gathered *gathered

	// partition and entry are those of the call's cell.
	partition *owned
	entry     *table.Entry
	// tentative has the outbox of each of the call's emits, until the call has succeeded.
	tentative []*partition.Outbox

	// traces has the traced tuples that have gone into each cell since it last emitted.
	traces map[*table.Entry][]batch.Trace
	// resultTrace is the stored trace of the call's emits, if they have one.
	resultTrace []byte
}

// tick reads the clock, and returns the processing time, which never goes back.
func (c *call) tick() core.Time {
	c.Now = max(c.Now, core.Now())
	return c.Now
}

// succeed makes the call's emits final.
func (c *call) succeed() { c.tentative = c.tentative[:0] }

// retract takes back the emits of a call that did not succeed. Since a call may
// end in a panic, that is left to whatever comes next: another call, or a commit.
func (c *call) retract() {
	for _, o := range c.tentative {
		o.Unstage()
	}
	c.tentative = c.tentative[:0]
}

// noteTraced remembers a traced tuple until the call's cell next emits.
func (c *call) noteTraced(trace *batch.Trace) {
	inputs := c.traces[c.entry]
	if inputs != nil || len(c.traces) < maxTracedCells {
		c.traces[c.entry] = append(inputs[max(len(inputs)+1-maxLinks, 0):], *trace)
	}
}

// traceEmit returns the stored trace of the value that is being emitted, if it has one.
func (c *call) traceEmit() []byte {
	if len(c.tentative) == 0 {
		c.resultTrace = nil
		if len(c.traces) > 0 && c.traces[c.entry] != nil {
			c.resultTrace = c.env.worker.Tracer.Result(c.traces[c.entry], c.env.bolt).Append(nil)
			delete(c.traces, c.entry)
		}
	}
	if len(c.tentative) >= maxTracedEmits {
		return nil
	}
	return c.resultTrace
}

// Emitter puts what a share's calls emit to one output in the outbox of their partition.
type Emitter struct {
	call *call
	// output is negative if nothing reads it.
	output int
	codec  codec.Codec
	// inlineBytes is the size of a value, and size that of what it points to. The latter may be nil.
	inlineBytes int
	size        func(v any) int
	payload     []byte
}

// NewEmitter returns a share's end of an output for values of a type.
func NewEmitter(s *Share, output int, of reflect.Type) *Emitter {
	values, _ := codec.For(of) // if it is needed, the output's source has one too
	return &Emitter{call: &s.call, output: output, codec: values, inlineBytes: int(of.Size()), size: codec.SizerFor(of)}
}

// EmitTo takes a pointer to a value. It panics out of the call if the value cannot be stored.
func (e *Emitter) EmitTo(_ int, value any) {
	if e.output < 0 {
		return
	}
	c := e.call
	o := c.partition.Outboxes[e.output]
	if e.codec.Plain {
		bytes := e.weigh(value)
		o.StageValue(value, bytes, c.Stamp, c.traceEmit())
		c.gathered.emitBytes += e.inlineBytes + bytes
	} else {
		payload := e.pack(value)
		o.StagePacked(e.codec.Shape, journal.Message{About: journal.About{Stamp: c.Stamp, Trace: c.traceEmit()}, Payload: payload})
		c.gathered.emitBytes += len(payload)
	}
	c.tentative = append(c.tentative, o)
	c.gathered.emits++
}

// weigh checks a plain value, and returns the size of what it points to.
func (e *Emitter) weigh(value any) (bytes int) {
	var err error
	if e.codec.Check != nil {
		err = e.codec.Check(value)
	}
	if e.size != nil {
		bytes = e.size(value)
	}
	refuseIfBad(err, e.inlineBytes+bytes)
	return bytes
}

// pack returns bytes that are valid until the next call.
func (e *Emitter) pack(value any) []byte {
	payload, err := e.codec.Pack(e.payload[:0], value)
	refuseIfBad(err, len(payload))
	if cap(payload) <= keptPayloadBytes {
		e.payload = payload
	}
	return payload
}

func refuseIfBad(err error, bytes int) {
	if err == nil && bytes > core.MaxMessageBytes {
		err = fmt.Errorf("an emitted value is %w", core.ErrTooLarge)
	}
	if err != nil {
		panic(core.Permanent(err))
	}
}
