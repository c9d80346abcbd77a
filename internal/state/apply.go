package state

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/worker"
)

// ErrElsewhere is the error of a tuple whose partition is not ready for it here. It must be rerouted.
var ErrElsewhere = errors.New("the partition of the key is moving between workers")

// applier applies tuples to the cells of one task.
type applier struct {
	logic core.Logic

	call     *call
	held     *holdings
	cache    *cache
	gathered *gathered
	replays  *replays

	// targets has the cells of the tuple at hand.
	targets [2]core.Cell
	// run is that of the last tuple, and fresh says that its tuples need no check.
	run   *worker.Run
	fresh bool
}

func (a *applier) prefetch(n int, at func(i int) (value any, stamp core.Stamp)) {
	_ = core.Protect(func() error { // a key that panics does so again in its own call
		for i := range n {
			value, stamp := at(i)
			a.call.Stamp = stamp
			a.want(a.logic.Locate(&a.call.Call, value))
		}
		return nil
	})
	a.cache.ahead.Flush()
	_ = a.cache.read() // it ends the run if it fails
}

// want prepares for the use of the cells of a place.
func (a *applier) want(place *core.Place) {
	p := a.held.of(place.Hash)
	if p == nil {
		return
	}
	for i := range place.Cells {
		if a.cache.recent.find(place, i) == nil {
			p.Cells.Expect(a.logic.Name(i), &a.cache.ahead)
		}
	}
}

func (a *applier) apply(ctx context.Context, run *worker.Run, i int, trace *batch.Trace) error {
	if run != a.run {
		a.run = run
		a.fresh = a.replays.open(run)
	}
	value, stamp := a.replays.batch.Values.At(i), a.replays.messages[i].Stamp
	c := a.call
	c.retract()
	c.Context = ctx
	c.Stamp = stamp
	place := a.logic.Locate(&c.Call, value)
	p := a.held.of(place.Hash)
	if p == nil {
		return ErrElsewhere
	}
	a.gathered.calls++

	identity := a.replays.identify(i, place.Hash)
	if !a.fresh {
		switch a.replays.check(p, i, identity) {
		case toSkip:
			return nil
		case toWait:
			return ErrElsewhere
		case toApply:
		}
	}

	c.partition = p
	for i := range place.Cells {
		c.entry = a.cache.recent.find(place, i)
		if c.entry == nil {
			if err := a.use(p, place, i); err != nil {
				return err
			}
		}
		if trace != nil {
			c.noteTraced(trace)
			a.cache.memory.Use(c.entry, c.Now) // the traces go with the entry
		}
		a.targets[i] = c.entry.Cell()
	}
	c.Horizon = max(c.Horizon, p.Watermark())
	if err := a.logic.Apply(&c.Call, value, a.targets[:place.Cells]); err != nil {
		return err
	}
	c.succeed()
	p.Applied(stamp.Time, c.Now)
	a.replays.add(i, []*owned{p}, []uint64{identity})
	return nil
}

// use makes one of the cells of a place that of the call.
func (a *applier) use(p *owned, place *core.Place, cell int) error {
	e, touched, err := a.cache.activate(p, a.logic.Name(cell))
	if err != nil {
		return err
	}
	if touched && e.Kept() {
		a.cache.memory.Use(e, a.call.Now)
	}
	a.cache.recent.add(place, cell, e)
	a.call.entry = e
	return nil
}
