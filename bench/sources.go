package main

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

// looping returns an endless source with positions, which goes round the values.
func looping[T any](s shape, values []T) spout.Source[T] {
	return spout.Seekable(func(ctx context.Context, cursor *spout.Cursor[T]) error {
		if s.joined != nil {
			select {
			case <-s.joined:
			case <-ctx.Done():
			}
		}
		position := cursor.Position()
		for i := int(position % uint64(len(values))); ; i++ {
			if i == len(values) {
				i = 0
			}
			position++
			if err := cursor.Emit(ctx, values[i], position); err != nil {
				return err
			}
		}
	})
}

// countAcks makes a source hear its acks, and returns a check of their number.
func countAcks[T any](source spout.Source[T]) (spout.Source[T], func(want int64) error) {
	var acks counter
	return source.OnAck(func(context.Context, tuple.ID, T) { acks.N++ }), func(want int64) error {
		if acks.N != want {
			return fmt.Errorf("the spout heard %d acks for %d messages", acks.N, want)
		}
		return nil
	}
}

// counter belongs to one goroutine, and shares no cache line with another's.
type counter struct {
	N int64
	_ [120]byte
}
