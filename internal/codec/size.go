package codec

import (
	"reflect"
	"unsafe"
)

const (
	// sizeDepth is how many references deep an estimate looks. It ends cycles.
	sizeDepth = 4
	// mapEntryBytes is a guess at what one entry of a map points to. Entries
	// are not read, since a map that others write cannot be ranged over.
	mapEntryBytes = 64
)

// SizerFor returns a function that estimates the bytes that a value points to, given a pointer to it. It
// returns nil if values of the type point to nothing. It follows exported pointers only: unexported ones
// tend to lead to shared things, such as a client or a time zone.
func SizerFor(t reflect.Type) func(v any) int {
	switch t {
	case reflect.TypeFor[string]():
		return func(v any) int { return len(*v.(*string)) }
	case reflect.TypeFor[[]byte]():
		return func(v any) int { return len(*v.(*[]byte)) }
	}
	size := sizerOf(t, sizeDepth)
	if size == nil {
		return nil
	}
	return func(v any) int { return size(Address(v)) }
}

// Sizer is [SizerFor] the type T.
func Sizer[T any]() func(v any) int { return SizerFor(reflect.TypeFor[T]()) }

// IsBytes reports whether t is a slice of bytes, under any name.
func IsBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// A sizer takes a pointer to a value. It is nil for a type that points to nothing.
type sizer func(p unsafe.Pointer) int

func sizerOf(t reflect.Type, depth int) sizer {
	switch t.Kind() {
	case reflect.String, reflect.Struct:
		var parts sizedParts
		parts.add(t, 0, depth)
		if parts.strings != nil || parts.others != nil {
			return parts.size
		}
	case reflect.Array:
		if element := sizerOf(t.Elem(), depth); element != nil {
			count, stride := t.Len(), t.Elem().Size()
			return func(p unsafe.Pointer) int { return element.sum(p, count, stride) }
		}
	case reflect.Slice:
		return sliceSizer(t.Elem(), depth)
	case reflect.Map:
		entry := int(t.Key().Size()+t.Elem().Size()) + mapEntryBytes
		return func(p unsafe.Pointer) int { return valueAt(t, p).Len() * entry }
	case reflect.Pointer:
		if depth > 0 {
			return pointerSizer(int(t.Elem().Size()), sizerOf(t.Elem(), depth-1))
		}
	case reflect.Interface:
		return func(p unsafe.Pointer) int { return dynamicSize(valueAt(t, p)) }
	}
	return nil
}

// sizedParts has the parts of a struct that point to something. Most are strings, which need no call.
type sizedParts struct {
	strings Strings
	others  []sizedPart
}

type sizedPart struct {
	offset uintptr
	size   sizer
}

func (s *sizedParts) add(t reflect.Type, offset uintptr, depth int) {
	switch t.Kind() {
	case reflect.String:
		s.strings = append(s.strings, offset)
	case reflect.Struct:
		for field := range t.Fields() {
			reach := depth
			if !field.IsExported() {
				reach = 0
			}
			s.add(field.Type, offset+field.Offset, reach)
		}
	default:
		if size := sizerOf(t, depth); size != nil {
			s.others = append(s.others, sizedPart{offset, size})
		}
	}
}

func (s *sizedParts) size(p unsafe.Pointer) (bytes int) {
	bytes = s.strings.Bytes(p)
	for _, part := range s.others {
		bytes += part.size(unsafe.Add(p, part.offset))
	}
	return bytes
}

// sum adds up the sizes of consecutive elements.
func (size sizer) sum(first unsafe.Pointer, count int, stride uintptr) (bytes int) {
	for i := 0; size != nil && i < count; i++ {
		bytes += size(elementAt(first, i, stride))
	}
	return bytes
}

func sliceSizer(of reflect.Type, depth int) sizer {
	var element sizer
	if depth > 0 {
		element = sizerOf(of, depth-1)
	}
	stride := of.Size()
	if stride == 0 {
		return nil
	}
	return func(p unsafe.Pointer) int {
		s := (*sliceHeader)(p)
		return s.len*int(stride) + element.sum(s.data, s.len, stride)
	}
}

func pointerSizer(inline int, target sizer) sizer {
	return func(p unsafe.Pointer) int {
		if p = *(*unsafe.Pointer)(p); p == nil {
			return 0
		}
		return inline + target.sum(p, 1, 0)
	}
}

func dynamicSize(v reflect.Value) int {
	v = v.Elem()
	switch v.Kind() {
	case reflect.Invalid:
		return 0
	case reflect.String:
		return v.Len()
	case reflect.Slice:
		return v.Len() * int(v.Type().Elem().Size())
	case reflect.Map:
		return v.Len() * mapEntryBytes
	}
	return int(v.Type().Size())
}
