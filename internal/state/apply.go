package state

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/worker"
)

// ErrElsewhere is the error of a tuple whose partition is not ready for it here.
var ErrElsewhere = errors.New("the partition of the key is moving between workers")

// applier applies tuples to the cells of one task.
type applier struct {
	logic core.Logic
	// identity is nil if a value is recognised by the hash of its key.
	identity func(value any) uint64

	call     *call
	held     *holdings
	cache    *cache
	gathered *gathered

	// targets has the cells of the tuple at hand.
	targets [2]core.Cell
	// repeats counts the tuples that had been applied before.
	repeats int64
}

// markStrays clears Pending for the trees whose messages have settled, and so may be gone from the record. A tuple
// of such a tree is left over from an attempt that was given up elsewhere, and is acked without being applied.
func markStrays(from []worker.Provenance, floors *Floors) {
	var source uuid.UUID
	var floor Floor
	for i := range from {
		tree := &from[i]
		if tree.Source != source {
			source = tree.Source
			floor = floors.Of[source]
		}
		tree.Pending = tree.Pending && !floor.Settled(tree.Seq)
	}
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
	_ = a.cache.read() // it ends the run if it fails
}

// want has the next read take the pages that the cells of a place need.
func (a *applier) want(place *core.Place) {
	p := a.held.of(place.Hash)
	if p == nil || p.Cells.Pages.Whole() {
		return
	}
	for i := range place.Cells {
		if a.cache.recent.find(place, i) == nil {
			p.Cells.Want(a.logic.Name(i))
		}
	}
}

func (a *applier) apply(ctx context.Context, value any, from *worker.Provenance, trace *batch.Trace) error {
	c := a.call
	c.retract()
	c.Context = ctx
	c.Stamp = from.Stamp
	place := a.logic.Locate(&c.Call, value)
	p := a.held.of(place.Hash)
	if p == nil || p.Record.MayHaveDropped(&from.Delivery) {
		return ErrElsewhere
	}
	a.gathered.calls++

	var identity uint64
	if from.Replayable {
		identity = a.identify(value, place.Hash, from)
		if p.Record.Repeats(&from.Delivery, identity) {
			a.repeats++
			p.Record.Add(&from.Delivery, identity)
			return nil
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
		}
		a.targets[i] = c.entry.Cell()
	}
	c.Horizon = max(c.Horizon, p.Watermark())
	if err := a.logic.Apply(&c.Call, value, a.targets[:place.Cells]); err != nil {
		return err
	}
	c.succeed()
	p.Applied(from.Time, c.Now)
	if from.Replayable {
		p.Record.Add(&from.Delivery, identity)
	}
	return nil
}

// identify returns the hash under which a tuple is recorded.
func (a *applier) identify(value any, keyHash uint64, from *worker.Provenance) uint64 {
	hash := keyHash
	if a.identity != nil {
		hash = a.identity(value)
	}
	if from.Position != 0 {
		// Where positions count the messages, the difference is constant, and equal values keep equal hashes.
		hash += (from.Position - from.Seq) << 1
	}
	return hash
}

// use makes one of the cells of a place that of the call.
func (a *applier) use(p *owned, place *core.Place, cell int) error {
	e, touched, err := a.cache.activate(p, a.logic.Name(cell))
	if err != nil {
		return err
	}
	if touched {
		a.cache.memory.Use(e, a.call.Now)
	}
	a.cache.recent.add(place, cell, e)
	a.call.entry = e
	return nil
}
