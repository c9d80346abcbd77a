package codec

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

const (
	// maxNesting is how deep a stored value may be. A cycle is deeper.
	maxNesting = 1000
	// maxStoredNesting is how deep a reader goes. It leaves room for tags, and for what a type's own methods write.
	maxStoredNesting = 2 * maxNesting
)

const rootPath = "value"

var timeType, msgpType = reflect.TypeFor[time.Time](), reflect.TypeFor[msgpMethods]()

// traits is what the codec must know of a type that survives encoding.
type traits struct {
	// mutable: a copy shares memory with its original, or runs the user's code to encode.
	mutable bool
	// open: the type is recursive or holds interfaces, so each value must be looked at.
	open   bool
	schema map[string]string
}

// inspect looks for the parts of t that the encoder would drop without a word.
func inspect(t reflect.Type) (traits, error) {
	w := typeWalk{traits: traits{schema: map[string]string{}}}
	err := w.visit(t, rootPath, "it")
	return w.traits, err
}

type typeWalk struct {
	traits
	above []reflect.Type
}

// visit checks the type at a path. The place names it in errors.
func (w *typeWalk) visit(t reflect.Type, path, place string) error {
	w.schema[path] = storedKind(t)
	switch {
	case t == timeType:
		return nil
	case slices.Contains(w.above, t):
		w.open = true
		return nil
	case t.Kind() != reflect.Pointer && marshalsItself(t):
		w.mutable = true
		return cmp.Or(checkEmbedding(t), checkMarshalers(t, place))
	}
	w.above = append(w.above, t)
	defer func() { w.above = w.above[:len(w.above)-1] }()

	switch t.Kind() {
	case reflect.Struct:
		return w.visitFields(t, path)
	case reflect.Array:
		return w.visit(t.Elem(), path+"[]", place)
	case reflect.Pointer:
		w.mutable = true
		return w.visit(t.Elem(), path, place)
	case reflect.Slice:
		w.mutable = true
		return w.visit(t.Elem(), path+"[]", place)
	case reflect.Map:
		w.mutable = true
		return cmp.Or(w.visit(t.Key(), path+"[key]", place), w.visit(t.Elem(), path+"[]", place))
	case reflect.Interface:
		w.mutable = true
		w.open = true
		if t.NumMethod() > 0 {
			return fmt.Errorf("%s holds the interface %v, whose concrete type would be lost", place, t)
		}
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("%s holds a %v", place, t.Kind())
	}
	return nil
}

// storedKind gives one name to types that can read each other's encodings.
func storedKind(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == timeType:
		return "time"
	case marshalsItself(t):
		return "its own encoding"
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "float"
	case t.Kind() == reflect.Array:
		return fmt.Sprintf("array of %d", t.Len())
	}
	return t.Kind().String()
}

// visitFields checks the fields of t, and of the structs that t embeds, which
// are stored as its own.
func (w *typeWalk) visitFields(t reflect.Type, path string) error {
	if err := checkEmbedding(t); err != nil {
		return err
	}
	for field := range t.Fields() {
		place := fmt.Sprintf("field %s of %v", field.Name, t)
		name, inline := storedName(field)
		fieldPath := path + "." + name
		var err error
		switch {
		case field.Name == "_" && strings.Contains(tagOf(field), ",toarray"):
			w.schema[path+"'s order"] = fieldOrder(t)
		case field.Name == "_":
		case field.Tag.Get("cbor") == "-":
			w.mutable = true // so that a first attempt lacks the field as a replay does
		case tagOf(field) == "-":
			err = fmt.Errorf("%s is tagged `json:\"-\"` and would be lost: name it in a cbor tag, or tag it `cbor:\"-\"`", place)
		case inline:
			err = w.visitFields(field.Type, path)
		case !field.IsExported():
			err = fmt.Errorf("%s is unexported and would be lost: export it, or tag it `cbor:\"-\"`", place)
		case field.Anonymous && taggedName(field) == "" && field.Type.Kind() == reflect.Pointer:
			err = fmt.Errorf("%s is an embedded pointer: give it a name", place)
		case w.schema[fieldPath] != "":
			err = fmt.Errorf("%s has the stored name of another field", place)
		default:
			err = w.visit(field.Type, fieldPath, place)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fieldOrder is all that tells apart the fields of a struct that is stored as an array.
func fieldOrder(t reflect.Type) string {
	var names []string
	for _, field := range reflect.VisibleFields(t) {
		if name, _ := storedName(field); stored(field) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func tagOf(field reflect.StructField) string {
	return cmp.Or(field.Tag.Get("cbor"), field.Tag.Get("json"))
}

func taggedName(field reflect.StructField) string {
	name, _, _ := strings.Cut(tagOf(field), ",")
	return name
}

// storedName returns a field's, and whether it is a struct whose fields are stored in its place.
func storedName(field reflect.StructField) (name string, inline bool) {
	if tagged := taggedName(field); tagged != "" && tagged != "-" {
		return tagged, false
	}
	return field.Name, field.Anonymous && field.Type.Kind() == reflect.Struct
}

// checkEmbedding refuses a struct that may have inherited the marshalling
// methods of one field, such as a time, which would leave out all the others.
func checkEmbedding(t reflect.Type) error {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return nil
	}
	for field := range t.Fields() {
		hasMsgp := field.Type.Implements(msgpType) || reflect.PointerTo(field.Type).Implements(msgpType)
		if field.Anonymous && (marshalsItself(field.Type) || hasMsgp) {
			return fmt.Errorf("%v embeds %v, whose own encoding would leave out the other fields: give it a name", t, field.Type)
		}
	}
	return nil
}

// marshalers are the pairs of methods that the encoder looks for, in its order.
var marshalers = [][2]reflect.Type{
	{reflect.TypeFor[cbor.Marshaler](), reflect.TypeFor[cbor.Unmarshaler]()},
	{reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler]()},
	{reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()},
}

// marshalsItself reports whether t has a method that the encoder or the decoder would call.
func marshalsItself(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	has := reflect.PointerTo(t).Implements
	stringLike := t.Kind() == reflect.String || t.Kind() == reflect.Slice
	applies := func(pair [2]reflect.Type) bool { return has(pair[0]) || stringLike && has(pair[1]) }
	return has(marshalers[0][1]) || slices.ContainsFunc(marshalers, applies)
}

func checkMarshalers(t reflect.Type, place string) error {
	for _, pair := range marshalers {
		switch out, in := reflect.PointerTo(t).Implements(pair[0]), reflect.PointerTo(t).Implements(pair[1]); {
		case out && in:
			return nil
		case out || in:
			return fmt.Errorf("%s holds %v, which has only one of %s and %s: add the other",
				place, t, pair[0].Method(0).Name, pair[1].Method(0).Name)
		}
	}
	return nil
}

// stored reports whether the encoder looks at a field.
func stored(field reflect.StructField) bool {
	return shows(field) && field.Tag.Get("cbor") != "-"
}
