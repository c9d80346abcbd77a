package codec

import (
	"cmp"
	"encoding"
	"math"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
)

// Hasher returns a hash of the content of key(v). It serves every type, also those
// that a codec refuses. It is the same in every process and release, and depends neither on
// the order of a map or of exported fields, nor on fields that are zero. So
// a value keeps its hash when its type gains a field.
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
	// Reflection needs the key on the heap, and a pool spares the allocation.
	hash, scratch := hasherOf(reflect.TypeFor[K]()), sync.Pool{New: func() any { return new(K) }}
	return func(v T) uint64 {
		k := scratch.Get().(*K)
		*k = key(v)
		sum := hash(reflect.ValueOf(k).Elem(), nil)
		*k = *new(K)
		scratch.Put(k)
		return sum
	}
}

// Hash is a [Hasher] for one value, which is on the heap already.
func Hash[T any](v *T) uint64 { return hasherOf(reflect.TypeFor[T]())(reflect.ValueOf(v).Elem(), nil) }

// A hasher takes an addressable value, and gives zero for an empty one. Above lists the
// references that are being followed, so that a cycle ends.
type hasher func(v reflect.Value, above []uintptr) uint64

var hashers sync.Map // from a reflect.Type to a hasher

func hasherOf(t reflect.Type) hasher {
	known, ok := hashers.Load(t)
	if !ok {
		known = hashPlan{}.compile(t, true)
		hashers.Store(t, known)
	}
	return known.(hasher)
}

// hashPlan has the hashers that have been begun, for the types that hold themselves.
type hashPlan map[reachable]*hasher

type reachable struct {
	reflect.Type
	exported bool
}

func (plan hashPlan) compile(t reflect.Type, exported bool) (hash hasher) {
	if begun := plan[reachable{t, exported}]; begun != nil {
		return func(v reflect.Value, above []uintptr) uint64 { return (*begun)(v, above) }
	}
	plan[reachable{t, exported}] = &hash
	defer delete(plan, reachable{t, exported})
	if leaf := leafHasher(t, exported); leaf != nil {
		return leaf
	}
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		return plan.fields(t, exported)
	case kind == reflect.Array:
		return elements(plan.compile(t.Elem(), exported))
	case kind == reflect.Slice:
		return following(elements(plan.compile(t.Elem(), exported)))
	case !exported:
		// An unexported reference tends to lead to shared things, which others are writing.
	case kind == reflect.Pointer:
		target := plan.compile(t.Elem(), true)
		return following(func(v reflect.Value, above []uintptr) uint64 { return target(v.Elem(), above) })
	case kind == reflect.Map:
		return following(entries(plan.compile(t.Key(), true), plan.compile(t.Elem(), true)))
	case kind == reflect.Interface:
		return hashDynamic
	}
	return func(reflect.Value, []uintptr) uint64 { return 0 }
}

