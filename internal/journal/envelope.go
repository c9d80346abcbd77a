package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// Version is the format that this release writes. Every stored value starts
// with it, and ends with the CRC-32C of all that comes before.
const Version = 1

const checksumBytes = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func seal(value []byte) []byte {
	return binary.LittleEndian.AppendUint32(value, crc32.Checksum(value, castagnoli))
}

// unseal checks a stored value and returns its body.
func unseal(value []byte) ([]byte, error) {
	end := len(value) - checksumBytes
	switch {
	case end < 1 || crc32.Checksum(value[:end], castagnoli) != binary.LittleEndian.Uint32(value[end:]):
		return nil, fmt.Errorf("%w: wrong checksum", replay.ErrDamaged)
	case value[0] > Version:
		return nil, fmt.Errorf("%w (found version %d, this release reads up to %d)", replay.ErrNewerFormat, value[0], Version)
	}
	return value[1:end], nil
}

// Format stores one of the journal's structs as CBOR.
type Format[T any] struct{ codec tuple.Codec[T] }

// NewFormat panics if T cannot be stored.
func NewFormat[T any]() Format[T] {
	codec, err := tuple.NewCodec[T]()
	if err != nil {
		panic(err)
	}
	return Format[T]{codec}
}

// Encode returns the stored form of v.
func (f Format[T]) Encode(v T) []byte {
	value, err := f.codec.Append([]byte{Version}, &v)
	if err != nil {
		panic(err) // the journal's structs hold nothing that can fail to encode
	}
	return seal(value)
}

// Decode reads what Encode returned.
func (f Format[T]) Decode(value []byte) (v T, err error) {
	body, err := unseal(value)
	if err != nil {
		return v, err
	}
	if err := f.codec.Decode(body, &v); err != nil {
		return v, fmt.Errorf("%w: %w", replay.ErrDamaged, err)
	}
	return v, nil
}
