package replay

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"strings"

	"go.etcd.io/bbolt"
)

// The keys in a partition's bucket.
var (
	fenceKey   = []byte("fence")
	entriesKey = []byte("entries")
	largeKey   = []byte("large")
)

// bbolt has no checksums, and a value's own does not cover where it stands. So each stored
// value starts with a checksum of its place: topology, partition and key.
const placeBytes = 4

// places is the checksum of what the places of one partition have in common.
type places uint32

func placesOf(p Partition) places {
	return places(crc32.ChecksumIEEE([]byte(p.Topology + "\x00" + p.Name + "\x00")))
}

func (p places) of(key []byte) uint32 { return crc32.Update(uint32(p), crc32.IEEETable, key) }

func (p places) begin(dst, key []byte) []byte {
	return binary.LittleEndian.AppendUint32(dst, p.of(key))
}

// matches reports whether a stored value, with something after its checksum, belongs under a key.
func (p places) matches(key, stored []byte) bool {
	return len(stored) > placeBytes && binary.LittleEndian.Uint32(stored) == p.of(key)
}

// filePartition is a partition within one transaction. Its bucket, which is in the bucket of its topology, holds
// its fence, a bucket of its entries, and a bucket of their [largeValues].
type filePartition struct {
	tx     *bbolt.Tx
	name   Partition
	places places
	// The buckets are nil unless the partition exists.
	bucket, entries *bbolt.Bucket
}

func partitionIn(tx *bbolt.Tx, name Partition) *filePartition {
	p := &filePartition{tx: tx, name: name, places: placesOf(name)}
	if topology := p.topology(); topology != nil {
		p.bucket = topology.Bucket([]byte(name.Name))
	}
	if p.bucket != nil {
		p.entries = p.bucket.Bucket(entriesKey)
	}
	return p
}

func (p *filePartition) topology() *bbolt.Bucket { return p.tx.Bucket([]byte(p.name.Topology)) }

func (p *filePartition) large() largeValues { return largeValues{p.bucket, p.places} }

func (p *filePartition) exists() bool { return p.bucket != nil }

func (p *filePartition) isEmpty() bool {
	for range p.entriesFrom(nil) {
		return false
	}
	return true
}

// fence reads the epoch, the sequence number and the token, which the place's checksum covers in the stead of a key.
// A partition that does not exist may have been removed, so it has the highest epoch of any that was.
func (p *filePartition) fence() (fence, error) {
	switch {
	case p.topology() == nil:
		return fence{}, nil
	case !p.exists():
		return fence{epoch: p.topology().Sequence()}, nil
	}
	stored := p.bucket.Get(fenceKey)
	if len(stored) < placeBytes+16 || !p.places.matches(stored[placeBytes:], stored) {
		return fence{}, fmt.Errorf("%w: the owner of partition %q", ErrDamaged, p.name.Name)
	}
	body := stored[placeBytes:]
	return fence{
		epoch: binary.LittleEndian.Uint64(body),
		seq:   binary.LittleEndian.Uint64(body[8:]),
		token: string(body[16:]),
	}, nil
}

// setFence creates the partition if need be.
func (p *filePartition) setFence(f fence) error {
	if !p.exists() {
		if err := p.create(); err != nil {
			return err
		}
	}
	body := binary.LittleEndian.AppendUint64(nil, f.epoch)
	body = binary.LittleEndian.AppendUint64(body, f.seq)
	body = append(body, f.token...)
	return p.bucket.Put(fenceKey, append(p.places.begin(nil, body), body...))
}

func (p *filePartition) create() error {
	topology, err := p.tx.CreateBucketIfNotExists([]byte(p.name.Topology))
	if err != nil {
		return err
	}
	p.bucket, err = topology.CreateBucket([]byte(p.name.Name))
	if err != nil {
		return err
	}
	p.entries, err = p.bucket.CreateBucket(entriesKey)
	return err
}

// remove deletes the partition, and keeps of its fence only that no later epoch may be as low.
func (p *filePartition) remove(epoch uint64) error {
	topology := p.topology()
	if err := topology.SetSequence(max(topology.Sequence(), epoch)); err != nil {
		return err
	}
	return topology.DeleteBucket([]byte(p.name.Name))
}

