package source

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/pending"
)

// This file and entrance.go have all that is generic in the package. That is compiled again for each type that a spout emits, so it
// holds only what touches a value. The rest of the package calls it for each run of messages, never for each message.

// New plans the source of a spout. It fails if the input is bad, or if T cannot be stored.
func New[T any](output *flow.Output, spout core.Spout[T], tasks int) (*Source, error) {
	values, err := newBoxed(reflect.TypeFor[T]())
	switch {
	case spout.NoReplay && spout.Fail == nil:
		return nil, errors.New("replay is off, so it needs OnFail, or its failed messages would vanish")
	case spout.NoReplay && err != nil:
		values.codec = codec.Codec{Plain: true} // nothing is stored, so any type will do
	case err != nil:
		return nil, err
	}
	plan, err := spout.Plan(tasks, spout.Declared)
	if err != nil {
		return nil, err
	}
	plan.Timed = plan.Timed || spout.Time != nil
	plan.Lateness = spout.Lateness
	leaf := &typed[T]{spout: spout, values: values}
	return newSource(spec{
		name:       output.Name(),
		input:      plan.Input,
		tasks:      tasks,
		output:     output,
		newColumn:  leaf.newColumn,
		newEmitter: leaf.newEmitter,
		spout:      leaf,
		read:       plan.Run,
		shape:      values.codec.Shape,
		schema:     values.codec.Schema,
		plain:      values.codec.Plain,
		noReplay:   spout.NoReplay,
		hasAck:     spout.Ack != nil,
		hasFail:    spout.Fail != nil,
		hasTime:    spout.Time != nil,
	}), nil
}

// typed implements [typedSpout].
type typed[T any] struct {
	spout   core.Spout[T]
	values  *boxed
	scratch sync.Pool
}

// scratch holds a value while it is encoded, so that neither escapes to the heap.
type scratch[T any] struct {
	value   T
	payload []byte
}

func (t *typed[T]) newColumn() pending.Column { return &typedColumn[T]{of: t.values} }

func (t *typed[T]) newEmitter(outlets *flow.Outlets) emitter {
	emit, decoded := flow.NewEmitter[T](outlets), new(T)
	return func(r *run) error {
		if !r.messages.Encoded() {
			values := r.messages.Values.(*typedColumn[T]).values[r.lo:][:len(r.trees)]
			if r.trace == nil && flow.EmitTrees(outlets, values, r.trees, r.edge, r.messages.Bytes()/r.messages.Len()) {
				return nil
			}
			for i := range values {
				r.begin(i)
				emit.Emit(flow.NoTask, &values[i])
			}
			return nil
		}
		for i := range r.trees {
			r.begin(i)
			if err := t.decode(r.messages, r.lo+i, decoded); err != nil {
				return err
			}
			emit.Emit(flow.NoTask, decoded)
		}
		*decoded = *new(T)
		return nil
	}
}

func (t *typed[T]) decode(m *pending.Messages, i int, v *T) error {
	*v = *new(T)
	return t.values.decode(m, i, v)
}

func (t *typed[T]) timeOf(v T) (core.Time, error) {
	return eventTime(func() (time.Time, error) { return t.spout.Time(v) })
}

func (t *typed[T]) timeAt(m *pending.Messages, i int) (core.Time, error) {
	if !m.Encoded() {
		return t.timeOf(m.Values.(*typedColumn[T]).values[i])
	}
	var v T
	if err := t.decode(m, i, &v); err != nil {
		return 0, err
	}
	return t.timeOf(v)
}

func (t *typed[T]) callBack(ctx context.Context, c *calls) {
	var values []T
	if !c.Segment.Encoded() {
		values = c.Segment.Values.(*typedColumn[T]).values[:c.Hi]
	}
	if values != nil && c.bareAcks() {
		ack, id := t.spout.Ack, c.names.ID("", c.First())
		for i := c.Lo; i < len(values); i++ {
			c.Lo = i + 1
			ack(ctx, id, values[i])
			id.Seq++
		}
		return
	}
	held := t.takeScratch()
	for c.Lo < c.Hi {
		i := c.Lo
		c.Lo++
		if values != nil {
			held.value = values[i]
		} else if t.decode(&c.Segment.Messages, i, &held.value) != nil {
			held.value = *new(T) // the failure names the error
		}
		if c.failure == nil {
			t.spout.Ack(ctx, c.names.In(c.Segment, i), held.value)
		} else {
			t.spout.Fail(ctx, c.names.In(c.Segment, i), held.value, *c.failure)
		}
	}
	held.value = *new(T)
	t.scratch.Put(held)
}

func (t *typed[T]) takeScratch() *scratch[T] {
	if held, ok := t.scratch.Get().(*scratch[T]); ok {
		return held
	}
	return new(scratch[T])
}

// typedColumn implements [pending.Column].
type typedColumn[T any] struct {
	of     *boxed
	values []T
}

func (c *typedColumn[T]) Cap() int { return cap(c.values) }

func (c *typedColumn[T]) Bytes() int { return len(c.values) * int(unsafe.Sizeof(*new(T))) }

func (c *typedColumn[T]) Empty() pending.Column { return &typedColumn[T]{of: c.of} }

func (c *typedColumn[T]) AppendZero() { c.values = append(c.values, *new(T)) }

func (c *typedColumn[T]) AppendAll(from pending.Column) {
	c.values = append(c.values, from.(*typedColumn[T]).values...)
}

func (c *typedColumn[T]) Only(i int) (one pending.Column, bytes int) {
	both := new(struct { // one allocation in place of two
		column typedColumn[T]
		value  [1]T
	})
	both.value[0] = c.values[i]
	both.column = typedColumn[T]{of: c.of, values: both.value[:]}
	if c.of.size != nil {
		bytes = c.of.size(&both.value[0])
	}
	return &both.column, bytes
}

func (c *typedColumn[T]) Add(v any) { c.values = append(c.values, *v.(*T)) }

func (c *typedColumn[T]) At(i int) any { return &c.values[i] }

func (c *typedColumn[T]) Truncate(n int) {
	clear(c.values[n:])
	c.values = c.values[:n]
}

func (c *typedColumn[T]) Rewind() { c.values = c.values[:0] }

func (c *typedColumn[T]) Codec() *codec.Codec { return &c.of.codec }
