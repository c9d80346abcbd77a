package table

import (
	"strings"
	"unsafe"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/spare"
)

// Entry is a cell that is in use: it is active, or its timer is queued. After its release it is reused for another.
type Entry struct {
	// What each tuple reads is in one cache line, and short holds the name if it fits.
	cell  core.Cell
	key   string
	short [25]byte
	dirty bool
	// stored says that the cell's record is no tombstone, and timed that the record has a due time.
	stored, timed bool
	bytes         int32 // zero unless the entry is in the list of a Memory

	hash uint64
	// page is the one that last had the cell.
	page *page
	// due is when the cell is due, and queued when its timers in the queues are.
	due, queued core.Timers

	entries      *entries
	used         core.Time
	newer, older *Entry
}

// Key returns the name of the cell. Its bytes are valid until the entry is released.
func (e *Entry) Key() string { return e.key }

// Cell returns the cell if it is active, or else nil.
func (e *Entry) Cell() core.Cell { return e.cell }

// Activate gives the entry the cell that has been made from its body.
func (e *Entry) Activate(cell core.Cell) { e.cell = cell }

// Dirty reports whether the next write must look at the cell.
func (e *Entry) Dirty() bool { return e.dirty }

// Kept reports whether a [Memory] keeps the cell active.
func (e *Entry) Kept() bool { return e.bytes > 0 }

// ReleaseIfIdle releases the entry, unless it is dirty or kept.
func (e *Entry) ReleaseIfIdle() {
	if !e.dirty && !e.Kept() {
		e.Release()
	}
}

// Release ends the use of a cell that is not dirty. If its timer is queued, its entry stays until that has fired.
func (e *Entry) Release() {
	es := e.entries
	es.memory.remove(e)
	if e.cell != nil {
		e.cell.Recycle()
		e.cell = nil
	}
	if e.queued != (core.Timers{}) {
		return
	}
	es.index.remove(e)
	*e = Entry{}
	es.spare.Put(e)
}

// entries is the entries of one table.
type entries struct {
	index index
	pages *Pages
	// memory is nil until the table has been given to a task.
	memory *Memory
	spare  spare.Stack[Entry]
}

// add makes the entry of a cell, given its page and its record, which is nil if it has none.
func (es *entries) add(hash uint64, name string, p *page, r record) *Entry {
	e := es.spare.Take()
	if e == nil {
		e = new(Entry)
	}
	e.entries = es
	e.hash = hash
	e.page = p
	if len(name) <= len(e.short) {
		e.key = unsafe.String(&e.short[0], copy(e.short[:], name))
	} else {
		e.key = strings.Clone(name)
	}
	if r != nil {
		e.stored = !r.tombstone()
		e.timed = r.has(dueFlags)
		e.due = r.due()
	}
	es.index.add(e)
	return e
}

// pageOf returns the page of an entry's cell.
func (es *entries) pageOf(e *Entry) *page {
	if !e.page.covers(e.hash) {
		e.page = es.pages.of(e.hash)
	}
	return e.page
}
