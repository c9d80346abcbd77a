package bolt

import (
	"fmt"
	"sync"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
)

const noTask = -1

// Out takes what a handler or a hook emits. It may be used only during the call
// that it was given to, and by one goroutine at a time.
type Out[T any] struct {
	emit  *flow.Emitter[T]
	sides map[any]any
}

func newOut[T any](outputs core.Outputs) *Out[T] {
	return &Out[T]{emit: outputs.Main.(*flow.Emitter[T]), sides: outputs.Sides}
}

// Emit sends v to the bolt's subscribers. It waits while their queues are full,
// and that time does not count toward the timeout.
func (o *Out[T]) Emit(v T) { o.emit.Emit(noTask, &v) }

// EmitTo is Emit for a stream with a direct grouping. The task is taken modulo
// the subscriber's number of tasks on all workers. Other subscribers get v as usual.
func (o *Out[T]) EmitTo(task int, v T) { o.emit.Emit(task, &v) }

func (o *Out[T]) sideEmitters() map[any]any { return o.sides }

// Side is the tag of a side output, which may have another type than the bolt's
// main output. holdfast.Side turns it into a stream.
type Side[T any] struct {
	name string
	// slots is for the emits of manual bolts.
	slots sync.Pool
}

// NewSide returns a tag. Its name must be unique among a bolt's side outputs.
func NewSide[T any](name string) *Side[T] { return &Side[T]{name: name} }

// Name returns the tag's name.
func (s *Side[T]) Name() string { return s.name }

// AnyOut is an [Out] of any type.
type AnyOut interface{ sideEmitters() map[any]any }

// Emit is [Out.Emit] for the side output. If the topology has no stream for it,
// the tuple fails, so that the value is not lost unseen.
func (s *Side[T]) Emit(out AnyOut, v T) {
	emit, ok := out.sideEmitters()[s].(*flow.Emitter[T])
	if !ok {
		panic(unwired(s.name))
	}
	emit.Emit(noTask, &v)
}

func unwired(side string) error {
	return fmt.Errorf("side output %s is not wired: pass its tag to holdfast.Side", side)
}
