package tuple

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

// Hasher returns a hash of the content of key(v). It is the same in every
// process and release, and does not depend on the order of a map.
func Hasher[T, K any](key func(T) K) func(T) uint64 {
	switch key := any(key).(type) {
	case func(T) string:
		return func(v T) uint64 { return xxh3.HashString(key(v)) }
	case func(T) int:
		return func(v T) uint64 { return mix(uint64(key(v))) }
	case func(T) int64:
		return func(v T) uint64 { return mix(uint64(key(v))) }
	case func(T) uint64:
		return func(v T) uint64 { return mix(key(v)) }
	}
	return func(v T) uint64 {
		k := key(v)
		return xxh3.Hash(appendCanonical(make([]byte, 0, 64), &k))
	}
}

// appendCanonical appends bytes that are equal for values of equal content. It
// serves every type, also those that a codec refuses.
func appendCanonical[T any](dst []byte, v *T) []byte {
	return new(canonical).append(dst, reflect.ValueOf(v).Elem())
}

type canonical struct {
	// above lists the references being followed, so that a cycle ends.
	above []uintptr
}

func (c *canonical) append(dst []byte, v reflect.Value) []byte {
	number := binary.LittleEndian.AppendUint64
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return append(number(dst, uint64(v.Len())), v.String()...)
	case v.CanInt():
		return number(dst, uint64(v.Int()))
	case v.CanUint():
		return number(dst, v.Uint())
	case v.CanFloat():
		return number(dst, floatBits(v.Float()))
	case v.CanComplex():
		return number(number(dst, floatBits(real(v.Complex()))), floatBits(imag(v.Complex())))
	case kind == reflect.Bool && v.Bool():
		return append(dst, 1)
	case kind == reflect.Struct:
		return c.appendStruct(dst, v)
	case kind == reflect.Array:
		return c.appendElements(dst, v)
	case kind != reflect.Slice && !v.CanInterface():
		// An unexported reference tends to lead to shared things, which others are writing.
	case kind == reflect.Interface && !v.IsNil():
		return c.append(append(dst, v.Elem().Type().String()...), v.Elem())
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
		return c.appendReference(dst, v)
	}
	return append(dst, 0)
}

// floatBits gives the two zeros, which are equal keys, the same bits.
func floatBits(f float64) uint64 {
	if f == 0 {
		return 0
	}
	return math.Float64bits(f)
}

func (c *canonical) appendStruct(dst []byte, v reflect.Value) []byte {
	if v.Type() == timeType && v.CanInterface() {
		// The monotonic reading does not survive a restart, so only the instant counts.
		t, _ := reflect.TypeAssert[time.Time](v)
		return binary.AppendVarint(binary.AppendVarint(dst, t.Unix()), int64(t.Nanosecond()))
	}
	for i := range v.NumField() {
		dst = c.append(dst, v.Field(i))
	}
	return dst
}

func (c *canonical) appendElements(dst []byte, v reflect.Value) []byte {
	for i := range v.Len() {
		dst = c.append(dst, v.Index(i))
	}
	return dst
}

func (c *canonical) appendReference(dst []byte, v reflect.Value) []byte {
	if v.Kind() != reflect.Pointer {
		dst = binary.AppendUvarint(dst, uint64(v.Len()))
		if v.Len() == 0 {
			return dst
		}
	}
	if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 {
		return append(dst, v.Bytes()...)
	}
	// A first field shares its address with its struct, so one sighting is no cycle yet.
	if first := slices.Index(c.above, v.Pointer()); v.IsNil() || first >= 0 && slices.Contains(c.above[first+1:], v.Pointer()) {
		return append(dst, 0)
	}
	c.above = append(c.above, v.Pointer())
	defer func() { c.above = c.above[:len(c.above)-1] }()
	switch v.Kind() {
	case reflect.Pointer:
		return c.append(append(dst, 1), v.Elem())
	case reflect.Slice:
		return c.appendElements(dst, v)
	}
	entries := make([][]byte, 0, v.Len())
	for key, value := range v.Seq2() {
		entries = append(entries, c.append(c.append(nil, key), value))
	}
	slices.SortFunc(entries, bytes.Compare)
	return append(dst, bytes.Join(entries, nil)...)
}
