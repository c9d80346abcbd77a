package codec_test

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/codec"
)

// library is how the first release wrote all values.
var library, _ = cbor.EncOptions{
	Time: cbor.TimeRFC3339Nano, OmitEmpty: cbor.OmitEmptyGoValue, NaNConvert: cbor.NaNConvertNone,
}.EncMode()

var timeType = reflect.TypeFor[time.Time]()

// drawType draws a type that can be stored. A plain one could be a key.
func drawType(t *rapid.T, depth int, plain bool) reflect.Type {
	leaves := []any{
		false, "", int8(0), int16(0), int32(0), time.Duration(0), uint8(0), uint16(0), uint32(0), uint(0),
		uint64(0), float32(0), 0.0, time.Time{}, [3]byte{}, [0]int{},
	}
	kinds := []reflect.Kind{reflect.Invalid, reflect.Struct, reflect.Struct, reflect.Array}
	if !plain {
		kinds = append(kinds, reflect.Slice, reflect.Pointer, reflect.Map)
	}
	switch kind := rapid.SampledFrom(kinds).Draw(t, "kind"); {
	case depth == 0 || kind == reflect.Invalid:
		return reflect.TypeOf(rapid.SampledFrom(leaves).Draw(t, "leaf"))
	case kind == reflect.Array:
		return reflect.ArrayOf(2, drawType(t, depth-1, plain))
	case kind == reflect.Slice:
		return reflect.SliceOf(drawType(t, depth-1, plain))
	case kind == reflect.Pointer:
		return reflect.PointerTo(drawType(t, depth-1, plain))
	case kind == reflect.Map:
		return reflect.MapOf(reflect.TypeFor[struct{ K int8 }](), drawType(t, depth-1, plain))
	}
	return reflect.StructOf(drawFields(t, depth-1, plain))
}

func drawFields(t *rapid.T, depth int, plain bool) (fields []reflect.StructField) {
	count := rapid.IntRange(0, 4).Draw(t, "fields")
	if depth == 0 && rapid.Bool().Draw(t, "wide") {
		count += 22 // so that the count of those that are stored may or may not fit in the first byte
	}
	tags := []reflect.StructTag{"", "", `json:",omitempty"`, `cbor:",omitzero"`, `cbor:",omitempty,omitzero"`}
	for i := range count {
		fields = append(fields, reflect.StructField{
			Name: strings.Repeat("F", i+1),
			Type: drawType(t, depth, plain),
			Tag:  rapid.SampledFrom(tags).Draw(t, "tag"),
		})
	}
	return fields
}

// drawValue returns a pointer to a value of a type.
func drawValue(t *rapid.T, of reflect.Type) any {
	v := reflect.New(of)
	fill(t, v.Elem())
	return v.Interface()
}

func fill(t *rapid.T, v reflect.Value) {
	switch {
	case rapid.IntRange(0, 4).Draw(t, "zero") == 4:
	case v.Type() == timeType:
		v.Set(reflect.ValueOf(drawTime(t)))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, "int"))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, "uint"))
	case v.CanFloat():
		v.SetFloat(rapid.OneOf(rapid.Float64(), rapid.Just(math.Inf(-1))).Draw(t, "float"))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.ValueOf(drawValue(t, v.Type().Elem())))
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range rapid.IntRange(0, 2).Draw(t, "entries") {
			key, element := drawValue(t, v.Type().Key()), drawValue(t, v.Type().Elem())
			v.SetMapIndex(reflect.ValueOf(key).Elem(), reflect.ValueOf(element).Elem())
		}
	default:
		if v.Kind() == reflect.Slice {
			length := rapid.IntRange(0, 3).Draw(t, "length")
			v.Set(reflect.MakeSlice(v.Type(), length, length))
		}
		for i := range v.Len() {
			fill(t, v.Index(i))
		}
	}
}

