package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"reflect"
	"time"
	"unsafe"
)

var errExtraBytes = errors.New("the stored value has bytes after its end")

// reader reads one value, in any form. Each method takes the bytes from an item on, and returns those after it.
// After an error it returns none.
//
// What the value holds on entry serves as defaults: a field that is not stored keeps its value. All else is
// replaced, so maps and slices get just the stored elements. Nothing that the value points to is written to.
type reader struct {
	// emptiesOmitted is for a value with defaults whose writer has left out empty fields. No default may take their place.
	emptiesOmitted bool
	depth          int
	err            error
}

// decoder returns a function that reads values. Fill, unless it is nil, gives each its defaults.
func (n *plan) decoder(fill func(v any)) func(src []byte, v any) error {
	return func(src []byte, v any) error {
		src, isExact := cutTag(src, tagExact)
		var r reader
		if fill != nil {
			fill(v)
			r.emptiesOmitted = !isExact
		}
		if rest := r.read(src, n, Address(v)); len(rest) > 0 {
			return errExtraBytes
		}
		return r.err
	}
}

// unless returns the rest, unless there is an error.
func (r *reader) unless(err error, rest []byte) []byte {
	if r.err == nil {
		r.err = err
	}
	if r.err != nil {
		return nil
	}
	return rest
}

// byLibrary leaves an item to the library. That also serves for null, and for the error of an item that does not fit.
func (r *reader) byLibrary(src []byte, v reflect.Value) []byte {
	v.SetZero()
	rest, err := cborDecoder.UnmarshalFirst(src, v.Addr().Interface())
	return r.unless(err, rest)
}

func (r *reader) read(src []byte, n *plan, p unsafe.Pointer) []byte {
	if n.kind == structKind && !n.recursive {
		return r.fields(src, n, p)
	}
	major, number, size := head(src)
	rest := src[size:]
	switch n.kind {
	case intKind, uintKind:
		if size > 0 && major < n.majors && number <= n.most {
			storeInteger(p, n.size, withSign(major, number))
			return rest
		}
	case boolKind:
		if size == 1 && (src[0] == falseItem || src[0] == trueItem) {
			*(*bool)(p) = src[0] == trueItem
			return rest
		}
	case stringKind:
		if size > 0 && major == majorText && number <= uint64(len(rest)) {
			*(*string)(p) = string(rest[:number])
			return rest[number:]
		}
	case float32Kind:
		if size > 0 && src[0] == float32Head {
			*(*uint32)(p) = binary.BigEndian.Uint32(src[1:])
			return rest
		}
	case float64Kind:
		if size > 0 && src[0] == float64Head {
			*(*uint64)(p) = number
			return rest
		}
	case timeKind:
		if rest, ok := cutTime(src, (*time.Time)(p)); ok {
			return rest
		}
	default:
		return r.nested(src, n, p)
	}
	return r.byLibrary(src, n.at(p))
}

// nested reads a value of a kind that is less common, or that may lead arbitrarily deep.
func (r *reader) nested(src []byte, n *plan, p unsafe.Pointer) (rest []byte) {
	if r.depth > maxStoredNesting {
		return r.unless(errTooDeep, nil)
	}
	r.depth++
	switch n.kind {
	case bytesKind, byteArrayKind:
		rest = r.bytes(src, n, p)
	case structKind:
		rest = r.fields(src, n, p)
	case sliceKind, arrayKind:
		rest = r.elements(src, n, p)
	case mapKind:
		rest = r.entries(src, n, n.at(p))
	case pointerKind:
		rest = r.pointer(src, n, p)
	case interfaceKind:
		rest = r.held(src, n.at(p))
	case bigFloatKind:
		rest = r.bigFloat(src, n.at(p))
	default:
		rest = r.own(src, n.at(p))
	}
	r.depth--
	return rest
}

func (r *reader) bytes(src []byte, n *plan, p unsafe.Pointer) []byte {
	content, rest, ok := cutString(src, majorBytes)
	switch {
	case ok && n.kind == bytesKind:
		*(*[]byte)(p) = bytes.Clone(content)
	case ok && uintptr(len(content)) == n.size:
		copy(unsafe.Slice((*byte)(p), n.size), content)
	default:
		return r.byLibrary(src, n.at(p))
	}
	return rest
}

