package keyed

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/stateful"
)

// bench is a task whose tuples are functions, and whose state is a map.
type bench struct {
	t       *testing.T
	logic   core.Logic
	call    core.Call
	key     string
	value   map[string]int
	changes Changes
	// heard has the names of the timers that have fired, and "end" for the end of input.
	heard []string
}

type action func() error

func newBench(t *testing.T, expireAfter time.Duration) *bench {
	t.Helper()
	b := &bench{t: t, call: core.Call{Context: t.Context(), Now: core.Epoch}}
	handler := &Handler{
		Working: Storage(&b.key, &b.value),
		Changes: &b.changes,
		Handle:  func(_ context.Context, value any) error { return (*value.(*action))() },
		OnTimer: func(_ context.Context, name string) error {
			b.heard = append(b.heard, name)
			return nil
		},
		OnEnd: func(context.Context) error {
			b.heard = append(b.heard, "end")
			return nil
		},
	}
	d := Definition{
		Key:         stateful.KeyOf(func(action) string { return "key" }),
		Preload:     []string(nil),
		ExpireAfter: expireAfter,
		Bind:        func(core.Outputs) *Handler { return handler },
	}
	logic, err := d.Open(core.State{}, core.Circumstances{}, core.Outputs{})
	b.must(err)
	b.logic = logic
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) open(name string, stored []byte) core.Cell {
	cell, err := b.logic.Open(&b.call, name, core.Stored{Shape: b.logic.Upkeep().Shape, Body: stored})
	b.must(err)
	return cell
}

func (b *bench) stored(cell core.Cell) []byte {
	stored, err := cell.Append(nil)
	b.must(err)
	return stored
}

func (b *bench) apply(cell core.Cell, do action) error {
	return core.Protect(func() error { return b.logic.Apply(&b.call, &do, []core.Cell{cell}) })
}

// count adds one to a cell, and returns its count.
func (b *bench) count(cell core.Cell) (n int) {
	b.must(b.apply(cell, func() error {
		n = b.value["n"] + 1
		b.value = map[string]int{"n": n}
		return nil
	}))
	return n
}

func (b *bench) setTimer(name string, second int64) {
	b.changes.SetTimer(name, core.ProcessingClock, time.Unix(second, 0))
}

func TestACallThatFailsLeavesTheCellAsItWas(t *testing.T) {
	for name, fail := range map[string]func(*bench) error{
		"an error": func(*bench) error { return errors.New("no") },
		"a panic":  func(*bench) error { panic("no") },
		"an event timer with no event time": func(b *bench) error {
			b.changes.SetTimer("t", core.EventClock, time.Unix(1, 0))
			return nil
		},
		"a timer out of range": func(b *bench) error {
			b.changes.SetTimer("t", core.ProcessingClock, time.Time{})
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 0)
			cell := b.open("key", nil)
			b.count(cell)
			before := b.stored(cell)
			err := b.apply(cell, func() error {
				b.value["n"] = 100
				b.setTimer("other", 1)
				return fail(b)
			})
			if err == nil || !slices.Equal(b.stored(cell), before) || b.count(cell) != 2 {
				t.Errorf("the call returned %v, and left %v", err, b.value)
			}
		})
	}
}

func TestEachCallSeesTheKeyAndTheValueOfItsOwnCell(t *testing.T) {
	b := newBench(t, 0)
	first := b.open("first", nil)
	b.count(first)
	second := b.open("second", nil)
	if n := b.count(second); n != 1 || b.key != "second" {
		t.Errorf("the second cell has the key %s and the count %d", b.key, n)
	}
	if n := b.count(first); n != 2 || b.key != "first" {
		t.Errorf("the first cell has the key %s and the count %d", b.key, n)
	}
}

func TestTimersSurviveTheStoreAndFireInTheirOrder(t *testing.T) {
	b := newBench(t, 0)
	cell := b.open("key", nil)
	b.must(b.apply(cell, func() error {
		b.setTimer("moved", 1)
		b.setTimer("last", 9)
		b.setTimer("cancelled", 2)
		b.setTimer("first", 3)
		b.setTimer("moved", 4)
		b.changes.CancelTimer("cancelled")
		return nil
	}))
	cell = b.open("key", b.stored(cell))
	if due := cell.Due()[core.ProcessingClock]; due != core.Epoch+core.Time(3*time.Second) {
		t.Errorf("the cell is due at %v", due.Std())
	}
	b.must(cell.Fire(&b.call, core.ProcessingClock))
	b.must(cell.End(&b.call))
	if !slices.Equal(b.heard, []string{"first", "moved", "last", "end"}) || len(b.stored(cell)) > 0 {
		t.Errorf("heard %v, and %x is left", b.heard, b.stored(cell))
	}
}

func TestAKeyExpiresWhetherItsTimerOrATupleComesFirst(t *testing.T) {
	b := newBench(t, time.Minute)
	byTimer := b.open("key", nil)
	byTuple := b.open("key", nil)
	b.count(byTimer)
	b.count(byTuple)
	b.call.Now += core.Time(time.Minute)
	b.must(byTimer.Fire(&b.call, core.ProcessingClock))
	if len(b.stored(byTimer)) > 0 {
		t.Error("the key is left after its timer")
	}
	if n := b.count(byTuple); n != 1 {
		t.Errorf("a tuple brings the count to %d", n)
	}
}
