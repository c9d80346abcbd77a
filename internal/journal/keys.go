package journal

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/replay"
)

// HeadKey is the key of a partition's [Head].
const HeadKey = "head"

// AbsentKey is never stored. A write that deletes it gets through a store that is full, as any with a delete does.
const AbsentKey = "absent"

// Kind is the prefix of the keys of one kind of entry.
type Kind string

// The kinds of entry that hold messages.
const (
	SegmentKind Kind = "s/"
	RecordKind  Kind = "r/"
	DeadKind    Kind = "d/"
)

// Key returns the key of the entry with a sequence number. Keys sort as their numbers do.
func (k Kind) Key(seq uint64) string {
	var number [8]byte
	binary.BigEndian.PutUint64(number[:], seq)
	return string(hex.AppendEncode(append(make([]byte, 0, 32), k...), number[:]))
}

// Has reports whether a key is of this kind.
func (k Kind) Has(key string) bool { return strings.HasPrefix(key, string(k)) }

// Seq returns the number in a key, if the key is of this kind.
func (k Kind) Seq(key string) (seq uint64, ok bool) {
	if !k.Has(key) {
		return 0, false
	}
	seq, err := k.seq(key)
	return seq, err == nil
}

func (k Kind) seq(key string) (uint64, error) {
	seq, err := strconv.ParseUint(key[len(k):], 16, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: the key has no sequence number", replay.ErrDamaged)
	}
	return seq, nil
}
