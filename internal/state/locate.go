package state

import (
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/state/table"
	"github.com/holdfast/holdfast/internal/worker"
)

// noTarget stands for the second cell of a tuple that has only one, and for the first of a tuple that has not been located.
const noTarget = -1

// locator finds where tuples go, some at a time and before any of them is applied. It changes no cell. With their
// cells known, the pages that are only in the store take one read, and the processor can fetch the others together.
type locator struct {
	logic core.Logic
	call  *call
	held  *holdings
	cache *cache
	ahead table.Lookahead

	values   batch.Values
	messages []worker.Message
	// runs are those of the batch that have tuples from index next on, which have yet to be located.
	runs []worker.Run
	next int
	// These have, for each tuple, its key's partition or nil, its key's hash, and the numbers of its targets.
	partitions []*owned
	hashes     []uint64
	targets    [][2]int32
	// last is the place that the logic has given last in this batch, but for its key.
	last core.Place
}

// begin comes before the tuples of a batch.
func (l *locator) begin(b *batch.Batch, from *worker.Provenances) {
	n := b.Len()
	l.values = b.Values
	l.messages = from.Messages
	l.partitions = slices.Grow(l.partitions[:0], n)[:n]
	l.hashes = slices.Grow(l.hashes[:0], n)[:n]
	l.targets = slices.Grow(l.targets[:0], n)[:n]
	l.last = core.Place{}
	l.runs = from.Runs
	l.next = 0
	if !l.held.whole() {
		l.locateFrom(0, n)
	}
}

// locateFrom locates up to n tuples from an index on, but for those that are not pending and those whose keys panic.
func (l *locator) locateFrom(index, n int) {
	l.next = index
	for end := min(index+n, len(l.messages)); l.next < end; {
		for l.runs[0].Hi <= l.next {
			l.runs = l.runs[1:]
		}
		hi := min(l.next+core.KeysAtOnce, l.runs[0].Hi, end)
		if l.runs[0].Pending {
			for i := l.locateTogether(l.next, hi); i < hi; {
				i = l.locateSome(i, hi)
			}
		}
		l.next = hi
	}
	l.fetch()
}

// locateTogether locates the tuples from index lo up to hi by their hashes, as far as it can. It returns where to go on.
func (l *locator) locateTogether(lo, hi int) (next int) {
	defer func() {
		if recover() != nil { // locateSome finds out whose key that was
			next = lo
		}
	}()
	hashes, keys := l.logic.LocateKeys(l.values, lo, hi-lo)
	known := &l.cache.targets
	known.lookAhead(hashes, l.last.Block)
	for n, hash := range hashes {
		i, key := lo+n, ""
		if keys != nil {
			key = keys[n]
		}
		first, second := int32(noTarget), int32(noTarget)
		if at := l.messages[i].Time; at >= l.last.From && at < l.last.To {
			first = known.find(key, hash, l.last.Block)
			if l.last.Cells == 2 {
				second = known.find(key, hash, l.last.Block+1)
			}
		}
		if first == noTarget || l.last.Cells == 2 && second == noTarget {
			l.locate(i)
			continue
		}
		l.partitions[i] = l.held.of(hash)
		l.hashes[i] = hash
		l.targets[i][0], l.targets[i][1] = first, second
	}
	return lo + len(hashes)
}

// locateSome locates the tuples from index lo up to hi, or up to one that panics. It returns where to go on.
func (l *locator) locateSome(lo, hi int) (next int) {
	defer func() {
		if recover() != nil { // the key will panic again in its tuple's call
			l.targets[next][0] = noTarget
			next++
		}
	}()
	for next = lo; next < hi; next++ {
		l.locate(next)
	}
	return next
}

// locate locates tuple i. It calls the user's code.
func (l *locator) locate(i int) {
	l.call.Time = l.messages[i].Time
	place := l.logic.Locate(&l.call.Call, l.values.At(i))
	p := l.held.of(place.Hash)
	l.partitions[i] = p
	l.hashes[i] = place.Hash
	l.last.Block, l.last.Cells, l.last.From, l.last.To = place.Block, place.Cells, place.From, place.To
	numbers := &l.targets[i]
	*numbers = [2]int32{0, noTarget}
	for cell := 0; p != nil && cell < place.Cells; cell++ {
		numbers[cell] = l.cache.targets.find(place.Key, place.Hash, place.Block+int64(cell))
		if numbers[cell] == noTarget {
			name := l.logic.Name(cell)
			numbers[cell] = l.cache.targets.add(place, cell, name)
			p.Cells.Expect(name, &l.ahead)
		}
	}
}

// fetch gets what the tuples that have been located need.
func (l *locator) fetch() {
	l.ahead.Flush()
	if !l.held.whole() {
		_ = l.cache.read() // it ends the run if it fails
	}
}
