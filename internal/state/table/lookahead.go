package table

import "github.com/holdfast/holdfast/internal/prefetch"

// lookaheadCells is how many cells a [Lookahead] takes at a time.
const lookaheadCells = 64

// Lookahead prefetches what the lookups of some cells will read: a page, a slot of
// that, and a record. It takes each step for all of them. The zero Lookahead is empty.
type Lookahead struct {
	pages  [lookaheadCells]*page
	hashes [lookaheadCells]uint64
	count  int
}

// add adds a cell, and goes on if there are enough.
func (l *Lookahead) add(p *page, hash uint64) {
	prefetch.At(p)
	prefetch.At(&p.complete)
	l.pages[l.count] = p
	l.hashes[l.count] = hash
	l.count++
	if l.count == lookaheadCells {
		l.Flush()
	}
}

// Flush prefetches for the cells that have been added, and forgets them.
func (l *Lookahead) Flush() {
	pages := l.pages[:l.count]
	for i, p := range pages {
		if len(p.slots) > 0 {
			prefetch.At(&p.slots[p.home(l.hashes[i])])
		}
	}
	for i, p := range pages {
		if offset := p.likelyOffset(l.hashes[i]); offset >= 0 {
			prefetch.At(&p.data[offset])
		}
	}
	clear(pages)
	l.count = 0
}

// prefetchCells prefetches some entries and their cells.
func prefetchCells(entries []*Entry) {
	for _, e := range entries {
		prefetch.All(e)
	}
	for _, e := range entries {
		if e.cell != nil {
			e.cell.Prefetch()
		}
	}
}

// prefetchRecords prefetches what saving and releasing some entries will read, for those that are dirty.
func prefetchRecords(entries []*Entry) {
	var ahead Lookahead
	for _, e := range entries {
		if e.dirty {
			e.entries.index.prefetch(e.hash)
			ahead.add(e.page, e.hash)
		}
	}
	ahead.Flush()
}
