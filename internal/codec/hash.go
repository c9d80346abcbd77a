package codec

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// Hasher returns a hash of the content of key(v). It serves every type, also those
// that a codec refuses. It is the same in every process and release, and depends neither on
// the order of a map or of exported fields, nor on fields that are zero. So
// a value keeps its hash when its type gains a field.
func Hasher[T, K any](key func(T) K) func(T) uint64 {
	switch key := any(key).(type) {
	case func(T) string:
		return func(v T) uint64 { return HashText(key(v)) }
	case func(T) int:
		return func(v T) uint64 { return Mix(uint64(key(v))) }
	case func(T) int64:
		return func(v T) uint64 { return Mix(uint64(key(v))) }
	case func(T) uint64:
		return func(v T) uint64 { return Mix(key(v)) }
	}
	t := reflect.TypeFor[K]()
	if hash := hasherOf(t); staysOnStack(t) {
		return func(v T) uint64 {
			k := key(v)
			return hash(hide(unsafe.Pointer(&k)), nil)
		}
	}
	// Reflection and the key's own methods need it on the heap, and a pool spares the allocation.
	hash, scratch := pooledHasher(t)
	return func(v T) uint64 {
		k := scratch.Get()
		*k.(*K) = key(v)
		return hash(k)
	}
}

// staysOnStack holds for a type whose hasher only reads through its pointer, and hands it to no other code.
func staysOnStack(t reflect.Type) bool {
	switch {
	case t == timeType:
		return true
	case t.Kind() == reflect.Array:
		return staysOnStack(t.Elem())
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if !staysOnStack(field.Type) {
				return false
			}
		}
		return !encodesItself(t)
	}
	return isFlat(t)
}

// hide returns its argument in a way that escape analysis cannot follow.
//
//go:nocheckptr
//go:nosplit
//go:noinline
func hide(p unsafe.Pointer) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// HashText is the hash of a key that is a string.
func HashText(text string) uint64 { return xxh3.HashString(text) }

// pooledHasher returns a pool of pointers to values of a type, and a hash that puts its argument back.
func pooledHasher(t reflect.Type) (func(v any) uint64, *sync.Pool) {
	hash := hasherOf(t)
	pool := &sync.Pool{New: func() any { return reflect.New(t).Interface() }}
	return func(v any) uint64 {
		sum := hash(Address(v), nil)
		reflect.ValueOf(v).Elem().SetZero()
		pool.Put(v)
		return sum
	}, pool
}

// HasherFor returns the [Hasher] whose key is the whole value. It takes a pointer to a value of type t.
func HasherFor(t reflect.Type) func(v any) uint64 {
	switch t {
	case reflect.TypeFor[string]():
		return func(v any) uint64 { return HashText(*v.(*string)) }
	case reflect.TypeFor[int]():
		return func(v any) uint64 { return Mix(uint64(*v.(*int))) }
	case reflect.TypeFor[int64]():
		return func(v any) uint64 { return Mix(uint64(*v.(*int64))) }
	case reflect.TypeFor[uint64]():
		return func(v any) uint64 { return Mix(*v.(*uint64)) }
	}
	hash := hasherOf(t)
	return func(v any) uint64 { return hash(Address(v), nil) }
}

// Hash returns a hash of the content of the value that v points to. It is a part of idempotency keys.
func Hash(v any) uint64 { return hasherOf(reflect.TypeOf(v).Elem())(Address(v), nil) }

// Mix is the finaliser of SplitMix64: a bijection in which each bit of the
// input moves every bit of the output.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
