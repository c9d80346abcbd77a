package replay

import (
	"bytes"
	"errors"

	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"
)

// maxInlineBytes is the size of the largest value that is kept among a partition's entries.
const maxInlineBytes = 4 << 10

// standIn is the entry of a value that is among the [largeValues]. It is also a
// well-formed value of format version 2, so release 1 refuses it as newer, and not as damaged.
var standIn = []byte{0x02, 0xa6, 0x23, 0x46, 0xb3}

func isLarge(value []byte) bool { return len(value) > maxInlineBytes || bytes.Equal(value, standIn) }

// inline returns what a partition's entries have of a value.
func inline(value []byte) []byte {
	if isLarge(value) {
		return standIn
	}
	return value
}

// largeValues keeps each large value of a partition in a bucket of its own, which has the entry's key as its name.
// bbolt writes a whole leaf again when any entry in it changes, and puts at least two in each, however large. A bucket
// has pages of its own, so the value is written once. Its key there is the checksum of its place, so it is not copied.
type largeValues struct {
	partition *bbolt.Bucket
	places    places
}

// get returns nil if there is no such value.
func (l largeValues) get(key []byte) []byte {
	all := l.partition.Bucket(largeKey)
	if all == nil {
		return nil
	}
	own := all.Bucket(key)
	if own == nil {
		return nil
	}
	return own.Get(l.places.begin(nil, key))
}

// replace deletes the value under a key, and keeps the new one if that is large.
func (l largeValues) replace(key, value []byte) error {
	if err := l.delete(key); err != nil || !isLarge(value) {
		return err
	}
	all, err := l.partition.CreateBucketIfNotExists(largeKey)
	if err != nil {
		return err
	}
	own, err := all.CreateBucket(key)
	if err != nil {
		return err
	}
	return own.Put(l.places.begin(nil, key), value)
}

func (l largeValues) delete(key []byte) error {
	all := l.partition.Bucket(largeKey)
	if all == nil {
		return nil
	}
	return deleteAnyBucket(all, key)
}

func (l largeValues) clear() error { return deleteAnyBucket(l.partition, largeKey) }

// deleteAnyBucket deletes a bucket, if there is one of that name.
func deleteAnyBucket(parent *bbolt.Bucket, name []byte) error {
	err := parent.DeleteBucket(name)
	if errors.Is(err, bberrors.ErrBucketNotFound) {
		return nil
	}
	return err
}
