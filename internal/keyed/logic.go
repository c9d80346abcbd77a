package keyed

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/spare"
	"github.com/holdfast/holdfast/internal/stateful"
)

// Definition is a keyed bolt.
type Definition struct {
	Key stateful.KeyFunc
	// Preload is a slice of the keys to activate at the start.
	Preload                       any
	EvictAfter, ExpireAfter, Tick time.Duration
	// Bind makes the working state of one task.
	Bind func(out core.Outputs) *Handler
}

// logic implements [core.Logic].
type logic struct {
	Handler
	definition *Definition
	keys       *stateful.Keys
	codec      codec.Codec
	// timed says that all the spouts above have event time.
	timed bool

	// place is that of the value that was located last.
	place core.Place
	spare spare.Stack[cell]
	// encoded is the value that the last call has left, unless its type is plain.
	encoded []byte

	_ cpu.CacheLinePad
}

// Open makes the logic of one task. It is a [stateful.Opener].
func (d *Definition) Open(spec core.State, run core.Circumstances, out core.Outputs) (_ core.Logic, err error) {
	l := &logic{Handler: *d.Bind(out), definition: d, timed: run.Timed != "" && run.Untimed == ""}
	l.place = core.Place{Cells: 1, To: core.Never}
	l.spare.Limit = stateful.SpareCells
	if err := l.validate(spec); err != nil {
		return nil, err
	}
	l.keys, err = stateful.NewKeys(l.key)
	if err != nil {
		return nil, err
	}
	for _, key := range reflect.ValueOf(d.Preload).Seq2() {
		if err := l.keys.Set(key); err != nil {
			return nil, fmt.Errorf("a key to preload: %w", err)
		}
	}
	l.codec, err = codec.For(l.valueType())
	if err != nil {
		return nil, fmt.Errorf("its state: %w", err)
	}
	return l, nil
}

func (l *logic) validate(spec core.State) error {
	if spec.Windows != nil || spec.Early != nil || spec.Late != nil {
		return errors.New("a Keyed bolt has no windows, early results or late output: use timers, or an aggregate")
	}
	d := l.definition
	for _, span := range []time.Duration{d.EvictAfter, d.ExpireAfter, d.Tick} {
		if span < 0 || span > core.MaxSpan {
			return fmt.Errorf("one of its durations is %v, and must be from zero to ten years", span)
		}
	}
	if (d.Tick == 0) != (l.OnTick == nil) {
		return errors.New("it needs both Tick and OnTick, or neither")
	}
	return nil
}

func (l *logic) valueType() reflect.Type { return reflect.TypeOf(l.value).Elem() }

func (l *logic) clearValue() { reflect.ValueOf(l.value).Elem().SetZero() }

func (l *logic) Upkeep() core.Upkeep {
	return core.Upkeep{
		Preload:      l.preload,
		VisitEvery:   l.definition.Tick,
		EvictAfter:   l.definition.EvictAfter,
		Passivates:   l.OnPassivate != nil,
		Watched:      l.OnActivate != nil || l.OnPassivate != nil || l.definition.EvictAfter > 0,
		EndsSilently: l.OnEnd == nil,
		Shape:        string(l.codec.Shape),
		Schema:       l.keys.Schema(stateful.Keyed, l.codec.Schema),
	}
}

func (l *logic) preload(yield func(name string, hash uint64) bool) {
	for _, key := range reflect.ValueOf(l.definition.Preload).Seq2() {
		_ = l.keys.Set(key) // the key was checked when the logic was made
		l.keys.Locate(&l.place)
		if !yield(strings.Clone(l.Name(0)), l.place.Hash) {
			return
		}
	}
}

func (l *logic) Locate(_ *core.Call, value any) *core.Place {
	l.definition.Key.One(value, l.key)
	l.keys.Locate(&l.place)
	return &l.place
}

func (l *logic) LocateKeys(values any, lo, n int) ([]uint64, []string) {
	return l.keys.LocateMany(l.definition.Key, values, lo, n)
}

func (l *logic) Name(int) string { return l.keys.Name(&l.place) }

func (l *logic) Apply(call *core.Call, value any, cells []core.Cell) error {
	return cells[0].(*cell).use(call, func() error { return l.Handle(call.Context, value) })
}

func (l *logic) Open(call *core.Call, name string, stored core.Stored) (core.Cell, error) {
	if err := l.keys.Parse(name); err != nil {
		return nil, err
	}
	l.clearValue()
	c := l.spare.Take()
	if c == nil {
		c = l.newCell()
		c.logic = l
	}
	l.bind(c.slot)
	if stored.Body != nil {
		if err := c.decode(codec.Shape(stored.Shape), stored.Body); err != nil {
			return nil, fmt.Errorf("the stored state of the key does not decode as %v: %w", l.valueType(), err)
		}
		c.used = cmp.Or(c.used, call.Now)
	}
	if l.OnActivate != nil {
		return c, l.OnActivate(call.Context)
	}
	return c, nil
}

// checkWorking fails if the working state cannot be kept. It encodes a value that is not plain.
func (l *logic) checkWorking() (err error) {
	switch changes := l.Changes; {
	case changes.mistake != nil:
		return changes.mistake
	case len(changes.timers) == 0:
	case l.OnTimer == nil:
		return errors.New("a timer was set, and the bolt has no OnTimer")
	case !l.timed && firstTimer(changes.timers, core.EventClock) >= 0:
		return errors.New("an event timer was set, and not all the spouts above the bolt have EventTime")
	}
	if !l.codec.Plain {
		l.encoded, err = l.codec.Pack(l.encoded[:0], l.value)
		if len(l.encoded) > core.MaxMessageBytes {
			return fmt.Errorf("the state of a key would be larger than the limit of %d MiB", core.MaxMessageBytes>>20)
		}
		return err
	}
	if l.codec.Check != nil {
		return l.codec.Check(l.value)
	}
	return nil
}

// fire calls the user's function for a timer of the working state.
func (l *logic) fire(call *core.Call, t timer) error {
	l.Changes.CancelTimer(t.name)
	if t.clock == core.EventClock {
		l.Changes.eventTime = t.at
		call.Stamp = core.Stamp{Time: t.at - 1, Horizon: t.at - 1}
	}
	if l.OnTimer == nil {
		return errors.New("a stored timer is due, and the bolt has no OnTimer")
	}
	return l.OnTimer(call.Context, t.name)
}
