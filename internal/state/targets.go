package state

import (
	"math/bits"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/state/table"
	"github.com/holdfast/holdfast/internal/stateful"
)

const (
	minTargetSlots = 16
	// cachedTargets is about how many a processor's own caches hold, with their cells.
	cachedTargets = 1024
	// A slot has the number of a target plus one in its lowest targetBits, and some of its hash in the others.
	targetBits = 24
	targetMask = 1<<targetBits - 1
	// keptNameBytes is the largest buffer for names that a task keeps from one commit to the next.
	keptNameBytes = 4 << 20
)

// target is a cell that tuples have been located in. It fills one cache line.
type target struct {
	hash  uint64
	block int64
	// cell and entry are nil until the first tuple is applied. The entry is then dirty.
	cell  core.Cell
	entry *table.Entry
	// The cell's name is from nameAt up to nameEnd in the buffer of names, and its key up to keyEnd.
	nameAt, keyEnd, nameEnd int
}

// targets numbers the cells that one task's tuples have gone to since cells were last saved. It finds them by their
// places, so only the first tuple for a cell needs its name. It is pure, and the zero value is empty.
type targets struct {
	list  []target
	names []byte
	// slots is a hash table with linear probing. Its length is a power of two, and it is at most a quarter full.
	slots []uint32
	// sum takes what is read ahead, or the compiler would leave the reads out.
	sum uint64
}

// spread returns the hash of a cell of a key. Its lowest bits choose the slot, and the next are kept there.
func spread(hash uint64, block int64) uint32 { return uint32(hash) + uint32(block)*0x9E3779B1 }

// find returns the number of the target with a key, its hash and a block, or else noTarget.
func (ts *targets) find(key string, keyHash uint64, block int64) int32 {
	hash := spread(keyHash, block)
	mask := uint32(len(ts.slots) - 1)
	for i := hash & mask; int(i) < len(ts.slots) && ts.slots[i] != 0; i = (i + 1) & mask {
		if (ts.slots[i]^hash)&^targetMask != 0 {
			continue
		}
		number := int32(ts.slots[i]&targetMask) - 1
		t := &ts.list[number]
		sameKey := t.keyEnd-t.nameAt == len(key) && (key == "" || string(ts.names[t.nameAt:t.keyEnd]) == key)
		if t.hash == keyHash && t.block == block && sameKey {
			return number
		}
	}
	return noTarget
}

// lookAhead reads what the tuples with some keys are likely to need, so that the processor need not wait for each in turn.
func (ts *targets) lookAhead(keyHashes []uint64, block int64) {
	if len(ts.list) < cachedTargets {
		return
	}
	var likely [core.KeysAtOnce]uint32
	mask, sum := uint32(len(ts.slots)-1), ts.sum
	for i, keyHash := range keyHashes {
		likely[i] = max(ts.slots[spread(keyHash, block)&mask]&targetMask, 1) - 1
		sum += ts.list[likely[i]].hash
	}
	for _, number := range likely[:len(keyHashes)] {
		t := &ts.list[number]
		if t.keyEnd > t.nameAt {
			sum += uint64(ts.names[t.nameAt])
		}
		if t.cell != nil {
			sum += t.cell.Peek()
		}
	}
	ts.sum = sum
}

// add adds a target that find has not found, given its name, and returns its number.
func (ts *targets) add(place *core.Place, cell int, name string) int32 {
	if 4*(len(ts.list)+1) > len(ts.slots) {
		ts.slots = make([]uint32, max(2*len(ts.slots), minTargetSlots))
		for number := range ts.list {
			ts.index(number)
		}
	}
	at := len(ts.names)
	ts.names = append(ts.names, name...)
	ts.list = append(ts.list, target{
		hash: place.Hash, block: place.Block + int64(cell), nameAt: at, keyEnd: at + len(place.Key), nameEnd: len(ts.names),
	})
	ts.index(len(ts.list) - 1)
	return int32(len(ts.list) - 1)
}

func (ts *targets) index(number int) {
	hash := spread(ts.list[number].hash, ts.list[number].block)
	mask := uint32(len(ts.slots) - 1)
	i := hash & mask
	for ts.slots[i] != 0 {
		i = (i + 1) & mask
	}
	ts.slots[i] = hash&^targetMask | uint32(number+1)
}

// name returns the name of a target's cell, which is valid until forget is called.
func (ts *targets) name(t *target) string { return stateful.Borrow(ts.names[t.nameAt:t.nameEnd]) }

// forget forgets all targets. It comes before any cell is saved.
func (ts *targets) forget() {
	if len(ts.list) == 0 {
		return
	}
	if needed := max(8<<bits.Len(uint(len(ts.list))), minTargetSlots); len(ts.slots) > 4*needed {
		ts.slots = make([]uint32, needed) // or a small commit would pay for clearing the slots of a large one
	} else {
		clear(ts.slots)
	}
	ts.list = ts.list[:0]
	ts.names = ts.names[:0]
	if cap(ts.names) > keptNameBytes {
		ts.names = nil
	}
}
