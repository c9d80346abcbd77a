package codec

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// form is how a value is written. Zero is the usual form.
type form uint8

const (
	exact form = 1 << iota
	packed
	// allInUTC is for a value with a time whose offset has seconds.
	allInUTC
)

// writer writes one value.
type writer struct {
	form form
	// needs is what the value has turned out to need. If the form lacks any of it, the value is written again.
	needs form
	err   error
}

// appender returns a function that writes values in a form. The values of an open type are checked first,
// since the writer would not end in a cycle.
func (n *plan) appender(initial form, open bool) func(dst []byte, v any) ([]byte, error) {
	packsFields := initial == packed && n.kind == structKind && !n.recursive
	return func(dst []byte, v any) ([]byte, error) {
		p := Address(v)
		if open {
			if err := n.check(p, 0); err != nil {
				return dst, notEncodable(err)
			}
		}
		for w := (writer{form: initial}); ; w.form |= w.needs {
			out := dst
			if w.form&exact != 0 {
				out = append(out, tagExact...)
			}
			if packsFields { // as for most values that are packed, which this spares two calls
				out = w.packedFields(out, n, p)
			} else {
				out = w.write(out, n, p)
			}
			if w.err != nil {
				return dst, notEncodable(w.err)
			}
			if w.needs&^w.form == 0 || w.form&packed != 0 {
				return out, nil
			}
		}
	}
}

// fail notes the first error. The rest of the value is still written, and then thrown away.
func (w *writer) fail(dst []byte, err error) []byte {
	if w.err == nil {
		w.err = err
	}
	return dst
}

func (w *writer) tag(dst []byte, tag string) []byte {
	w.needs |= exact
	return append(dst, tag...)
}

func (w *writer) write(dst []byte, n *plan, p unsafe.Pointer) []byte {
	if n.recursive && w.form&packed != 0 {
		return w.unpacked(dst, n, p)
	}
	switch n.kind {
	case intKind:
		return appendInt(dst, loadInt(p, n.size))
	case uintKind:
		return appendHead(dst, majorUint, loadUint(p, n.size))
	case boolKind:
		return append(dst, falseItem+*(*byte)(p))
	case stringKind:
		return appendString(dst, majorText, *(*string)(p))
	case float32Kind, float64Kind:
		return appendFloat(dst, n, p)
	case timeKind:
		return w.time(dst, (*time.Time)(p))
	case byteArrayKind:
		return appendString(dst, majorBytes, unsafe.Slice((*byte)(p), n.size))
	case structKind:
		return w.fields(dst, n, p)
	case arrayKind:
		return w.elements(dst, n, p)
	case bigFloatKind:
		return w.bigFloat(dst, (*big.Float)(p))
	case ownKind:
		return w.own(dst, n.at(p))
	}
	return w.reference(dst, n, p)
}

// unpacked writes a part of a packed value with its field names. A shape cannot describe a type that holds itself.
func (w *writer) unpacked(dst []byte, n *plan, p unsafe.Pointer) []byte {
	inner := writer{form: exact}
	out := inner.write(dst, n, p)
	if inner.needs&allInUTC != 0 {
		inner.form |= allInUTC
		out = inner.write(dst, n, p)
	}
	return w.fail(out, inner.err)
}

// reference writes a value of a kind that can be nil.
func (w *writer) reference(dst []byte, n *plan, p unsafe.Pointer) []byte {
	switch {
	case isNil(p):
		return append(dst, null)
	case n.kind == bytesKind:
		return appendString(dst, majorBytes, *(*[]byte)(p))
	case n.kind == sliceKind:
		return w.elements(dst, n, p)
	case n.kind == mapKind:
		return w.entries(dst, n, p)
	case n.kind == pointerKind:
		return w.target(dst, n.elem, *(*unsafe.Pointer)(p))
	}
	return w.held(dst, *(*any)(p))
}

func appendFloat(dst []byte, n *plan, p unsafe.Pointer) []byte {
	switch f := loadFloat(p, n.size); {
	case f > math.MaxFloat64:
		return append(dst, plusInfinity...)
	case f < -math.MaxFloat64:
		return append(dst, minusInfinity...)
	case n.kind == float32Kind:
		return binary.BigEndian.AppendUint32(append(dst, float32Head), *(*uint32)(p))
	}
	return binary.BigEndian.AppendUint64(append(dst, float64Head), *(*uint64)(p))
}

