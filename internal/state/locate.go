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

// locator finds where the tuples of a batch go, before any is applied. It changes no cell. With all of them
// known, the pages that are only in the store take one read, and the processor can fetch the others together.
type locator struct {
	logic core.Logic
	call  *call
	held  *holdings
	cache *cache
	ahead table.Lookahead

	values   batch.Values
	messages []worker.Message
	// These have, for each tuple, its key's partition or nil, its key's hash, and the numbers of its targets.
	partitions []*owned
	hashes     []uint64
	targets    [][2]int32
}

// locateAll locates the tuples of the pending runs of a batch, but for those whose keys panic.
func (l *locator) locateAll(b *batch.Batch, from *worker.Provenances) {
	n := b.Len()
	l.values = b.Values
	l.messages = from.Messages
	l.partitions = slices.Grow(l.partitions[:0], n)[:n]
	l.hashes = slices.Grow(l.hashes[:0], n)[:n]
	l.targets = slices.Grow(l.targets[:0], n)[:n]
	for r := range from.Runs {
		run := &from.Runs[r]
		for i := run.Lo; run.Pending && i < run.Hi; {
			i = l.locateSome(i, run.Hi)
		}
	}
	l.fetch()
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
	numbers := [2]int32{0, noTarget}
	for cell := 0; p != nil && cell < place.Cells; cell++ {
		numbers[cell] = l.cache.targets.find(place, cell)
		if numbers[cell] < 0 {
			name := l.logic.Name(cell)
			numbers[cell] = l.cache.targets.add(place, cell, name)
			p.Cells.Expect(name, &l.ahead)
		}
	}
	l.targets[i] = numbers
}

// fetch gets what the tuples that have been located need.
func (l *locator) fetch() {
	l.ahead.Flush()
	if !l.held.whole() {
		_ = l.cache.read() // it ends the run if it fails
	}
}
