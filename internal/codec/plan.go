package codec

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/google/uuid"
)

// kind is a way in which values are stored.
type kind uint8

const (
	intKind kind = iota
	uintKind
	boolKind
	stringKind
	float32Kind
	float64Kind
	timeKind
	bytesKind
	byteArrayKind
	structKind
	sliceKind
	arrayKind
	mapKind
	pointerKind
	interfaceKind
	bigFloatKind
	ownKind
)

// plan says how the values of one type are written, read and checked. It does not change once it is compiled.
type plan struct {
	kind kind
	// recursive marks a type that holds itself. Each cycle of plans has one with this mark.
	recursive bool
	// checked says that some values must be refused: the type holds a time or an interface, or is recursive.
	checked bool
	// hasStruct says that the type or a part of it is a struct.
	hasStruct bool
	size      uintptr
	// An integer is stored with a major type below majors, and a number up to most. Other kinds have no such type.
	majors byte
	most   uint64
	of     reflect.Type

	// length is that of an array. Only a map has a key.
	length    int
	key, elem *plan

	fields []fieldPlan
	// asArray marks a struct that is stored as an array of its fields in every form.
	asArray bool
}

// fieldPlan is a stored field of a struct.
type fieldPlan struct {
	*plan
	offset uintptr
	// name is the field's stored name or number, as CBOR.
	name      string
	omittable bool
	// These say when the usual form leaves the field out: if it is zero, or if its IsZero method says so.
	omitIfZero, omitByMethod bool
	// These are the runs of scalars that start with this field: with names, and without.
	named, inOrder []scalar
}

// planOf takes a type that [inspect] has accepted.
var planOf = perType(func(t reflect.Type) *plan { return planner{}.compile(t) })

// planner has the plans that have been begun and not finished.
type planner map[reflect.Type]*plan

func (begun planner) compile(t reflect.Type) *plan {
	if n := begun[t]; n != nil {
		n.recursive = true
		n.checked = true
		return n
	}
	n := &plan{kind: kindOf(t), size: t.Size(), of: t}
	begun[t] = n
	defer delete(begun, t)
	part := func(t reflect.Type) *plan {
		part := begun.compile(t)
		n.checked = n.checked || part.checked
		n.hasStruct = n.hasStruct || part.hasStruct
		return part
	}
	switch n.kind {
	case intKind:
		n.majors = majorNegative + 1
		n.most = math.MaxInt64 >> (64 - t.Bits())
	case uintKind:
		n.majors = majorUint + 1
		n.most = math.MaxUint64 >> (64 - t.Bits())
	case timeKind, interfaceKind:
		n.checked = true
	case structKind:
		n.hasStruct = true
		n.asArray = storedAsArray(t)
		for _, field := range storedFields(t) {
			n.fields = append(n.fields, planField(field, part(field.Type)))
		}
		planScalars(n.fields)
	case arrayKind:
		n.length = t.Len()
		n.elem = part(t.Elem())
	case mapKind:
		n.key = part(t.Key())
		n.elem = part(t.Elem())
	case sliceKind, pointerKind:
		n.elem = part(t.Elem())
	}
	return n
}

var kinds = map[reflect.Kind]kind{
	reflect.Bool: boolKind, reflect.String: stringKind, reflect.Float32: float32Kind, reflect.Float64: float64Kind,
	reflect.Struct: structKind, reflect.Slice: sliceKind, reflect.Array: arrayKind, reflect.Map: mapKind,
	reflect.Pointer: pointerKind, reflect.Interface: interfaceKind,
}

func kindOf(t reflect.Type) kind {
	switch zero := reflect.Zero(t); {
	case t == timeType:
		return timeKind
	case t == bigFloatType:
		return bigFloatKind
	case hasOwnEncoding(t) && t != reflect.TypeFor[uuid.UUID](): // whose own encoding is its bytes
		return ownKind
	case zero.CanInt():
		return intKind
	case zero.CanUint():
		return uintKind
	case IsBytes(t):
		return bytesKind
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		return byteArrayKind
	}
	return kinds[t.Kind()]
}

type zeroReporter interface{ IsZero() bool }

func planField(field storedField, n *plan) fieldPlan {
	neverEmpty := field.Kind() == reflect.Struct || field.Kind() == reflect.Array && field.Len() > 0
	// The method of a type that shares memory is not asked, and only its zero value is left out.
	hasMethod := n.kind != ownKind && n.kind != bigFloatKind && !isCollection(field.Type) &&
		reflect.PointerTo(field.Type).Implements(reflect.TypeFor[zeroReporter]())
	return fieldPlan{
		plan:         n,
		offset:       field.offset,
		name:         field.key,
		omittable:    field.omittable(),
		omitIfZero:   field.omitEmpty && !neverEmpty || field.omitZero && !hasMethod,
		omitByMethod: field.omitZero && hasMethod,
	}
}

func (n *plan) at(p unsafe.Pointer) reflect.Value { return valueAt(n.of, p) }

// elements returns the first element of an array or a slice, and how many there are.
func (n *plan) elements(p unsafe.Pointer) (first unsafe.Pointer, count int) {
	if n.kind == arrayKind {
		return p, n.length
	}
	s := (*sliceHeader)(p)
	return s.data, s.len
}

// isTextMap holds for a map of strings to strings, which is common enough to be spared reflection.
func (n *plan) isTextMap() bool {
	text := reflect.TypeFor[string]()
	return n.key.of == text && n.elem.of == text
}

func (n *plan) isZero(p unsafe.Pointer) bool {
	switch n.kind {
	case intKind, uintKind, boolKind:
		return loadUint(p, n.size) == 0
	case stringKind:
		return *(*string)(p) == ""
	case bytesKind, sliceKind, mapKind, pointerKind, interfaceKind:
		return isNil(p)
	}
	return n.at(p).IsZero()
}
