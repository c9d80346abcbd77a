package spout

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"strconv"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/codec"
)

// Slice returns a bounded source of the values, which must not change while it runs.
func Slice[T any](values []T) Source[T] {
	return New(func(int) (Reader[T], error) {
		const progressEvery = 256
		var emitted atomic.Int64
		read := func(ctx context.Context, p *Partition[T]) error {
			start, _ := p.Position()
			for i := int(start.Offset); i < len(values); i++ {
				if err := p.Emit(ctx, values[i], Meta{Next: Position{Offset: uint64(i + 1)}}); err != nil {
					return err
				}
				if i%progressEvery == 0 {
					emitted.Store(int64(i))
				}
			}
			emitted.Store(int64(len(values)))
			return nil
		}
		return &simpleReader[T]{sliceInput(&values, len(values), &emitted), read}, nil
	})
}

// sliceInput takes a pointer to the slice, whose hash is the input's identity.
func sliceInput(values any, length int, emitted *atomic.Int64) Input {
	digest := codec.HasherFor(reflect.TypeOf(values).Elem())(values)
	return Input{
		Partitions: numbered(1),
		Seekable:   true,
		Bounded:    true,
		Identity:   strconv.FormatUint(digest, 16),
		Progress:   func() float64 { return float64(emitted.Load()) / float64(max(length, 1)) },
	}
}

// Chan returns a source of what is sent on a channel. It is bounded, and closing the channel
// ends it, unless it is declared [Source.Endless]. A stop loses no value that it has received.
// [Source.Continues] says when an interrupted run can be resumed.
func Chan[T any](values <-chan T) Source[T] {
	return simple(consumedInput(), func(ctx context.Context, p *Partition[T]) error {
		if values == nil {
			return errors.New("the channel is nil")
		}
		for ctx.Err() == nil {
			var v T
			var open bool
			select {
			case v, open = <-values: // which costs far less than a wait for either of two channels
			default:
				select {
				case v, open = <-values:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			if !open {
				return nil
			}
			if err := emitTaken(ctx, p, v); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

// Seq returns a bounded source of what an iterator yields. A stop loses no value
// that it has been given, and waits for the iterator to yield or return. It takes
// [Source.Endless] and [Source.Continues] as a [Chan] does.
func Seq[T any](values iter.Seq[T]) Source[T] {
	return simple(consumedInput(), func(ctx context.Context, p *Partition[T]) error {
		for v := range values {
			if err := emitTaken(ctx, p, v); err != nil {
				return err
			}
		}
		return nil
	})
}

// consumedInput is a bounded input in the worker's own memory, which is used up by reading it.
func consumedInput() Input { return Input{Partitions: numbered(1), Bounded: true, OnEveryWorker: true} }

// emitTaken emits a value that cannot be put back, even if the topology is
// stopping. It still returns the stop's error.
func emitTaken[T any](ctx context.Context, p *Partition[T], v T) error {
	err := p.Emit(ctx, v, Meta{})
	if err != nil && isInterruption(ctx, err) {
		return errors.Join(err, p.Keep(v, Meta{}))
	}
	return err
}
