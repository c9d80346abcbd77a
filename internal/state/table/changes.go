package table

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
)

const (
	// keptBodyBytes is the largest buffer for bodies that a table keeps from one write to the next.
	keptBodyBytes = 64 << 10
	// A cell with largeBodyBytes is kept active, since it would take long to decode it again.
	largeBodyBytes = 512
)

// Collected is what [Table.Collect] has found besides the puts and deletes.
type Collected struct {
	// Emptied has the names of the kept cells that have nothing left. See [Table.Emptied].
	Emptied []string
	// Saved counts the cells that were dirty, and Bytes is their size.
	Saved, Bytes int
}

// changes makes records of the dirty cells of a table, for its next write.
type changes struct {
	entries *entries
	timers  *Timers
	log     *Log
	// shape is the number of the one that cells are saved with.
	shape uint64

	// dirty has every dirty entry, and may have some that have been saved since.
	dirty []*Entry
	found Collected
	// body is a buffer.
	body []byte
}

// take saves all dirty cells, and returns what has been saved since its last call.
func (c *changes) take() (Collected, error) {
	if err := c.saveAll(false); err != nil {
		return Collected{}, err
	}
	found := c.found
	c.found = Collected{}
	if cap(c.body) > keptBodyBytes {
		c.body = nil
	}
	return found, nil
}

// saveAll saves the dirty cells, or only those that are not due.
func (c *changes) saveAll(butDue bool) error {
	var ahead Lookahead
	left := 0
	return core.Protect(func() error {
		for some := range slices.Chunk(c.dirty, lookaheadCells) {
			ahead.addEntries(some, c.timers, butDue)
			for _, e := range some {
				if err := c.save(e, butDue); err != nil {
					return err
				}
				if e.dirty {
					c.dirty[left] = e
					left++
				}
			}
		}
		clear(c.dirty[left:])
		c.dirty = c.dirty[:left]
		return nil
	})
}

// saveOne saves a cell unless it is due. If that fails, the cell stays dirty.
func (c *changes) saveOne(e *Entry) {
	_ = core.Protect(func() error { return c.save(e, true) })
	if last := len(c.dirty) - 1; last >= 0 && !c.dirty[last].dirty {
		c.dirty[last] = nil
		c.dirty = c.dirty[:last]
	}
}

// save makes a record of a cell if it is dirty, and then releases it unless it is kept. It calls the user's code.
func (c *changes) save(e *Entry, butDue bool) error {
	if !e.dirty {
		return nil
	}
	c.timers.set(e, e.cell.Due())
	if butDue && e.queued != (core.Timers{}) {
		return nil
	}
	if err := c.encode(e.cell); err != nil {
		return err
	}
	c.record(e)
	memory := c.entries.memory
	switch {
	case !e.Kept() && len(c.body) < largeBodyBytes:
		e.Release()
		return nil
	case !e.Kept():
		memory.Use(e, 0)
	case !e.stored:
		c.found.Emptied = append(c.found.Emptied, strings.Clone(e.key))
	}
	memory.resize(e, weight(e.key, len(c.body)))
	return nil
}

// encode puts the body of a cell's record in the buffer.
func (c *changes) encode(cell core.Cell) (err error) {
	shape := binary.AppendUvarint(c.body[:0], c.shape)
	c.body, err = cell.Append(shape)
	if len(c.body) == len(shape) {
		c.body = c.body[:0]
	}
	return err
}

// record makes a cell clean, whose stored form is in the buffer.
func (c *changes) record(e *Entry) {
	stored, timed := len(c.body) > 0, e.due != core.Timers{}
	if stored || e.stored {
		c.log.add(c.entries.pageOf(e), e.hash, journal.Cell{Key: e.key, Due: e.due, Body: c.body})
	}
	c.log.head.Cells += count(stored) - count(e.stored)
	c.log.head.Timers += count(timed) - count(e.timed)
	e.stored = stored
	e.timed = timed
	e.dirty = false
	c.found.Saved++
	c.found.Bytes += len(c.body)
}
