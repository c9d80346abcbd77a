package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync/atomic"
)

// ErrNotEncodable reports a type or a value that would not come back from the
// store as it went in.
var ErrNotEncodable = errors.New("cannot be stored")

// Codec turns values into the bytes that are stored, and back. Strings and byte
// slices are stored as they are, integers as varints, types with the methods of
// tinylib/msgp through those, and all else as CBOR.
//
// Each of its functions takes a pointer to a value of the codec's type.
type Codec struct {
	// Append adds the encoding of a value to dst. It refuses all that Check does, and may
	// overwrite any of the spare capacity of dst.
	Append func(dst []byte, v any) ([]byte, error)
	// Pack is Append for a value that is stored with the codec's Shape, and so needs no field names.
	Pack func(dst []byte, v any) ([]byte, error)
	// Decode fills a zero value, which then shares no memory with src.
	Decode func(src []byte, v any) error
	// Plain reports that a copy of a value can never change, so that there is no
	// need to encode it before it is stored.
	Plain bool
	// Check, if set, finds the values that would not survive. Others are sure
	// to encode, unless their own methods refuse them or would change them.
	Check func(v any) error
	// Schema has the stored kind of each part of a value, by its path, such as
	// "value.items[].sku". A codec reads what another wrote if it has all its entries.
	Schema map[string]string

	// Shape says what Pack leaves out.
	Shape Shape

	valueType reflect.Type
	// others has the last shape but its own that the codec has unpacked. It is nil if the type has no plan.
	others *atomic.Pointer[parsedShape]
}

// Unpack is Decode for a value that a codec with some shape has packed. Its type may have had other fields.
func (c *Codec) Unpack(shape Shape, src []byte, v any) error {
	if shape == c.Shape || shape == "" {
		return c.Decode(src, v)
	}
	named, err := c.parse(shape).expand([]byte(tagExact), src)
	if err != nil {
		return err
	}
	return c.Decode(named, v)
}

// parse remembers the last shape, since the values of one shape come together.
func (c *Codec) parse(shape Shape) *parsedShape {
	if c.others == nil {
		return &parsedShape{err: errNotPacked}
	}
	last := c.others.Load()
	if last == nil || last.shape != shape {
		last = shape.parse()
		c.others.Store(last)
	}
	return last
}

// New is [For] the type T.
func New[T any]() (Codec, error) { return For(reflect.TypeFor[T]()) }

// For returns the codec of a type. If its values would not survive the trip, For returns
// an [ErrNotEncodable] that names the field at fault.
func For(t reflect.Type) (Codec, error) {
	c, err := codecs(t)()
	c.Schema = maps.Clone(c.Schema)
	return c, err
}

var codecs = perType(func(t reflect.Type) func() (Codec, error) {
	c, err := WithDefaults(t, nil)
	return func() (Codec, error) { return c, err }
})

// WithDefaults is [For] a type whose values start as fill sets them. When a value is decoded, a field
// that its writer did not have keeps what fill gave it. For that, no field is left out when a value
// is encoded, even if it is empty. A type that encodes itself gets no defaults.
func WithDefaults(t reflect.Type, fill func(v any)) (Codec, error) {
	if direct, ok := directCodecs[t]; ok {
		direct.Schema = maps.Clone(direct.Schema)
		direct.Pack = direct.Append
		direct.valueType = t
		return direct, nil
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[msgpMethods]()) && checkEmbedding(t) == nil {
		return msgpCodec(t), nil
	}
	traits, err := inspect(t)
	if err != nil {
		return Codec{}, fmt.Errorf("%v %w: %w", t, ErrNotEncodable, err)
	}
	return plannedCodec(t, traits, fill), nil
}

func plannedCodec(t reflect.Type, traits traits, fill func(v any)) Codec {
	root := planOf(t)
	var alone form
	if fill != nil && root.hasStruct {
		alone = exact
	} else {
		fill = nil
	}
	c := Codec{
		Append: root.appender(alone, traits.open),
		Decode: root.decoder(fill),
		Shape:  shapeOf(root),
		Plain:  !traits.mutable,
		Schema: traits.schema,

		valueType: t,
		others:    new(atomic.Pointer[parsedShape]),
	}
	c.Pack = c.Append
	if c.Shape != "" {
		c.Pack = root.appender(packed, traits.open)
	}
	if root.checked {
		c.Check = func(v any) error { return notEncodable(root.check(Address(v), 0)) }
	}
	return c
}

// Layout returns bytes that differ between two types whose values would be encoded differently, for
// a reason that their schemas do not show, such as the order of fields. They are the same in every release.
func (c *Codec) Layout() []byte {
	zero := reflect.New(c.valueType).Interface()
	encoded, _ := c.Append(nil, zero) // the schema tells enough of a type that refuses
	if hasTag(encoded, tagExact) {
		encoded, _ = cborEncoder.Marshal(zero)
	}
	return encoded
}

var directCodecs = map[reflect.Type]Codec{
	reflect.TypeFor[string](): {
		Append: func(dst []byte, v any) ([]byte, error) { return append(dst, *v.(*string)...), nil },
		Decode: func(src []byte, v any) error {
			*v.(*string) = string(src)
			return nil
		},
		Schema: map[string]string{rootPath: "raw bytes"},
		Plain:  true,
	},
	reflect.TypeFor[[]byte](): {
		Append: func(dst []byte, v any) ([]byte, error) { return append(dst, *v.(*[]byte)...), nil },
		Decode: func(src []byte, v any) error {
			*v.(*[]byte) = bytes.Clone(src)
			return nil
		},
		Schema: map[string]string{rootPath: "raw bytes"},
	},
	reflect.TypeFor[int]():    varintCodec[int](),
	reflect.TypeFor[int64]():  varintCodec[int64](),
	reflect.TypeFor[uint64](): varintCodec[uint64](),
}

func varintCodec[T int | int64 | uint64]() Codec {
	return Codec{
		Append: func(dst []byte, v any) ([]byte, error) { return binary.AppendVarint(dst, int64(*v.(*T))), nil },
		Decode: func(src []byte, v any) error {
			x, n := binary.Varint(src)
			if n <= 0 || n != len(src) {
				return errors.New("not an integer")
			}
			*v.(*T) = T(x)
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

func msgpCodec(t reflect.Type) Codec {
	marshal := func(dst []byte, v any) ([]byte, error) { return v.(msgpMethods).MarshalMsg(dst) }
	return Codec{
		Append: marshal,
		Pack:   marshal,
		Decode: func(src []byte, v any) error {
			// Unlike UnmarshalBinary, this method is free to keep what it is given.
			_, err := v.(msgpMethods).UnmarshalMsg(bytes.Clone(src))
			return err
		},
		Schema:    map[string]string{rootPath: "msgp"},
		valueType: t,
	}
}

func notEncodable(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the value %w: %w", ErrNotEncodable, cause)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
