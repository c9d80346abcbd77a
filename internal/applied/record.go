package applied

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Record is the tuples that have come to one partition of a state. The zero Record is empty.
type Record struct {
	tip    tip
	tuples int
	recent recent

	buckets map[bucketID]*bucket
	last    *bucket
	// inBuckets has, for a stream, the number below which its tuples go straight into buckets. No bucket lies beyond.
	inBuckets map[Stream]uint64

	unsaved []*bucket
	// obsolete are the keys of stored entries to be deleted.
	obsolete  []string
	nextChunk uint64

	// open has the buckets that every Trim looks at.
	open map[bucketID]*bucket
	// resting has the other buckets, which are kept only for a few exceptions and are looked at in turn.
	// It may still list a bucket that has been dropped or is open again.
	resting []*bucket
	// unswept is how many resting buckets have not had their turn since the floors last changed.
	unswept int
	// retired has the tuples by value that have been trimmed, until [Differing] takes them.
	retired []retired
}

// tip is where the last tuple was added. The next is likely to go there too, and then needs no lookup.
// A save, a trim and an unpacking clear the tip, so that the next tuple finds its place anew.
type tip struct {
	origin *Origin
	// The bucket has size messages from first on.
	first, size uint64
	run         *run
}

// AddNumber records the one tuple that a message has brought along a path.
func (r *Record) AddNumber(o *Origin, m Message) { r.add(o, m.Seq, m.Shift()) }

// AddValue records a tuple by the hash of its value, when it has been applied or was found to be a repeat.
func (r *Record) AddValue(o *Origin, m Message, hash uint64) { r.add(o, m.Seq, valueWord(m, hash)) }

// valueWord is part of the stored format. Where positions count the messages, equal values keep equal words.
func valueWord(m Message, hash uint64) uint64 { return (hash + m.Shift()<<1) | 1 }

func (r *Record) add(o *Origin, seq, word uint64) {
	if o != r.tip.origin || seq-r.tip.first >= r.tip.size {
		r.moveTip(o, seq, word)
	}
	r.tuples++
	r.tip.run.add(uint16(seq-r.tip.first), word)
}

func (r *Record) moveTip(o *Origin, seq, word uint64) {
	id := bucketOf(o.Stream, seq)
	delivery := o.Delivery
	if o.Path != ByValue {
		delivery = 0 // it does not matter which one has brought the tuple
	}
	r.tip = tip{origin: o, first: id.first, size: id.size()}
	if seq < r.inBuckets[o.Stream] {
		r.tip.run = r.runInBucket(id, delivery, word)
	} else {
		r.tip.run = r.recent.stage(id, delivery, word)
	}
}

// runInBucket returns the run to which an entry must then be added.
func (r *Record) runInBucket(id bucketID, delivery Delivery, word uint64) *run {
	b := r.find(id)
	if b == nil {
		b = r.newBucket(id)
	}
	if b.standalone {
		r.open[id] = b
		b.exceptions = notThinned
	}
	r.touch(b)
	return b.runOf(delivery, word)
}

// HasNumber reports whether the tuple that a message brings along a path is on record by number.
func (r *Record) HasNumber(s Stream, m Message) bool {
	r.Unpack()
	return r.hasNumber(Stream{s.Source, OnlyPath}, m) || s.Path > OnlyPath && r.hasNumber(s, m)
}

func (r *Record) hasNumber(s Stream, m Message) bool {
	b := r.find(bucketOf(s, m.Seq))
	return b != nil && b.has(uint16(m.Seq-b.first), m.Shift())
}

// MayRepeat reports whether [Record.Repeats] could be true of a message, which spares the hash if not.
func (r *Record) MayRepeat(o *Origin, seq uint64) bool { return r.withOthers(o, seq) != nil }

// Repeats reports whether another delivery has already brought the value that has just come.
// The lowest bit of a hash is ignored.
func (r *Record) Repeats(o *Origin, m Message, hash uint64) bool {
	b := r.withOthers(o, m.Seq)
	return b != nil && b.repeats(arrival{uint16(m.Seq - b.first), o.Delivery, valueWord(m, hash)})
}

// withOthers returns the bucket with the values of a message, unless all of them are of one origin.
func (r *Record) withOthers(o *Origin, seq uint64) *bucket {
	r.Unpack()
	id := bucketOf(Stream{o.Source, ByValue}, seq)
	b := r.find(id)
	if b == nil {
		r.useBuckets(id) // what has been looked up may be a replay that differs
	}
	if b == nil || len(b.runs) == 1 && b.runs[0].delivery == o.Delivery {
		return nil
	}
	return b
}

// ListMessages adds to a set the numbers of the messages that could be recognised in a stream.
func (r *Record) ListMessages(s Stream, set *roaring64.Bitmap) {
	r.Unpack()
	for id, b := range r.buckets {
		if id.Source != s.Source || id.Path != s.Path && id.Path > OnlyPath {
			continue
		}
		for i := range b.runs {
			for _, message := range b.runs[i].messages {
				set.Add(id.first + uint64(message))
			}
		}
	}
}

// Tuples returns how many tuples are on record.
func (r *Record) Tuples() int { return r.tuples }

func (r *Record) find(id bucketID) *bucket {
	if r.last != nil && r.last.bucketID == id {
		return r.last
	}
	b := r.buckets[id]
	if b != nil {
		r.last = b
	}
	return b
}

func (r *Record) newBucket(id bucketID) *bucket {
	if r.buckets == nil {
		r.buckets = map[bucketID]*bucket{}
		r.open = map[bucketID]*bucket{}
	}
	b := &bucket{bucketID: id}
	r.buckets[id] = b
	r.open[id] = b
	r.last = b
	r.useBuckets(id)
	return b
}

// useBuckets keeps the tuples of a bucket, and of those before it, from being staged.
func (r *Record) useBuckets(id bucketID) {
	if r.inBuckets == nil {
		r.inBuckets = map[Stream]uint64{}
	}
	if end := id.first + id.size(); end > r.inBuckets[id.Stream] {
		r.inBuckets[id.Stream] = end
	}
}

func (r *Record) touch(b *bucket) {
	if !b.changed {
		b.changed = true
		r.unsaved = append(r.unsaved, b)
	}
}
