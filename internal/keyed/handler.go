package keyed

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

// Handler is the user's functions, bound to one task's working state. All but Handle may be nil.
type Handler struct {
	Working
	// Changes is the rest of the working state.
	Changes *Changes

	Handle      func(ctx context.Context, value any) error
	OnActivate  func(ctx context.Context) error
	OnPassivate func(ctx context.Context)
	OnTimer     func(ctx context.Context, name string) error
	OnTick      func(ctx context.Context) error
	OnEnd       func(ctx context.Context) error
}

// Working moves keys and values between cells and a task's working state.
type Working struct {
	// key and value point into the working state.
	key, value any
	// newCell allocates a cell together with its slot.
	newCell func() *cell
	// load copies a slot's key and value to the working state, and store copies the value back.
	load, store func(slot any)
	// bind copies the working key and value to a slot, and unbind makes those of a slot zero.
	bind, unbind func(slot any)
}

// Storage hides the types of a working state, given pointers to its key and its value.
func Storage[K, S any](key *K, value *S) Working {
	return Working{
		key:   key,
		value: value,
		newCell: func() *cell {
			own := new(slotOf[K, S])
			own.cell.slot = own
			return &own.cell
		},
		load: func(slot any) {
			own := slot.(*slotOf[K, S])
			*key = own.key
			*value = own.value
		},
		store: func(slot any) { slot.(*slotOf[K, S]).value = *value },
		bind: func(slot any) {
			own := slot.(*slotOf[K, S])
			own.key = *key
			own.value = *value
		},
		unbind: func(slot any) {
			own := slot.(*slotOf[K, S])
			own.key = *new(K)
			own.value = *new(S)
		},
	}
}

type slotOf[K, S any] struct {
	cell  cell
	key   K
	value S
}

// Changes is what a call does to a key, besides changing its value.
type Changes struct {
	// timers is sorted by time. It is copied before any change, since a call that fails leaves the cell's as it was.
	timers  []timer
	deleted bool
	// eventTime is the tuple's, or the one for which the timer that is firing was set.
	eventTime core.Time
	// mistake fails the call.
	mistake error
}

type timer struct {
	name  string
	clock core.Clock
	at    core.Time
}

// Delete removes the key when the call ends.
func (c *Changes) Delete() { c.deleted = true }

// EventTime returns the call's place in event time.
func (c *Changes) EventTime() time.Time { return c.eventTime.Std() }

// SetTimer sets a timer, in place of any with that name.
func (c *Changes) SetTimer(name string, clock core.Clock, at time.Time) {
	due, err := core.TimeOf(at)
	if err != nil {
		c.mistake = fmt.Errorf("a timer: %w", err)
	}
	c.CancelTimer(name)
	i, _ := slices.BinarySearchFunc(c.timers, due+1, func(t timer, at core.Time) int { return cmp.Compare(t.at, at) })
	c.timers = slices.Insert(c.timers, i, timer{name, clock, due})
}

// CancelTimer removes a timer, if it is set.
func (c *Changes) CancelTimer(name string) {
	c.timers = slices.DeleteFunc(slices.Clone(c.timers), func(t timer) bool { return t.name == name })
}

// firstTimer returns the index of the first timer that goes by a clock, or -1.
func firstTimer(timers []timer, clock core.Clock) int {
	return slices.IndexFunc(timers, func(t timer) bool { return t.clock == clock })
}