// drawTime draws a time as it comes back from its text.
func drawTime(t *rapid.T) time.Time {
	at := time.Unix(rapid.Int64Range(-6e10, 2e11).Draw(t, "seconds"), rapid.Int64Range(0, 999_999_999).Draw(t, "nanos"))
	if rapid.Bool().Draw(t, "whole seconds") {
		return at.Truncate(time.Second).UTC()
	}
	zone := time.FixedZone("", 60*rapid.IntRange(-23*60, 23*60).Draw(t, "minutes"))
	at, _ = time.Parse(time.RFC3339, at.In(zone).Format(time.RFC3339Nano))
	return at
}

func codecFor(t rapid.TB, of reflect.Type) codec.Codec {
	c, err := codec.For(of)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheNameOfAKeyIsWhatTheLibraryWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		of := reflect.StructOf(drawFields(t, rapid.IntRange(0, 2).Draw(t, "depth"), true))
		c, v := codecFor(t, of), drawValue(t, of)
		got, err := c.Append(nil, v)
		if want, _ := library.Marshal(v); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %x, %v, want %x", got, err, want)
		}
	})
}

func TestWhatTheLibraryWroteIsReadAsTheLibraryReadsIt(t *testing.T) {
	reader, _ := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	rapid.Check(t, func(t *rapid.T) {
		of := reflect.StructOf(drawFields(t, 2, false))
		stored, _ := library.Marshal(drawValue(t, of))
		got, want := reflect.New(of).Interface(), reflect.New(of).Interface()
		err := errors.Join(codecFor(t, of).Decode(stored, got), reader.Unmarshal(stored, want))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v, want %+v", got, err, want)
		}
	})
}

func TestValuesOfRandomTypesComeBackFromEveryForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		of := drawType(t, 3, false)
		c, v := codecFor(t, of), drawValue(t, of)
		alone, errAlone := c.Append(nil, v)
		packed, errPacked := c.Pack(nil, v)
		expanded, errExpanded := c.Shape.Expand(nil, packed)
		if err := errors.Join(errAlone, errPacked, errExpanded); err != nil {
			t.Fatal(err)
		}
		for _, form := range []struct {
			shape  codec.Shape
			stored []byte
		}{{"", alone}, {c.Shape, packed}, {"", expanded}} {
			back := reflect.New(of).Interface()
			if err := c.Unpack(form.shape, form.stored, back); err != nil || !reflect.DeepEqual(back, v) {
				t.Fatalf("%+v came back from %x as %+v, %v", v, form.stored, back, err)
			}
		}
	})
}

func TestPackedValuesAreReadAfterFieldsAreAddedAndReordered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := drawFields(t, 1, false)
		before := reflect.StructOf(fields)
		added := reflect.StructField{Name: "Added", Type: timeType}
		after := reflect.StructOf(rapid.Permutation(append(fields, added)).Draw(t, "order"))

		v := reflect.ValueOf(drawValue(t, before)).Elem()
		want := reflect.New(after)
		for field, value := range v.Fields() {
			want.Elem().FieldByName(field.Name).Set(value)
		}
		writer, reader := codecFor(t, before), codecFor(t, after)
		packed, _ := writer.Pack(nil, v.Addr().Interface())
		got := reflect.New(after).Interface()
		if err := reader.Unpack(writer.Shape, packed, got); err != nil || !reflect.DeepEqual(got, want.Interface()) {
			t.Fatalf("got %+v, %v, want %+v", got, err, want)
		}
	})
}

func TestANumberThatItsFieldCannotHoldIsAnError(t *testing.T) {
	type narrow struct {
		Signed   int8
		Unsigned uint8
	}
	for _, c := range []struct {
		field  string
		number int
	}{{"Signed", 128}, {"Signed", -129}, {"Unsigned", 256}, {"Unsigned", -1}} {
		stored, _ := library.Marshal(map[string]int{c.field: c.number})
		err := codecFor(t, reflect.TypeFor[narrow]()).Decode(stored, new(narrow))
		if err == nil || !strings.Contains(err.Error(), c.field) {
			t.Errorf("%d in %s: got %v", c.number, c.field, err)
		}
	}
}

