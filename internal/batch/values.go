package batch

import "github.com/holdfast/holdfast/tuple"

// Values is a [Column] of any type T. A single value is passed as a *T.
type Values interface {
	// NewBatch returns an empty batch for values of the same type.
	NewBatch() *Batch
	// At returns a pointer to value i, which is valid until the column changes.
	At(i int) any
	// Add appends the value that v points to.
	Add(v any)
	// Extend appends a zero value, and returns a pointer to it.
	Extend() any
	// Copy appends the values of src from index lo up to hi.
	Copy(src Values, lo, hi int)
	// Truncate keeps the first n values, and lets go of the others.
	Truncate(n int)
	// Describe is [tuple.Describe] for value i.
	Describe(i int, id tuple.ID, attempt int, path uint64) tuple.Info
}

// Column is the values of a batch. Its methods are compiled for each type of tuple, so they are few and short.
type Column[T any] struct {
	Items []T
	// While borrowed is set, Items may be another's, and own is the column's buffer.
	own      []T
	borrowed bool
}

// Borrow makes some values those of an empty column, with no copy. They must not change until it is empty again.
func (c *Column[T]) Borrow(values []T) {
	c.own = c.Items
	c.Items = values[:len(values):len(values)]
	c.borrowed = true
}

// Append appends the value that v points to. The built-in would copy a struct to the stack first, and the
// processor stalls when it reads that copy back.
func Append[T any](items *[]T, v *T) {
	n := len(*items)
	if n == cap(*items) {
		*items = append(*items, *v)
		return
	}
	*items = (*items)[:n+1]
	(*items)[n] = *v
}

// NewBatch implements [Values].
func (*Column[T]) NewBatch() *Batch {
	// Both parts are written for each tuple. Together they fill two cache lines, which no other batch shares.
	both := new(struct {
		batch  Batch
		column Column[T]
	})
	both.batch.Values = &both.column
	return &both.batch
}

// At implements [Values].
func (c *Column[T]) At(i int) any { return &c.Items[i] }

// Add implements [Values].
func (c *Column[T]) Add(v any) { Append(&c.Items, v.(*T)) }

// Extend implements [Values].
func (c *Column[T]) Extend() any {
	c.Items = append(c.Items, *new(T))
	return &c.Items[len(c.Items)-1]
}

// Copy implements [Values].
func (c *Column[T]) Copy(src Values, lo, hi int) {
	c.Items = append(c.Items, src.(*Column[T]).Items[lo:hi]...)
}

// Truncate implements [Values].
func (c *Column[T]) Truncate(n int) {
	switch {
	case !c.borrowed:
		clear(c.Items[n:])
		c.Items = c.Items[:n]
	case n > 0:
		c.Items = c.Items[:n:n]
	default:
		*c = Column[T]{Items: c.own}
	}
}

// Describe implements [Values].
func (c *Column[T]) Describe(i int, id tuple.ID, attempt int, path uint64) tuple.Info {
	return tuple.Describe(id, attempt, path, c.Items[i])
}
