package table

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// Table is the cells of one partition.
type Table struct {
	Pages  Pages
	Log    Log
	Timers Timers

	entries entries
	changes changes
	// imported has the keys of the entries of version 1 that the next write deletes.
	imported []string
}

// New returns an empty table that may take about some bytes of memory.
func New(room int) *Table {
	t := new(Table)
	limits := limitsFor(room)
	t.Pages.reset(newPage(0, math.MaxUint64))
	t.Log = Log{pages: &t.Pages, limits: limits}
	t.entries = entries{pages: &t.Pages}
	t.entries.spare.Limit = limits.queued
	t.Timers = Timers{entries: &t.entries, maxQueued: limits.queued}
	t.changes = changes{entries: &t.entries, timers: &t.Timers, log: &t.Log}
	return t
}

// Attach gives the table to a task, whose cells are stored with a shape. It comes before the first entry is made.
func (t *Table) Attach(memory *Memory, shape string) {
	t.entries.memory = memory
	shapes := &t.Log.head.Shapes
	if shape != "" && !slices.Contains(*shapes, shape) {
		*shapes = append(slices.Clip(*shapes), shape)
	}
	t.changes.shape = uint64(slices.Index(*shapes, shape) + 1)
}

// Detach takes the table's entries out of the task's memory.
func (t *Table) Detach() {
	for e := range t.Entries() {
		t.entries.memory.remove(e)
	}
}

// Entries yields the entries in no order.
func (t *Table) Entries() iter.Seq[*Entry] { return t.entries.index.all() }

// Expect prepares for the use of a cell. If only the store can tell what that is, the next read takes its page.
func (t *Table) Expect(name string, ahead *Lookahead) {
	hash := hashOf(name)
	p := t.Pages.of(hash)
	ahead.add(&t.entries.index, p, hash)
	if t.Pages.Whole() || p.complete || p.wanted {
		return
	}
	if e := t.entries.index.find(hash, name); e != nil && e.cell != nil {
		return
	}
	if r, _ := p.find(hash, name); r == nil {
		t.Pages.want(p)
	}
}

// Entry returns the entry of a cell, which it adds if there is none. Unless the cell is active, it also returns its
// stored form, whose body is nil if it has none, and is valid until the table changes. If only
// the store can tell what the cell is, the entry is nil and the cell's page is wanted.
func (t *Table) Entry(name string) (*Entry, core.Stored) {
	hash := hashOf(name)
	e := t.entries.index.find(hash, name)
	var p *page
	switch {
	case e == nil:
		p = t.Pages.of(hash)
	case e.cell != nil:
		return e, core.Stored{}
	default:
		p = t.entries.pageOf(e)
	}
	p.used = true
	r, _ := p.find(hash, name)
	if r == nil && !p.complete {
		t.Pages.want(p)
		return nil, core.Stored{}
	}
	if e == nil {
		e = t.entries.add(hash, name, p, r)
	}
	if !e.stored || r == nil {
		return e, core.Stored{}
	}
	return e, t.unpack(r.body())
}

func (t *Table) unpack(body []byte) (stored core.Stored) {
	number, n := binary.Uvarint(body)
	if shapes := t.Log.head.Shapes; number > 0 && number <= uint64(len(shapes)) {
		stored.Shape = shapes[number-1]
	}
	stored.Body = body[max(n, 0):]
	return stored
}

// Touch notes that an active cell which is not dirty is about to change.
func (t *Table) Touch(e *Entry) {
	e.dirty = true
	t.changes.dirty = append(t.changes.dirty, e)
}

// Changed reports whether the next write may have any cells.
func (t *Table) Changed() bool { return len(t.changes.dirty) > 0 || len(t.Log.next) > 0 }

// Schedule notes when an active cell is due.
func (t *Table) Schedule(e *Entry) { t.Timers.set(e, e.cell.Due()) }

// Advance lets the timers be taken that are due by some times, also those that tuples have
// set since the last write. It saves the dirty cells that are not due, and may release their entries.
func (t *Table) Advance(until core.Timers) {
	t.Timers.until = until
	if t.changes.saveAll(true) != nil { // Collect comes upon the same error
		for _, e := range t.changes.dirty {
			if e.dirty {
				t.Schedule(e)
			}
		}
	}
}

// Save saves a cell ahead of the next write, if it is dirty and is not due. It may release its entry.
func (t *Table) Save(e *Entry) { t.changes.saveOne(e) }

// Emptied returns the entry of a cell if it is kept and still has nothing, or else nil.
// It can be released once the store has confirmed the write that has emptied it.
func (t *Table) Emptied(name string) *Entry {
	if e := t.entries.index.find(hashOf(name), name); e != nil && e.Kept() && !e.stored && !e.dirty {
		return e
	}
	return nil
}

// DeleteAll makes the next write delete all cells. There must be no entry until that has been collected.
func (t *Table) DeleteAll() {
	t.Log.head.Cells = 0
	t.Log.head.Timers = 0
}

// Import takes in a cell that version 1 of the format has stored as an entry of its own. The next write
// deletes that entry and has the cell, so the store has each cell in just one form at all times.
func (t *Table) Import(stored replay.Entry) error {
	cell, err := journal.DecodeCell(stored)
	if err != nil {
		return err
	}
	hash := hashOf(cell.Key)
	p := t.Pages.of(hash)
	cell.Body = append([]byte{0}, cell.Body...) // it has no shape
	t.Log.add(p, hash, cell)
	for clock := range core.Clocks {
		t.Pages.lowerDue(p, clock, cell.Due[clock])
	}
	t.Log.head.Cells++
	t.Log.head.Timers += count(cell.Due != core.Timers{})
	t.imported = append(t.imported, stored.Key)
	return nil
}

// Collect adds the dirty cells to the write of a revision, and makes them clean. A cell whose bytes have not changed is
// left out. A write that restores makes up for all after the revision synced.
func (t *Table) Collect(w *replay.Write, revision, synced uint64) (found Collected, err error) {
	found, err = t.changes.take()
	if err != nil {
		return found, err
	}
	t.Timers.shed()

	w.Deletes = append(w.Deletes, t.imported...)
	t.imported = nil
	switch {
	case t.Log.head.Cells == 0:
		t.Log.clear(w)
	case w.Restore:
		t.Log.restore(w, revision, synced)
	default:
		t.Log.collect(w, revision)
	}
	return found, nil
}

func count(is bool) int64 {
	if is {
		return 1
	}
	return 0
}
