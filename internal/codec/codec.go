// Package codec is what the engine does with values of any type: it encodes them for the
// store and for other workers, hashes their content, and estimates their size.
package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// ErrNotEncodable reports a type or a value that would not come back from the
// store as it went in.
var ErrNotEncodable = errors.New("cannot be stored")

// Codec turns values into the bytes that are stored, and back. Strings and byte
// slices are stored as they are, integers as varints, types with the methods of
// tinylib/msgp through those, and all else as CBOR with field names.
type Codec[T any] struct {
	// Append adds the encoding of a value to dst.
	Append func(dst []byte, v *T) ([]byte, error)
	// Decode fills a zero value, which then shares no memory with src.
	Decode func(src []byte, v *T) error
	// Plain reports that a copy of a value can never change, so that there is no
	// need to encode it before it is stored.
	Plain bool
	// Check, if set, finds the values that would not survive. Others are sure
	// to encode, unless their own methods refuse.
	Check func(v *T) error
	// Schema has the stored kind of each part of a value, by its path, such as
	// "value.items[].sku". A codec reads what another wrote if it has all its entries.
	Schema map[string]string
}

// Encode is Append after Check.
func (c Codec[T]) Encode(dst []byte, v *T) ([]byte, error) {
	if c.Check != nil {
		if err := c.Check(v); err != nil {
			return dst, err
		}
	}
	return c.Append(dst, v)
}

// New returns the codec of T. If T would not survive the trip, it returns
// an [ErrNotEncodable] that names the field at fault.
func New[T any]() (Codec[T], error) {
	for _, direct := range directCodecs {
		if codec, ok := direct.(Codec[T]); ok {
			codec.Schema = maps.Clone(codec.Schema)
			return codec, nil
		}
	}
	t := reflect.TypeFor[T]()
	if _, ok := any(new(T)).(msgpMethods); ok && checkEmbedding(t) == nil {
		return msgpCodec[T](), nil
	}
	shape, err := inspect(t)
	if err != nil {
		return Codec[T]{}, fmt.Errorf("%v %w: %w", t, ErrNotEncodable, err)
	}
	return cborCodec[T](shape), nil
}

var directCodecs = []any{
	Codec[string]{
		Append: func(dst []byte, v *string) ([]byte, error) { return append(dst, *v...), nil },
		Decode: func(src []byte, v *string) error { *v = string(src); return nil },
		Schema: map[string]string{rootPath: "raw bytes"},
		Plain:  true,
	},
	Codec[[]byte]{
		Append: func(dst []byte, v *[]byte) ([]byte, error) { return append(dst, *v...), nil },
		Decode: func(src []byte, v *[]byte) error { *v = bytes.Clone(src); return nil },
		Schema: map[string]string{rootPath: "raw bytes"},
	},
	varintCodec[int](),
	varintCodec[int64](),
	varintCodec[uint64](),
}

func varintCodec[T int | int64 | uint64]() Codec[T] {
	return Codec[T]{
		Append: func(dst []byte, v *T) ([]byte, error) { return binary.AppendVarint(dst, int64(*v)), nil },
		Decode: func(src []byte, v *T) error {
			x, n := binary.Varint(src)
			if n <= 0 || n != len(src) {
				return errors.New("not an integer")
			}
			*v = T(x)
			return nil
		},
		Plain:  true,
		Schema: map[string]string{rootPath: "varint"},
	}
}

type msgpMethods interface {
	MarshalMsg([]byte) ([]byte, error)
	UnmarshalMsg([]byte) ([]byte, error)
}

func msgpCodec[T any]() Codec[T] {
	return Codec[T]{
		Append: func(dst []byte, v *T) ([]byte, error) { return any(v).(msgpMethods).MarshalMsg(dst) },
		Decode: func(src []byte, v *T) error {
			// Unlike UnmarshalBinary, this method is free to keep what it is given.
			_, err := any(v).(msgpMethods).UnmarshalMsg(bytes.Clone(src))
			return err
		},
		Schema: map[string]string{rootPath: "msgp"},
	}
}

func cborCodec[T any](shape shape) Codec[T] {
	needsUTC := timeFinder[T](hasOffsetSeconds)
	checkOpen := func(v *T) error {
		if !shape.open {
			return nil
		}
		if err := inspectValue(reflect.ValueOf(v).Elem(), 0); err != nil {
			return fmt.Errorf("the value %w: %w", ErrNotEncodable, err)
		}
		return nil
	}
	codec := Codec[T]{
		Append: func(dst []byte, v *T) ([]byte, error) {
			if err := checkOpen(v); err != nil {
				return dst, err
			}
			buffer, encoder := bytes.NewBuffer(dst), cborEncoder
			if needsUTC != nil && needsUTC(v) {
				encoder = cborEncoderUTC
			}
			if err := encoder.MarshalToBuffer(v, buffer); err != nil {
				return dst, fmt.Errorf("the value %w: %w", ErrNotEncodable, err)
			}
			return buffer.Bytes(), nil
		},
		Decode: func(src []byte, v *T) error { return cborDecoder.Unmarshal(src, v) },
		Plain:  !shape.mutable,
		Schema: shape.schema,
	}
	if tooFar := timeFinder[T](beyondRFC3339); tooFar != nil || shape.open {
		codec.Check = func(v *T) error {
			if err := checkOpen(v); err != nil || tooFar == nil || !tooFar(v) {
				return err
			}
			return fmt.Errorf("the value %w: it has a time outside the years 0 to 9999", ErrNotEncodable)
		}
	}
	return codec
}

// The modes keep whatever the defaults would round off or refuse: nanoseconds
// and zone offsets, pointers to zero, invalid UTF-8, and long lists.
var (
	cborEncoder    = newEncoder(cbor.TimeRFC3339Nano)
	cborEncoderUTC = newEncoder(cbor.TimeRFC3339NanoUTC)
	cborDecoder    = must(cbor.DecOptions{
		MaxNestedLevels:   2 * maxNesting,
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		IntDec:            cbor.IntDecConvertSignedOrFail,
		DefaultMapType:    reflect.TypeFor[map[string]any](),
		UTF8:              cbor.UTF8DecodeInvalid,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		TextUnmarshaler:   cbor.TextUnmarshalerTextString,
	}.DecMode())
)

func newEncoder(times cbor.TimeMode) cbor.UserBufferEncMode {
	return must(cbor.EncOptions{
		Time:          times,
		OmitEmpty:     cbor.OmitEmptyGoValue,
		NaNConvert:    cbor.NaNConvertNone,
		TextMarshaler: cbor.TextMarshalerTextString,
	}.UserBufferEncMode())
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
