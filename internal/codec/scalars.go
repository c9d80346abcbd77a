package codec

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"time"
	"unsafe"
)

// Most fields are integers, booleans, short strings and whole seconds, each of which is little more than the head
// of an item. The two loops in this file take a run of such fields with few calls and few checks of bounds.
// They stop at any other value, and leave that to the writer or the reader.

const (
	wordBytes = 8
	// shortNameBytes is the longest stored name that the loops copy at once.
	shortNameBytes = 2 * wordBytes
	// mostScalarBytes is the room for a name and a short string, or for a name and any head.
	mostScalarBytes = shortNameBytes + numberIn1
)

// scalar is a field that the loops can take.
type scalar struct {
	kind         kind
	offset, size uintptr
	// An integer has a major type below majors, and a number up to most.
	majors byte
	most   uint64
	// The name is empty if the field goes by its place.
	name      [shortNameBytes]byte
	nameBytes int
}

// planScalars gives each field the runs that start with it.
func planScalars(fields []fieldPlan) {
	var named, inOrder []scalar
	for i, f := range slices.Backward(fields) {
		isScalar := f.kind == intKind || f.kind == uintKind || f.kind == boolKind || f.kind == stringKind
		s := scalar{kind: f.kind, offset: f.offset, size: f.size, majors: f.majors, most: f.most}
		inOrder = extend(inOrder, s, isScalar || f.kind == timeKind)
		s.nameBytes = copy(s.name[:], f.name)
		named = extend(named, s, isScalar && !f.omittable && len(f.name) <= shortNameBytes)
		fields[i].named = named
		fields[i].inOrder = inOrder
	}
}

// extend returns a run with one more field at its start, or none if that field cannot be in it.
func extend(run []scalar, first scalar, fits bool) []scalar {
	if !fits {
		return nil
	}
	return append([]scalar{first}, run...)
}

// appendScalars writes fields of a run, and returns how many. It may overwrite the spare capacity of dst beyond them.
func appendScalars(dst []byte, run []scalar, p unsafe.Pointer) (_ []byte, count int) {
	dst = slices.Grow(dst, len(run)*mostScalarBytes)
	out, end := unsafe.Pointer(unsafe.SliceData(dst)), len(dst)
	for i := range run {
		f := &run[i]
		if f.nameBytes > 0 {
			*(*[shortNameBytes]byte)(unsafe.Add(out, end)) = f.name
		}
		at, item := unsafe.Add(p, f.offset), (*[numberIn1]byte)(unsafe.Add(out, end+f.nameBytes))
		var major byte
		var n uint64
		switch {
		case f.kind == intKind:
			major, n = headOf(loadInt(at, f.size))
		case f.kind == stringKind && len(*(*string)(at)) < numberIn1:
			text := *(*string)(at)
			for j := range len(text) { // a call would cost the whole loop its registers
				item[1+j] = text[j]
			}
			major, n = majorText, uint64(len(text))
			end += len(text)
		case f.kind == boolKind:
			major = falseItem + *(*byte)(at)
		case f.kind == uintKind:
			n = loadUint(at, f.size)
		case f.kind == timeKind && (*time.Time)(at).IsZero():
			major = null
		case f.kind == timeKind && isWholeSecond((*time.Time)(at)):
			major, n = headOf((*time.Time)(at).Unix())
		default:
			return dst[:end], i
		}
		end += f.nameBytes + putHead(item, major, n)
	}
	return dst[:end], len(run)
}

// putHead is [appendHead] where there is room for any head. It returns the head's size.
func putHead(item *[numberIn1]byte, major byte, n uint64) int {
	if n < numberIn1 {
		item[0] = major | byte(n)
		return 1
	}
	format := longHeads[bits.Len64(n)]
	item[0] = major | format.low
	binary.BigEndian.PutUint64(item[1:], n<<(format.shift&63))
	return int(format.size)
}

// longHeads describes the head of a number that does not fit in the first byte, by the number's length in bits.
var longHeads = func() (formats [65]struct{ low, size, shift, _ uint8 }) {
	for length := range formats {
		head := appendHead(nil, 0, uint64(1)<<length-1|numberIn1)
		formats[length].low = head[0]
		formats[length].size = uint8(len(head))
		formats[length].shift = uint8(8 * (1 + wordBytes - len(head)))
	}
	return formats
}()

// readScalars reads fields of a run until one is not as [appendScalars] writes it. It returns how many it has read.
func readScalars(src []byte, run []scalar, p unsafe.Pointer) (rest []byte, count int) {
	end := 0
	for i := range run {
		f := &run[i]
		next := end + f.nameBytes
		if uint(next) >= uint(len(src)) || f.nameBytes > 0 && !f.isNamedAt(src, end) {
			return src[end:], i
		}
		first := src[next]
		major, n, number := first&majorMask, uint64(first&^majorMask), unsafe.Pointer(&src[next])
		switch left := len(src) - next; {
		case n < numberIn1:
			next++
		case n == numberIn4 && left > 4:
			n = uint64(binary.BigEndian.Uint32((*[5]byte)(number)[1:]))
			next += 5
		case n == numberIn2 && left > 2:
			n = uint64(binary.BigEndian.Uint16((*[3]byte)(number)[1:]))
			next += 3
		case n == numberIn8 && left > 8:
			n = binary.BigEndian.Uint64((*[9]byte)(number)[1:])
			next += 9
		case n == numberIn1 && left > 1:
			n = uint64((*[2]byte)(number)[1])
			next += 2
		default:
			return src[end:], i
		}
		switch at := unsafe.Add(p, f.offset); {
		case major < f.majors && n <= f.most:
			storeInteger(at, f.size, withSign(major, n))
		case f.kind == stringKind && major == majorText && n <= uint64(len(src)-next):
			*(*string)(at) = string(src[next:][:n])
			next += int(n)
		case f.kind == boolKind && first&^1 == falseItem:
			*(*bool)(at) = first == trueItem
		case f.kind == timeKind && major == majorUint && n <= math.MaxInt64:
			*(*time.Time)(at) = time.Unix(int64(n), 0).UTC()
		case f.kind == timeKind && first == null:
			*(*time.Time)(at) = time.Time{}
		default:
			return src[end:], i
		}
		end = next
	}
	return src[end:], len(run)
}

// isNamedAt reports whether the field's name is at an index. Src is long enough for the name.
func (s *scalar) isNamedAt(src []byte, at int) bool {
	if s.nameBytes > wordBytes || at+wordBytes > len(src) {
		return string(src[at:][:s.nameBytes]) == string(s.name[:s.nameBytes])
	}
	return (binary.LittleEndian.Uint64(src[at:])^binary.LittleEndian.Uint64(s.name[:]))<<(64-8*uint(s.nameBytes)) == 0
}
