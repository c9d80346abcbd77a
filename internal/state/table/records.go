package table

import (
	"bytes"
	"iter"
	"math/bits"
	"slices"
)

// slotBytes is the size of a slot in the index of some records.
const slotBytes = 4

// records is a set of records with different names. It has two pointers, however many records there are.
// The zero value is empty.
type records struct {
	// data has the records one after another, among them some that have been replaced.
	data []byte
	// slots is a hash table with linear probing. The bits of a slot that are in offsetMask have
	// a record's offset plus one, and the others have some of its hash.
	slots      []uint32
	offsetMask uint32
	usedSlots  int32
	// cells counts the records that are not tombstones, and cellBytes is their size.
	cells     int32
	cellBytes int
}

// memoryBytes returns the memory that the records take.
func (s *records) memoryBytes() int { return cap(s.data) + slotBytes*len(s.slots) }

// all yields the records that have not been replaced.
func (s *records) all() iter.Seq[record] {
	return func(yield func(record) bool) {
		for rest := s.data; len(rest) > 0; {
			r := firstRecord(rest)
			rest = rest[len(r):]
			if !r.has(replacedFlag) && !yield(r) {
				return
			}
		}
	}
}

// tag returns the bits of a hash that a slot has. They are not those that choose the page or the first slot.
func (s *records) tag(hash uint64) uint32 { return uint32(hash) << 10 &^ s.offsetMask }

// home returns the first slot in which a hash is looked for.
func (s *records) home(hash uint64) int {
	return int(uint64(uint32(hash)) * uint64(len(s.slots)) >> 32)
}

// find returns the record with a name and its slot. If there is none, it returns the slot where it belongs.
func (s *records) find(hash uint64, name string) (_ record, slot int) {
	if len(s.slots) == 0 {
		return nil, 0
	}
	tag := s.tag(hash)
	for slot = s.home(hash); s.slots[slot] != 0; {
		if found := s.slots[slot]; found&^s.offsetMask == tag {
			rest := record(s.data[found&s.offsetMask-1:])
			if rest.name() == name {
				return firstRecord(rest), slot
			}
		}
		slot++
		if slot == len(s.slots) {
			slot = 0
		}
	}
	return nil, slot
}

// likelyOffset returns the offset of a record that may have a hash, or else that of the last byte. It reads no record.
func (s *records) likelyOffset(hash uint64) int {
	for _, found := range s.slots[s.home(hash):] {
		if found == 0 {
			break
		}
		if found&^s.offsetMask == s.tag(hash) {
			return int(found&s.offsetMask) - 1
		}
	}
	return len(s.data) - 1
}

// put adds a copy of a record, in place of any with its name. It reports false, and does nothing, if that says the same.
func (s *records) put(hash uint64, r record) (changed bool) {
	old, slot := s.find(hash, r.name())
	if old != nil {
		if (old[0]^r[0])&dueFlags == 0 && bytes.Equal(old[1:], r[1:]) {
			return false
		}
		s.count(old, -1)
		if left := len(old) - len(r); left == 0 || left >= minRecordBytes {
			copy(old, r)
			if left > 0 {
				blank(old[len(r):])
			}
			s.count(r, +1)
			return true
		}
		old[0] |= replacedFlag
	}
	if len(s.data)+len(r) > cap(s.data) || old == nil && 8*int(s.usedSlots+1) > 7*len(s.slots) {
		s.rebuild(needed, len(r))
		_, slot = s.find(hash, r.name())
	}
	s.place(slot, hash, r)
	return true
}

// add adds a copy of a record for which there is room, unless there is one with its name.
func (s *records) add(hash uint64, r record) {
	if old, slot := s.find(hash, r.name()); old == nil {
		s.place(slot, hash, r)
	}
}

func (s *records) place(slot int, hash uint64, r record) {
	if s.slots[slot] == 0 {
		s.usedSlots++
	}
	s.slots[slot] = s.tag(hash) | uint32(len(s.data)+1)
	s.data = append(s.data, r...)
	s.count(r, +1)
}

func (s *records) count(r record, sign int) {
	if !r.tombstone() {
		s.cells += int32(sign)
		s.cellBytes += sign * len(r)
	}
}

// needed reports whether a record says anything. A tombstone does not, once the stored page lacks its cell too.
func needed(r record) bool { return r.has(changedFlag) || !r.tombstone() }

func changed(r record) bool { return r.has(changedFlag) }

// rebuild moves the records that keep selects to new memory. If there is to be one
// more, of some size, it leaves room for that and for half as many again.
func (s *records) rebuild(keep func(record) bool, moreBytes int) {
	count, size := s.measure(keep)
	if moreBytes > 0 {
		count += count/2 + 1
		size += size/2 + moreBytes
	}
	old := *s
	*s = newRecords(count, size)
	for r := range old.all() {
		if keep(r) {
			s.add(hashOf(r.name()), r)
		}
	}
}

func (s *records) measure(selects func(record) bool) (count, size int) {
	for r := range s.all() {
		if selects(r) {
			count++
			size += len(r)
		}
	}
	return count, size
}

// newRecords returns an empty set with room for a number of records that have a size together.
func newRecords(count, size int) records {
	if count == 0 {
		return records{}
	}
	data := slices.Grow([]byte(nil), size)
	slots := slices.Grow([]uint32(nil), count+count/4+2)
	return records{data: data, slots: slots[:cap(slots)], offsetMask: 1<<bits.Len(uint(cap(data))) - 1}
}
