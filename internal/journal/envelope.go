package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/replay"
)

// Version is the format that this release writes. Every stored value starts
// with its version, and ends with the CRC-32C of all that comes before. Values of version 1 are read as they are.
const Version = 2

const checksumBytes = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Begin starts a value with room for a body of some size, which the caller appends.
func Begin(size int) []byte { return append(make([]byte, 0, 1+size+checksumBytes), Version) }

// End ends a value with its checksum.
func End(value []byte) []byte { return endFrom(value, 0) }

func endFrom(dst []byte, start int) []byte {
	return binary.LittleEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli))
}

// AsVersion1 marks a value as one that the first release can read. It changes the value in place.
func AsVersion1(value []byte) []byte {
	value[0] = 1
	return End(value[:len(value)-checksumBytes])
}

// Verify checks a stored value and returns its body.
func Verify(value []byte) ([]byte, error) {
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
type Format[T any] struct{ codec codec.Codec }

// NewFormat panics if T cannot be stored.
func NewFormat[T any]() Format[T] {
	codec, err := codec.New[T]()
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
	return End(value)
}

// Decode reads what Encode returned.
func (f Format[T]) Decode(value []byte) (v T, err error) {
	body, err := Verify(value)
	if err != nil {
		return v, err
	}
	err = f.codec.Decode(body, &v)
	return v, damaged(err)
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", replay.ErrDamaged, err)
}
