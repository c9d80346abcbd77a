package codec

import (
	"reflect"
	"slices"
	"time"
)

type finder func(reflect.Value) bool

// hasOffsetSeconds holds for the local mean times of old dates. RFC 3339 would cut
// the seconds off and so move the instant, and UTC must serve instead.
func hasOffsetSeconds(t time.Time) bool {
	_, offset := t.Zone()
	return offset%60 != 0
}

// beyondRFC3339 holds for a time whose year has more than four digits.
func beyondRFC3339(t time.Time) bool {
	const yearOne, year9999 = -62135596800, 253370764800
	if seconds := t.Unix(); seconds >= yearOne && seconds < year9999 {
		return false
	}
	return t.Year() < 0 || t.Year() > 9999 || hasOffsetSeconds(t) && beyondRFC3339(t.UTC())
}

// timeFinder returns a search of a T for a time that is wanted, or nil if a T holds no times.
func timeFinder[T any](wanted func(time.Time) bool) func(*T) bool {
	find := timeSearch{wanted, map[reflect.Type]*finder{}}.compile(reflect.TypeFor[T]())
	if find == nil {
		return nil
	}
	return func(v *T) bool { return find(reflect.ValueOf(v).Elem()) }
}

type timeSearch struct {
	wanted func(time.Time) bool
	above  map[reflect.Type]*finder
}

func (s timeSearch) compile(t reflect.Type) (find finder) {
	if outer := s.above[t]; outer != nil {
		return func(v reflect.Value) bool { return *outer != nil && (*outer)(v) }
	}
	s.above[t] = &find
	defer delete(s.above, t)
	switch kind := t.Kind(); {
	case t == timeType:
		return func(v reflect.Value) bool {
			at, _ := reflect.TypeAssert[time.Time](v)
			return s.wanted(at)
		}
	case kind == reflect.Struct:
		var fields []finder
		for field := range t.Fields() {
			if !stored(field) {
				continue
			}
			if inner, i := s.compile(field.Type), field.Index[0]; inner != nil {
				fields = append(fields, func(v reflect.Value) bool { return inner(v.Field(i)) })
			}
		}
		if fields != nil {
			return func(v reflect.Value) bool { return slices.ContainsFunc(fields, func(f finder) bool { return f(v) }) }
		}
	case kind == reflect.Pointer:
		if inner := s.compile(t.Elem()); inner != nil {
			return func(v reflect.Value) bool { return !v.IsNil() && inner(v.Elem()) }
		}
	case kind == reflect.Slice, kind == reflect.Array:
		if inner := s.compile(t.Elem()); inner != nil {
			return func(v reflect.Value) (found bool) {
				for i := 0; i < v.Len() && !found; i++ {
					found = inner(v.Index(i))
				}
				return found
			}
		}
	case kind == reflect.Map:
		if inner := s.compile(t.Elem()); inner != nil {
			return func(v reflect.Value) bool {
				for _, element := range v.Seq2() {
					if inner(element) {
						return true
					}
				}
				return false
			}
		}
	}
	return nil
}
