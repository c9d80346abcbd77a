package bolt

import (
	"context"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/stateful"
)

// Keyed returns a stateful bolt that gives its handler the state of each tuple's key.
// The options may be nil.
//
// The handler is not called for a tuple that has been applied before. If it returns
// an error or panics, its changes to the state and its emits are taken back. For that,
// a state with maps, slices or pointers is encoded after each call, so keep it small.
// The limit is 32 MiB. With several tasks, the handler is called from all at once.
func Keyed[I any, K comparable, S, O any](
	key func(I) K,
	handle func(ctx context.Context, v I, state *State[K, S], out *Out[O]) error,
	options *KeyOptions[K, S, O],
) Bolt[I, O] {
	var given KeyOptions[K, S, O]
	if options != nil {
		given = *options
	}
	definition := &keyed.Definition{
		Key:         stateful.KeyOf(key),
		Preload:     given.Preload,
		EvictAfter:  given.EvictAfter,
		ExpireAfter: given.ExpireAfter,
		Tick:        given.Tick,
		Bind: func(outputs core.Outputs) *keyed.Handler {
			state := &new(paddedState[K, S]).state
			out := newOut[O](outputs)
			handler := bindHooks(&given, state, out)
			handler.Handle = func(ctx context.Context, value any) error { return handle(ctx, *value.(*I), state, out) }
			return handler
		},
	}
	return newStateful[I, O](key, definition.Open)
}

// paddedState is what all the calls of one task work on. It shares no cache line with that of another task.
type paddedState[K comparable, S any] struct {
	state State[K, S]
	_     cpu.CacheLinePad
}

// bindHooks returns a handler whose hooks call those of the options with one task's state.
func bindHooks[K comparable, S, O any](options *KeyOptions[K, S, O], state *State[K, S], out *Out[O]) *keyed.Handler {
	h := &keyed.Handler{Working: keyed.Storage(&state.key, &state.Value), Changes: &state.changes}
	if options.OnActivate != nil {
		h.OnActivate = func(ctx context.Context) error { return options.OnActivate(ctx, state.key, state.Value) }
	}
	if options.OnPassivate != nil {
		h.OnPassivate = func(ctx context.Context) { options.OnPassivate(ctx, state.key, state.Value) }
	}
	if options.OnTimer != nil {
		h.OnTimer = func(ctx context.Context, name string) error { return options.OnTimer(ctx, name, state, out) }
	}
	if options.OnTick != nil {
		h.OnTick = func(ctx context.Context) error { return options.OnTick(ctx, state, out) }
	}
	if options.OnEnd != nil {
		h.OnEnd = func(ctx context.Context) error { return options.OnEnd(ctx, state, out) }
	}
	return h
}

// KeyOptions is the optional part of a [Keyed] bolt. A key's functions are called one at a time.
type KeyOptions[K comparable, S, O any] struct {
	// OnActivate is called when a key comes into memory, new or from the store. An error fails
	// the tuple. OnPassivate is called when it leaves: evicted, deleted, or at the end
	// of the run. Neither may change the state, and a crash skips OnPassivate.
	OnActivate  func(ctx context.Context, key K, state S) error
	OnPassivate func(ctx context.Context, key K, state S)
	// Preload lists keys to activate at the start. Those with no state get the zero one.
	Preload []K
	// EvictAfter, if set, takes a key out of memory when it has had no tuple for that long. It keeps its state and timers.
	EvictAfter time.Duration
	// ExpireAfter, if set, deletes a key when it has had no tuple for that long.
	ExpireAfter time.Duration

	// OnTimer is called when a timer is due. After an error it is called again each second, unless
	// that is [Permanent], which leaves a dead letter.
	// At the end of a bounded input, each timer that is still set fires once, and any other error then ends the run.
	OnTimer func(ctx context.Context, name string, state *State[K, S], out *Out[O]) error
	// OnTick is called for every key, also those that have been evicted, at the interval Tick. An error is logged.
	Tick   time.Duration
	OnTick func(ctx context.Context, state *State[K, S], out *Out[O]) error
	// OnEnd is called once for every key at the end of a bounded input. An error
	// fails the run, and the next goes on with the keys that are left.
	OnEnd func(ctx context.Context, state *State[K, S], out *Out[O]) error
}

// State is the state of one key. It may be used only during the call that it was given to.
type State[K comparable, S any] struct {
	// Value is zero at first.
	Value S

	key     K
	changes keyed.Changes
}

// Key returns the key.
func (s *State[K, S]) Key() K { return s.key }

// Delete removes the key when the call ends, with its value and timers.
func (s *State[K, S]) Delete() { s.changes.Delete() }

// EventTime returns that of the tuple, or the time for which an event timer was set.
// It is zero if the spouts above have no event time.
func (s *State[K, S]) EventTime() time.Time { return s.changes.EventTime() }

// SetTimer has OnTimer called once the worker's clock has reached a time. It replaces
// any timer of that name. Timers are stored with the state.
func (s *State[K, S]) SetTimer(name string, at time.Time) {
	s.changes.SetTimer(name, core.ProcessingClock, at)
}

// SetEventTimer is [State.SetTimer] by the watermark.
func (s *State[K, S]) SetEventTimer(name string, at time.Time) {
	s.changes.SetTimer(name, core.EventClock, at)
}

// CancelTimer removes a timer, if it is set.
func (s *State[K, S]) CancelTimer(name string) { s.changes.CancelTimer(name) }
