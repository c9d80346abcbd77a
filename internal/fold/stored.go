package fold

import (
	"encoding/binary"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/window"
)

// A stored cell begins with a byte of flags. With onePane, there follow the time of its early results and the
// pane's range, if it has them, then the tally and the accumulator. With severalPanes, there follow the time, and for
// each pane its range, its tally, and its accumulator after the size of that. A range is its first and its length.
//
// Version 1 has the second form for all cells, with no flags. It begins with zero or with a byte above any flags.
const (
	onePane = 1 << iota
	withEarly
	withRange
	severalPanes
)

func (c *cell) Append(dst []byte) ([]byte, error) {
	if undo := c.logic.undo; undo != nil && undo.broken != nil {
		return dst, undo.broken
	}
	if c.log != nil {
		c.log = nil
		c.logic.undo.release()
	}
	return c.encode(dst)
}

func (c *cell) encode(dst []byte) (_ []byte, err error) {
	switch len(c.panes.list) {
	case 0:
		return dst, nil
	case 1:
		return c.encodeOne(dst)
	}
	dst = binary.AppendUvarint(append(dst, severalPanes), uint64(c.early))
	for i := range c.panes.list {
		p := &c.panes.list[i]
		dst = c.appendTally(appendRange(dst, p.Range), p)
		dst, err = field.AppendSized(dst, func(dst []byte) ([]byte, error) { return c.logic.accs.codec.Pack(dst, p.acc) })
		if err != nil {
			return dst, err
		}
	}
	return dst, nil
}

func (c *cell) encodeOne(dst []byte) ([]byte, error) {
	p, flags := &c.panes.list[0], len(dst)
	dst = append(dst, onePane)
	if c.early != 0 {
		dst[flags] |= withEarly
		dst = binary.AppendUvarint(dst, uint64(c.early))
	}
	if p.Range != (window.Range{}) {
		dst[flags] |= withRange
		dst = appendRange(dst, p.Range)
	}
	return c.logic.accs.codec.Pack(c.appendTally(dst, p), p.acc)
}

func appendRange(dst []byte, r window.Range) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(r.First)), uint64(r.Last-r.First))
}

func readRange(r *field.Reader) window.Range {
	first := int64(r.Number())
	return window.Range{First: first, Last: first + int64(r.Number())}
}

func (c *cell) appendTally(dst []byte, p *pane) []byte {
	if c.early == 0 {
		return binary.AppendUvarint(dst, uint64(p.stale()))
	}
	return binary.AppendUvarint(dst, uint64(p.tally))
}

// decode fills a cell that has no panes.
func (c *cell) decode(shape codec.Shape, stored []byte) error {
	if len(stored) == 0 {
		return nil
	}
	switch flags := stored[0]; {
	case flags == severalPanes:
		stored = stored[1:]
	case flags != 0 && flags < severalPanes:
		return c.decodeOne(shape, flags, stored[1:])
	}
	accs := &c.logic.accs
	r := field.Reader{Rest: stored}
	c.early = r.Time()
	for len(r.Rest) > 0 {
		p := c.panes.insert(len(c.panes.list), accs)
		p.Range = readRange(&r)
		p.tally = tally(r.Number())
		if err := accs.codec.Unpack(shape, r.Sized(), p.acc); err != nil {
			return err
		}
	}
	return r.Err
}

func (c *cell) decodeOne(shape codec.Shape, flags byte, stored []byte) error {
	r := field.Reader{Rest: stored}
	p := c.panes.insert(0, &c.logic.accs)
	if flags&withEarly != 0 {
		c.early = r.Time()
	}
	if flags&withRange != 0 {
		p.Range = readRange(&r)
	}
	p.tally = tally(r.Number())
	if r.Err != nil {
		return r.Err
	}
	return c.logic.accs.codec.Unpack(shape, r.Rest, p.acc)
}
