package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// Most fields are signed integers, and follow each other. The loops in this file take such a run with no call,
// and with no branch on the size of a number, which a processor could not predict.

const (
	maxHeadBytes = 9
	// shortNameBytes is the longest stored name that the loops copy and compare as two words.
	shortNameBytes = 16
)

// integerField is a field that the loops can take: a signed integer that is never left out, with a short name.
type integerField struct {
	offset, size uintptr
	most         uint64
	// name is padded with zeros, and mask has ones in place of its bytes.
	name, mask [2]uint64
	nameBytes  int
}

// planIntegers gives each field the run of integer fields that starts with it.
func planIntegers(fields []fieldPlan) {
	var run []integerField
	for i, f := range slices.Backward(fields) {
		if f.kind != intKind || f.omittable || len(f.name) > shortNameBytes {
			run = nil
			continue
		}
		var name, mask [shortNameBytes]byte
		for at := range copy(name[:], f.name) {
			mask[at] = 0xff
		}
		first := integerField{f.offset, f.size, f.most, words(name[:]), words(mask[:]), len(f.name)}
		run = append([]integerField{first}, run...)
		fields[i].integers = run
	}
}

func words(b []byte) [2]uint64 {
	return [2]uint64{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])}
}

// headFormat says how a head holds its number: by the low bits of its first byte, and then in some bytes.
type headFormat struct{ low, bytes uint8 }

// headFormats has the format for each length of a number in bits, unless the number fits in the first byte.
var headFormats = func() (formats [65]headFormat) {
	for length := range formats {
		head := appendHead(nil, 0, uint64(1)<<length-1|numberIn1)
		formats[length] = headFormat{head[0], uint8(len(head) - 1)}
	}
	return formats
}()

// appendIntegers writes a run of fields. It may overwrite the spare capacity of dst beyond them.
func appendIntegers(dst []byte, run []integerField, p unsafe.Pointer, named bool) []byte {
	dst = slices.Grow(dst, len(run)*(shortNameBytes+maxHeadBytes))
	out, end := unsafe.Pointer(unsafe.SliceData(dst)), len(dst)
	for i := range run {
		f := &run[i]
		if named {
			name := (*[shortNameBytes]byte)(unsafe.Add(out, end))
			binary.LittleEndian.PutUint64(name[:], f.name[0])
			binary.LittleEndian.PutUint64(name[8:], f.name[1])
			end += f.nameBytes
		}
		x := loadInt(unsafe.Add(p, f.offset), f.size)
		sign := x >> 63
		n := uint64(x ^ sign)
		format := headFormats[bits.Len64(n)]
		low, size := uint64(format.low), uint64(format.bytes)
		if n < numberIn1 {
			low, size = n, 0
		}
		head := (*[maxHeadBytes]byte)(unsafe.Add(out, end))
		head[0] = byte(sign)&majorNegative | byte(low)
		binary.BigEndian.PutUint64(head[1:], n<<((64-8*size)&63))
		end += 1 + int(size)
	}
	return dst[:end]
}

// readIntegers reads fields of a run until one is not as [appendIntegers] writes it. It returns how many it has read.
// It loads whole words, so it also stops near the end of src.
func readIntegers(src []byte, run []integerField, p unsafe.Pointer, named bool) (rest []byte, count int) {
	in, end := unsafe.Pointer(unsafe.SliceData(src)), 0
	for ; count < len(run); count++ {
		f, at := &run[count], end
		if named {
			if at+shortNameBytes > len(src) {
				break
			}
			name := words((*[shortNameBytes]byte)(unsafe.Add(in, at))[:])
			if name[0]&f.mask[0] != f.name[0] || name[1]&f.mask[1] != f.name[1] {
				break
			}
			at += f.nameBytes
		}
		if at+maxHeadBytes > len(src) {
			break
		}
		head := (*[maxHeadBytes]byte)(unsafe.Add(in, at))
		low := uint64(head[0] &^ majorMask)
		size := uint64(1) << (low & 3)
		n := binary.BigEndian.Uint64(head[1:]) >> ((64 - 8*size) & 63)
		if low < numberIn1 {
			n, size = low, 0
		}
		if head[0]&majorMask > majorNegative || low > numberIn8 || n > f.most {
			break
		}
		storeInteger(unsafe.Add(p, f.offset), f.size, withSign(head[0]&majorMask, n))
		end = at + 1 + int(size)
	}
	return src[end:], count
}
