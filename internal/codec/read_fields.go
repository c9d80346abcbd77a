package codec

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
)

// fields reads a struct from a map by name, or from an array in order.
func (r *reader) fields(src []byte, n *plan, p unsafe.Pointer) []byte {
	major, count, size := head(src)
	switch {
	case size > 0 && major == majorArray && count == uint64(len(n.fields)):
		return r.fieldsInOrder(src[size:], n, p)
	case size > 0 && major == majorMap && !n.asArray && count <= uint64(len(src)):
		return r.namedFields(src[size:], int(count), n, p)
	}
	return r.byLibrary(src, n.at(p))
}

func (r *reader) fieldsInOrder(src []byte, n *plan, p unsafe.Pointer) []byte {
	for i := 0; i < len(n.fields) && r.err == nil; {
		f, read := &n.fields[i], 0
		if f.inOrder != nil {
			src, read = readScalars(src, f.inOrder, p)
		}
		if read == 0 {
			src = r.field(src, n, f, p)
		}
		i += max(read, 1)
	}
	return src
}

func (r *reader) namedFields(src []byte, count int, n *plan, p unsafe.Pointer) []byte {
	if r.emptiesOmitted {
		n.emptyOmitted(src, count, p)
	}
	for next := 0; count > 0 && r.err == nil; {
		read := 0
		if next < len(n.fields) && n.fields[next].named != nil {
			run := n.fields[next].named
			src, read = readScalars(src, run[:min(len(run), count)], p)
			next += read
		}
		if read == 0 {
			next, src = r.findField(src, n, next)
			if next < len(n.fields) {
				src = r.field(src, n, &n.fields[next], p)
				next++
			}
		}
		count -= max(read, 1)
	}
	return src
}

// field reads one field of the struct that p points to.
func (r *reader) field(src []byte, of *plan, f *fieldPlan, p unsafe.Pointer) []byte {
	rest := r.read(src, f.plan, unsafe.Add(p, f.offset))
	if r.err != nil {
		r.err = inField(r.err, of, f)
	}
	return rest
}

// findField takes a name, and returns its field's index, which is nearly always the expected one.
// If the type has no such field, it takes the value too, and returns the number of fields.
func (r *reader) findField(src []byte, n *plan, expected int) (index int, rest []byte) {
	for tried := range n.fields {
		i := expected + tried
		if i >= len(n.fields) {
			i -= len(n.fields)
		}
		if rest, found := cutTag(src, n.fields[i].name); found {
			return i, rest
		}
	}
	_, rest, err := cutEntry(src)
	return len(n.fields), r.unless(err, rest)
}

// cutEntry takes an entry of a map, and returns its key as it is stored.
func cutEntry(src []byte) (key, rest []byte, err error) {
	key, rest, err = cutItem(src)
	if err == nil {
		_, rest, err = cutItem(rest)
	}
	return key, rest, err
}

// emptyOmitted empties the fields of a struct that may be left out, and are not among some stored entries.
func (n *plan) emptyOmitted(entries []byte, count int, p unsafe.Pointer) {
	if !slices.ContainsFunc(n.fields, func(f fieldPlan) bool { return f.omittable }) {
		return
	}
	stored := map[string]bool{}
	for ; count > 0 && len(entries) > 0; count-- {
		var name []byte
		name, entries, _ = cutEntry(entries) // the reader comes upon the error too
		stored[string(name)] = true
	}
	for _, f := range n.fields {
		v := f.at(unsafe.Add(p, f.offset))
		if f.omittable && !stored[f.name] && (!isCollection(f.of) || v.Len() > 0) {
			v.SetZero()
		}
	}
}

// fieldError names the innermost field that does not decode.
type fieldError struct{ error }

func (e fieldError) Unwrap() error { return e.error }

func inField(err error, of *plan, f *fieldPlan) error {
	if errors.As(err, new(fieldError)) {
		return err
	}
	name, _ := cbor.Diagnose([]byte(f.name))
	return fieldError{fmt.Errorf("field %s of %v: %w", name, of.of, err)}
}
