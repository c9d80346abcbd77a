package state

import (
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/state/table"
)

const (
	minRecentSlots = 64
	maxRecentSlots = 1 << 14
	// recentSlotsPerCell is how many slots there should be for each cell of a commit.
	recentSlotsPerCell = 8
)

// recent finds most of the cells that tuples have changed since the last commit by their places, so
// that the next tuple for one needs no name, no second hash and no bookkeeping. It is pure.
type recent struct {
	// slots has a length that is a power of two. A cell has just one slot that it can be in.
	slots []recentSlot
	// Only the slots of the current generation count, and added have been filled in that.
	generation uint32
	added      int
}

type recentSlot struct {
	hash       uint64
	block      int64
	entry      *table.Entry
	keyBytes   uint32
	generation uint32
}

func (r *recent) slot(hash uint64, block int64) *recentSlot {
	return &r.slots[(hash+uint64(block))&uint64(len(r.slots)-1)]
}

// find returns the entry of one of the cells of a place. It may return nil for any.
func (r *recent) find(place *core.Place, cell int) *table.Entry {
	block := place.Block + int64(cell)
	s := r.slot(place.Hash, block)
	if s.hash != place.Hash || s.block != block || s.generation != r.generation {
		return nil
	}
	if (s.keyBytes != 0 || place.Key != "") && s.entry.Key()[:s.keyBytes] != place.Key {
		return nil
	}
	return s.entry
}

// add lets find return an entry, which must stay dirty until forget is called.
func (r *recent) add(place *core.Place, cell int, e *table.Entry) {
	r.added++
	if r.added*recentSlotsPerCell > len(r.slots) && len(r.slots) < maxRecentSlots {
		r.slots = make([]recentSlot, 4*len(r.slots))
	}
	block := place.Block + int64(cell)
	*r.slot(place.Hash, block) = recentSlot{place.Hash, block, e, uint32(len(place.Key)), r.generation}
}

// forget forgets all entries. It comes before the first use.
func (r *recent) forget() {
	r.added = 0
	r.generation++
	if r.generation <= 1 { // the count has begun, or has come round
		r.generation = 1
		r.slots = make([]recentSlot, minRecentSlots)
	}
}
