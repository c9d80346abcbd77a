package flow

import (
	"reflect"
	"unsafe"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/tuple"
)

// NewOutput returns an output for values of type T, with no subscribers.
//
//go:noinline
func NewOutput[T any](name string) *Output {
	byPointer := func(hash any) func(v any) uint64 {
		typed := hash.(func(T) uint64)
		return func(v any) uint64 { return typed(*v.(*T)) }
	}
	return newOutput(name, reflect.TypeFor[T](), new(batch.Column[T]), byPointer)
}

// minBorrowed is the fewest values that a batch borrows. Fewer are likely to be merged with others.
const minBorrowed = 256

// EmitTrees sends each value as the first tuple of a tree that [Outlets.FirstEdges] has begun from the same edge. The
// values point to so many bytes on average. Unless all subscribers are shuffled, it sends nothing and returns false.
//
// The values may be lent to the tasks, and must not change while one of the trees could have a tuple.
func EmitTrees[T any](s *Outlets, values []T, trees []tuple.Anchor, edge uint64, bytesEach int) bool {
	return s.EmitTrees(trees, edge, bytesEach, func(to batch.Values, lo, hi int) {
		column := to.(*batch.Column[T])
		if len(column.Items) == 0 && hi-lo >= minBorrowed {
			column.Borrow(values[lo:hi])
		} else {
			column.Items = append(column.Items, values[lo:hi]...)
		}
	})
}

// Emitter is one task's end of an output, for values of type T. It belongs to the task's goroutine.
type Emitter[T any] struct {
	// outlets is nil if every value goes to relay.
	outlets *Outlets
	first   *subscriber[T]
	relay   func(task int, v any)
	// slot is on the heap already, so that a pointer to a value in it costs no allocation.
	slot T
}

// subscriber is an outlet with the functions of its grouping. Text or number, which spare a call, are
// set if its key has their type.
type subscriber[T any] struct {
	*outlet
	hash   func(T) uint64
	text   func(T) string
	number func(T) int64
	next   *subscriber[T]
}

// NewEmitter returns an emitter that does what [Outlets.Emit] does, but with fewer calls.
//
//go:noinline
func NewEmitter[T any](s *Outlets) *Emitter[T] {
	e := &Emitter[T]{outlets: s, relay: s.Emit}
	for i := len(s.outlets) - 1; i >= 0; i-- {
		to := &subscriber[T]{outlet: &s.outlets[i], next: e.first}
		to.hash, _ = to.grouping.hash.(func(T) uint64)
		to.text, _ = to.grouping.key.(func(T) string)
		to.number, _ = to.grouping.key.(func(T) int64)
		e.first = to
	}
	return e
}

// NewRelay returns an emitter that passes each value to a function, as a *T that is valid only during the call.
func NewRelay[T any](to func(task int, v any)) *Emitter[T] { return &Emitter[T]{relay: to} }

// Emit sends a copy of the value that v points to. It takes a pointer, which does not escape, since each
// call that passes a struct by value stalls the processor while the copy is made.
func (e *Emitter[T]) Emit(task int, v *T) {
	s := e.outlets
	if s == nil || !s.plain || s.parent.Root == 0 {
		e.emitByRelay(task, v)
		return
	}
	s.parent.Advance()
	for to := e.first; to != nil; to = to.next {
		var lane int
		switch {
		case to.grouping.spread == anyTask:
			lane = to.shuffle
		case to.text != nil:
			lane = to.keyedLane(to.table, codec.HashText(to.text(*v)))
		case to.number != nil:
			lane = to.keyedLane(to.table, codec.Mix(uint64(to.number(*v))))
		case to.hash != nil:
			lane = to.hashedLane(to.table, to.hash(*v))
		default:
			lane = to.namedLane(to.table, task)
		}
		b := to.batch(lane)
		addEdge(b, s.parent, s.parent.Edge(to.id))
		column := b.Values.(*batch.Column[T])
		batch.Append(&column.Items, v)
		b.Bytes += s.strings.Bytes(unsafe.Pointer(v))
		if s.size != nil {
			b.Bytes += s.size(&column.Items[len(column.Items)-1])
		}
		if to.filled(b) {
			s.pushAndWait(to.outlet, lane)
		}
	}
}

// BeginRun returns nil unless the emits from the loop's tuple on can be a [Run].
func (e *Emitter[T]) BeginRun(l *loop.State) *Run {
	if e.outlets == nil {
		return nil
	}
	return e.outlets.beginRun(l)
}

func (e *Emitter[T]) emitByRelay(task int, v *T) {
	e.slot = *v
	e.relay(task, &e.slot)
	e.slot = *new(T)
}
