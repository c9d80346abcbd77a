package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// These tags say what CBOR would otherwise lose. Their bytes are part of the stored format.
const (
	// tagExact comes before a whole value in the exact form.
	tagExact = "\xd9\x68\x60"
	// tagPointer marks a pointer that is not nil, although what it points to is written as null.
	tagPointer = "\xd9\x68\x61"
	// tagZero comes before null, for a zero value that its own encoding would change.
	tagZero = "\xd9\x68\x62"
	// tagNumber comes before the text of a json.Number in an interface.
	tagNumber = "\xd9\x68\x63"
	// tagNil marks a nil slice or map in an interface, and comes before an empty one of its type.
	tagNil = "\xd9\x68\x64"
)

// The first bytes of CBOR items, from RFC 8949, section 3.
const (
	majorMask     = 0xe0
	majorUint     = 0x00
	majorNegative = 0x20
	majorBytes    = 0x40
	majorText     = 0x60
	majorArray    = 0x80
	majorMap      = 0xa0

	falseItem, trueItem, null, undefined = 0xf4, 0xf5, 0xf6, 0xf7
	float32Head, float64Head             = 0xfa, 0xfb
	plusInfinity, minusInfinity          = "\xf9\x7c\x00", "\xf9\xfc\x00"

	// The low bits are a number, or one of these for the bytes that follow with it.
	numberIn1, numberIn2, numberIn4, numberIn8 = 24, 25, 26, 27
)

func isNull(item []byte) bool { return len(item) > 0 && (item[0] == null || item[0] == undefined) }

func hasTag(item []byte, tag string) bool {
	return len(item) >= len(tag) && string(item[:len(tag)]) == tag
}

func cutTag(src []byte, tag string) (rest []byte, found bool) {
	if hasTag(src, tag) {
		return src[len(tag):], true
	}
	return src, false
}

// appendHead begins an item. Its number is a value, a length or a count.
func appendHead(dst []byte, major byte, n uint64) []byte {
	switch {
	case n < numberIn1:
		return append(dst, major|byte(n))
	case n <= math.MaxUint8:
		return append(dst, major|numberIn1, byte(n))
	case n <= math.MaxUint16:
		return append(dst, major|numberIn2, byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		return append(dst, major|numberIn4, byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, major|numberIn8), n)
}

// headOf returns the head of an integer. A negative one is stored as its complement.
func headOf(x int64) (major byte, n uint64) { return byte(x>>63) & majorNegative, uint64(x ^ x>>63) }

// withSign is the reverse of headOf.
func withSign(major byte, n uint64) uint64 { return n ^ -uint64(major/majorNegative) }

func appendInt(dst []byte, x int64) []byte {
	major, n := headOf(x)
	return appendHead(dst, major, n)
}

func appendString[T string | []byte](dst []byte, major byte, text T) []byte {
	return append(appendHead(dst, major, uint64(len(text))), text...)
}

// head returns the major type and the number of the item that src starts with, and the size of its head.
// The size is zero if the head is cut short, or has no number.
func head(src []byte) (major byte, n uint64, size int) {
	if len(src) == 0 {
		return 0, 0, 0
	}
	major = src[0] & majorMask
	switch low := src[0] &^ majorMask; {
	case low < numberIn1:
		return major, uint64(low), 1
	case low == numberIn4 && len(src) > 4:
		return major, uint64(binary.BigEndian.Uint32(src[1:])), 5
	case low == numberIn2 && len(src) > 2:
		return major, uint64(binary.BigEndian.Uint16(src[1:])), 3
	case low == numberIn1 && len(src) > 1:
		return major, uint64(src[1]), 2
	case low == numberIn8 && len(src) > 8:
		return major, binary.BigEndian.Uint64(src[1:]), 9
	}
	return major, 0, 0
}

// cutCount returns the length or the count of an item of one major type, and what follows its head.
// It reports false for any other item, and for a count that src is too short for.
func cutCount(src []byte, want byte) (count int, rest []byte, ok bool) {
	major, n, size := head(src)
	if size == 0 || major != want || n > uint64(len(src)-size) {
		return 0, src, false
	}
	return int(n), src[size:], true
}

func cutString(src []byte, major byte) (content, rest []byte, ok bool) {
	length, rest, ok := cutCount(src, major)
	return rest[:length], rest[length:], ok
}

func cutInt(src []byte) (x int64, rest []byte, ok bool) {
	major, n, size := head(src)
	if size == 0 || major > majorNegative || n > math.MaxInt64 {
		return 0, src, false
	}
	return int64(withSign(major, n)), src[size:], true
}

// cutItem returns the first item of any kind as it is stored.
func cutItem(src []byte) (item, rest []byte, err error) {
	rest, err = cborDecoder.UnmarshalFirst(src, new(ignored))
	if err != nil {
		return nil, nil, err
	}
	return src[:len(src)-len(rest)], rest, nil
}

type ignored struct{}

var _ cbor.Unmarshaler = (*ignored)(nil)

func (*ignored) UnmarshalCBOR([]byte) error { return nil }

// marshal has the library append an addressable value.
func marshal(dst []byte, v reflect.Value) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	err := cborEncoder.MarshalToBuffer(v.Addr().Interface(), buffer)
	return buffer.Bytes(), err
}

// The modes keep whatever the defaults would round off or refuse: nanoseconds
// and zone offsets, pointers to zero, invalid UTF-8, and long lists.
var (
	cborEncoder = must(cbor.EncOptions{
		Time:          cbor.TimeRFC3339Nano,
		OmitEmpty:     cbor.OmitEmptyGoValue,
		NaNConvert:    cbor.NaNConvertNone,
		TextMarshaler: cbor.TextMarshalerTextString,
	}.UserBufferEncMode())
	cborDecoder = must(cbor.DecOptions{
		MaxNestedLevels:   maxStoredNesting,
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		IntDec:            cbor.IntDecConvertSignedOrFail,
		DefaultMapType:    reflect.TypeFor[map[string]any](),
		UTF8:              cbor.UTF8DecodeInvalid,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		TextUnmarshaler:   cbor.TextUnmarshalerTextString,
	}.DecMode())
)
