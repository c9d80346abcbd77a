package bolt

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
)

// keyCell is the cell of one key of a [Keyed] bolt. It implements [core.Cell].
//
// It is stored as the time of its last tuple, if it expires; the number of its
// timers; each one's clock, time and name; and its value.
type keyCell[K comparable, S, O any] struct {
	keyed  *keyed[K, S, O]
	key    K
	value  S
	exists bool
	used   core.Time
	timers []keyTimer
	// encoded is the value as of the last call that succeeded, unless its type is plain.
	encoded []byte
}

func (k *keyed[K, S, O]) open(c *core.Call, name string, stored []byte) (_ core.Cell, err error) {
	cell := &keyCell[K, S, O]{keyed: k, exists: stored != nil}
	if cell.key, err = k.keys.parse(name); err != nil {
		return nil, err
	}
	if cell.exists {
		if err := cell.decode(stored); err != nil {
			return nil, fmt.Errorf("the stored state of the key does not decode as %T: %w", cell.value, err)
		}
		cell.used = cmp.Or(cell.used, c.Now)
	}
	if k.OnActivate != nil {
		err = k.OnActivate(c.Context, cell.key, cell.value)
	}
	return cell, err
}

func (cell *keyCell[K, S, O]) decode(stored []byte) error {
	r := field.Reader{Rest: stored}
	cell.used = r.Time()
	for n := r.Number(); n > 0 && r.Err == nil; n-- {
		cell.timers = append(cell.timers, keyTimer{clock: core.Clock(r.Number() & 1), at: r.Time(), name: string(r.Text())})
	}
	if !cell.keyed.codec.Plain {
		cell.encoded = slices.Clone(r.Rest)
	}
	return cmp.Or(r.Err, cell.keyed.codec.Decode(r.Rest, &cell.value))
}

func (cell *keyCell[K, S, O]) Append(dst []byte) ([]byte, error) {
	if !cell.exists {
		return dst, nil
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(min(cell.used, cell.expires()))), uint64(len(cell.timers)))
	for _, t := range cell.timers {
		dst = field.AppendText(binary.AppendUvarint(append(dst, byte(t.clock)), uint64(t.at)), t.name)
	}
	if cell.keyed.codec.Plain {
		return cell.keyed.codec.Append(dst, &cell.value)
	}
	return append(dst, cell.encoded...), nil
}

// expires is zero for a cell that never does.
func (cell *keyCell[K, S, O]) expires() core.Time {
	if after := cell.keyed.ExpireAfter; after > 0 && cell.exists {
		return cell.used + core.Time(after)
	}
	return 0
}

func (cell *keyCell[K, S, O]) clear() { *cell = keyCell[K, S, O]{keyed: cell.keyed, key: cell.key} }

// change calls the user's code on a copy of the state, and keeps that if it succeeds.
func (cell *keyCell[K, S, O]) change(c *core.Call, isUse bool, call func(*State[K, S]) error) error {
	k, kept := cell.keyed, false
	if expires := cell.expires(); isUse && expires != 0 && expires <= c.Now && cell.Due()[core.ProcessingClock] == expires {
		cell.clear()
	}
	k.state = State[K, S]{Value: cell.value, key: cell.key, timers: cell.timers, at: c.Time}
	defer func() {
		if !kept && !k.codec.Plain && cell.exists { // the copy shares its maps and slices with the cell
			cell.value = *new(S)
			_ = k.codec.Decode(cell.encoded, &cell.value) // it has been encoded or decoded before
		}
	}()
	if err := call(&k.state); err != nil {
		return err
	}
	if kept = k.state.deleted; kept {
		cell.clear()
		return nil
	}
	if err := k.check(); err != nil {
		return Permanent(err)
	}
	if kept = true; isUse {
		cell.used = c.Now
	}
	cell.value, cell.timers, cell.exists = k.state.Value, k.state.timers, true
	if !k.codec.Plain {
		cell.encoded = append(cell.encoded[:0], k.buffer...)
	}
	return nil
}

