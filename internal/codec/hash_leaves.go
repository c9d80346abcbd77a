package codec

import (
	"encoding"
	"math"
	"reflect"
	"time"

	"github.com/zeebo/xxh3"
)

// leafHasher returns nil for a type whose parts must be looked at.
func leafHasher(t reflect.Type, exported bool) hasher {
	switch kind, zero := t.Kind(), reflect.Zero(t); {
	case kind == reflect.String:
		return func(v reflect.Value, _ []reference) uint64 { return xxh3.HashString(v.String()) ^ hashOfNothing }
	case zero.CanInt():
		return func(v reflect.Value, _ []reference) uint64 { return Mix(uint64(v.Int())) }
	case zero.CanUint():
		return func(v reflect.Value, _ []reference) uint64 { return Mix(v.Uint()) }
	case zero.CanFloat():
		return func(v reflect.Value, _ []reference) uint64 { return hashFloat(v.Float()) }
	case zero.CanComplex():
		return func(v reflect.Value, _ []reference) uint64 {
			return Mix(hashFloat(real(v.Complex()))) + hashFloat(imag(v.Complex()))
		}
	case kind == reflect.Bool:
		return hashBool
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return func(v reflect.Value, _ []reference) uint64 { return xxh3.Hash(v.Bytes()) ^ hashOfNothing }
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		ofZero := xxh3.Hash(make([]byte, t.Len()))
		return func(v reflect.Value, _ []reference) uint64 { return xxh3.Hash(v.Bytes()) ^ ofZero }
	case t == timeType && exported:
		return hashTime
	case kind == reflect.Struct && exported && encodesItself(t):
		return hashOwnEncoding
	}
	return nil
}

var hashOfNothing = xxh3.Hash(nil)

// hashFloat gives the two zeros, which are equal keys, the same hash.
func hashFloat(f float64) uint64 {
	if f == 0 {
		return 0
	}
	return Mix(math.Float64bits(f))
}

func hashBool(v reflect.Value, _ []reference) uint64 {
	if v.Bool() {
		return Mix(1)
	}
	return 0
}

// hashTime goes by the instant alone, since the monotonic reading does not survive a restart.
func hashTime(v reflect.Value, _ []reference) uint64 {
	t, _ := reflect.TypeAssert[time.Time](v)
	return Mix(Mix(uint64(t.Unix()-time.Time{}.Unix())) + uint64(t.Nanosecond()))
}

// hashTimePointer takes a pointer to the zero time for nil, as the store does.
func hashTimePointer(v reflect.Value, _ []reference) uint64 {
	if v.IsNil() {
		return 0
	}
	return hashTime(v.Elem(), nil)
}

// hashOwnEncoding takes a value that cannot be encoded for an empty one.
func hashOwnEncoding(v reflect.Value, _ []reference) uint64 {
	var own []byte
	switch marshaler := reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Interface().(type) {
	case encoding.BinaryMarshaler:
		own, _ = marshaler.MarshalBinary()
	case encoding.TextMarshaler:
		own, _ = marshaler.MarshalText()
	}
	return xxh3.Hash(own) ^ hashOfNothing
}
