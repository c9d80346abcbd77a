package table

import (
	"iter"
	"math"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// keptBodyBytes is the largest buffer for bodies that a table keeps from one write to the next.
const keptBodyBytes = 64 << 10

// Table is the cells of one partition.
type Table struct {
	Pages  Pages
	Log    Log
	Timers Timers

	entries entries
	dirty   []*Entry
	// imported has the keys of the entries of version 1 that the next write deletes.
	imported []string
	// body is a buffer.
	body []byte
}

// New returns an empty table that may take about some bytes of memory.
func New(room int) *Table {
	t := new(Table)
	limits := limitsFor(room)
	t.Pages.reset(newPage(0, math.MaxUint64))
	t.Log = Log{pages: &t.Pages, limits: limits}
	t.entries = entries{pages: &t.Pages, maxSpare: limits.queued}
	t.Timers = Timers{entries: &t.entries, maxQueued: limits.queued}
	return t
}

// Attach counts the table's entries toward a task's memory. It comes before the first is made.
func (t *Table) Attach(memory *Memory) { t.entries.memory = memory }

// Detach takes the table's entries out of the task's memory.
func (t *Table) Detach() {
	for e := range t.Entries() {
		t.entries.memory.remove(e)
	}
}

// Entries yields the entries in no order.
func (t *Table) Entries() iter.Seq[*Entry] { return t.entries.index.all() }

// Want has the next read take the page of a cell, if only the store can tell what that cell is.
func (t *Table) Want(name string) {
	hash := hashOf(name)
	p := t.Pages.of(hash)
	if p.complete || p.wanted {
		p.used = true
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
// stored form, which is nil if it has none, and is valid until the table changes. If only
// the store can tell what the cell is, the entry is nil and the cell's page is wanted.
func (t *Table) Entry(name string) (e *Entry, body []byte) {
	hash := hashOf(name)
	e = t.entries.index.find(hash, name)
	var p *page
	switch {
	case e == nil:
		p = t.Pages.of(hash)
	case e.cell != nil:
		return e, nil
	default:
		p = t.entries.pageOf(e)
	}
	p.used = true
	r, _ := p.find(hash, name)
	if r == nil && !p.complete {
		t.Pages.want(p)
		return nil, nil
	}
	if e == nil {
		e = t.entries.add(hash, name, p, r)
	}
	if e.stored && r != nil {
		body = r.body()
	}
	t.entries.memory.add(e, len(body))
	return e, body
}

// Touch notes that an active cell which is not dirty is about to change.
func (t *Table) Touch(e *Entry) {
	e.dirty = true
	t.dirty = append(t.dirty, e)
}

// Dirty reports whether any cell is.
func (t *Table) Dirty() bool { return len(t.dirty) > 0 }

// Schedule notes when an active cell is due.
func (t *Table) Schedule(e *Entry) { t.Timers.set(e, e.cell.Due()) }

// Advance lets the timers be taken that are due by some times, also those that tuples have set since the last write.
func (t *Table) Advance(until core.Timers) {
	t.Timers.until = until
	for _, e := range t.dirty {
		t.Schedule(e)
	}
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
	t.Log.add(p, hash, cell)
	for clock := range core.Clocks {
		t.Pages.lowerDue(p, clock, cell.Due[clock])
	}
	t.Log.head.Cells += count(len(cell.Body) > 0)
	t.Log.head.Timers += count(cell.Due != core.Timers{})
	t.imported = append(t.imported, stored.Key)
	return nil
}

// Collected is what [Table.Collect] has found besides the puts and deletes.
type Collected struct {
	// Emptied are the cells that have nothing left. Once the store has confirmed the
	// write, they can be released, unless they are dirty again.
	Emptied []*Entry
	// Saved counts the cells that were dirty, and Bytes is their size.
	Saved, Bytes int
}

// Collect adds the dirty cells to the write of a revision, and makes them clean. A cell whose bytes have not changed is
// left out. A write that restores makes up for all after the revision synced. It calls the user's code, which may panic.
func (t *Table) Collect(w *replay.Write, revision, synced uint64) (found Collected, err error) {
	found.Saved = len(t.dirty)
	for _, e := range t.dirty {
		if err := t.save(e); err != nil {
			return found, err
		}
		found.Bytes += len(t.body)
		if !e.stored {
			found.Emptied = append(found.Emptied, e)
		}
	}
	clear(t.dirty)
	t.dirty = t.dirty[:0]
	if cap(t.body) > keptBodyBytes {
		t.body = nil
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

// save makes a record of a dirty cell.
func (t *Table) save(e *Entry) (err error) {
	e.dirty = false
	t.body, err = e.cell.Append(t.body[:0])
	if err != nil {
		return err
	}
	t.Schedule(e)
	stored, timed := len(t.body) > 0, e.due != core.Timers{}
	if stored || e.stored {
		t.Log.add(t.entries.pageOf(e), e.hash, journal.Cell{Key: e.key, Due: e.due, Body: t.body})
	}
	t.Log.head.Cells += count(stored) - count(e.stored)
	t.Log.head.Timers += count(timed) - count(e.timed)
	e.stored = stored
	e.timed = timed
	t.entries.memory.resize(e, weight(e.key, len(t.body)))
	return nil
}

func count(is bool) int64 {
	if is {
		return 1
	}
	return 0
}
