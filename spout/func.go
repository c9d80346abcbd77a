package spout

import "context"

// Func returns a source that calls run, once for each task. Each message is
// written to the pending store before it enters the topology.
//
// Run must return soon after ctx ends. If it returns before that, the topology
// drains and stops with an error, unless the source is [Source.Bounded] and run
// returned nil. For restarts after an error, and all else that a source can do, write a [Reader].
func Func[T any](run func(ctx context.Context, out *Out[T]) error) Source[T] {
	return simple(Input{}, func(ctx context.Context, p *Partition[T]) error { return run(ctx, &Out[T]{p}) })
}

// Out takes the messages of a [Func]. It is safe for concurrent use.
type Out[T any] struct{ partition *Partition[T] }

// Emit waits until the topology has room, and hands it a message with a UUID for
// its id. The caller may reuse v afterwards. After an error the message has not
// been taken.
func (o *Out[T]) Emit(ctx context.Context, v T) error {
	_, err := o.partition.entrance.Emit(ctx, &v, "", 0, "") // as in Cursor.Emit
	return err
}

// EmitID is Emit with an id of the caller's, of up to 1,024 bytes. The id is a
// label: two messages with the same one are still two messages.
func (o *Out[T]) EmitID(ctx context.Context, id string, v T) error {
	return o.partition.Emit(ctx, v, Meta{ID: id})
}

// Sync returns once all that has been emitted is in the store. Call it before
// telling an outside system that it may forget a message.
func (o *Out[T]) Sync(ctx context.Context) error { return o.partition.Sync(ctx) }

// Partition returns the name of the partition that is being read: by default,
// the task's number.
func (o *Out[T]) Partition() string { return o.partition.Name() }

// Seekable is [Func] for an input that can be read again from a position, such
// as a file or a log. The input is then its own journal, and the store keeps
// only a cursor and the messages that failed. It has one partition by default.
func Seekable[T any](read func(ctx context.Context, cursor *Cursor[T]) error) Source[T] {
	return simple(Input{Seekable: true}, func(ctx context.Context, p *Partition[T]) error {
		start, _ := p.Position()
		return read(ctx, &Cursor[T]{p, start.Offset})
	})
}

// Cursor takes the messages of one partition of a [Seekable], in order.
type Cursor[T any] struct {
	partition *Partition[T]
	start     uint64
}

// Position returns the offset to resume from: 0 on the first run, otherwise
// the next argument of an earlier Emit.
func (c *Cursor[T]) Position() uint64 { return c.start }

// Emit is like [Out.Emit]. Next is the position at which reading would resume
// after v, and must rise with each message.
//
//go:noinline
func (c *Cursor[T]) Emit(ctx context.Context, v T, next uint64) error {
	// This is Partition.Emit spelled out. A call of that would cost a copy of each value, and so would inlining.
	_, err := c.partition.entrance.Emit(ctx, &v, "", next, "")
	return err
}

// EmitID is Emit with an id of the caller's.
func (c *Cursor[T]) EmitID(ctx context.Context, id string, v T, next uint64) error {
	return c.partition.Emit(ctx, v, Meta{ID: id, Next: Position{Offset: next}})
}

// Partition returns the name of the partition that is being read.
func (c *Cursor[T]) Partition() string { return c.partition.Name() }
