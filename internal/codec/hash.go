package codec

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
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
		return func(v T) uint64 { return Mix(uint64(key(v))) }
	case func(T) int64:
		return func(v T) uint64 { return Mix(uint64(key(v))) }
	case func(T) uint64:
		return func(v T) uint64 { return Mix(key(v)) }
	}
	return func(v T) uint64 {
		k := key(v)
		return xxh3.Hash(AppendCanonical(make([]byte, 0, 64), &k))
	}
}

// AppendCanonical appends bytes that are equal for values of equal content. It
// serves every type, also those that a codec refuses.
func AppendCanonical[T any](dst []byte, v *T) []byte {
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
	if own := ownEncoding(v); own != nil {
		return append(dst, own...)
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

// ownEncoding returns that of a struct whose fields do not show its content, such as a decimal number.
func ownEncoding(v reflect.Value) (own []byte) {
	if !v.CanInterface() || !encodesItself(v.Type()) {
		return nil
	}
	copied := reflect.New(v.Type())
	copied.Elem().Set(v)
	switch marshaler := copied.Interface().(type) { // after an error, the fields must do
	case encoding.BinaryMarshaler:
		own, _ = marshaler.MarshalBinary()
	case encoding.TextMarshaler:
		own, _ = marshaler.MarshalText()
	}
	return own
}

var selfEncoding sync.Map // from a reflect.Type to a bool

func encodesItself(t reflect.Type) bool {
	known, ok := selfEncoding.Load(t)
	if !ok {
		has := reflect.PointerTo(t).Implements
		known = (has(marshalers[1][0]) || has(marshalers[2][0])) && checkEmbedding(t) == nil && unhashedField(t, true, []reflect.Type{t}) != nil
		selfEncoding.Store(t, known)
	}
	return known.(bool)
}

// Unhashed names a part of T that a [Hasher] cannot see, if there is one.
func Unhashed[T any]() error { return unhashed(reflect.TypeFor[T](), true, nil) }

var errHidden = errors.New("is an unexported pointer, map or interface")

func unhashed(t reflect.Type, exported bool, above []reflect.Type) error {
	switch kind := t.Kind(); {
	case !exported && (kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Interface):
		return errHidden
	case t == timeType || slices.Contains(above, t):
	case kind == reflect.Pointer, kind == reflect.Map, kind == reflect.Slice, kind == reflect.Array:
		return unhashed(t.Elem(), exported, append(above, t))
	case kind == reflect.Struct && (!exported || !encodesItself(t)):
		return unhashedField(t, exported, append(above, t))
	}
	return nil
}

func unhashedField(t reflect.Type, exported bool, above []reflect.Type) error {
	for field := range t.Fields() {
		if err := unhashed(field.Type, exported && (field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct), above); err == errHidden { //nolint:errorlint // only the innermost field is named
			return fmt.Errorf("field %s of %v %w", field.Name, t, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Mix is the finaliser of SplitMix64: a bijection in which each bit of the
// input moves every bit of the output.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
