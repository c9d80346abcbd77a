package stateful

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
)

// KeyFunc is a user's function that gives the key of a value.
type KeyFunc struct {
	// One writes the key of a value where key points.
	One func(value, key any)
	// many writes the keys of n values of a column, from an index on, to the slice that keys points to.
	many func(values any, lo, n int, keys any)
}

// KeyOf hides the types of a user's function.
func KeyOf[I any, K comparable](of func(I) K) KeyFunc {
	return KeyFunc{
		One: func(value, key any) {
			var zero K
			found := of(*value.(*I))
			if found == zero {
				found = zero // the two zeros of a float are one key
			}
			*key.(*K) = found
		},
		many: func(values any, lo, n int, keys any) {
			items, found := values.(*batch.Column[I]).Items[lo:][:n], (*keys.(*[]K))[:n]
			for i := range items {
				found[i] = of(items[i])
			}
		},
	}
}

// Keys converts between one task's keys and the names of its cells. It works on one key at a time.
type Keys struct {
	// Current points to the key at hand.
	Current any
	// word is Current if that is an integer of 64 bits, and text is if it is a string.
	word *uint64
	text *string
	// For those types, many points to a slice of keys, whose memory is that of hashes or of texts.
	many   any
	hashes []uint64
	texts  []string

	codec  codec.Codec
	hash   func(key any) uint64
	buffer []byte

	_ cpu.CacheLinePad
}

// NewKeys returns the keys of a task, given a pointer to its own variable for the key at hand.
func NewKeys(current any) (*Keys, error) {
	t := reflect.TypeOf(current).Elem()
	own, err := codec.For(t)
	if err != nil {
		return nil, fmt.Errorf("its key: %w", err)
	}
	if !own.Plain && own.Schema[codecRoot] != ownEncoding {
		return nil, fmt.Errorf("its key, of type %v, has a pointer, an interface or a field that is not stored, "+
			"and would not be the same key after a restart", t)
	}
	k := &Keys{Current: current, codec: own, hash: codec.HasherFor(t), buffer: core.Scratch()}
	switch current.(type) {
	case *int, *int64, *uint64:
		if t.Size() == unsafe.Sizeof(*k.word) {
			k.word = (*uint64)(reflect.ValueOf(current).UnsafePointer())
		}
	}
	k.text, _ = current.(*string)
	return k, nil
}

// Locate gives a place the current key. It panics out of the tuple's call if the key cannot be stored.
func (k *Keys) Locate(place *core.Place) {
	switch {
	case k.word != nil:
		place.Hash = codec.Mix(*k.word) // which no other integer has
	case k.text != nil:
		place.Key = *k.text
		place.Hash = codec.HashText(place.Key)
	default:
		place.Key = k.encode()
		place.Hash = k.hash(k.Current)
	}
}

// LocateMany is [core.Logic.LocateKeys], for keys that are integers or strings.
func (k *Keys) LocateMany(of KeyFunc, values any, lo, n int) (hashes []uint64, keys []string) {
	if k.word == nil && k.text == nil {
		return nil, nil
	}
	if len(k.hashes) < n {
		k.makeMany(min(2*n, core.KeysAtOnce))
	}
	of.many(values, lo, n, k.many)
	hashes = k.hashes[:n]
	if k.word != nil {
		for i, word := range hashes {
			hashes[i] = codec.Mix(word)
		}
		return hashes, nil
	}
	for i, text := range k.texts[:n] {
		hashes[i] = codec.HashText(text)
	}
	return hashes, k.texts[:n]
}

func (k *Keys) makeMany(n int) {
	many := reflect.New(reflect.SliceOf(reflect.TypeOf(k.Current).Elem()))
	many.Elem().Set(reflect.MakeSlice(many.Elem().Type(), n, n))
	k.many = many.Interface()
	if k.word != nil {
		k.hashes = unsafe.Slice((*uint64)(many.Elem().UnsafePointer()), n)
	} else {
		k.hashes = make([]uint64, n)
		k.texts = *k.many.(*[]string)
	}
}

// Name returns the stored form of the current key, given its place. It is valid until the next call.
func (k *Keys) Name(place *core.Place) string {
	if k.word != nil {
		return k.encode()
	}
	return place.Key
}

func (k *Keys) encode() string {
	encoded, err := k.codec.Append(k.buffer[:0], k.Current)
	if err != nil {
		panic(core.Permanent(fmt.Errorf("the key: %w", err)))
	}
	k.buffer = encoded
	return Borrow(encoded)
}

// Parse makes the key with a name the current one.
func (k *Keys) Parse(name string) error {
	if k.text != nil {
		*k.text = strings.Clone(name)
		return nil
	}
	if k.word == nil {
		reflect.ValueOf(k.Current).Elem().SetZero()
	}
	k.buffer = append(k.buffer[:0], name...)
	if err := k.codec.Decode(k.buffer, k.Current); err != nil {
		return fmt.Errorf("a stored key does not decode as %v: %w", reflect.TypeOf(k.Current).Elem(), err)
	}
	return nil
}

// Set makes a key the current one, as a [KeyFunc] would, and fails if it cannot be stored.
func (k *Keys) Set(key reflect.Value) error {
	current := reflect.ValueOf(k.Current).Elem()
	current.SetZero()
	if !key.Equal(current) {
		current.Set(key)
	}
	_, err := k.codec.Append(k.buffer[:0], k.Current)
	return err
}

// Borrow views bytes as a string, for as long as they do not change.
func Borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Variable returns a pointer to a new zero value that one task writes for each tuple. It is padded,
// so that it shares no cache line with that of another task.
func Variable(t reflect.Type) any {
	const paddingBytes = 128
	n := 1 + paddingBytes/max(int(t.Size()), 1)
	return reflect.MakeSlice(reflect.SliceOf(t), n, n).Index(0).Addr().Interface()
}
