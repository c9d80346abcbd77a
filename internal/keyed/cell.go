package keyed

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
)

// keptEncodedBytes is the largest buffer that a cell keeps when it is recycled.
const keptEncodedBytes = 64

// cell is the state of one key. It implements [core.Cell].
//
// It is stored as the time of its last tuple, if it expires; the number of its
// timers; each one's clock, time and name; and its value.
type cell struct {
	logic *logic
	// slot has the key and the value, for the functions of [Working].
	slot   any
	exists bool
	used   core.Time
	timers []timer
	// encoded is the value as of the last call that succeeded, unless its type is plain.
	encoded []byte
}

// decode fills a new cell, and the working state, whose value must be zero.
func (c *cell) decode(shape codec.Shape, stored []byte) error {
	l := c.logic
	r := field.Reader{Rest: stored}
	c.exists = true
	c.used = r.Time()
	for n := r.Number(); n > 0 && r.Err == nil; n-- {
		c.timers = append(c.timers, timer{clock: core.Clock(r.Number() & 1), at: r.Time(), name: string(r.Text())})
	}
	err := cmp.Or(r.Err, l.codec.Unpack(shape, r.Rest, l.value))
	l.store(c.slot)
	switch {
	case err != nil || l.codec.Plain:
	case shape == l.codec.Shape:
		c.encoded = append(c.encoded[:0], r.Rest...)
	default:
		c.encoded, err = l.codec.Pack(c.encoded[:0], l.value)
	}
	return err
}

func (c *cell) Append(dst []byte) ([]byte, error) {
	if !c.exists {
		return dst, nil
	}
	dst = binary.AppendUvarint(dst, uint64(min(c.used, c.expires())))
	dst = binary.AppendUvarint(dst, uint64(len(c.timers)))
	for _, t := range c.timers {
		dst = append(dst, byte(t.clock))
		dst = binary.AppendUvarint(dst, uint64(t.at))
		dst = field.AppendText(dst, t.name)
	}
	l := c.logic
	if !l.codec.Plain {
		return append(dst, c.encoded...), nil
	}
	l.load(c.slot)
	return l.codec.Pack(dst, l.value)
}

// expires is zero for a cell that never does.
func (c *cell) expires() core.Time {
	if after := c.logic.definition.ExpireAfter; after > 0 && c.exists {
		return c.used + core.Time(after)
	}
	return 0
}

// clear deletes all but the key.
func (c *cell) clear() {
	c.logic.clearValue()
	c.logic.store(c.slot)
	*c = cell{logic: c.logic, slot: c.slot}
}

// use is change for a call that keeps the key from expiring. A key whose expiry is overdue starts anew.
func (c *cell) use(call *core.Call, do func() error) error {
	if expires := c.expires(); expires != 0 && expires <= call.Now && c.Due()[core.ProcessingClock] == expires {
		c.clear()
	}
	err := c.change(call, do)
	if err == nil && c.exists {
		c.used = call.Now
	}
	return err
}

// change loads the cell into the working state, calls the user's code, and keeps the result if that succeeds.
func (c *cell) change(call *core.Call, do func() error) error {
	l := c.logic
	l.load(c.slot)
	*l.Changes = Changes{timers: c.timers, eventTime: call.Time}
	succeeded := false
	defer func() {
		if !succeeded && !l.codec.Plain && c.exists {
			c.restoreValue()
		}
	}()
	if err := do(); err != nil {
		return err
	}
	if l.Changes.deleted {
		c.clear()
		return nil
	}
	if err := l.checkWorking(); err != nil {
		return core.Permanent(err)
	}
	succeeded = true
	l.store(c.slot)
	c.timers = l.Changes.timers
	c.exists = true
	if !l.codec.Plain {
		c.encoded = append(c.encoded[:0], l.encoded...)
	}
	return nil
}

// restoreValue takes back what a call did to the maps and slices that the working state shared with the cell.
func (c *cell) restoreValue() {
	l := c.logic
	l.clearValue()
	_ = l.codec.Decode(c.encoded, l.value) // these bytes have been encoded or decoded before
	l.store(c.slot)
}

func (c *cell) Due() (due core.Timers) {
	due[core.ProcessingClock] = c.expires()
	for _, t := range c.timers {
		due.Lower(t.clock, t.at)
	}
	return due
}

func (c *cell) Fire(call *core.Call, clock core.Clock) error {
	due := c.Due()[clock]
	i := slices.IndexFunc(c.timers, func(t timer) bool { return t.clock == clock && t.at == due })
	if i >= 0 {
		return c.change(call, func() error { return c.logic.fire(call, c.timers[i]) })
	}
	if due != 0 && due <= call.Now { // what is due is the expiry
		c.clear()
	}
	return nil
}

func (c *cell) Create(call *core.Call) error {
	if c.exists {
		return nil
	}
	return c.use(call, func() error { return nil })
}

func (c *cell) Visit(call *core.Call) error {
	if !c.exists {
		return nil
	}
	return c.change(call, func() error { return c.logic.OnTick(call.Context) })
}

// End fires each timer that is set, unless an earlier one cancels it, and then calls OnEnd and deletes the key.
func (c *cell) End(call *core.Call) error {
	if !c.exists {
		return nil
	}
	l := c.logic
	return c.change(call, func() error {
		stamp := call.Stamp
		for _, t := range c.timers {
			if l.Changes.deleted || !slices.Contains(l.Changes.timers, t) {
				continue
			}
			if err := l.fire(call, t); err != nil {
				return err
			}
		}
		call.Stamp = stamp
		if !l.Changes.deleted && l.OnEnd != nil {
			if err := l.OnEnd(call.Context); err != nil {
				return err
			}
		}
		l.Changes.Delete()
		return nil
	})
}

func (c *cell) Passivate(call *core.Call) {
	c.logic.load(c.slot)
	c.logic.OnPassivate(call.Context)
}

func (c *cell) Peek() uint64 { return uint64(c.used) + uint64(cap(c.encoded)) }

func (c *cell) Recycle() {
	c.logic.unbind(c.slot)
	encoded := c.encoded[:0]
	if cap(encoded) > keptEncodedBytes {
		encoded = nil
	}
	*c = cell{logic: c.logic, slot: c.slot, encoded: encoded}
	c.logic.spare.Put(c)
}

func (c *cell) Discard(_ *core.Call, clock core.Clock) {
	if i := firstTimer(c.timers, clock); i >= 0 {
		c.timers = slices.Delete(c.timers, i, i+1)
	} else {
		c.clear()
	}
}
