package codec

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// storedField is a field that is stored, of a struct or of one that it embeds.
type storedField struct {
	reflect.Type
	offset uintptr
	// key is the field's stored name or number, as CBOR.
	key                 string
	omitEmpty, omitZero bool
}

// omittable reports whether the field is left out for some of its values.
func (f storedField) omittable() bool { return f.omitEmpty || f.omitZero }

// storedFields lists the fields of a struct in the order in which they are stored.
func storedFields(t reflect.Type) []storedField {
	fields := appendStoredFields(nil, t, 0)
	if storedAsArray(t) {
		for i := range fields {
			fields[i].omitEmpty = false
			fields[i].omitZero = false
		}
	}
	return fields
}

func appendStoredFields(fields []storedField, t reflect.Type, base uintptr) []storedField {
	for field := range t.Fields() {
		if !stored(field) {
			continue
		}
		offset := base + field.Offset
		name, inline := storedName(field)
		if inline {
			fields = appendStoredFields(fields, field.Type, offset)
			continue
		}
		if taggedName(field) == "-" { // as in the tag "-,"
			name = "-"
		}
		options := strings.Split(tagOf(field), ",")[1:]
		var key any = name
		if number, err := strconv.Atoi(name); err == nil && slices.Contains(options, "keyasint") {
			key = number
		}
		fields = append(fields, storedField{
			Type:      field.Type,
			offset:    offset,
			key:       string(must(cborEncoder.Marshal(key))),
			omitEmpty: slices.Contains(options, "omitempty"),
			omitZero:  slices.Contains(options, "omitzero"),
		})
	}
	return fields
}

func storedAsArray(t reflect.Type) bool {
	for field := range t.Fields() {
		if field.Name == "_" && slices.Contains(strings.Split(field.Tag.Get("cbor"), ",")[1:], "toarray") {
			return true
		}
	}
	return false
}

// hasOwnEncoding holds for a type that is stored through its methods. A time is not.
func hasOwnEncoding(t reflect.Type) bool {
	return t != timeType && t.Kind() != reflect.Pointer && marshalsItself(t)
}

func isCollection(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Map }

// perType returns a function that calls compute once for each type. It is safe for concurrent use.
func perType[V any](compute func(reflect.Type) V) func(reflect.Type) V {
	var known sync.Map
	return func(t reflect.Type) V {
		v, ok := known.Load(t)
		if !ok {
			v, _ = known.LoadOrStore(t, compute(t))
		}
		return v.(V)
	}
}
