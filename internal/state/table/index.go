package table

import "iter"

// index finds the entries of a table by their names. It is a hash table with linear
// probing, which takes the hash that the entry needs anyway. The zero index is empty.
type index struct {
	// slots has a length that is a power of two, and is at most half full.
	slots   []indexSlot
	entries int
	// sum takes what is read ahead, or the compiler would leave the reads out.
	sum uint64
}

type indexSlot struct {
	hash  uint64
	entry *Entry
}

const minIndexSlots = 8

func (x *index) mask() uint64 { return uint64(len(x.slots) - 1) }

func (x *index) find(hash uint64, name string) *Entry {
	if x.entries == 0 {
		return nil
	}
	for i := hash & x.mask(); x.slots[i].entry != nil; i = (i + 1) & x.mask() {
		if s := x.slots[i]; s.hash == hash && s.entry.key == name {
			return s.entry
		}
	}
	return nil
}

// lookAhead brings the slots of some cells into the processor's cache.
func (x *index) lookAhead(cells []hashedRecord) {
	for i := 0; i < len(cells) && len(x.slots) > 0; i++ {
		x.sum += x.slots[cells[i].hash&x.mask()].hash
	}
}

func (x *index) add(e *Entry) {
	if 2*(x.entries+1) > len(x.slots) {
		old := x.slots
		x.slots = make([]indexSlot, max(2*len(old), minIndexSlots))
		for _, s := range old {
			if s.entry != nil {
				x.place(s)
			}
		}
	}
	x.place(indexSlot{e.hash, e})
	x.entries++
}

func (x *index) place(s indexSlot) {
	i := s.hash & x.mask()
	for x.slots[i].entry != nil {
		i = (i + 1) & x.mask()
	}
	x.slots[i] = s
}

// remove takes an entry out, and moves back the later ones that had to pass its slot.
func (x *index) remove(e *Entry) {
	mask := x.mask()
	hole := e.hash & mask
	for x.slots[hole].entry != e {
		hole = (hole + 1) & mask
	}
	for i := (hole + 1) & mask; x.slots[i].entry != nil; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-hole)&mask {
			x.slots[hole] = x.slots[i]
			hole = i
		}
	}
	x.slots[hole] = indexSlot{}
	x.entries--
}

func (x *index) all() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, s := range x.slots {
			if s.entry != nil && !yield(s.entry) {
				return
			}
		}
	}
}