func (w *writer) fields(dst []byte, n *plan, p unsafe.Pointer) []byte {
	switch {
	case w.form&packed != 0:
		return w.packedFields(dst, n, p)
	case !n.asArray:
		return w.namedFields(dst, n, p)
	}
	dst = appendHead(dst, majorArray, uint64(len(n.fields)))
	for i := range n.fields {
		dst = w.write(dst, n.fields[i].plan, unsafe.Add(p, n.fields[i].offset))
	}
	return dst
}

func (w *writer) packedFields(dst []byte, n *plan, p unsafe.Pointer) []byte {
	dst = appendHead(dst, majorArray, uint64(len(n.fields)))
	for i := 0; i < len(n.fields); {
		f, written := &n.fields[i], 0
		if f.inOrder != nil {
			dst, written = appendScalars(dst, f.inOrder, p)
		}
		if written == 0 {
			dst = w.write(dst, f.plan, unsafe.Add(p, f.offset))
		}
		i += max(written, 1)
	}
	return dst
}

func (w *writer) namedFields(dst []byte, n *plan, p unsafe.Pointer) []byte {
	start, count := len(dst), len(n.fields)
	dst = appendHead(dst, majorMap, uint64(count))
	body := len(dst)
	for i := 0; i < len(n.fields); {
		f, written := &n.fields[i], 0
		if f.named != nil {
			dst, written = appendScalars(dst, f.named, p)
		}
		switch at := unsafe.Add(p, f.offset); {
		case written > 0:
		case f.omittable && w.form&exact == 0 && w.omits(f, at):
			count--
		default:
			dst = w.write(append(dst, f.name...), f.plan, at)
		}
		i += max(written, 1)
	}
	if count < len(n.fields) {
		return recount(dst, start, body, count)
	}
	return dst
}

// recount replaces the head of a map, which lies from start up to body, with one that has a lower count.
func recount(dst []byte, start, body, count int) []byte {
	end := len(appendHead(dst[:start], majorMap, uint64(count)))
	if end == body {
		return dst
	}
	return append(dst[:end], dst[body:]...)
}

// omits reports whether the usual form leaves a field out.
func (w *writer) omits(f *fieldPlan, p unsafe.Pointer) bool {
	switch {
	case f.omitIfZero && f.isZero(p):
		return true
	case !f.omitByMethod:
		return false
	case f.kind == timeKind:
		t := (*time.Time)(p)
		if t.IsZero() && hasSeconds(offsetOf(t)) {
			w.needs |= allInUTC
		}
		return t.IsZero()
	}
	omitted := reflect.NewAt(f.of, p).Interface().(zeroReporter).IsZero()
	if omitted && !f.isZero(p) {
		w.needs |= exact
	}
	return omitted
}

func (w *writer) elements(dst []byte, n *plan, p unsafe.Pointer) []byte {
	first, count := n.elements(p)
	dst = appendHead(dst, majorArray, uint64(count))
	for i := range count {
		dst = w.write(dst, n.elem, elementAt(first, i, n.elem.size))
	}
	return dst
}

func (w *writer) entries(dst []byte, n *plan, p unsafe.Pointer) []byte {
	dst = appendHead(dst, majorMap, uint64(n.at(p).Len()))
	if n.isTextMap() {
		for key, element := range *(*map[string]string)(p) {
			dst = appendString(appendString(dst, majorText, key), majorText, element)
		}
		return dst
	}
	for key, element := range entriesAt(n.of, p) {
		dst = w.write(dst, n.key, key)
		dst = w.write(dst, n.elem, element)
	}
	return dst
}

// target writes what a pointer points to.
func (w *writer) target(dst []byte, n *plan, p unsafe.Pointer) []byte {
	start := len(dst)
	dst = w.write(dst, n, p)
	if written := dst[start:]; isNull(written) || hasTag(written, tagPointer) {
		w.needs |= exact
		return slices.Insert(dst, start, []byte(tagPointer)...)
	}
	return dst
}

// held writes the content of an interface, which [checkHeld] has allowed.
func (w *writer) held(dst []byte, held any) []byte {
	v := reflect.ValueOf(held)
	switch t := v.Type(); {
	case t == reflect.TypeFor[json.Number]():
		dst = w.tag(dst, tagNumber)
	case t.Kind() == reflect.Slice && v.IsNil():
		dst = w.tag(dst, tagNil)
		v = reflect.MakeSlice(t, 0, 0)
	case t.Kind() == reflect.Map && v.IsNil():
		dst = w.tag(dst, tagNil)
		v = reflect.MakeMap(t)
	}
	return w.write(dst, planOf(v.Type()), addressOf(addressable(v)))
}
