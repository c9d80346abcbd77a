package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"

	"github.com/google/uuid"
)

// bigFloatType is stored with its gob methods. Its text has no precision, and would be read back rounded to 64 bits.
var bigFloatType = reflect.TypeFor[big.Float]()

// isDependable holds for the values of common types whose own encoding is known to keep them.
// All others are decoded and compared each time they are written.
func isDependable(v any) bool {
	switch v := v.(type) {
	case *netip.Addr, *netip.AddrPort, *big.Int, *big.Rat:
		return true
	case *uuid.NullUUID:
		return v.Valid || v.UUID == uuid.Nil
	}
	return false
}

// own writes a value through its methods.
func (w *writer) own(dst []byte, v reflect.Value) []byte {
	start := len(dst)
	dst, err := marshal(dst, v)
	if err != nil {
		return w.fail(dst, err)
	}
	if isDependable(v.Addr().Interface()) {
		return dst
	}
	err = checkOwn(v, bytes.Clone(dst[start:]))
	switch {
	case err == nil:
		return dst
	case v.IsZero():
		return append(w.tag(dst[:start], tagZero), null)
	}
	return w.fail(dst, fmt.Errorf("it holds a %v that %w", v.Type(), err))
}

func (w *writer) bigFloat(dst []byte, f *big.Float) []byte {
	w.needs |= exact
	encoded, err := f.GobEncode()
	if err != nil {
		return w.fail(dst, err)
	}
	return appendString(dst, majorBytes, encoded)
}

func (r *reader) own(src []byte, v reflect.Value) []byte {
	item, rest, err := cutItem(src)
	switch {
	case err != nil:
	case hasTag(item, tagZero):
		v.SetZero()
	default:
		err = decodeOwn(item, v)
	}
	return r.unless(err, rest)
}

func (r *reader) bigFloat(src []byte, v reflect.Value) []byte {
	encoded, rest, ok := cutString(src, majorBytes)
	if !ok { // the first release stored its text
		return r.byLibrary(src, v)
	}
	v.SetZero()
	return r.unless(v.Addr().Interface().(*big.Float).GobDecode(encoded), rest)
}

// The errors of checkOwn leave out what the type's own method said, since that tends to quote the value.
var (
	errOwnUnreadable = errors.New("cannot decode what it has encoded")
	errOwnChanged    = errors.New("comes back changed from its own encoding")
)

// checkOwn returns an error unless v comes back from the encoding that its methods have given it.
func checkOwn(v reflect.Value, encoded []byte) (err error) {
	defer func() {
		if recover() != nil {
			err = errOwnUnreadable
		}
	}()
	back := reflect.New(v.Type()).Elem()
	if decodeOwn(encoded, back) != nil {
		return errOwnUnreadable
	}
	if !equalContent(v, back) {
		return errOwnChanged
	}
	return nil
}

// decodeOwn reads a value through its methods. Some types cannot read the encoding of their own zero
// value, as uuid.NullUUID cannot, so those bytes are taken for that value.
func decodeOwn(encoded []byte, v reflect.Value) error {
	v.SetZero()
	err := cborDecoder.Unmarshal(encoded, v.Addr().Interface())
	if err == nil {
		return nil
	}
	v.SetZero()
	if ofZero, zeroErr := marshal(nil, v); zeroErr == nil && bytes.Equal(encoded, ofZero) {
		return nil
	}
	return err
}

// addressable returns v, or a copy of it if it has no address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	return own
}
