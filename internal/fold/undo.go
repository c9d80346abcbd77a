package fold

import (
	"fmt"
	"reflect"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/window"
)

// copiesPerChunk is how many copies of values are allocated together.
const copiesPerChunk = 32

// undoLog brings back a cell that a panic has left half changed, without a copy of the cell for each call.
type undoLog struct {
	// base is the cell's stored form at some time since the last commit, and added what has been added since.
	base  []byte
	added []addition
	// inline backs the first addition.
	inline [1]addition
}

type addition struct {
	window.Range
	value any
}

// undoer keeps the undo logs of one task's cells.
type undoer struct {
	// copies is a slice of the input type, of which the first used elements are in logs.
	copies reflect.Value
	used   int
	// broken is set once a cell could not be brought back. No cell may be stored after that.
	broken error
}

// guard calls add, which adds a value to some cells with a range in each. If add panics, the cells are restored.
func (u *undoer) guard(cells []core.Cell, ranges [2]window.Range, value any, add func()) error {
	for _, c := range cells {
		if err := beginLog(c.(*cell)); err != nil {
			return err
		}
	}
	returned := false
	defer func() {
		for i := 0; !returned && i < len(cells); i++ {
			u.undo(cells[i].(*cell))
		}
	}()
	add()
	returned = true

	value = u.copyOf(value)
	for i, c := range cells {
		if log := c.(*cell).log; log != nil { // it is nil if the value has closed a counting window
			log.added = append(log.added, addition{ranges[i], value})
		}
	}
	return nil
}

// undo restores a cell. That calls the user's functions, which may panic again.
func (u *undoer) undo(c *cell) {
	err := core.Protect(func() error {
		restore(c)
		return nil
	})
	if err != nil && u.broken == nil {
		u.broken = fmt.Errorf("the aggregator's functions must depend on their arguments alone, "+
			"and one has panicked over a value that it had added before: %w", err)
	}
}

func (u *undoer) copyOf(value any) any {
	original := reflect.ValueOf(value).Elem()
	if !u.copies.IsValid() || u.used == copiesPerChunk {
		u.copies = reflect.MakeSlice(reflect.SliceOf(original.Type()), copiesPerChunk, copiesPerChunk)
		u.used = 0
	}
	own := u.copies.Index(u.used)
	own.Set(original)
	u.used++
	return own.Addr().Interface()
}

// release lets go of the copies, so that they last only as long as the logs that have them.
func (u *undoer) release() { u.copies = reflect.Value{} }

func beginLog(c *cell) error {
	if c.log != nil {
		return nil
	}
	base, err := c.encode(nil)
	if err != nil {
		return err
	}
	c.log = &undoLog{base: base}
	c.log.added = c.log.inline[:0]
	return nil
}

func restore(c *cell) {
	accs := &c.logic.accs
	early := c.early
	c.panes.dropAll(accs)
	_ = c.decode(accs.codec.Shape, c.log.base) // the cell has encoded it itself
	for _, a := range c.log.added {
		var e edit
		c.plan(&e, a.Range, a.value, accs.scratch[0])
		c.panes.apply(&e, accs)
	}
	c.early = early
}