// leafHasher returns nil for a type whose parts must be looked at.
func leafHasher(t reflect.Type, exported bool) hasher {
	switch kind, zero := t.Kind(), reflect.Zero(t); {
	case kind == reflect.String:
		return func(v reflect.Value, _ []uintptr) uint64 { return xxh3.HashString(v.String()) ^ hashOfNothing }
	case zero.CanInt():
		return func(v reflect.Value, _ []uintptr) uint64 { return Mix(uint64(v.Int())) }
	case zero.CanUint():
		return func(v reflect.Value, _ []uintptr) uint64 { return Mix(v.Uint()) }
	case zero.CanFloat():
		return func(v reflect.Value, _ []uintptr) uint64 { return hashFloat(v.Float()) }
	case zero.CanComplex():
		return func(v reflect.Value, _ []uintptr) uint64 {
			return Mix(hashFloat(real(v.Complex()))) + hashFloat(imag(v.Complex()))
		}
	case kind == reflect.Bool:
		return hashBool
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return func(v reflect.Value, _ []uintptr) uint64 { return xxh3.Hash(v.Bytes()) ^ hashOfNothing }
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		ofZero := xxh3.Hash(make([]byte, t.Len()))
		return func(v reflect.Value, _ []uintptr) uint64 { return xxh3.Hash(v.Bytes()) ^ ofZero }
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

func hashBool(v reflect.Value, _ []uintptr) uint64 {
	if v.Bool() {
		return Mix(1)
	}
	return 0
}

// hashTime goes by the instant alone, since the monotonic reading does not survive a restart.
func hashTime(v reflect.Value, _ []uintptr) uint64 {
	t, _ := reflect.TypeAssert[time.Time](v)
	return Mix(Mix(uint64(t.Unix()-time.Time{}.Unix())) + uint64(t.Nanosecond()))
}

// hashOwnEncoding takes a value that cannot be encoded for an empty one.
func hashOwnEncoding(v reflect.Value, _ []uintptr) uint64 {
	var own []byte
	switch marshaler := addressable(v).Addr().Interface().(type) {
	case encoding.BinaryMarshaler:
		own, _ = marshaler.MarshalBinary()
	case encoding.TextMarshaler:
		own, _ = marshaler.MarshalText()
	}
	return xxh3.Hash(own) ^ hashOfNothing
}

func hashDynamic(v reflect.Value, above []uintptr) uint64 {
	if v = v.Elem(); !v.IsValid() {
		return 0
	}
	return Mix(xxh3.HashString(v.Type().String()) + hasherOf(v.Type())(addressable(v), above))
}

// addressable returns a copy.
func addressable(v reflect.Value) reflect.Value {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	return own
}

// at is what a part adds to the hash of the whole, given a hash of its place.
func at(place, part uint64) uint64 {
	if part == 0 {
		return 0
	}
	return Mix(place + part)
}

// fields goes by the names that are stored, so that all which the store takes for one key has one hash.
func (plan hashPlan) fields(t reflect.Type, exported bool) hasher {
	hashers, places := make([]hasher, t.NumField()), make([]uint64, t.NumField())
	for i := range hashers {
		field := t.Field(i)
		name, inline := storedName(field)
		if hashers[i] = plan.compile(field.Type, exported && (field.IsExported() || inline)); !field.IsExported() {
			name = strconv.Itoa(i)
		}
		if !inline {
			places[i] = cmp.Or(xxh3.HashString(name), 1)
		}
	}
	return func(v reflect.Value, above []uintptr) (sum uint64) {
		for i, hash := range hashers {
			if part := hash(v.Field(i), above); places[i] == 0 {
				sum += part
			} else {
				sum += at(places[i], part)
			}
		}
		return sum
	}
}

func elements(element hasher) hasher {
	return func(v reflect.Value, above []uintptr) (sum uint64) {
		for i := range v.Len() {
			sum += at(Mix(^uint64(i)), element(v.Index(i), above))
		}
		return sum
	}
}

func entries(key, value hasher) hasher {
	return func(v reflect.Value, above []uintptr) (sum uint64) {
		k, e := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		for entry := v.MapRange(); entry.Next(); {
			k.SetIterKey(entry)
			e.SetIterValue(entry)
			sum += Mix(Mix(^key(k, above)) + value(e, above))
		}
		return sum
	}
}

// following adds the length of a slice or a map, or the presence of a pointer, to the hash of its content.
func following(content hasher) hasher {
	return func(v reflect.Value, above []uintptr) uint64 {
		length := 1
		if v.Kind() != reflect.Pointer {
			length = v.Len()
		}
		// A first field shares its address with its struct, so one sighting is no cycle yet.
		if first := slices.Index(above, v.Pointer()); length == 0 || v.IsNil() || first >= 0 && slices.Contains(above[first+1:], v.Pointer()) {
			return 0
		}
		return Mix(uint64(length) + content(v, append(above, v.Pointer())))
	}
}

// Mix is the finaliser of SplitMix64: a bijection in which each bit of the
// input moves every bit of the output.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
