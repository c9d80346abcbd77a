package applied

import "slices"

// A bucket has the tuples of this many consecutive messages. Those by value
// are smaller, since a replay looks through its bucket. Both are part of the stored format.
const (
	valueBucketMessages  = 256
	numberBucketMessages = 4096
)

// notThinned differs from every number of exceptions.
const notThinned = -1

type bucketID struct {
	Stream
	// first is the number of the bucket's first message. Within a bucket, messages are counted from that.
	first uint64
}

func bucketOf(s Stream, seq uint64) bucketID { return bucketID{s, seq &^ (s.size() - 1)} }

// size returns how many messages each bucket of a stream has.
func (s Stream) size() uint64 {
	if s.Path == ByValue {
		return valueBucketMessages
	}
	return numberBucketMessages
}

type bucket struct {
	bucketID
	// runs has the entries of each delivery. Most buckets have only one, and so has any that goes by number.
	runs []run
	// index is nil until a replay looks something up.
	index *index

	// A bucket is stored as parts of chunks, or, once it is standalone, as an entry of its own.
	chunks              []*chunk
	standalone, changed bool
	// listed says that it is in the record's list of resting buckets.
	listed bool
	// exceptions is how many of its messages were not settled when it was last thinned,
	// or notThinned if it has gained entries since.
	exceptions int
}

// run is entries in the order in which they came. Each is a message and a word: the hash of a value, or else the
// message's shift.
type run struct {
	delivery Delivery
	messages []uint16
	// words is empty for as long as each entry has the common one.
	words  []uint64
	common uint64
	// saved and indexed count the entries that the store and the bucket's index have.
	saved, indexed int
}

func (r *run) add(message uint16, word uint64) {
	if word != r.common || len(r.words) > 0 {
		for len(r.words) < len(r.messages) {
			r.words = append(r.words, r.common)
		}
		r.words = append(r.words, word)
	}
	r.messages = append(r.messages, message)
}

func (r *run) addAll(other *run) {
	for i, message := range other.messages {
		r.add(message, other.word(i))
	}
}

// takeUnsaved returns the entries that the store does not have, and counts them as saved.
func (r *run) takeUnsaved() run {
	rest := run{delivery: r.delivery, messages: r.messages[r.saved:], common: r.common}
	if len(r.words) > 0 {
		rest.words = r.words[r.saved:]
	}
	r.saved = len(r.messages)
	return rest
}

func (r *run) word(i int) uint64 {
	if len(r.words) == 0 {
		return r.common
	}
	return r.words[i]
}

// runOf returns the run to which a delivery's next entry is added.
func (b *bucket) runOf(delivery Delivery, word uint64) *run {
	if len(b.runs) > 0 && b.runs[0].delivery == delivery {
		return &b.runs[0]
	}
	if len(b.runs) == 0 || b.runs[len(b.runs)-1].delivery != delivery {
		b.runs = append(b.runs, run{delivery: delivery, common: word})
	}
	return &b.runs[len(b.runs)-1]
}

func (b *bucket) tuples() (n int) {
	for i := range b.runs {
		n += len(b.runs[i].messages)
	}
	return n
}

// top returns the number of the bucket's highest message.
func (b *bucket) top() uint64 {
	var top uint16
	for i := range b.runs {
		top = max(top, slices.Max(b.runs[i].messages))
	}
	return b.first + uint64(top)
}

// index speeds up the lookups in a bucket. Each lookup first brings it up to date, so that adding costs nothing.
type index struct {
	// messages has those on record in a bucket by number, and those that have been tallied in a bucket by value.
	messages bitset
	tally    tally
}

type bitset []uint64

func newBitset(size uint64) bitset { return make(bitset, size/64) }

func (s bitset) has(i uint16) bool { return s[i/64]>>(i%64)&1 != 0 }
func (s bitset) add(i uint16)      { s[i/64] |= 1 << (i % 64) }

// catchUp returns the index, once visit has seen each entry that is new to it.
func (b *bucket) catchUp(visit func(*index, arrival)) *index {
	if b.index == nil {
		b.index = &index{messages: newBitset(b.size())}
	}
	for n := range b.runs {
		r := &b.runs[n]
		for ; r.indexed < len(r.messages); r.indexed++ {
			visit(b.index, r.arrival(r.indexed))
		}
	}
	return b.index
}

// has reports whether a bucket by number has an entry.
func (b *bucket) has(message uint16, shift uint64) bool {
	known := b.catchUp(func(x *index, a arrival) { x.messages.add(a.message) })
	if !known.messages.has(message) {
		return false
	}
	r := &b.runs[0]
	if len(r.words) == 0 {
		return shift == r.common
	}
	for i, other := range r.messages {
		if other == message && r.words[i] == shift {
			return true
		}
	}
	return false
}

// repeats reports whether, in a bucket by value, another delivery has brought a value more often than this one.
func (b *bucket) repeats(next arrival) bool {
	known := b.catchUp(func(x *index, a arrival) {
		if x.messages.has(a.message) {
			x.tally.count(a)
		}
	})
	if !known.messages.has(next.message) {
		known.messages.add(next.message)
		for n := range b.runs {
			for i, message := range b.runs[n].messages {
				if message == next.message {
					known.tally.count(b.runs[n].arrival(i))
				}
			}
		}
	}
	return known.tally.brought[next] < known.tally.most[next.value()]
}

// arrival is a value that one delivery of a message has brought.
type arrival struct {
	message  uint16
	delivery Delivery
	word     uint64
}

func (r *run) arrival(i int) arrival { return arrival{r.messages[i], r.delivery, r.word(i)} }

// value leaves the delivery out.
func (a arrival) value() arrival { return arrival{message: a.message, word: a.word} }

// tally counts how often each delivery has brought each value, and has the highest of those counts for each value.
type tally struct{ brought, most map[arrival]int }

func (t *tally) count(a arrival) {
	if t.brought == nil {
		t.brought = map[arrival]int{}
		t.most = map[arrival]int{}
	}
	t.brought[a]++
	t.most[a.value()] = max(t.most[a.value()], t.brought[a])
}
