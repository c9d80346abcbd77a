package remote

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/tuple"
)

// outbound sends the tuples of one lane. Its queue has one task, which is its goroutine.
type outbound struct {
	bolt       *target
	to         address
	workerName string
	queue      *flow.Queue
	stop       chan struct{}

	// These belong to the goroutine.
	provenances worker.Provenances
	encoder     encoder

	mu   sync.Mutex
	link *transport.Link
	held numbered[heldTree]
	acks []tuple.Anchor
	// busy is set while the goroutine has a batch, and gone once the worker has left the group.
	busy bool
	gone *tuple.Failure
}

func newOutbound(bolt *target, to address, queue *flow.Queue) *outbound {
	return &outbound{bolt: bolt, to: to, queue: queue, stop: make(chan struct{}), encoder: encoder{codec: bolt.codec}}
}

func (o *outbound) run() {
	defer o.reset()
	for {
		b, broken := o.take()
		if b != nil {
			o.send(b)
			continue
		}
		select {
		case <-o.queue.Park(0):
		case <-broken:
			o.reset()
		case <-o.stop:
			return
		}
	}
}

// take returns the next batch, if there is one, and a channel that is closed if the link breaks.
func (o *outbound) take() (b *batch.Batch, broken <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	b = o.queue.Take(0)
	o.busy = b != nil
	if o.link != nil {
		broken = o.link.Broken()
	}
	return b, broken
}

func (o *outbound) send(b *batch.Batch) {
	link, gone := o.connect()
	if gone != nil {
		o.queue.SetPace(time.Microsecond)
		o.bolt.env.Worker.Trees.Lose(gone, slices.Collect(b.Edges(0, b.Len()))...)
		return
	}
	defer o.encoder.end()
	if !o.encode(b) {
		return
	}
	if link.Send(o.encoder.message, o.encoder.tuples, int(o.bolt.window.Load())) != nil {
		o.reset()
	}
}

// connect returns a link that was whole just now, unless the worker is gone.
func (o *outbound) connect() (*transport.Link, *tuple.Failure) {
	if o.link != nil {
		select {
		case <-o.link.Broken():
			o.reset()
		default:
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.link == nil && o.gone == nil {
		o.link = o.bolt.env.Hub.Dial(o.to.worker, fmt.Sprintf("%s %d", o.bolt.name, o.to.task), o)
	}
	return o.link, o.gone
}

// encode makes the message of a batch and holds its trees, or reports false if there is nothing to send.
// It settles the tuples that need not or cannot be sent.
func (o *outbound) encode(b *batch.Batch) bool {
	trees, e, sent := o.bolt.env.Worker.Trees, &o.encoder, o.held.blank()
	trees.Look(b, &o.provenances)
	e.encode(o.bolt.layout.Load(), b, &o.provenances, sent.trees)
	trees.Ack(e.ended...)
	for _, tree := range e.unsendable {
		trees.Lose(o.unsendable(tree.err), tree.appendTo(nil)...)
	}
	if len(e.sent) == 0 {
		return false
	}
	sent.trees = e.sent
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held.add(sent)
	return true
}

// unsendable describes a tuple whose value does not encode.
func (o *outbound) unsendable(cause error) *tuple.Failure {
	err := fmt.Errorf("the tuple cannot be sent to another worker: %w", cause)
	return &tuple.Failure{Cause: tuple.Failed, Component: o.bolt.name, Task: max(o.to.task, 0), Err: err, Final: true}
}

// lost describes the tuples that the lane has given up on.
func (o *outbound) lost(cause error) *tuple.Failure {
	return &tuple.Failure{
		Cause: tuple.Lost, Component: o.bolt.name, Task: max(o.to.task, 0), Worker: o.workerName, Err: cause,
	}
}

// Replied implements [transport.Sending].
func (o *outbound) Replied(body []byte, perTuple time.Duration) (err error) {
	o.queue.SetPace(perTuple)
	o.bolt.notePace(perTuple, len(body) > 0)
	trees := o.bolt.env.Worker.Trees
	o.mu.Lock()
	defer o.mu.Unlock()
	acks := o.acks[:0]
	gather := func(settled []heldTree) {
		for i := range settled {
			acks = settled[i].appendTo(acks)
		}
	}
	for r := (field.Reader{Rest: body}); len(r.Rest) > 0 && err == nil; {
		first, count, failure, malformed := readVerdict(&r)
		before := len(acks)
		if malformed != nil || !o.held.settle(first, count, gather) {
			err = errMalformed
		}
		for i := before; failure != nil && i < len(acks); i++ {
			trees.Fail(acks[i].Root, failure)
		}
	}
	trees.Ack(acks...)
	o.acks = acks
	return err
}

// Expects implements [transport.Sending].
func (o *outbound) Expects() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.held.open > 0
}

// reset gives up the link, and has what it held replayed.
func (o *outbound) reset() {
	if o.link == nil {
		return
	}
	o.link.Close()
	o.mu.Lock()
	defer o.mu.Unlock()
	var anchors []tuple.Anchor
	o.held.each(func(tree *heldTree) { anchors = tree.appendTo(anchors) })
	failure := o.gone
	if failure == nil {
		failure = o.lost(transport.ErrBroken)
	}
	o.bolt.env.Worker.Trees.Lose(failure, anchors...)
	o.link = nil
	o.held.reset()
}

// abandon fails all that the lane has, and is still to get.
func (o *outbound) abandon(failure *tuple.Failure) {
	o.mu.Lock()
	link := o.link
	o.gone = failure
	o.mu.Unlock()
	if link != nil {
		link.Close()
	}
}

func (o *outbound) idle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	queued, _ := o.queue.Size()
	return !o.busy && o.held.open == 0 && queued == 0
}

func (o *outbound) census(found func(tuple.Root)) {
	o.queue.Census(func(root tuple.Root, _, _ int) { found(root) })
	o.mu.Lock()
	defer o.mu.Unlock()
	var anchors []tuple.Anchor
	o.held.each(func(tree *heldTree) {
		anchors = tree.appendTo(anchors[:0])
		for _, a := range anchors {
			found(a.Root)
		}
	})
}
