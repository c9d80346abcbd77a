package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// Shape is what the packed values of a type leave out: where they have structs and times, and the names of the fields.
// It is stored once with many values. The empty shape is that of values which leave nothing out.
type Shape string

var errNotPacked = errors.New("the stored value does not have the shape that is stored with it")

// outline is the content of a shape, which is its CBOR. All of it is part of the stored format.
type outline struct {
	_    struct{} `cbor:",toarray"`
	Kind outlineKind
	// Name is that of a field, as CBOR.
	Name  []byte
	Parts []outline
}

type outlineKind uint8

const (
	// asItIs is an item that leaves nothing out.
	asItIs outlineKind = iota
	packedTime
	// namedFields and orderedFields have a part for each field of a struct. The latter is an array in every form.
	namedFields
	orderedFields
	// listed has a part for the elements, and mapped one for the keys and one for the elements.
	listed
	mapped
)

func shapeOf(n *plan) Shape {
	o := outlineOf(n)
	if o.Kind == asItIs {
		return ""
	}
	return Shape(must(planOf(reflect.TypeFor[outline]()).appender(0, false)(nil, &o)))
}

func outlineOf(n *plan) (o outline) {
	switch {
	case n.recursive:
	case n.kind == timeKind:
		return outline{Kind: packedTime}
	case n.kind == pointerKind:
		return outlineOf(n.elem)
	case n.kind == sliceKind, n.kind == arrayKind:
		o = outline{Kind: listed, Parts: []outline{outlineOf(n.elem)}}
	case n.kind == mapKind:
		o = outline{Kind: mapped, Parts: []outline{outlineOf(n.key), outlineOf(n.elem)}}
	case n.kind == structKind:
		for _, f := range n.fields {
			part := outlineOf(f.plan)
			part.Name = []byte(f.name)
			o.Parts = append(o.Parts, part)
		}
		if !n.asArray {
			o.Kind = namedFields
			return o
		}
		o.Kind = orderedFields
	}
	if !slices.ContainsFunc(o.Parts, func(part outline) bool { return part.Kind != asItIs }) {
		return outline{}
	}
	return o
}

// Expand appends a packed value to dst in a form that stands alone. It needs no knowledge of the value's type.
func (s Shape) Expand(dst, value []byte) ([]byte, error) {
	if s == "" {
		return append(dst, value...), nil
	}
	return s.parse().expand(dst, value)
}

// Alone returns a copy of a packed value as Expand gives it. One that does not have the shape keeps its bytes.
func (s Shape) Alone(value []byte) []byte {
	expanded, err := s.Expand(nil, value)
	if err != nil {
		return slices.Clone(value)
	}
	return expanded
}

type parsedShape struct {
	shape   Shape
	outline outline
	err     error
}

func (s Shape) parse() *parsedShape {
	parsed := &parsedShape{shape: s}
	if err := planOf(reflect.TypeFor[outline]()).decoder(nil)([]byte(s), &parsed.outline); err != nil {
		parsed.err = fmt.Errorf("the shape of the stored value does not decode: %w", err)
	}
	return parsed
}

func (s *parsedShape) expand(dst, value []byte) ([]byte, error) {
	if s.err != nil {
		return dst, s.err
	}
	e := expansion{rest: value, out: dst}
	if !e.value(&s.outline) || len(e.rest) > 0 {
		return dst, errNotPacked
	}
	return e.out, nil
}

// expansion copies a packed value, and puts in what that leaves out. Its methods report whether the value fits the outline.
type expansion struct{ rest, out []byte }

func (e *expansion) value(o *outline) bool {
	for hasTag(e.rest, tagPointer) {
		e.out = append(e.out, tagPointer...)
		e.rest = e.rest[len(tagPointer):]
	}
	switch {
	case o.Kind == asItIs, isNull(e.rest):
		item, rest, err := cutItem(e.rest)
		e.out = append(e.out, item...)
		e.rest = rest
		return err == nil
	case o.Kind == packedTime:
		var t time.Time
		rest, ok := cutTime(e.rest, &t)
		e.out = appendTimeText(e.out, t)
		e.rest = rest
		return ok
	case o.Kind == namedFields, o.Kind == orderedFields:
		return e.fields(o)
	case o.Kind == listed:
		return len(o.Parts) == 1 && e.collection(o, majorArray)
	}
	return o.Kind == mapped && len(o.Parts) == 2 && e.collection(o, majorMap)
}

func (e *expansion) fields(o *outline) bool {
	count, rest, ok := cutCount(e.rest, majorArray)
	if !ok || count != len(o.Parts) {
		return false
	}
	e.rest = rest
	if o.Kind == namedFields {
		e.out = appendHead(e.out, majorMap, uint64(count))
	} else {
		e.out = appendHead(e.out, majorArray, uint64(count))
	}
	for i := range o.Parts {
		if o.Kind == namedFields {
			e.out = append(e.out, o.Parts[i].Name...)
		}
		if !e.value(&o.Parts[i]) {
			return false
		}
	}
	return true
}

func (e *expansion) collection(o *outline, major byte) bool {
	count, rest, ok := cutCount(e.rest, major)
	e.rest = rest
	e.out = appendHead(e.out, major, uint64(count))
	for i := 0; ok && i < count*len(o.Parts); i++ {
		ok = e.value(&o.Parts[i%len(o.Parts)])
	}
	return ok
}
