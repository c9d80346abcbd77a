package bolt

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

// ErrSettled is the error of a call on a tuple that has been acked or failed, or
// has timed out. The first verdict stands.
var ErrSettled = core.ErrSettled

// Manual returns a bolt in Storm's own style. The handler may keep its tuple,
// and any goroutine may anchor to it and settle it later. A tuple that is not
// settled within the timeout fails. So does one whose handler returns an error
// or panics first.
//
// The context is the tuple's own, and may be kept with it. It is cancelled when
// the tuple times out, or when the run ends while it is still held.
func Manual[I, O any](handle func(ctx context.Context, in *Tuple[I], out *Collector[O]) error) Bolt[I, O] {
	return fixed(core.Handler[I, O]{Manual: func(outputs core.Collector[O]) func(context.Context, I, core.Held) error {
		out := &Collector[O]{outputs}
		return func(ctx context.Context, v I, held core.Held) error { return handle(ctx, &Tuple[I]{v, held}, out) }
	}})
}

// Tuple is a manual bolt's input. Its methods are safe for concurrent use, and
// return an [ErrSettled] that names the bolt if it already has its verdict.
type Tuple[T any] struct {
	Value T
	held  core.Held
}

// Ack says that the tuple is done with. Emit all that is anchored to it first.
func (t *Tuple[T]) Ack() error { return t.held.Ack() }

// Fail fails every message that the tuple descends from.
func (t *Tuple[T]) Fail(cause error) error { return t.held.Fail(cause) }

// Extend lets the tuple be held for at least d from now.
func (t *Tuple[T]) Extend(d time.Duration) error { return t.held.Extend(d) }

// Context returns the context that the handler was given with this tuple.
func (t *Tuple[T]) Context() context.Context { return t.held.Context() }

func (t *Tuple[T]) anchor() core.Held { return t.held }

// Anchor is a [Tuple] of any type.
type Anchor interface{ anchor() core.Held }

// Collector takes what a manual bolt emits. It may be kept, and is safe for concurrent use.
type Collector[T any] struct{ outputs core.Collector[T] }

// Emit sends v to the bolt's subscribers, as a part of the tree of each anchor.
// None of those messages is acked before v is, and all fail if it does. Emit
// waits while the subscribers' queues are full.
//
// If an anchor already has its verdict, Emit returns an error and fails the others.
func (c *Collector[T]) Emit(v T, anchor Anchor, more ...Anchor) error {
	return c.EmitTo(noTask, v, anchor, more...)
}

// EmitTo is Emit for a stream with a direct grouping, like [Out.EmitTo].
func (c *Collector[T]) EmitTo(task int, v T, anchor Anchor, more ...Anchor) error {
	return c.outputs.Main.EmitTo(task, v, heldOf(anchor, more))
}

func (c *Collector[T]) manualSides() map[any]any { return c.outputs.Sides }

// AnyCollector is a [Collector] of any type.
type AnyCollector interface{ manualSides() map[any]any }

// EmitAnchored is [Collector.Emit] for the side output.
func (s *Side[T]) EmitAnchored(out AnyCollector, v T, anchor Anchor, more ...Anchor) error {
	anchors := heldOf(anchor, more)
	if anchorer, ok := out.manualSides()[s].(core.Anchorer[T]); ok {
		return anchorer.EmitTo(noTask, v, anchors)
	}
	for _, held := range anchors {
		_ = held.Fail(s.unwired()) // one that is settled needs no failing
	}
	return s.unwired()
}

func heldOf(first Anchor, more []Anchor) []core.Held {
	anchors := append(make([]core.Held, 0, 1+len(more)), first.anchor())
	for _, a := range more {
		anchors = append(anchors, a.anchor())
	}
	return anchors
}
