package applied

import "slices"

// leastSweep is how many resting buckets one call looks at, besides two for each that it has put to rest.
const leastSweep = 256

// Trim forgets the messages that have settled by new floors. A bucket that is kept only for a few exceptions is
// put to rest. Those may be dead letters by the million, so they take turns, which [Record.Sweep] carries on.
func (r *Record) Trim(floorOf FloorOf) {
	r.trimRecent(floorOf)
	before := len(r.resting)
	for _, b := range r.open {
		r.trim(b, floorOf)
	}
	r.unswept = before
	r.sweep(floorOf, leastSweep+2*(len(r.resting)-before))
	if len(r.buckets) == 0 {
		r.inBuckets = nil
	}
}

// Sweep looks at some more of the resting buckets that have not had their turn since the last Trim.
func (r *Record) Sweep(floorOf FloorOf) { r.sweep(floorOf, leastSweep) }

// Swept reports whether all have had their turn.
func (r *Record) Swept() bool { return r.unswept == 0 }

func (r *Record) sweep(floorOf FloorOf, most int) {
	for range min(most, r.unswept) {
		b := r.resting[0]
		r.resting[0] = nil
		r.resting = r.resting[1:]
		r.unswept--
		b.listed = false
		if r.buckets[b.bucketID] == b {
			r.open[b.bucketID] = b
			r.trim(b, floorOf)
		}
	}
}

// trim drops an open bucket or puts it to rest, once the floor has passed it.
func (r *Record) trim(b *bucket, floorOf FloorOf) {
	floor, known := floorOf(b.Source)
	passed := floor.Below > b.first && (floor.Below-b.first >= b.size() || floor.Below > b.top())
	if !known || !passed {
		return
	}
	r.tip = tip{}
	lo, _ := slices.BinarySearch(floor.Except, b.first)
	hi := lo
	if lo < len(floor.Except) {
		hi, _ = slices.BinarySearch(floor.Except, b.top()+1)
	}
	if !b.standalone || b.exceptions != hi-lo {
		b.exceptions = hi - lo
		if !r.thin(b, floor.Except[lo:hi]) {
			r.drop(b)
			return
		}
		r.makeStandalone(b)
	}
	delete(r.open, b.bucketID)
	if !b.listed {
		b.listed = true
		r.resting = append(r.resting, b)
	}
}

// thin keeps only the entries of some messages, and reports whether there are any.
func (r *Record) thin(b *bucket, messages []uint64) bool {
	var keep bitset
	var runs []run
	if len(messages) > 0 {
		keep = newBitset(b.size())
		for _, seq := range messages {
			keep.add(uint16(seq - b.first))
		}
		runs = only(b.runs, keep)
	}
	if b.Path == ByValue {
		r.retired = append(r.retired, retired{b.bucketID, b.runs, keep})
	}
	r.tuples -= b.tuples()
	b.runs = runs
	b.index = nil
	r.tuples += b.tuples()
	return len(runs) > 0
}

// only returns the entries of some messages, as runs that have been neither saved nor indexed.
func only(runs []run, messages bitset) (kept []run) {
	for n := range runs {
		old := &runs[n]
		next := run{delivery: old.delivery, common: old.common}
		for i, message := range old.messages {
			if messages.has(message) {
				next.add(message, old.word(i))
			}
		}
		if len(next.messages) > 0 {
			kept = append(kept, next)
		}
	}
	return kept
}
