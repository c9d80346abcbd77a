package source

import (
	"fmt"
	"reflect"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/pending"
)

// boxed handles the values of one type through pointers to them. It does not change.
type boxed struct {
	valueType reflect.Type
	codec     codec.Codec
	// size is nil if the values point to nothing.
	size func(v any) int
}

// newBoxed fails if the type cannot be stored.
func newBoxed(t reflect.Type) (*boxed, error) {
	values, err := codec.For(t)
	return &boxed{valueType: t, codec: values, size: codec.SizerFor(t)}, err
}

func (b *boxed) newSource(output *flow.Output, input core.Input) *Source {
	return newSource(spec{
		name:       output.Name(),
		input:      input,
		tasks:      1,
		output:     output,
		shape:      b.codec.Shape,
		schema:     b.codec.Schema,
		plain:      b.codec.Plain,
		newColumn:  func() pending.Column { return b.newColumn(output.NewBatch().Values) },
		newEmitter: b.newEmitter,
	})
}

// weigh returns the size of what a plain value points to, or why the value could not be stored.
func (b *boxed) weigh(v any) (bytes int, err error) {
	if b.size != nil {
		bytes = b.size(v)
	}
	if bytes > core.MaxMessageBytes {
		return 0, tooLarge(bytes)
	}
	if b.codec.Check != nil {
		err = b.codec.Check(v)
	}
	return bytes, err
}

// decode fills the zero value that v points to with encoded message i.
func (b *boxed) decode(m *pending.Messages, i int, v any) error {
	if err := b.codec.Unpack(m.Shape, m.Payload(i), v); err != nil {
		return fmt.Errorf("the stored message does not decode as %v: %w", b.valueType, err)
	}
	return nil
}

func (b *boxed) newColumn(empty batch.Values) *boxedColumn { return &boxedColumn{of: b, values: empty} }

func (b *boxed) newEmitter(outlets *flow.Outlets) emitter {
	slot := reflect.New(b.valueType)
	pointer, decoded := slot.Interface(), slot.Elem()
	return func(r *run) error {
		if !r.messages.Encoded() {
			r.messages.Values.(*boxedColumn).emit(outlets, r)
			return nil
		}
		defer decoded.SetZero()
		for i := range r.trees {
			r.begin(i)
			decoded.SetZero()
			if err := b.decode(r.messages, r.lo+i, pointer); err != nil {
				return err
			}
			outlets.Emit(flow.NoTask, pointer)
		}
		return nil
	}
}

// boxedColumn implements [pending.Column] with the column of a batch, which every type of tuple has already.
type boxedColumn struct {
	of     *boxed
	values batch.Values
	// most is the greatest length before the last truncation.
	length, most int
}

func (c *boxedColumn) emit(outlets *flow.Outlets, r *run) {
	add := func(to batch.Values, lo, hi int) { to.Copy(c.values, r.lo+lo, r.lo+hi) }
	if r.trace == nil && outlets.EmitTrees(r.trees, r.edge, r.messages.Bytes()/r.messages.Len(), add) {
		return
	}
	for i := range r.trees {
		r.begin(i)
		outlets.Emit(flow.NoTask, c.values.At(r.lo+i))
	}
}

func (c *boxedColumn) Cap() int { return max(c.length, c.most) }

func (c *boxedColumn) Bytes() int { return c.length * int(c.of.valueType.Size()) }

func (c *boxedColumn) Empty() pending.Column { return c.of.newColumn(c.values.NewBatch().Values) }

func (c *boxedColumn) AppendZero() {
	c.values.Extend()
	c.length++
}

func (c *boxedColumn) AppendAll(from pending.Column) {
	other := from.(*boxedColumn)
	c.values.Copy(other.values, 0, other.length)
	c.length += other.length
}

func (c *boxedColumn) Only(i int) (one pending.Column, bytes int) {
	one = c.Empty()
	one.Add(c.At(i))
	if c.of.size != nil {
		bytes = c.of.size(c.At(i))
	}
	return one, bytes
}

func (c *boxedColumn) Add(v any) {
	c.values.Add(v)
	c.length++
}

func (c *boxedColumn) At(i int) any { return c.values.At(i) }

func (c *boxedColumn) Truncate(n int) {
	c.values.Truncate(n)
	c.most = c.Cap()
	c.length = n
}

func (c *boxedColumn) Rewind() { c.Truncate(0) }

func (c *boxedColumn) Codec() *codec.Codec { return &c.of.codec }
