package bolt

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// ErrSettled is the error of a call on a tuple that has been acked or failed, or
// has timed out. The first verdict stands.
var ErrSettled = core.ErrSettled

// Manual returns a bolt in Storm's own style. The handler may keep its tuple,
// and any goroutine may anchor to it and settle it later. A tuple that is not
// settled within the timeout fails. So does one whose handler returns an error
// or panics first. While more tuples are waiting for the handler, emits and acks
// may gather for up to a millisecond before they take effect.
//
// The context is the tuple's own, and may be kept with it. It is cancelled when
// the tuple times out, or when the run ends while it is still held.
//
//go:noinline
func Manual[I, O any](handle func(ctx context.Context, in *Tuple[I], out *Collector[O]) error) Bolt[I, O] {
	return typed[I, O](fixed(core.Handler{Manual: func(outputs core.Outputs) core.Manual {
		out := &Collector[O]{main: outputs.Main.(core.Anchorer), sides: outputs.Sides}
		return core.Manual{
			Keep: func(values batch.Values, i int, held core.Held) core.Kept {
				v := &values.(*batch.Column[I]).Items[i]
				k := new(kept[I])
				k.tuple.Value = *v
				k.tuple.held = held
				k.original = *v
				return k
			},
			Handle: func(ctx context.Context, value core.Kept) error { return handle(ctx, &value.(*kept[I]).tuple, out) },
		}
	}}))
}

// kept implements [core.Kept]. The user may change the tuple's Value, but its key goes by the original.
type kept[T any] struct {
	tuple    Tuple[T]
	original T
}

func (k *kept[T]) Describe(id tuple.ID, attempt int, path uint64) tuple.Info {
	return tuple.Describe(id, attempt, path, k.original)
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
type Collector[T any] struct {
	_     [0]*T
	main  core.Anchorer
	sides map[any]any
	slots sync.Pool
}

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
	return emitAnchored(c.main, &c.slots, task, v, anchor, more)
}

func (c *Collector[T]) manualSides() map[any]any { return c.sides }

// AnyCollector is a [Collector] of any type.
type AnyCollector interface{ manualSides() map[any]any }

// EmitAnchored is [Collector.Emit] for the side output.
func (s *Side[T]) EmitAnchored(out AnyCollector, v T, anchor Anchor, more ...Anchor) error {
	return emitAnchored(sideAnchorer(out, s, s.name), &s.slots, noTask, v, anchor, more)
}

// emitAnchored passes the value in a slot from a pool, since a pointer to v itself would put each value on the heap.
func emitAnchored[T any](to core.Anchorer, slots *sync.Pool, task int, v T, first Anchor, more []Anchor) error {
	slot, ok := slots.Get().(*T)
	if !ok {
		slot = new(T)
	}
	*slot = v
	err := to.EmitTo(task, slot, first.anchor(), heldOf(more))
	*slot = *new(T)
	slots.Put(slot)
	return err
}

func heldOf(anchors []Anchor) []core.Held {
	if len(anchors) == 0 {
		return nil
	}
	tuples := make([]core.Held, len(anchors))
	for i, a := range anchors {
		tuples[i] = a.anchor()
	}
	return tuples
}

func sideAnchorer(out AnyCollector, tag any, name string) core.Anchorer {
	if anchorer, ok := out.manualSides()[tag].(core.Anchorer); ok {
		return anchorer
	}
	return unwiredSide(name)
}

// unwiredSide is the name of a side output that has no stream. An emit to it fails its anchors.
type unwiredSide string

func (name unwiredSide) EmitTo(_ int, _ any, anchor core.Held, more []core.Held) error {
	err := unwired(string(name))
	for _, held := range append([]core.Held{anchor}, more...) {
		_ = held.Fail(err) // one that is settled needs no failing
	}
	return err
}
