package table

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
)

// pageOverheadBytes is about what a complete page costs in memory, besides its records.
const pageOverheadBytes = 192

// page has the cells whose names have a hash from first to last.
type page struct {
	records
	first, last uint64
	// complete says that the records are all of the page's cells. Otherwise they are only those that have changed.
	complete bool
	// stale says that some records have changed.
	stale bool
	// used says that the page has been used since eviction last looked at it.
	used bool
	// wanted says that the page is in the list of those to read, and evictable that it is in the list of those to evict.
	wanted, evictable bool

	// due has, for each clock, a time before which no cell is due unless its timer is queued.
	due core.Timers
	// ranks has the page's places in the heaps by those times.
	ranks [core.Clocks]int32

	stored storedPage
	// written is the revision that last put the page, or zero once somebody else answers for that write.
	written uint64
}

// storedPage is what the directory says of a page.
type storedPage struct {
	// bytes is the size of its records. If that is zero, the store has no entry for the page.
	bytes int
	// due is when the first of them is due by each clock, or zero.
	due core.Timers
}

var neverDue = core.Timers{core.Never, core.Never}

func newPage(first, last uint64) *page {
	return &page{first: first, last: last, complete: true, due: neverDue}
}

func (p *page) key() string { return journal.PageKind.Key(p.first) }

func (p *page) covers(hash uint64) bool { return p.first <= hash && hash <= p.last }

// retire empties a page that others have replaced. It then covers no hash.
func (p *page) retire() { *p = page{first: 1} }

func (p *page) weight() int {
	if p.complete {
		return pageOverheadBytes + p.memoryBytes()
	}
	return p.memoryBytes()
}

// fill completes the page with its stored records. It leaves out those of other
// pages, which are there only if a later owner has written the entry.
func (p *page) fill(stored []byte) {
	all := func(record) bool { return true }
	newer, older := p.records, records{data: stored}
	newerCount, newerSize := newer.measure(all)
	olderCount, olderSize := older.measure(all)
	p.records = newRecords(newerCount+olderCount, newerSize+olderSize)
	for _, from := range []*records{&newer, &older} {
		for r := range from.all() {
			if hash := hashOf(r.name()); p.covers(hash) {
				p.add(hash, r)
			}
		}
	}
	p.complete = true
}

// encode returns the stored form of a complete page.
func (p *page) encode() (value []byte, about storedPage) {
	value = journal.Begin(p.cellBytes)
	for r := range p.all() {
		if r.tombstone() {
			continue
		}
		value = append(value, r...)
		value[len(value)-len(r)] &= dueFlags
		if r.has(dueFlags) {
			about.due.LowerAll(r.due())
		}
	}
	about.bytes = p.cellBytes
	return journal.End(value), about
}

// settle notes that the stored page has all the records, and gives back memory if many are gone.
func (p *page) settle() {
	for r := range p.all() {
		r[0] &^= changedFlag
	}
	p.stale = false
	if cap(p.data) > 2*p.cellBytes {
		p.rebuild(needed, 0)
	}
}

type hashedRecord struct {
	hash uint64
	record
}

// recut returns pages of about a size or less, with the cells and the range of some complete pages
// that are neighbours. A cell that is larger gets a page of its own.
func recut(old []*page, pageBytes int) []*page {
	var cells []hashedRecord
	total := 0
	for _, p := range old {
		total += p.cellBytes
		cells = slices.Grow(cells, int(p.cells))
		for r := range p.all() {
			if !r.tombstone() {
				cells = append(cells, hashedRecord{hashOf(r.name()), r})
			}
		}
	}
	cells = sortedByHash(cells)
	target := total/(total/pageBytes+1) + 1

	var cut []*page
	for first := old[0].first; ; first = cells[0].hash {
		count, size := nextCut(cells, target)
		p := newPage(first, old[len(old)-1].last)
		p.records = newRecords(count+count/4, size+size/4)
		for _, c := range cells[:count] {
			p.add(c.hash, c.record)
			p.due.LowerAll(c.due())
		}
		cut = append(cut, p)
		cells = cells[count:]
		if len(cells) == 0 {
			return cut
		}
		p.last = cells[0].hash - 1
	}
}

// sortedByHash sorts numbers in place of the cells, which takes a third of the time. The lowest bits of each are its
// cell's index, so the cells that differ in no others are sorted afterwards.
func sortedByHash(cells []hashedRecord) []hashedRecord {
	indexMask := uint64(1)<<bits.Len(uint(len(cells))) - 1
	order := make([]uint64, len(cells))
	for i, c := range cells {
		order[i] = c.hash&^indexMask | uint64(i)
	}
	slices.Sort(order)
	sorted := make([]hashedRecord, len(cells))
	for i, number := range order {
		sorted[i] = cells[number&indexMask]
	}
	slices.SortFunc(sorted, func(a, b hashedRecord) int { return cmp.Compare(a.hash, b.hash) })
	return sorted
}

// nextCut returns the number and the size of the first cells that make a page of about a size.
func nextCut(cells []hashedRecord, target int) (count, size int) {
	for i, c := range cells {
		full := size >= target || len(c.record) >= target
		if i > 0 && full && c.hash != cells[i-1].hash {
			return i, size
		}
		size += len(c.record)
	}
	return len(cells), size
}
