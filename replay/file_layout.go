package replay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"go.etcd.io/bbolt"
)

// A partition's bucket holds its fence, and a bucket of its entries. bbolt has no
// checksums, and a value's own does not cover where it stands. So each stored
// value starts with a checksum of its place: topology, partition and key.
var fenceKey, entriesKey = []byte("fence"), []byte("entries")

const placeBytes = 4

func place(p Partition, key string) []byte {
	return binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(fmt.Appendf(nil, "%s\x00%s\x00%s", p.Topology, p.Name, key)))
}

func bucketOf(tx *bbolt.Tx, p Partition) *bbolt.Bucket {
	if topology := tx.Bucket([]byte(p.Topology)); topology != nil {
		return topology.Bucket([]byte(p.Name))
	}
	return nil
}

func entriesOf(tx *bbolt.Tx, p Partition) *bbolt.Bucket {
	if bucket := bucketOf(tx, p); bucket != nil {
		return bucket.Bucket(entriesKey)
	}
	return nil
}

// A fence is stored as its epoch, sequence number and token, and its place's
// checksum covers those in the stead of a key.
func readFence(tx *bbolt.Tx, p Partition) (f fence, err error) {
	bucket := bucketOf(tx, p)
	if bucket == nil {
		return f, nil
	}
	stored := bucket.Get(fenceKey)
	if len(stored) < placeBytes+16 || string(stored[:placeBytes]) != string(place(p, string(stored[placeBytes:]))) {
		return f, fmt.Errorf("%w: the owner of partition %q", ErrDamaged, p.Name)
	}
	body := stored[placeBytes:]
	return fence{epoch: binary.LittleEndian.Uint64(body), seq: binary.LittleEndian.Uint64(body[8:]), token: string(body[16:])}, nil
}

func writeFence(tx *bbolt.Tx, p Partition, f fence) error {
	topology, err := tx.CreateBucketIfNotExists([]byte(p.Topology))
	if err != nil {
		return err
	}
	bucket, err := topology.CreateBucketIfNotExists([]byte(p.Name))
	if err != nil {
		return err
	}
	_, err = bucket.CreateBucketIfNotExists(entriesKey)
	body := append(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, f.epoch), f.seq), f.token...)
	return errors.Join(err, bucket.Put(fenceKey, append(place(p, string(body)), body...)))
}

func writeEntries(tx *bbolt.Tx, p Partition, w Write) error {
	bucket := bucketOf(tx, p)
	if w.Clear {
		if err := bucket.DeleteBucket(entriesKey); err != nil {
			return err
		}
	}
	entries, err := bucket.CreateBucketIfNotExists(entriesKey)
	for i := 0; err == nil && i < len(w.Deletes); i++ {
		err = entries.Delete([]byte(w.Deletes[i]))
	}
	// bbolt splits a page only at the commit, so puts out of order take quadratic time.
	puts := slices.SortedStableFunc(slices.Values(w.Puts), func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	for i := 0; err == nil && i < len(puts); i++ {
		err = entries.Put([]byte(puts[i].Key), append(place(p, puts[i].Key), puts[i].Value...))
	}
	return err
}

// checkPlaces reads every key in the file.
func checkPlaces(tx *bbolt.Tx) error {
	return tx.ForEach(func(topology []byte, partitions *bbolt.Bucket) error {
		return partitions.ForEach(func(name, _ []byte) error {
			p := Partition{string(topology), string(name)}
			entries := entriesOf(tx, p)
			if _, err := readFence(tx, p); err != nil || entries == nil {
				return fmt.Errorf("%w, or is not a holdfast store: partition %q", ErrDamaged, name)
			}
			return entries.ForEach(func(key, stored []byte) error {
				if len(stored) <= placeBytes || string(stored[:placeBytes]) != string(place(p, string(key))) {
					return fmt.Errorf("%w: entry %q of partition %q", ErrDamaged, key, name)
				}
				return nil
			})
		})
	})
}
