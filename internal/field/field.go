// Package field reads and writes the parts that stored values and frames are made of.
package field

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
)

const sizeBytes = 4

var errOverrun = errors.New("a field runs past the end of its value")

// AppendText adds a field for [Reader.Text].
func AppendText[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// BeginText begins a field for [Reader.Text], whose contents the caller appends in place.
func BeginText(dst []byte) []byte { return append(dst, 0) }

// EndText ends a field whose contents begin at start. It moves them if their length needs more than a byte.
func EndText(dst []byte, start int) []byte {
	if length := len(dst) - start; length < 0x80 {
		dst[start-1] = byte(length)
		return dst
	}
	return endLongText(dst, start)
}

func endLongText(dst []byte, start int) []byte {
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(dst, start-1, start, binary.AppendUvarint(length[:0], uint64(len(dst)-start))...)
}

// AppendSized adds a field for [Reader.Sized], whose contents add appends. Its
// length has four bytes, so that they can be encoded in place.
func AppendSized(dst []byte, add func(dst []byte) ([]byte, error)) ([]byte, error) {
	start := len(dst) + sizeBytes
	dst, err := add(append(dst, 0, 0, 0, 0))
	if err == nil {
		binary.LittleEndian.PutUint32(dst[start-sizeBytes:], uint32(len(dst)-start))
	}
	return dst, err
}

// Reader reads fields. After an error it has nothing left, and reads zeros.
type Reader struct {
	Rest []byte
	Err  error
}

// Bytes returns the next n.
func (r *Reader) Bytes(n uint64) (field []byte) {
	if n > uint64(len(r.Rest)) {
		r.Rest, r.Err = nil, errOverrun
		return nil
	}
	field, r.Rest = r.Rest[:n:n], r.Rest[n:]
	return field
}

// Number reads a uvarint.
func (r *Reader) Number() uint64 {
	x, n := binary.Uvarint(r.Rest)
	if n <= 0 {
		r.Rest, r.Err = nil, errOverrun
		return 0
	}
	r.Rest = r.Rest[n:]
	return x
}

// Signed reads a varint.
func (r *Reader) Signed() int64 {
	n := r.Number()
	return int64(n>>1) ^ -int64(n&1)
}

// Byte reads one.
func (r *Reader) Byte() byte {
	if one := r.Bytes(1); one != nil {
		return one[0]
	}
	return 0
}

// Word reads a number of eight bytes.
func (r *Reader) Word() uint64 {
	if word := r.Bytes(8); word != nil {
		return binary.LittleEndian.Uint64(word)
	}
	return 0
}

// Time reads a number as a time.
func (r *Reader) Time() core.Time { return core.Time(r.Number() & uint64(core.Never)) }

// Text reads bytes that follow their length as a number.
func (r *Reader) Text() []byte { return r.Bytes(r.Number()) }

// Sized reads what [AppendSized] added.
func (r *Reader) Sized() []byte {
	if size := r.Bytes(sizeBytes); size != nil {
		return r.Bytes(uint64(binary.LittleEndian.Uint32(size)))
	}
	return nil
}
