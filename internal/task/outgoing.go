package task

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/tuple"
)

// outgoing is the acks and the emits that a task has gathered. It belongs to the task's goroutine.
type outgoing struct {
	// loop has the acks, and the parent of the emits.
	loop *loop.State
	// skipped counts the tuples of failed attempts among the acks.
	skipped int64
	outlets []*flow.Outlets
	// waited is the time spent on full queues since the task's last measurement.
	waited time.Duration

	// deliver takes the acks to the acker, or to the state that keeps them until its commit.
	deliver func([]tuple.Anchor)
	watch   *watch
	stats   *telemetry.Component
	tap     core.Tap // nil unless faults are injected
}

// open returns the task's outlets for an output.
func (o *outgoing) open(output *Output, block func(wait func())) *flow.Outlets {
	outlets := output.NewOutlets(&o.loop.Parent, block)
	o.outlets = append(o.outlets, outlets)
	return outlets
}

// ack gathers the ack of tuple i, whose children's edges XOR to children.
func (o *outgoing) ack(b *batch.Batch, i int, children uint64) {
	for _, a := range b.AnchorsOf(i) {
		o.loop.Fold(a.Root, a.Edge^children)
	}
}

// skip acks a tuple of a failed attempt, which has not run.
func (o *outgoing) skip(b *batch.Batch, i int) {
	o.ack(b, i, 0)
	o.skipped++
}

func (o *outgoing) sendAcks() {
	o.loop.Gather()
	if o.skipped > 0 {
		o.stats.Skip(o.skipped)
		o.skipped = 0
	}
	if o.tap != nil && o.tap.Losing() {
		// Where acks are automatic, one that is forgotten is simply lost.
		o.loop.Acks = slices.DeleteFunc(o.loop.Acks, func(tuple.Anchor) bool {
			return o.tap.Loses(core.LostAck) || o.tap.Loses(core.ForgottenAck)
		})
	}
	o.deliver(o.loop.Acks)
	o.loop.Acks = o.loop.Acks[:0]
}

// send passes on the acks and the emits.
func (o *outgoing) send() {
	o.sendAcks()
	for _, outlets := range o.outlets {
		outlets.Flush()
	}
}

// sendWithoutWaiting is send, but leaves the wait for full queues to the next.
func (o *outgoing) sendWithoutWaiting() {
	o.deliver(o.loop.Acks)
	o.loop.Acks = o.loop.Acks[:0]
	for _, outlets := range o.outlets {
		outlets.Push()
	}
}

// block runs a wait, such as that for a full queue. The acks go first, so that they never wait behind data.
func (o *outgoing) block(wait func()) {
	o.sendAcks()
	began := time.Now()
	o.watch.block(wait)
	o.waited += time.Since(began)
}

// countEmits returns the work that the emits since its last call make for the bolts below.
// Any goroutine may call it.
func (o *outgoing) countEmits() (below time.Duration) {
	for _, outlets := range o.outlets {
		emitted, work := outlets.Work()
		o.stats.Emitted.Add(emitted)
		below = max(below, work)
	}
	return below
}
