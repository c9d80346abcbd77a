package applied

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/field"
)

// Each save appends a chunk with what is staged, and one with what is new in buckets, and
// a chunk is deleted when
// all its buckets are gone. So that a straggler pins no chunk, its bucket becomes
// standalone: an entry of its own, which overrides the bucket's parts of any chunk.
//
// Both are [version2], and then parts. A part is a source's UUID; a path, a delivery, the bucket's first
// message and a number of entries; and then those entries. In version 1 the body has only parts, which
// go by value: a source's UUID; the bucket's index, a delivery and a number of entries; and those entries.
const (
	mostHeaderBytes = len(uuid.UUID{}) + 4*binary.MaxVarintLen64
	// likelyWordBytes is a guess at the size of an entry's word, if those of its run vary.
	likelyWordBytes = 4
	// standalonePrefix is part of the stored format.
	standalonePrefix = "loose/"
)

// version2 is not how a UUID of a source starts, since the seventh byte of those has their version.
const version2 = "parts\x02\x00"

var errMalformed = errors.New("the record of applied tuples is malformed")

type chunk struct {
	key     string
	buckets int
}

func (id bucketID) key() string {
	key := fmt.Sprintf("%s%v/%x", standalonePrefix, id.Source, id.first/id.size())
	if id.Path != ByValue {
		key += fmt.Sprintf("/%x", id.Path)
	}
	return key
}

// Save reports what has changed since the last call: first the entries to remove,
// and then those to put, each of which is appended to what begin returns.
func (r *Record) Save(remove func(key string), begin func(size int) []byte, put func(key string, body []byte)) {
	for _, key := range r.obsolete {
		remove(key)
	}
	r.obsolete = nil
	r.tip = tip{}
	r.saveBuckets(begin, put)
	if len(r.recent.staged) == 0 {
		r.recent.staged = nil // an idle record keeps no buffers
		return
	}
	key := r.nextKey()
	put(key, r.recent.pack(key, begin))
}

func (r *Record) nextKey() string {
	r.nextChunk++
	return strconv.FormatUint(r.nextChunk-1, 16)
}

func (r *Record) saveBuckets(begin func(size int) []byte, put func(key string, body []byte)) {
	c := new(chunk)
	var parts []part
	for _, b := range r.unsaved {
		b.changed = false
		switch {
		case r.buckets[b.bucketID] != b: // it has been dropped
		case b.standalone:
			b.unsave()
			whole, _ := encode(begin, b.takeUnsaved(nil))
			put(b.key(), whole)
		default:
			parts = b.takeUnsaved(parts)
			b.chunks = append(b.chunks, c)
			c.buckets++
		}
	}
	r.unsaved = nil
	if c.buckets > 0 {
		c.key = r.nextKey()
		whole, _ := encode(begin, parts)
		put(c.key, whole)
	}
}

func (b *bucket) takeUnsaved(parts []part) []part {
	for i := range b.runs {
		if r := &b.runs[i]; r.saved < len(r.messages) {
			parts = append(parts, part{b.bucketID, r.takeUnsaved()})
		}
	}
	return parts
}

// encode appends the body of some parts to what begin returns.
func encode(begin func(size int) []byte, parts []part) (whole, body []byte) {
	size, byValue := len(version2), false
	for i := range parts {
		p := &parts[i]
		size += mostHeaderBytes + len(p.messages)*5/4 + len(p.words)*likelyWordBytes
		byValue = byValue || p.Path == ByValue
	}
	whole = begin(size)
	start := len(whole)
	whole = append(whole, version2...)
	if byValue {
		whole = appendWithDictionary(whole, parts)
	} else {
		whole = appendParts(whole, parts, nil)
	}
	return whole, whole[start:]
}

// appendWithDictionary is a function of its own, so that only a record by value has a dictionary on its stack.
//
//go:noinline
func appendWithDictionary(dst []byte, parts []part) []byte {
	var seen dictionary
	return appendParts(dst, parts, &seen)
}

func appendParts(dst []byte, parts []part, seen *dictionary) []byte {
	for i := range parts {
		p := &parts[i]
		dst = append(dst, p.Source[:]...)
		for _, n := range [...]uint64{uint64(p.Path), uint64(p.delivery), p.first, uint64(len(p.messages))} {
			dst = binary.AppendUvarint(dst, n)
		}
		if p.Path == ByValue {
			dst = seen.appendValues(dst, &p.run)
		} else {
			dst = appendNumbers(dst, &p.run)
		}
	}
	return dst
}