// elements takes an element's defaults from the one at the same index.
func (r *reader) elements(src []byte, n *plan, p unsafe.Pointer) []byte {
	count, rest, ok := cutCount(src, majorArray)
	switch {
	case n.kind == sliceKind && isNull(src):
		*(*sliceHeader)(p) = sliceHeader{}
		return src[1:]
	case !ok || n.kind == arrayKind && count != n.length:
		return r.byLibrary(src, n.at(p))
	case n.kind == sliceKind:
		renew(n.at(p), count)
	}
	first, _ := n.elements(p)
	for i := 0; i < count && r.err == nil; i++ {
		rest = r.read(rest, n.elem, elementAt(first, i, n.elem.size))
	}
	return rest
}

// renew gives a slice new memory with a length, and copies what fits.
func renew(v reflect.Value, length int) {
	if v.IsNil() && length > 0 {
		v.Grow(length) // which, unlike MakeSlice, allocates no header
		v.SetLen(length)
		return
	}
	elements := reflect.MakeSlice(v.Type(), length, length)
	reflect.Copy(elements, v)
	v.Set(elements)
}

// entries takes an element's defaults from the one with the same key.
func (r *reader) entries(src []byte, n *plan, v reflect.Value) []byte {
	count, rest, ok := cutCount(src, majorMap)
	if !ok {
		return r.byLibrary(src, v)
	}
	if n.isTextMap() {
		return r.textEntries(rest, count, n, addressOf(v))
	}
	entries := reflect.MakeMapWithSize(n.of, count)
	key, element := reflect.New(n.key.of).Elem(), reflect.New(n.elem.of).Elem()
	for i := 0; i < count && r.err == nil; i++ {
		key.SetZero()
		element.SetZero()
		rest = r.read(rest, n.key, addressOf(key))
		if n.key.checked && !key.Comparable() {
			return r.unless(errors.New("a stored key of a map is a list or a map"), nil)
		}
		if v.Len() > 0 && v.MapIndex(key).IsValid() {
			element.Set(v.MapIndex(key))
		}
		rest = r.read(rest, n.elem, addressOf(element))
		entries.SetMapIndex(key, element)
	}
	v.Set(entries)
	return rest
}

func (r *reader) textEntries(src []byte, count int, n *plan, p unsafe.Pointer) []byte {
	entries, pair := make(map[string]string, count), new([2]string)
	for i := 0; i < count && r.err == nil; i++ {
		src = r.read(src, n.key, unsafe.Pointer(&pair[0]))
		src = r.read(src, n.elem, unsafe.Pointer(&pair[1]))
		entries[pair[0]] = pair[1]
	}
	*(*map[string]string)(p) = entries
	return src
}

func (r *reader) pointer(src []byte, n *plan, p unsafe.Pointer) []byte {
	pointer := (*unsafe.Pointer)(p)
	if isNull(src) {
		*pointer = nil
		return src[1:]
	}
	src, _ = cutTag(src, tagPointer)
	target := reflect.New(n.elem.of)
	if *pointer != nil {
		target.Elem().Set(n.elem.at(*pointer))
	}
	*pointer = target.UnsafePointer()
	return r.read(src, n.elem, *pointer)
}

// held reads the content of an interface.
func (r *reader) held(src []byte, v reflect.Value) []byte {
	src, isNil := cutTag(src, tagNil)
	src, isNumber := cutTag(src, tagNumber)
	var t reflect.Type
	switch major, _, _ := head(src); {
	case isNumber:
		t = reflect.TypeFor[json.Number]()
	case major == majorBytes:
		t = reflect.TypeFor[[]byte]()
	case major == majorArray:
		t = reflect.TypeFor[[]any]()
	case major == majorMap:
		t = reflect.TypeFor[map[string]any]()
	default:
		return r.byLibrary(src, v)
	}
	held := reflect.New(t).Elem()
	rest := r.read(src, planOf(t), addressOf(held))
	if isNil {
		held.SetZero()
	}
	v.Set(held)
	return rest
}
