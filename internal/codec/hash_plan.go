package codec

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// A hasher takes a pointer to a value, and gives zero for an empty one. Above lists the
// references that are being followed, so that a cycle ends.
type hasher func(p unsafe.Pointer, above []reference) uint64

type reference struct {
	address uintptr
	reflect.Type
}

var hashers sync.Map // from a reflect.Type to a hasher

func hasherOf(t reflect.Type) hasher {
	known, ok := hashers.Load(t)
	if !ok {
		planner := hashPlanner{begun: map[reachable]*hasher{}}
		known = planner.compile(t, true)
		hashers.Store(t, known)
	}
	return known.(hasher)
}

type hashPlanner struct {
	// begun has the hashers that are not finished, for the types that hold themselves.
	begun map[reachable]*hasher
	// loops counts the parts so far that may lead back to a value above them.
	loops int
}

type reachable struct {
	reflect.Type
	exported bool
}

func (h *hashPlanner) compile(t reflect.Type, exported bool) (hash hasher) {
	if h.begun[reachable{t, true}] != nil || h.begun[reachable{t, false}] != nil || t.Kind() == reflect.Interface {
		h.loops++
	}
	if begun := h.begun[reachable{t, exported}]; begun != nil {
		return func(p unsafe.Pointer, above []reference) uint64 { return (*begun)(p, above) }
	}
	h.begun[reachable{t, exported}] = &hash
	defer delete(h.begun, reachable{t, exported})
	if leaf := leafHasher(t, exported); leaf != nil {
		return leaf
	}
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		return h.fields(t, exported)
	case kind == reflect.Array:
		element, count, stride := h.compile(t.Elem(), exported), t.Len(), t.Elem().Size()
		return func(p unsafe.Pointer, above []reference) uint64 { return element.elements(p, count, stride, above) }
	case kind == reflect.Slice:
		return h.following(t, exported)
	case !exported:
		// An unexported reference tends to lead to shared things, which others are writing.
	case t == reflect.PointerTo(timeType):
		return hashTimePointer
	case kind == reflect.Pointer, kind == reflect.Map:
		return h.following(t, true)
	case kind == reflect.Interface:
		return func(p unsafe.Pointer, above []reference) uint64 { return hashDynamic(valueAt(t, p).Elem(), above) }
	}
	return func(unsafe.Pointer, []reference) uint64 { return 0 }
}

func hashDynamic(v reflect.Value, above []reference) uint64 {
	// A nil slice or map comes back from the store as nothing at all.
	if !v.IsValid() || isCollection(v.Type()) && v.IsNil() {
		return 0
	}
	return Mix(xxh3.HashString(v.Type().String()) + hasherOf(v.Type())(addressOf(addressable(v)), above))
}

// at is what a part adds to the hash of the whole, given a hash of its place.
func at(place, part uint64) uint64 {
	if part == 0 {
		return 0
	}
	return Mix(place + part*0x9E3779B97F4A7C15) // or a place and a part that are both mixed numbers could change sides
}

// hashedField is a field of a struct, or of one that it embeds.
type hashedField struct {
	offset uintptr
	place  uint64
	hash   hasher
	// isWord marks an integer of eight bytes, which most fields are. It is hashed without a call.
	isWord bool

	index []int
	name  string // empty unless it is exported
}

func (h *hashPlanner) flatten(t reflect.Type, exported bool, above []int, base uintptr) (fields []hashedField) {
	for field := range t.Fields() {
		name, inline := storedName(field)
		index, visible := slices.Concat(above, field.Index), exported && shows(field)
		if inline && leafHasher(field.Type, visible) == nil {
			fields = append(fields, h.flatten(field.Type, visible, index, base+field.Offset)...)
			continue
		}
		if !field.IsExported() {
			name = ""
		}
		zero := reflect.Zero(field.Type)
		fields = append(fields, hashedField{
			offset: base + field.Offset,
			hash:   h.compile(field.Type, visible),
			isWord: field.Type.Size() == 8 && (zero.CanInt() || zero.CanUint()),
			index:  index,
			name:   name,
		})
	}
	return fields
}

// fields goes by the names that are stored, so that all which the store takes for one key has one
// hash. A field with no such name of its own goes by its index.
func (h *hashPlanner) fields(t reflect.Type, exported bool) hasher {
	fields := h.flatten(t, exported, nil, 0)
	named := map[string]int{}
	for _, field := range fields {
		named[field.name]++
	}
	for i, field := range fields {
		fields[i].place = xxh3.HashString(field.name)
		if field.name == "" || named[field.name] > 1 {
			fields[i].place = xxh3.HashString(fmt.Sprint(field.index))
		}
	}
	return func(p unsafe.Pointer, above []reference) (sum uint64) {
		for i := range fields {
			f := &fields[i]
			if f.isWord {
				sum += at(f.place, Mix(*(*uint64)(unsafe.Add(p, f.offset))))
			} else {
				sum += at(f.place, f.hash(unsafe.Add(p, f.offset), above))
			}
		}
		return sum
	}
}

func (hash hasher) elements(first unsafe.Pointer, count int, stride uintptr, above []reference) (sum uint64) {
	for i := range count {
		sum += at(Mix(^uint64(i)), hash(elementAt(first, i, stride), above))
	}
	return sum
}

// following adds the length of a slice or a map, or the presence of a pointer, to the hash of its content.
func (h *hashPlanner) following(t reflect.Type, exported bool) hasher {
	loops := h.loops
	content := h.content(t, exported)
	mayLoop, kind := h.loops > loops, t.Kind()
	return func(p unsafe.Pointer, above []reference) uint64 {
		length := 1
		switch kind {
		case reflect.Slice:
			length = (*sliceHeader)(p).len
		case reflect.Map:
			length = valueAt(t, p).Len()
		}
		this := reference{uintptr(*(*unsafe.Pointer)(p)), t}
		switch {
		case length == 0 || isNil(p):
			return 0
		case slices.Contains(above, this):
			return 1
		case mayLoop:
			above = append(above, this)
		}
		return Mix(uint64(length) + content(p, above))
	}
}

// content returns the hasher of what a slice, a map or a pointer refers to.
func (h *hashPlanner) content(t reflect.Type, exported bool) hasher {
	element := h.compile(t.Elem(), exported)
	switch t.Kind() {
	case reflect.Pointer:
		return func(p unsafe.Pointer, above []reference) uint64 { return element(*(*unsafe.Pointer)(p), above) }
	case reflect.Slice:
		stride := t.Elem().Size()
		return func(p unsafe.Pointer, above []reference) uint64 {
			s := (*sliceHeader)(p)
			return element.elements(s.data, s.len, stride, above)
		}
	}
	key := h.compile(t.Key(), exported)
	return func(p unsafe.Pointer, above []reference) (sum uint64) {
		for k, e := range entriesAt(t, p) {
			sum += Mix(Mix(^key(k, above)) + element(e, above))
		}
		return sum
	}
}
