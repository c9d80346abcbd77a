package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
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
	major, number, size := head(src)
	rest := src[size:]
	// fits says that the item has a length or a count, and that there are bytes enough for it.
	fits := size > 0 && number <= uint64(len(rest))
	switch n.kind {
	case intKind, uintKind:
		if n.takes(major, number, size) {
			storeInteger(p, n.size, withSign(major, number))
			return rest
		}
	case boolKind:
		if size == 1 && (src[0] == falseItem || src[0] == trueItem) {
			*(*bool)(p) = src[0] == trueItem
			return rest
		}
	case stringKind:
		if fits && major == majorText {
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
	case structKind:
		if fits && !n.recursive {
			return r.fields(src, n, p)
		}
		fallthrough
	default:
		return r.nested(src, n, p)
	}
	return r.byLibrary(src, n.at(p))
}

// takes reports whether an item's head is an integer that a type of an integer kind can hold.
func (n *plan) takes(major byte, number uint64, size int) bool {
	return size > 0 && number <= n.most && (major == majorUint || major == majorNegative && n.kind == intKind)
}

func withSign(major byte, number uint64) uint64 { return number ^ -uint64(major/majorNegative) }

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

// fields reads a struct from a map by name, or from an array in order.
func (r *reader) fields(src []byte, n *plan, p unsafe.Pointer) []byte {
	major, count, size := head(src)
	named := size > 0 && major == majorMap && !n.asArray && count <= uint64(len(src))
	if !named && (size == 0 || major != majorArray || count != uint64(len(n.fields))) {
		return r.byLibrary(src, n.at(p))
	}
	src = src[size:]
	if named && r.emptiesOmitted {
		n.emptyOmitted(src, count, p)
	}
	for next, left := 0, int(count); left > 0; left-- {
		if next < len(n.fields) && len(n.fields[next].integers) > 0 {
			run, read := n.fields[next].integers, 0
			src, read = readIntegers(src, run[:min(len(run), left)], p, named)
			next += read
			left -= read
		}
		if named && left > 0 {
			next, src = r.findField(src, n, next)
		}
		if next == len(n.fields) || left == 0 {
			continue
		}
		f := &n.fields[next]
		next++
		src = r.read(src, f.plan, unsafe.Add(p, f.offset))
		if r.err != nil {
			r.err = inField(r.err, n, f)
			return nil
		}
	}
	return src
}

// findField takes a name, and returns its field's index, which is nearly always the expected one.
// If the type has no such field, it takes the value too, and returns the number of fields.
func (r *reader) findField(src []byte, n *plan, expected int) (index int, rest []byte) {
	for tried := range n.fields {
		i := expected + tried
		if i >= len(n.fields) {
			i -= len(n.fields)
		}
		if rest, found := cutTag(src, n.fields[i].name); found {
			return i, rest
		}
	}
	_, rest, err := cutEntry(src)
	return len(n.fields), r.unless(err, rest)
}

// cutEntry takes an entry of a map, and returns its key as it is stored.
func cutEntry(src []byte) (key, rest []byte, err error) {
	key, rest, err = cutItem(src)
	if err == nil {
		_, rest, err = cutItem(rest)
	}
	return key, rest, err
}

// emptyOmitted empties the fields of a struct that may be left out, and are not among some stored entries.
func (n *plan) emptyOmitted(entries []byte, count uint64, p unsafe.Pointer) {
	if !slices.ContainsFunc(n.fields, func(f fieldPlan) bool { return f.omittable }) {
		return
	}
	stored := map[string]bool{}
	for ; count > 0 && len(entries) > 0; count-- {
		var name []byte
		name, entries, _ = cutEntry(entries) // the reader comes upon the error too
		stored[string(name)] = true
	}
	for _, f := range n.fields {
		v := f.at(unsafe.Add(p, f.offset))
		if f.omittable && !stored[f.name] && (!isCollection(f.of) || v.Len() > 0) {
			v.SetZero()
		}
	}
}

// fieldError names the innermost field that does not decode.
type fieldError struct{ error }

func (e fieldError) Unwrap() error { return e.error }

func inField(err error, of *plan, f *fieldPlan) error {
	if errors.As(err, new(fieldError)) {
		return err
	}
	name, _ := cbor.Diagnose([]byte(f.name))
	return fieldError{fmt.Errorf("field %s of %v: %w", name, of.of, err)}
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