// Shapes and packed values are stored, so their bytes may never change.
func TestThePackedFormIsFixed(t *testing.T) {
	type reading struct {
		At     []time.Time
		ByName map[string]*struct{ N int }
	}
	v := reading{
		At:     []time.Time{{}, time.Unix(1, 0).UTC(), time.Unix(1, 2).In(time.FixedZone("", 3600))},
		ByName: map[string]*struct{ N int }{"a": {-1}},
	}
	c := codecFor(t, reflect.TypeFor[reading]())
	packed, _ := c.Pack(nil, &v)
	shape, _ := cbor.Diagnose([]byte(c.Shape))
	value, _ := cbor.Diagnose(packed)
	const wantShape = "[2, null, [[4, h'624174', [[1, null, null]]], " +
		"[5, h'6642794e616d65', [[0, null, null], [2, null, [[0, h'614e', null]]]]]]]"
	if shape != wantShape || value != `[[null, 1, [1, 2, 60]], {"a": [-1]}]` {
		t.Errorf("got the shape %s and the value %s", shape, value)
	}
}

func FuzzUnpack(f *testing.F) {
	type all struct {
		Awkward awkward
		Pair    pair
		Times   map[time.Time][]*time.Time
		Result  [1]result
		Any     any
	}
	c := codecFor(f, reflect.TypeFor[all]())
	now := time.Now()
	seed, _ := c.Pack(nil, &all{Times: map[time.Time][]*time.Time{now: {nil, {}, &now}}, Any: []any{1.5}})
	f.Add(string(c.Shape), seed)
	f.Add(string(codecFor(f, reflect.TypeFor[result]()).Shape), seed)
	f.Fuzz(func(t *testing.T, shape string, stored []byte) {
		before := bytes.Clone(stored)
		_ = c.Unpack(codec.Shape(shape), stored, new(all)) // it may fail, and must not panic
		if !bytes.Equal(stored, before) {
			t.Fatal("decoding has changed its input")
		}
	})
}

type event struct {
	Kind, Category     int32
	ID, Who, Price, MS int64
	Place              string
}

type result struct {
	Key, Value int64
	Start      time.Time `cbor:",omitzero"`
	End        time.Time `cbor:",omitzero"`
	Version    int64
	Final      bool `cbor:",omitzero"`
}

func BenchmarkEvent(b *testing.B) { benchmark(b, event{2, 11, 1_234_567, 45_678, 9_000, 1.7e12, "OR"}) }

func BenchmarkResult(b *testing.B) {
	start := time.Unix(1.7e9, 0).UTC()
	benchmark(b, result{1_234_567, 12, start, start.Add(time.Minute), 1, true})
}

func benchmark[T any](b *testing.B, v T) {
	b.Helper()
	c := codecFor(b, reflect.TypeFor[T]())
	alone, _ := c.Append(nil, &v)
	packed, _ := c.Pack(nil, &v)
	buffer, hash, back := make([]byte, 0, 1<<16), codec.HasherFor(reflect.TypeFor[T]()), new(T)
	run := func(name string, step func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				step()
			}
		})
	}
	run("append", func() { _, _ = c.Append(buffer, &v) })
	run("decode", func() { _ = c.Decode(alone, back) })
	run("pack", func() { _, _ = c.Pack(buffer, &v) })
	run("unpack", func() { _ = c.Unpack(c.Shape, packed, back) })
	run("hash", func() { hash(&v) })
}

func BenchmarkEvents(b *testing.B) {
	benchmark(b, slices.Repeat([]event{{2, 11, 1_234_567, 45_678, 9_000, 1.7e12, ""}}, 100))
}
