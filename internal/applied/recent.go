package applied

import (
	"slices"

	"github.com/google/uuid"
)

// Most tuples are never looked up: their messages settle with no replay. So they are not put in buckets. They are
// staged in buffers that each save reuses, and then kept only as the chunk that was stored, until that is trimmed whole.
// Any lookup first moves all of them into buckets.

const (
	// lookBack is how many of the latest parts a tuple may join.
	lookBack = 64
	// mostKeptEntries is the largest buffer of a part that is used again.
	mostKeptEntries = 16 << 10
)

// recent is the tuples of a record that are in no bucket. No bucket exists for any of their messages.
type recent struct {
	staged []part
	packed []packed
}

// part is entries that belong in one bucket.
type part struct {
	bucketID
	run
}

// packed is a stored chunk.
type packed struct {
	key    string
	body   []byte
	tuples int
	spans  []span
}

// span has the lowest and the highest of some messages of a source's partition.
type span struct {
	source    uuid.UUID
	low, high uint64
}

// stage returns the run to which an entry is added.
func (r *recent) stage(id bucketID, delivery Delivery, word uint64) *run {
	n := len(r.staged)
	for i := n - 1; i >= max(n-lookBack, 0); i-- {
		if p := &r.staged[i]; p.first == id.first && p.Stream == id.Stream && p.delivery == delivery {
			return &p.run
		}
	}
	r.staged = slices.Grow(r.staged, 1)[:n+1]
	p := &r.staged[n]
	if cap(p.messages) > mostKeptEntries {
		p.run = run{}
	}
	*p = part{id, run{delivery: delivery, messages: p.messages[:0], words: p.words[:0], common: word}}
	return &p.run
}

// pack returns the staged tuples as a chunk, and keeps that in their place.
func (r *recent) pack(key string, begin func(size int) []byte) []byte {
	whole, body := encode(begin, r.staged)
	chunk := packed{key: key, body: body}
	for i := range r.staged {
		p := &r.staged[i]
		chunk.tuples += len(p.messages)
		chunk.cover(p.Source, p.first+uint64(slices.Min(p.messages)), p.first+uint64(slices.Max(p.messages)))
	}
	r.packed = append(r.packed, chunk)
	r.staged = r.staged[:0]
	return whole
}

func (p *packed) cover(source uuid.UUID, low, high uint64) {
	for i := len(p.spans) - 1; i >= max(len(p.spans)-lookBack, 0); i-- {
		if s := &p.spans[i]; s.source == source {
			*s = span{source, min(s.low, low), max(s.high, high)}
			return
		}
	}
	p.spans = append(p.spans, span{source, low, high})
}

// passed reports whether the floors have passed all the chunk's messages, and if so, whether any may be an exception.
func (p *packed) passed(floorOf FloorOf) (passed, excepted bool) {
	for _, s := range p.spans {
		floor, known := floorOf(s.source)
		if !known || s.high >= floor.Below {
			return false, false
		}
		i, _ := slices.BinarySearch(floor.Except, s.low)
		excepted = excepted || i < len(floor.Except) && floor.Except[i] <= s.high
	}
	return true, excepted
}

// trimRecent drops the chunks whose messages have all settled. If only some have, it leaves that to their buckets.
func (r *Record) trimRecent(floorOf FloorOf) {
	partly := slices.ContainsFunc(r.recent.staged, func(p part) bool {
		floor, known := floorOf(p.Source)
		return known && floor.Below > p.first && floor.Below > p.first+uint64(slices.Max(p.messages))
	})
	r.recent.packed = slices.DeleteFunc(r.recent.packed, func(chunk packed) bool {
		passed, excepted := chunk.passed(floorOf)
		partly = partly || excepted
		if !passed || excepted {
			return false
		}
		r.obsolete = append(r.obsolete, chunk.key)
		r.tuples -= chunk.tuples
		return true
	})
	if partly {
		r.Unpack()
	}
}

// Unpack prepares all tuples for a lookup, which each lookup does by itself. [Differing] sees only the tuples that were.
func (r *Record) Unpack() {
	if len(r.recent.staged)+len(r.recent.packed) > 0 {
		r.unpack()
	}
}

func (r *Record) unpack() {
	var seen *dictionary
	if len(r.recent.packed) > 0 {
		seen = new(dictionary)
	}
	for _, chunk := range r.recent.packed {
		r.tuples -= chunk.tuples
		_ = r.load(chunk.key, chunk.body, seen) // this record has encoded it
	}
	for i := range r.recent.staged {
		p := &r.recent.staged[i]
		r.runInBucket(p.bucketID, p.delivery, p.word(0)).addAll(&p.run)
	}
	r.recent = recent{staged: r.recent.staged[:0]}
	r.tip = tip{}
}
