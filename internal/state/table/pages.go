package table

import (
	"container/heap"
	"fmt"
	"math"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/replay"
)

// Pages is the pages of a table, which cover all hashes between them. It knows which are in
// memory, which are to be read, and which is due first.
type Pages struct {
	// list is in the order of the hashes, and firsts has the first hash of each.
	list   []*page
	firsts []uint64
	byDue  [core.Clocks]pageHeap

	// wanted are the incomplete pages that the next read is for.
	wanted []*page
	// evictable has the complete pages that the store has, in the order in which eviction looks at them.
	// It may still list pages that have been retired or emptied.
	evictable []*page
	totals    totals
}

// totals is sums over all pages.
type totals struct {
	memoryBytes, storedBytes int
	// cells counts those in memory.
	cells      int64
	incomplete int
}

// add adds a page to the sums, or with a sign of -1 takes it out.
func (t *totals) add(p *page, sign int) {
	t.memoryBytes += sign * p.weight()
	t.storedBytes += sign * p.stored.bytes
	t.cells += int64(sign) * int64(p.cells)
	if !p.complete {
		t.incomplete += sign
	}
}

// reset replaces all pages.
func (ps *Pages) reset(with ...*page) {
	for clock := range core.Clocks {
		ps.byDue[clock].clock = clock
	}
	ps.replace(0, len(ps.list), with)
}

// replace puts some pages in place of those from index lo up to hi.
func (ps *Pages) replace(lo, hi int, with []*page) {
	for _, p := range ps.list[lo:hi] {
		ps.totals.add(p, -1)
		for clock := range core.Clocks {
			heap.Remove(&ps.byDue[clock], int(p.ranks[clock]))
		}
		p.retire()
	}
	firsts := make([]uint64, len(with))
	for i, p := range with {
		firsts[i] = p.first
		ps.totals.add(p, +1)
		for clock := range core.Clocks {
			heap.Push(&ps.byDue[clock], p)
		}
	}
	ps.list = slices.Replace(ps.list, lo, hi, with...)
	ps.firsts = slices.Replace(ps.firsts, lo, hi, firsts...)
}

// indexOf returns the index of the page that covers a hash. The search has no branch to mispredict.
func (ps *Pages) indexOf(hash uint64) (index int) {
	for n := len(ps.firsts); n > 1; {
		half := n / 2
		step := 0
		if ps.firsts[index+half] <= hash {
			step = 1
		}
		index += half & -step
		n -= half
	}
	return index
}

func (ps *Pages) of(hash uint64) *page { return ps.list[ps.indexOf(hash)] }

// put adds a changed record to its page, and reports whether that did not say the same already.
func (ps *Pages) put(p *page, hash uint64, r record) (changed bool) {
	ps.totals.add(p, -1)
	changed = p.put(hash, r)
	ps.totals.add(p, +1)
	p.stale = p.stale || changed
	return changed
}

// setDue notes when the first cell of a page is due by a clock.
func (ps *Pages) setDue(p *page, clock core.Clock, at core.Time) {
	p.due[clock] = at
	heap.Fix(&ps.byDue[clock], int(p.ranks[clock]))
}

// lowerDue notes that a cell of a page is due at a time, unless that is zero.
func (ps *Pages) lowerDue(p *page, clock core.Clock, at core.Time) {
	if at != 0 && at < p.due[clock] {
		ps.setDue(p, clock, at)
	}
}

// firstDue returns the page that is due first by a clock.
func (ps *Pages) firstDue(clock core.Clock) *page { return ps.byDue[clock].pages[0] }

// Whole reports whether every cell is in memory.
func (ps *Pages) Whole() bool { return ps.totals.incomplete == 0 }

// MemoryBytes returns the memory that the pages take.
func (ps *Pages) MemoryBytes() int { return ps.totals.memoryBytes }

// InMemory returns how many cells are in memory, as of the last write.
func (ps *Pages) InMemory() int64 { return ps.totals.cells }

// want has a page read next, unless it is complete.
func (ps *Pages) want(p *page) {
	if !p.complete && !p.wanted {
		p.wanted = true
		ps.wanted = append(ps.wanted, p)
	}
}

// Want has the next read take the page with a hash if it is incomplete, and reports whether it is.
func (ps *Pages) Want(hash uint64) bool {
	p := ps.of(hash)
	ps.want(p)
	return !p.complete
}