// get returns the value under a key, or nil. Like all that is read, it lasts only as long as the transaction.
func (p *filePartition) get(key []byte) ([]byte, error) {
	if p.entries == nil {
		return nil, nil
	}
	stored := p.entries.Get(key)
	if stored == nil {
		return nil, nil
	}
	return p.value(key, stored)
}

// entriesFrom yields keys in order, each with what is stored under it.
func (p *filePartition) entriesFrom(first []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, stored []byte) bool) {
		if p.entries == nil {
			return
		}
		cursor := p.entries.Cursor()
		key, stored := cursor.Seek(first)
		for key != nil && yield(key, stored) {
			key, stored = cursor.Next()
		}
	}
}

// value returns the value of an entry, given what is stored under its key.
func (p *filePartition) value(key, stored []byte) ([]byte, error) {
	var value []byte
	switch {
	case !p.places.matches(key, stored):
	case bytes.Equal(stored[placeBytes:], standIn):
		value = p.large().get(key)
	default:
		value = stored[placeBytes:]
	}
	if value == nil {
		return nil, fmt.Errorf("%w: entry %q of partition %q", ErrDamaged, key, p.name.Name)
	}
	return value, nil
}

// write changes the entries. bbolt refers to large values until the commit.
func (p *filePartition) write(w Write) error {
	if w.Clear {
		if err := p.clear(); err != nil {
			return err
		}
	}
	for _, key := range w.Deletes {
		if err := errors.Join(p.entries.Delete([]byte(key)), p.large().delete([]byte(key))); err != nil {
			return err
		}
	}
	if err := p.put(w.Puts); err != nil {
		return err
	}
	return p.migrate()
}

func (p *filePartition) clear() (err error) {
	if err := errors.Join(p.bucket.DeleteBucket(entriesKey), p.large().clear()); err != nil {
		return err
	}
	p.entries, err = p.bucket.CreateBucket(entriesKey)
	return err
}

func (p *filePartition) put(puts []Entry) error {
	// bbolt splits a page only at the commit, so puts out of order take quadratic time.
	order := make([]int32, len(puts))
	size := 0
	for i, put := range puts {
		order[i] = int32(i)
		size += len(put.Key) + placeBytes + len(inline(put.Value))
	}
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(strings.Compare(puts[a].Key, puts[b].Key), cmp.Compare(a, b))
	})
	// All keys and entries are cut from one allocation, which bbolt refers to until the commit.
	room := make([]byte, 0, size)
	large := p.large()
	for _, i := range order {
		room = append(room[len(room):], puts[i].Key...)
		key := room
		room = append(p.places.begin(room[len(room):], key), inline(puts[i].Value)...)
		if err := errors.Join(p.entries.Put(key, room), large.replace(key, puts[i].Value)); err != nil {
			return err
		}
	}
	return nil
}

const (
	// layoutVersion is the sequence number of a partition's bucket once no large value is among its entries.
	layoutVersion = 2
	// migrationStepBytes is about how much of its large values a partition of version 1 moves with each write.
	migrationStepBytes = 16 << 20
)

// migrate moves large values out of the entries, where version 1 keeps them. Both forms can be read at any time.
func (p *filePartition) migrate() error {
	if p.bucket.Sequence() >= layoutVersion {
		return nil
	}
	var moves []Entry
	size := 0
	for key, stored := range p.entriesFrom(nil) {
		if len(stored) <= placeBytes+maxInlineBytes {
			continue
		}
		if size >= migrationStepBytes {
			return p.put(moves)
		}
		moves = append(moves, Entry{string(key), stored[placeBytes:]})
		size += len(stored)
	}
	return errors.Join(p.put(moves), p.bucket.SetSequence(layoutVersion))
}

// checkPlaces reads every key in the file.
func checkPlaces(tx *bbolt.Tx) error {
	return tx.ForEach(func(topology []byte, partitions *bbolt.Bucket) error {
		return partitions.ForEach(func(name, _ []byte) error {
			p := partitionIn(tx, Partition{string(topology), string(name)})
			if _, err := p.fence(); err != nil || p.entries == nil {
				return fmt.Errorf("%w, or is not a holdfast store: partition %q", ErrDamaged, name)
			}
			for key, stored := range p.entriesFrom(nil) {
				if _, err := p.value(key, stored); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