func (b *bucket) unsave() {
	for i := range b.runs {
		b.runs[i].saved = 0
	}
}

// Unsave makes the next Save put the whole record, and remove the entries that this replaces.
func (r *Record) Unsave() {
	r.Unpack()
	for _, b := range r.buckets {
		r.leaveChunks(b)
		b.unsave()
		r.touch(b)
	}
}

func (r *Record) makeStandalone(b *bucket) {
	r.leaveChunks(b)
	b.standalone = true
	r.touch(b)
}

func (r *Record) drop(b *bucket) {
	r.leaveChunks(b)
	if b.standalone {
		r.obsolete = append(r.obsolete, b.key())
	}
	r.tuples -= b.tuples()
	delete(r.buckets, b.bucketID)
	delete(r.open, b.bucketID)
	if r.last == b {
		r.last = nil
	}
}

func (r *Record) leaveChunks(b *bucket) {
	for _, c := range b.chunks {
		r.release(c)
	}
	b.chunks = nil
}

func (r *Record) release(c *chunk) {
	c.buckets--
	if c.buckets == 0 {
		r.obsolete = append(r.obsolete, c.key)
	}
}

// Load takes in an entry that Save has put, in this version of the format or the first. Entries may come in any order.
// It comes before any tuple is added.
func (r *Record) Load(key string, body []byte) error { return r.load(key, body, new(dictionary)) }

// load takes a dictionary that may have been used before.
func (r *Record) load(key string, body []byte, seen *dictionary) error {
	var c *chunk
	if !strings.HasPrefix(key, standalonePrefix) {
		number, err := strconv.ParseUint(key, 16, 64)
		if err != nil {
			return errMalformed
		}
		r.nextChunk = max(r.nextChunk, number+1)
		c = &chunk{key: key, buckets: 1} // the one is for this call, so a chunk that no bucket needs is deleted
		defer r.release(c)
	}
	read := readPartOfVersion1
	parts := field.Reader{Rest: body}
	if len(body) >= len(version2) && string(body[:len(version2)]) == version2 {
		read = readPart
		parts.Rest = body[len(version2):]
	}
	for len(parts.Rest) > 0 {
		p := read(&parts, seen)
		if parts.Err != nil || len(p.messages) == 0 || p.bucketID != bucketOf(p.Stream, p.first) {
			return errMalformed
		}
		r.loadPart(&p, c)
	}
	return nil
}

func readPart(r *field.Reader, seen *dictionary) (p part) {
	copy(p.Source[:], r.Bytes(uint64(len(p.Source))))
	p.Path = Path(r.Number())
	delivery := Delivery(r.Number())
	p.first = r.Number()
	if p.Path != ByValue {
		p.run = readNumbers(r, r.Number())
		return p
	}
	p.run = seen.readValues(r, r.Number())
	p.delivery = delivery
	return p
}

func readPartOfVersion1(r *field.Reader, seen *dictionary) (p part) {
	copy(p.Source[:], r.Bytes(uint64(len(p.Source))))
	p.first = r.Word() * valueBucketMessages
	delivery := Delivery(r.Word())
	p.run = seen.readVersion1(r, r.Word())
	p.delivery = delivery
	return p
}

// loadPart takes in a part of a chunk, or of a standalone bucket if the chunk is nil.
func (r *Record) loadPart(p *part, c *chunk) {
	standalone := c == nil
	b := r.buckets[p.bucketID]
	if b != nil && standalone && !b.standalone {
		r.drop(b)
		b = nil
	}
	if b == nil {
		b = r.newBucket(p.bucketID)
		b.standalone = standalone
		b.exceptions = notThinned
	}
	if b.standalone != standalone {
		return
	}
	into := b.runOf(p.delivery, p.word(0))
	into.addAll(&p.run)
	into.saved = len(into.messages)
	r.tuples += len(p.messages)
	if c != nil && (len(b.chunks) == 0 || b.chunks[len(b.chunks)-1] != c) {
		b.chunks = append(b.chunks, c)
		c.buckets++
	}
}