// WantFrom has the next read take the incomplete pages from the one with a hash on, until they fill
// some bytes of memory. It returns the hash at which to go on, unless it has come to the end.
func (ps *Pages) WantFrom(hash uint64, room int) (next uint64, more bool) {
	for _, p := range ps.list[ps.indexOf(hash):] {
		if p.complete {
			continue
		}
		if room <= 0 {
			return p.first, true
		}
		room -= pageOverheadBytes + 2*p.stored.bytes
		ps.want(p)
	}
	return 0, false
}

// Wanted returns the keys of the entries to read. The pages must not change before [Pages.Adopt] has their values.
func (ps *Pages) Wanted() (keys []string) {
	for _, p := range ps.wanted {
		keys = append(keys, p.key())
	}
	return keys
}

// Adopt completes the pages that were wanted, given the value of each. It takes a nil value for an empty page.
func (ps *Pages) Adopt(values [][]byte) error {
	for i, p := range ps.wanted {
		var stored []byte
		if values[i] != nil {
			var err error
			stored, err = verifyRecords(values[i], 0)
			if err != nil {
				return fmt.Errorf("entry %s: %w", p.key(), err)
			}
		}
		ps.totals.add(p, -1)
		p.fill(stored)
		ps.totals.add(p, +1)
		p.wanted = false
		ps.allowEviction(p)
	}
	ps.wanted = nil
	return nil
}

func (ps *Pages) allowEviction(p *page) {
	if !p.evictable {
		p.evictable = true
		ps.evictable = append(ps.evictable, p)
	}
	if len(ps.evictable) > 2*len(ps.list) {
		ps.evictable = slices.DeleteFunc(ps.evictable, func(listed *page) bool { return !listed.evictable })
	}
}

// Evict takes pages out of memory until all fit in some bytes, or no more can go. Those that have not been used for
// longest go first. Any that was put after a revision is given to keep, as an entry. No write may be on its way.
func (ps *Pages) Evict(room int, synced uint64, keep func(replay.Entry)) {
	for ps.totals.memoryBytes > room && len(ps.evictable) > 0 {
		p := ps.evictable[0]
		ps.evictable = ps.evictable[1:]
		p.evictable = false
		switch {
		case p.stored.bytes == 0:
		case p.used:
			p.used = false
			ps.allowEviction(p)
		default:
			if p.written > synced {
				value, _ := p.encode()
				keep(replay.Entry{Key: p.key(), Value: value})
			}
			ps.totals.add(p, -1)
			p.rebuild(changed, 0)
			p.complete = false
			p.written = 0
			ps.totals.add(p, +1)
		}
	}
}

// WrittenAfter returns the keys of the pages in memory that were put after a revision.
func (ps *Pages) WrittenAfter(revision uint64) (keys [][]byte) {
	for _, p := range ps.list {
		if p.written > revision {
			keys = append(keys, []byte(p.key()))
		}
	}
	return keys
}

// Names returns the sorted names of the cells in the complete page with a hash, as of the
// last write. It returns the hash at which to go on, unless that page is the last.
func (ps *Pages) Names(hash uint64) (names []string, next uint64, more bool) {
	p := ps.of(hash)
	own := records{data: slices.Clone(p.data)}
	for r := range own.all() {
		// The page may have been merged with one that has had its turn.
		if !r.tombstone() && (hash == p.first || hashOf(r.name()) >= hash) {
			names = append(names, r.name())
		}
	}
	slices.Sort(names)
	return names, p.last + 1, p.last < math.MaxUint64
}

// pageHeap has the page that is due first by a clock on top. It implements [heap.Interface].
type pageHeap struct {
	clock core.Clock
	pages []*page
}

func (h *pageHeap) Len() int           { return len(h.pages) }
func (h *pageHeap) Less(i, j int) bool { return h.pages[i].due[h.clock] < h.pages[j].due[h.clock] }

func (h *pageHeap) Swap(i, j int) {
	h.pages[i], h.pages[j] = h.pages[j], h.pages[i]
	h.pages[i].ranks[h.clock] = int32(i)
	h.pages[j].ranks[h.clock] = int32(j)
}

func (h *pageHeap) Push(p any) {
	p.(*page).ranks[h.clock] = int32(len(h.pages))
	h.pages = append(h.pages, p.(*page))
}

func (h *pageHeap) Pop() any {
	h.pages = slices.Delete(h.pages, len(h.pages)-1, len(h.pages))
	return nil
}