// check looks at what a call has left, and encodes a value that is not plain into the buffer.
func (k *keyed[K, S, O]) check() (err error) {
	s := &k.state
	switch {
	case s.mistake != nil:
		return s.mistake
	case len(s.timers) > 0 && k.OnTimer == nil:
		return errors.New("a timer was set, and the bolt has no OnTimer")
	case !k.timed && slices.ContainsFunc(s.timers, func(t keyTimer) bool { return t.clock == core.EventClock }):
		return errors.New("an event timer was set, and not all the spouts above the bolt have EventTime")
	case !k.codec.Plain:
		if k.buffer, err = k.codec.Encode(k.buffer[:0], &s.Value); len(k.buffer) > core.MaxMessageBytes {
			return fmt.Errorf("the state of a key would be larger than the limit of %d MiB", core.MaxMessageBytes>>20)
		}
	case k.codec.Check != nil:
		err = k.codec.Check(&s.Value)
	}
	return err
}

func (cell *keyCell[K, S, O]) Due() (due core.Timers) {
	due[core.ProcessingClock] = cell.expires()
	for _, t := range cell.timers {
		due[t.clock] = min(t.at, cmp.Or(due[t.clock], core.Never))
	}
	return due
}

func (cell *keyCell[K, S, O]) Fire(c *core.Call, clock core.Clock) error {
	due := cell.Due()[clock]
	i := slices.IndexFunc(cell.timers, func(t keyTimer) bool { return t.clock == clock && t.at == due })
	if i < 0 {
		if due != 0 && due <= c.Now { // it has expired
			cell.clear()
		}
		return nil
	}
	t := cell.timers[i]
	return cell.change(c, false, func(s *State[K, S]) error { return cell.keyed.fire(c, t, s) })
}

func (k *keyed[K, S, O]) fire(c *core.Call, t keyTimer, s *State[K, S]) error {
	if s.CancelTimer(t.name); t.clock == core.EventClock {
		s.at, c.Stamp = t.at, core.Stamp{Time: t.at - 1, Horizon: t.at - 1}
	}
	if k.OnTimer == nil {
		return errors.New("a stored timer is due, and the bolt no longer has OnTimer")
	}
	return k.OnTimer(c.Context, t.name, s, k.out)
}

func (cell *keyCell[K, S, O]) Create(c *core.Call) error {
	if cell.exists {
		return nil
	}
	return cell.change(c, true, func(*State[K, S]) error { return nil })
}

func (cell *keyCell[K, S, O]) Visit(c *core.Call) error {
	if !cell.exists {
		return nil
	}
	return cell.change(c, false, func(s *State[K, S]) error { return cell.keyed.OnTick(c.Context, s, cell.keyed.out) })
}

func (cell *keyCell[K, S, O]) End(c *core.Call) error {
	if !cell.exists {
		return nil
	}
	k, stamp := cell.keyed, c.Stamp
	return cell.change(c, false, func(s *State[K, S]) (err error) {
		for _, t := range cell.timers {
			if err == nil && !s.deleted && slices.Contains(s.timers, t) {
				err = k.fire(c, t, s)
			}
		}
		if c.Stamp = stamp; err == nil && !s.deleted && k.OnEnd != nil {
			err = k.OnEnd(c.Context, s, k.out)
		}
		s.Delete()
		return err
	})
}

func (cell *keyCell[K, S, O]) Passivate(c *core.Call) {
	cell.keyed.OnPassivate(c.Context, cell.key, cell.value)
}

func (cell *keyCell[K, S, O]) Discard(_ *core.Call, clock core.Clock) {
	if i := slices.IndexFunc(cell.timers, func(t keyTimer) bool { return t.clock == clock }); i >= 0 {
		cell.timers = slices.Delete(cell.timers, i, i+1)
	} else {
		cell.clear()
	}
}
