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
	if len(dst)-start >= 0x80 {
		return endLongText(dst, start)
	}
	dst[start-1] = byte(len(dst) - start)
	return dst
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
	if len(r.Rest) == 0 {
		r.Err = errOverrun
		return 0
	}
	one := r.Rest[0]
	r.Rest = r.Rest[1:]
	return one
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

// WordAndText is Word and then Text, and is quicker for a short text.
func (r *Reader) WordAndText() (word uint64, text []byte) {
	const start = 8 + 1
	rest := r.Rest
	if len(rest) < start || rest[start-1] >= 0x80 || int(rest[start-1]) > len(rest)-start {
		word = r.Word()
		return word, r.Text()
	}
	end := start + int(rest[start-1])
	r.Rest = r.Rest[end:]
	return binary.LittleEndian.Uint64(rest), rest[start:end:end]
}

// Sized reads what [AppendSized] added.
func (r *Reader) Sized() []byte {
	if size := r.Bytes(sizeBytes); size != nil {
		return r.Bytes(uint64(binary.LittleEndian.Uint32(size)))
	}
	return nil
}
