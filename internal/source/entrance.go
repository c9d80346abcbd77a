package source

import (
	"context"
	"time"
	"unsafe"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
)

// Entrance is the way of a spout's values into one partition. It is safe for concurrent use.
type Entrance[T any] struct {
	intake *intake
	spout  *typed[T]
	// pace, if set, waits for the turn of an emit.
	pace func(context.Context) error
	time func(T) (time.Time, error)
	// simple says that the values are plain, need no check, and point to nothing but their strings.
	simple  bool
	strings codec.Strings
}

// NewEntrance returns the entrance of the partition that a spout's Run was given. Pace may be nil.
//
//go:noinline
func NewEntrance[T any](partition core.Intake, pace func(context.Context) error) *Entrance[T] {
	in := partition.(*port).intake
	spout := in.source.spout.(*typed[T])
	strings, size := codec.SplitSizer(spout.values.valueType)
	return &Entrance[T]{
		intake:  in,
		spout:   spout,
		pace:    pace,
		time:    spout.spout.Time,
		strings: strings,
		simple:  spout.values.codec.Plain && spout.values.codec.Check == nil && size == nil,
	}
}

// Emit waits for room, and accepts a copy of the value that v points to. For an input that has positions, offset and
// detail are where to resume after it. Emit marks with [core.Refuse] an error that is the message's own.
//
// Its form is for speed: v does not escape, and the other arguments stay in registers.
func (e *Entrance[T]) Emit(ctx context.Context, v *T, label string, offset uint64, detail string) (seq uint64, err error) {
	if e.pace != nil && ctx != core.LastResort {
		if err := e.pace(ctx); err != nil {
			return 0, err
		}
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	var at core.Time
	if e.time != nil {
		at = e.timeOf(v)
	}
	in := e.intake
	if e.simple && label == "" && detail == "" && in.isReadContext(ctx) {
		bytes := e.strings.Bytes(unsafe.Pointer(v))
		in.mu.Lock()
		if in.takesAtOnce(offset, bytes) {
			batch.Append(&in.gathered.Values.(*typedColumn[T]).values, v)
			return in.commitBare(offset, at, bytes), nil
		}
		in.mu.Unlock()
	}
	return e.emitAny(ctx, &arrival{label: label, offset: offset, detail: detail, time: at}, v)
}

// emitAny is the way of any message, be it one that must wait, or is refused.
func (e *Entrance[T]) emitAny(ctx context.Context, m *arrival, v *T) (seq uint64, err error) {
	if !e.spout.values.codec.Plain {
		return e.emitEncoded(ctx, m, v)
	}
	gathered, err := e.intake.begin(ctx, m)
	if err != nil {
		return 0, err
	}
	c := gathered.(*typedColumn[T])
	last := len(c.values)
	batch.Append(&c.values, v)
	bytes, err := c.of.weigh(&c.values[last])
	if err != nil {
		clear(c.values[last:])
		c.values = c.values[:last]
		e.intake.abort()
		return 0, core.Refuse(err)
	}
	return e.intake.commit(m, bytes), nil
}

// timeOf returns zero if the value has no event time. The pump then finds out why, and reports it.
func (e *Entrance[T]) timeOf(v *T) core.Time {
	returned := false
	defer func() {
		if !returned {
			_ = recover()
		}
	}()
	at, err := e.time(*v)
	returned = true
	if err != nil {
		return 0
	}
	return core.TimeOrNone(at)
}

func (e *Entrance[T]) emitEncoded(ctx context.Context, m *arrival, v *T) (seq uint64, err error) {
	held := e.spout.takeScratch()
	held.value = *v
	err = core.Protect(func() (err error) {
		held.payload, err = e.spout.values.codec.Pack(held.payload[:0], &held.value)
		return err
	})
	held.value = *new(T)
	if err == nil {
		seq, err = e.intake.addEncoded(ctx, m, held.payload)
	} else {
		err = core.Refuse(err)
	}
	if len(held.payload) <= core.MaxMessageBytes {
		e.spout.scratch.Put(held)
	}
	return seq, err
}
