package bolt

import (
	"encoding/binary"
	"fmt"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
)

// A cell of panes is stored as the time of its early results, and then each pane: the
// first of its range, the range's length, twice its values plus one if it is fresh, and its accumulator.

func (f *fold[I, K, A, O]) open(_ *core.Call, _ string, stored []byte) (core.Cell, error) {
	p := &panes[I, K, A, O]{fold: f}
	if err := p.decode(stored); err != nil {
		return nil, fmt.Errorf("the stored state of the key does not decode as %T: %w", *new(A), err)
	}
	return p, nil
}

func (p *panes[I, K, A, O]) Append(dst []byte) ([]byte, error) {
	p.base, p.redo = nil, nil
	return p.encode(dst)
}

func (p *panes[I, K, A, O]) encode(dst []byte) (_ []byte, err error) {
	if len(p.list) == 0 {
		return dst, nil
	}
	dst = binary.AppendUvarint(dst, uint64(p.early))
	for i := 0; err == nil && i < len(p.list); i++ {
		part := &p.list[i]
		values := uint64(part.values) << 1
		if part.fresh && p.early != 0 {
			values++
		}
		dst = binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(dst, uint64(part.First)), uint64(part.Last-part.First)), values)
		dst, err = field.AppendSized(dst, func(dst []byte) ([]byte, error) { return p.fold.codec.Append(dst, &part.acc) })
	}
	return dst, err
}

func (p *panes[I, K, A, O]) decode(stored []byte) error {
	if p.list = nil; len(stored) == 0 {
		return nil
	}
	r := field.Reader{Rest: stored}
	for p.early = r.Time(); len(r.Rest) > 0; {
		p.insert(len(p.list), len(p.list), pane[A]{})
		part := &p.list[len(p.list)-1]
		part.First = int64(r.Number())
		part.Last = part.First + int64(r.Number())
		values := r.Number()
		part.values, part.fresh = int64(values>>1), values&1 == 1
		if err := p.fold.codec.Decode(r.Sized(), &part.acc); err != nil {
			return err
		}
	}
	return r.Err
}
