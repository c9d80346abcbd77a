package table

import "github.com/holdfast/holdfast/internal/core"

// lookaheadCells is how many cells a [Lookahead] takes at a time.
const lookaheadCells = 64

// Lookahead brings what the lookups of some cells will read into the processor's cache. It changes nothing.
//
// A lookup goes from a page to a slot to a record, and in a large table each step waits for main memory. Here
// each step is taken for many cells in one short loop, so the processor waits for all of them at once.
// The zero Lookahead is empty.
type Lookahead struct {
	indexes [lookaheadCells]*index
	pages   [lookaheadCells]*page
	hashes  [lookaheadCells]uint64
	count   int
	// sum takes what is read, or the compiler would leave the reads out.
	sum uint64
}

// add adds a cell, and reads ahead if there are enough.
func (l *Lookahead) add(x *index, p *page, hash uint64) {
	l.indexes[l.count] = x
	l.pages[l.count] = p
	l.hashes[l.count] = hash
	l.count++
	if l.count == lookaheadCells {
		l.Flush()
	}
}

// Flush reads ahead for the cells that have been added, and forgets them.
func (l *Lookahead) Flush() {
	pages, sum := l.pages[:l.count], l.sum
	for i, p := range pages {
		sum += uint64(len(p.slots)) + p.last
		if x := l.indexes[i]; len(x.slots) > 0 {
			sum += x.slots[l.hashes[i]&x.mask()].hash
		}
	}
	for i, p := range pages {
		if len(p.slots) > 0 {
			sum += uint64(p.slots[p.home(l.hashes[i])])
		}
	}
	var offsets [lookaheadCells]int
	for i, p := range pages {
		offsets[i] = p.likelyOffset(l.hashes[i])
	}
	for i, p := range pages {
		if offsets[i] >= 0 {
			sum += uint64(p.data[offsets[i]])
		}
	}
	clear(pages)
	clear(l.indexes[:l.count])
	l.count = 0
	l.sum = sum
}

// addEntries reads ahead for some entries and their cells, and for the records of those that are to be saved.
func (l *Lookahead) addEntries(entries []*Entry, timers *Timers, butDue bool) {
	for _, e := range entries {
		l.sum += uint64(e.bytes) + e.hash + uint64(e.used)
	}
	var due [lookaheadCells]core.Timers
	for i, e := range entries {
		if e.dirty {
			due[i] = e.cell.Due()
		}
	}
	for i, e := range entries {
		if e.dirty && (!butDue || !timers.come(due[i])) {
			l.add(&e.entries.index, e.page, e.hash)
		}
	}
	l.Flush()
}
