package tuple

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// maxNesting is how deep a stored value may be. A cycle is deeper.
const maxNesting = 1000

var timeType = reflect.TypeFor[time.Time]()

// shape is what the codec must know of a type that survives encoding.
type shape struct {
	// mutable: a copy shares memory with its original, or runs the user's code to encode.
	mutable bool
	// open: the type is recursive or holds interfaces, so each value must be looked at.
	open bool
}

// inspect looks for the parts of t that the encoder would drop without a word.
func inspect(t reflect.Type) (shape, error) {
	var w typeWalk
	err := w.visit(t, "it")
	return w.shape, err
}

type typeWalk struct {
	shape
	above []reflect.Type
}

func (w *typeWalk) visit(t reflect.Type, place string) error {
	switch {
	case t == timeType:
		return nil
	case slices.Contains(w.above, t):
		w.open = true
		return nil
	case marshalsItself(t):
		w.mutable = true
		return checkEmbedding(t)
	}
	w.above = append(w.above, t)
	defer func() { w.above = w.above[:len(w.above)-1] }()

	switch t.Kind() {
	case reflect.Struct:
		return w.visitFields(t, map[string]bool{})
	case reflect.Array:
		return w.visit(t.Elem(), place)
	case reflect.Slice, reflect.Pointer:
		w.mutable = true
		return w.visit(t.Elem(), place)
	case reflect.Map:
		w.mutable = true
		return cmp.Or(w.visit(t.Key(), place), w.visit(t.Elem(), place))
	case reflect.Interface:
		w.mutable, w.open = true, true
		if t.NumMethod() > 0 {
			return fmt.Errorf("%s holds the interface %v, whose concrete type would be lost", place, t)
		}
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("%s holds a %v", place, t.Kind())
	}
	return nil
}

// visitFields checks the fields of t, and of the structs that t embeds, which
// share one set of names.
func (w *typeWalk) visitFields(t reflect.Type, names map[string]bool) error {
	if err := checkEmbedding(t); err != nil {
		return err
	}
	for field := range t.Fields() {
		place := fmt.Sprintf("field %s of %v", field.Name, t)
		tag := cmp.Or(field.Tag.Get("cbor"), field.Tag.Get("json"))
		name, _, _ := strings.Cut(tag, ",")
		var err error
		switch {
		case field.Name == "_":
		case field.Tag.Get("cbor") == "-":
			w.mutable = true // so that a first attempt lacks the field as a replay does
		case tag == "-":
			err = fmt.Errorf("%s is tagged `json:\"-\"` and would be lost: name it in a cbor tag, or tag it `cbor:\"-\"`", place)
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct:
			err = w.visitFields(field.Type, names)
		case !field.IsExported():
			err = fmt.Errorf("%s is unexported and would be lost: export it, or tag it `cbor:\"-\"`", place)
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Pointer:
			err = fmt.Errorf("%s is an embedded pointer: give it a name", place)
		case names[cmp.Or(name, field.Name)]:
			err = fmt.Errorf("%s has the stored name of another field", place)
		default:
			names[cmp.Or(name, field.Name)] = true
			err = w.visit(field.Type, place)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkEmbedding refuses a struct that may have inherited the marshalling
// methods of one field, such as a time, which would leave out all the others.
func checkEmbedding(t reflect.Type) error {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return nil
	}
	for field := range t.Fields() {
		if field.Anonymous && marshalsItself(field.Type) {
			return fmt.Errorf("%v embeds %v, whose own encoding would leave out the other fields: give it a name", t, field.Type)
		}
	}
	return nil
}

func marshalsItself(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	has := reflect.PointerTo(t).Implements
	return has(reflect.TypeFor[cbor.Marshaler]()) && has(reflect.TypeFor[cbor.Unmarshaler]()) ||
		has(reflect.TypeFor[encoding.BinaryMarshaler]()) && has(reflect.TypeFor[encoding.BinaryUnmarshaler]()) ||
		has(reflect.TypeFor[encoding.TextMarshaler]()) && has(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// inspectValue checks what the type alone cannot tell: that v is not cyclic,
// and that its interfaces hold types that will come back as themselves.
func inspectValue(v reflect.Value, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("it is cyclic, or nested more than %d deep", maxNesting)
	}
	var err error
	switch v.Kind() {
	case reflect.Interface:
		switch held := v.Interface().(type) {
		case nil, bool, string, float64, int64, []byte:
		case []any, map[string]any:
			err = inspectValue(v.Elem(), depth)
		default:
			err = fmt.Errorf("an interface holds a %T, which would come back as another type: "+
				"use bool, string, float64, int64, []byte, []any or map[string]any", held)
		}
	case reflect.Pointer:
		err = inspectValue(v.Elem(), depth+1)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if err == nil && (field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct) && field.Tag.Get("cbor") != "-" {
				err = inspectValue(value, depth+1)
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return nil
		}
		for _, element := range v.Seq2() {
			if err = inspectValue(element, depth+1); err != nil {
				break
			}
		}
	}
	return err
}
