package bolt

import (
	"context"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/loop"
)

// Bolt describes a step that takes values of type I and emits values of type O,
// for holdfast.Bolt.
type Bolt[I, O any] core.TypedBolt[I, O]

// None is the output type of a bolt that emits nothing.
type None struct{}

// Permanent marks an error as one that no replay will cure. The message becomes
// a dead letter at once. Permanent(nil) is nil.
func Permanent(err error) error { return core.Permanent(err) }

// Func returns a bolt that may emit any number of values for each tuple.
//
//go:noinline
func Func[I, O any](handle func(ctx context.Context, v I, out *Out[O]) error) Bolt[I, O] {
	return typed[I, O](each(func(outputs core.Outputs) loop.Func {
		out := newOut[O](outputs)
		return func(s *loop.State) error {
			values := s.Batch.Values.(*batch.Column[I]).Items
			for {
				err := handle(s.Context, values[s.Index], out)
				if err != nil || !s.More() {
					return err
				}
				s.Ack()
				s.Next()
			}
		}
	}))
}

// Map returns a bolt that emits one value for each tuple, unless it fails.
//
//go:noinline
func Map[I, O any](convert func(ctx context.Context, v I) (O, error)) Bolt[I, O] {
	return typed[I, O](oneToOne(func(outputs core.Outputs) loop.Func {
		emit := outputs.Main.(*flow.Emitter[O])
		forward, _ := forwarder(outputs, reflect.TypeFor[I]()).(*flow.Emitter[O])
		return func(s *loop.State) error {
			values := s.Batch.Values.(*batch.Column[I]).Items
			s.BeginBulk()
			defer s.EndBulk()
			if run := emit.BeginRun(s); run != nil {
				defer run.End()
				return mapRun(s, values, convert, run)
			}
			for {
				v := &values[s.Index]
				result, err := convert(s.Context, *v)
				if err != nil {
					return err
				}
				to := emit
				if forward != nil && isPartOf(unsafe.Pointer(&result), unsafe.Pointer(v)) {
					to = forward
				}
				s.BeginEmit()
				to.Emit(noTask, &result)
				s.EndEmit()
				if !s.More() {
					return nil
				}
				s.Index++
			}
		}
	}))
}

// mapRun is the loop of a [Map] whose results all go to one batch.
func mapRun[I, O any](s *loop.State, values []I, convert func(context.Context, I) (O, error), run *flow.Run) error {
	results := run.Batch.Values.(*batch.Column[O])
	for {
		result, err := convert(s.Context, values[s.Index])
		if err != nil {
			return err
		}
		batch.Append(&results.Items, &result)
		if !run.Add(unsafe.Pointer(&result)) || !s.More() {
			return nil
		}
		s.Index++
	}
}

// Filter returns a bolt that passes on the values that it keeps, and acks the rest.
//
//go:noinline
func Filter[T any](keep func(ctx context.Context, v T) (bool, error)) Bolt[T, T] {
	return typed[T, T](oneToOne(func(outputs core.Outputs) loop.Func {
		emit := uncopied(outputs).(*flow.Emitter[T])
		return func(s *loop.State) error {
			values := s.Batch.Values.(*batch.Column[T]).Items
			s.BeginBulk()
			defer s.EndBulk()
			for {
				kept, err := keep(s.Context, values[s.Index])
				if kept && err == nil {
					s.BeginEmit()
					emit.Emit(noTask, &values[s.Index])
					s.EndEmit()
				}
				if err != nil || !s.More() {
					return err
				}
				s.Index++
			}
		}
	}))
}

// Sink returns a bolt that emits nothing.
//
//go:noinline
func Sink[T any](handle func(ctx context.Context, v T) error) Bolt[T, None] {
	return typed[T, None](sink(func(s *loop.State) error {
		values := s.Batch.Values.(*batch.Column[T]).Items
		s.BeginBulk()
		defer s.EndBulk()
		for {
			err := handle(s.Context, values[s.Index])
			if err != nil || !s.More() {
				return err
			}
			s.Index++
		}
	}))
}

// The functions above are compiled in the user's package for each of its types, and inlining would copy
// their closures once more. So they are not inlined, and leave to those below all that touches no value.

func typed[I, O any](b *core.Bolt) Bolt[I, O] { return Bolt[I, O](core.Typed[I, O](b)) }

// untyped returns nil for a zero bolt.
func untyped[I, O any](b Bolt[I, O]) *core.Bolt { return core.Untyped(core.TypedBolt[I, O](b)) }

//go:noinline
func sink(handle loop.Func) *core.Bolt {
	return each(func(core.Outputs) loop.Func { return handle })
}

//go:noinline
func each(bind func(core.Outputs) loop.Func) *core.Bolt { return fixed(core.Handler{Each: bind}) }

// oneToOne returns a bolt that emits at most one value for each tuple, so that state below can count by message.
//
//go:noinline
func oneToOne(bind func(core.Outputs) loop.Func) *core.Bolt {
	b := fixed(core.Handler{Each: bind, OneToOne: true})
	b.OneToOne = true
	return b
}

// fixed returns a bolt whose tasks all have the same handler.
//
//go:noinline
func fixed(handler core.Handler) *core.Bolt {
	return &core.Bolt{Open: func(context.Context, core.Task) (core.Handler, error) { return handler, nil }}
}

// refused returns a bolt that keeps its topology from running.
//
//go:noinline
func refused(format string, args ...any) *core.Bolt {
	return core.Refusal(fmt.Errorf(format, args...))
}
