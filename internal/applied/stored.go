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

// Each save appends one chunk, with all that is new, and a chunk is deleted when
// all its buckets are gone. So that a straggler pins no chunk, its bucket becomes
// standalone: an entry of its own, which overrides the bucket's parts of any chunk.
//
// Both are [version2], and then parts. A part is a source's UUID; a path, a delivery, the bucket's first
// message and a number of entries; and then those entries. In version 1 the body has only parts, which
// go by value: a source's UUID; the bucket's index, a delivery and a number of entries; and those entries.
const (
	mostHeaderBytes = len(uuid.UUID{}) + 4*binary.MaxVarintLen64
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
	var chunked []*bucket
	for _, b := range r.unsaved {
		b.changed = false
		switch {
		case r.buckets[b.bucketID] != b: // it has been dropped
		case b.standalone:
			b.unsave()
			put(b.key(), encodeNew(begin, b))
		default:
			chunked = append(chunked, b)
		}
	}
	r.obsolete = nil
	r.unsaved = nil
	r.tip = tip{}
	if len(chunked) == 0 {
		return
	}
	c := &chunk{key: strconv.FormatUint(r.nextChunk, 16), buckets: len(chunked)}
	for _, b := range chunked {
		b.chunks = append(b.chunks, c)
	}
	r.nextChunk++
	put(c.key, encodeNew(begin, chunked...))
}

// encodeNew returns the body with the entries of some buckets that have not been saved.
func encodeNew(begin func(size int) []byte, buckets ...*bucket) []byte {
	size, byValue := len(version2), false
	for _, b := range buckets {
		size += b.likelyBytes()
		byValue = byValue || b.Path == ByValue
	}
	body := append(begin(size), version2...)
	if byValue {
		return appendWithDictionary(body, buckets)
	}
	return appendParts(body, buckets, nil)
}

// appendWithDictionary is a function of its own, so that only a record by value has a dictionary on its stack.
//
//go:noinline
func appendWithDictionary(dst []byte, buckets []*bucket) []byte {
	var seen dictionary
	return appendParts(dst, buckets, &seen)
}

func (b *bucket) likelyBytes() (n int) {
	for i := range b.runs {
		r := &b.runs[i]
		entryBytes := 2
		if len(r.words) > 0 {
			entryBytes = 4
		}
		n += mostHeaderBytes + (len(r.messages)-r.saved)*entryBytes
	}
	return n
}

func appendParts(dst []byte, buckets []*bucket, seen *dictionary) []byte {
	for _, b := range buckets {
		for i := range b.runs {
			r := &b.runs[i]
			if r.saved == len(r.messages) {
				continue
			}
			dst = append(dst, b.Source[:]...)
			for _, n := range [...]uint64{uint64(b.Path), uint64(r.delivery), b.first, uint64(len(r.messages) - r.saved)} {
				dst = binary.AppendUvarint(dst, n)
			}
			if b.Path == ByValue {
				dst = seen.appendValues(dst, r, r.saved)
			} else {
				dst = appendNumbers(dst, r, r.saved)
			}
			r.saved = len(r.messages)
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
func (r *Record) Load(key string, body []byte) error {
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
	seen := new(dictionary)
	for len(parts.Rest) > 0 {
		id, part := read(&parts, seen)
		if parts.Err != nil || len(part.messages) == 0 || id != bucketOf(id.Stream, id.first) {
			return errMalformed
		}
		r.loadPart(id, part, c)
	}
	return nil
}

func readPart(r *field.Reader, seen *dictionary) (id bucketID, part run) {
	copy(id.Source[:], r.Bytes(uint64(len(id.Source))))
	id.Path = Path(r.Number())
	delivery := Delivery(r.Number())
	id.first = r.Number()
	if id.Path != ByValue {
		return id, readNumbers(r, r.Number())
	}
	part = seen.readValues(r, r.Number())
	part.delivery = delivery
	return id, part
}

func readPartOfVersion1(r *field.Reader, seen *dictionary) (id bucketID, part run) {
	copy(id.Source[:], r.Bytes(uint64(len(id.Source))))
	id.first = r.Word() * valueBucketMessages
	delivery := Delivery(r.Word())
	part = seen.readVersion1(r, r.Word())
	part.delivery = delivery
	return id, part
}

// loadPart takes in a part of a chunk, or of a standalone bucket if the chunk is nil.
func (r *Record) loadPart(id bucketID, part run, c *chunk) {
	standalone := c == nil
	b := r.buckets[id]
	if b != nil && standalone && !b.standalone {
		r.drop(b)
		b = nil
	}
	if b == nil {
		b = r.newBucket(id)
		b.standalone = standalone
		b.exceptions = notThinned
	}
	if b.standalone != standalone {
		return
	}
	into := b.runOf(part.delivery, part.word(0))
	for i, message := range part.messages {
		into.add(message, part.word(i))
	}
	into.saved = len(into.messages)
	r.tuples += len(part.messages)
	if c != nil && (len(b.chunks) == 0 || b.chunks[len(b.chunks)-1] != c) {
		b.chunks = append(b.chunks, c)
		c.buckets++
	}
}
