package codec

import (
	"encoding"
	"math"
	"reflect"
	"time"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// leafHasher returns nil for a type whose parts must be looked at.
func leafHasher(t reflect.Type, exported bool) hasher {
	size := t.Size()
	switch kind, zero := t.Kind(), reflect.Zero(t); {
	case kind == reflect.String:
		return func(p unsafe.Pointer, _ []reference) uint64 { return xxh3.HashString(*(*string)(p)) ^ hashOfNothing }
	case zero.CanInt():
		return func(p unsafe.Pointer, _ []reference) uint64 { return Mix(uint64(loadInt(p, size))) }
	case zero.CanUint(), kind == reflect.Bool:
		return func(p unsafe.Pointer, _ []reference) uint64 { return Mix(loadUint(p, size)) }
	case zero.CanFloat():
		return func(p unsafe.Pointer, _ []reference) uint64 { return hashFloat(p, size) }
	case zero.CanComplex():
		return func(p unsafe.Pointer, _ []reference) uint64 {
			return Mix(hashFloat(p, size/2)) + hashFloat(unsafe.Add(p, size/2), size/2)
		}
	case IsBytes(t):
		return func(p unsafe.Pointer, _ []reference) uint64 { return xxh3.Hash(*(*[]byte)(p)) ^ hashOfNothing }
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		ofZero := xxh3.Hash(make([]byte, size))
		return func(p unsafe.Pointer, _ []reference) uint64 {
			return xxh3.Hash(unsafe.Slice((*byte)(p), size)) ^ ofZero
		}
	case t == timeType && exported:
		return hashTime
	case kind == reflect.Struct && exported && encodesItself(t):
		return func(p unsafe.Pointer, _ []reference) uint64 { return hashOwnEncoding(reflect.NewAt(t, p).Interface()) }
	}
	return nil
}

var hashOfNothing = xxh3.Hash(nil)

// hashFloat gives the two zeros, which are equal keys, the same hash.
func hashFloat(p unsafe.Pointer, size uintptr) uint64 {
	f := loadFloat(p, size)
	if f == 0 {
		return 0
	}
	return Mix(math.Float64bits(f))
}

// hashTime goes by the instant alone, since the monotonic reading does not survive a restart.
func hashTime(p unsafe.Pointer, _ []reference) uint64 {
	t := (*time.Time)(p)
	return Mix(Mix(uint64(t.Unix()-time.Time{}.Unix())) + uint64(t.Nanosecond()))
}

// hashTimePointer takes a pointer to the zero time for nil, as the store does.
func hashTimePointer(p unsafe.Pointer, _ []reference) uint64 {
	if isNil(p) {
		return 0
	}
	return hashTime(*(*unsafe.Pointer)(p), nil)
}

// hashOwnEncoding takes a value that cannot be encoded for an empty one.
func hashOwnEncoding(v any) uint64 {
	var own []byte
	switch marshaler := v.(type) {
	case encoding.BinaryMarshaler:
		own, _ = marshaler.MarshalBinary()
	case encoding.TextMarshaler:
		own, _ = marshaler.MarshalText()
	}
	return xxh3.Hash(own) ^ hashOfNothing
}
