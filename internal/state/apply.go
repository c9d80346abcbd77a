package state

import (
	"errors"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/worker"
)

// ErrElsewhere is the error of a tuple whose partition is not ready for it here. It must be rerouted.
var ErrElsewhere = errors.New("the partition of the key is moving between workers")

var errSeveralRoots = core.Permanent(errors.New(
	"the tuple is anchored to several messages, and a replay of one of them could not be recognised: " +
		"declare the bolt AtLeastOnce, or join with a stateful bolt"))

// applier applies tuples to the cells of one task, once they have been located.
type applier struct {
	logic       core.Logic
	atLeastOnce bool

	call     *call
	cache    *cache
	gathered *gathered
	replays  *replays
	located  locator

	// runs are those of the batch in hand that have not been passed.
	runs []worker.Run
	// opened says that the first of them has been opened, and fresh that its tuples need no check.
	opened, fresh bool
	// trace is that of the tuple at hand, if it has one.
	trace *batch.Trace
	// cells has the cells of the tuple at hand.
	cells [2]core.Cell
}

// begin comes before the tuples of a batch.
func (a *applier) begin(b *batch.Batch, from *worker.Provenances) {
	a.runs = from.Runs
	a.opened = false
	a.located.begin(b, from)
}

// applyAll applies tuples as a [loop.Func] does. One with a trace comes alone.
func (a *applier) applyAll(s *loop.State, trace *batch.Trace) error {
	a.call.retract()
	a.call.Context = s.Context
	a.trace = trace
	s.BeginBulk()
	defer s.EndBulk()
	for {
		if s.Index >= a.located.next {
			a.located.locateFrom(s.Index, core.KeysAtOnce)
		}
		var err error
		switch run := a.runOf(s.Index); {
		case !run.Pending: // a stray, whose message may have settled and left the record
		case run.Several && !a.atLeastOnce:
			err = errSeveralRoots
		case a.fresh:
			err = a.applyFresh(s, min(run.Hi, a.located.next))
		default:
			err = a.applyChecked(s.Index)
		}
		if err != nil || !s.More() {
			return err
		}
		s.Index++
	}
}

// runOf returns the run of tuple i, which it has opened if it is pending.
func (a *applier) runOf(i int) *worker.Run {
	for a.runs[0].Hi <= i {
		a.runs = a.runs[1:]
		a.opened = false
	}
	run := &a.runs[0]
	if run.Pending && !a.opened {
		a.fresh = a.replays.open(run)
		a.opened = true
	}
	return run
}

// applyFresh applies tuples of which none is a repeat, before index hi. It leaves the loop at the last that it has begun.
func (a *applier) applyFresh(s *loop.State, hi int) error {
	lo, applied := s.Index, s.Index
	defer func() { a.record(lo, applied) }()
	for {
		i := s.Index
		if a.replays.byValue || a.located.targets[i][0] == noTarget || a.located.partitions[i] == nil {
			if err := a.identify(i); err != nil {
				return err
			}
		}
		if err := a.apply(i); err != nil {
			return err
		}
		applied = i + 1
		if applied == hi || !s.More() {
			return nil
		}
		s.Index++
	}
}

// applyChecked applies tuple i, unless it is a repeat.
func (a *applier) applyChecked(i int) error {
	if err := a.identify(i); err != nil {
		return err
	}
	switch a.replays.check(a.located.partitions[i], i, a.located.hashes[i]) {
	case toSkip:
		a.gathered.calls++
		return nil
	case toWait:
		return ErrElsewhere
	case toApply:
	}
	err := a.apply(i)
	if err == nil {
		a.record(i, i+1)
	}
	return err
}

// identify puts the hash by which tuple i is recorded in place of that of its key. It fails if the key is not this task's.
func (a *applier) identify(i int) error {
	l := &a.located
	if l.targets[i][0] == noTarget {
		l.locate(i)
		l.fetch()
	}
	if l.partitions[i] == nil {
		return ErrElsewhere
	}
	l.hashes[i] = a.replays.identify(i, l.hashes[i])
	return nil
}

// record notes that the tuples from index lo up to hi have been applied.
func (a *applier) record(lo, hi int) {
	a.replays.add(lo, a.located.partitions[lo:hi], a.located.hashes[lo:hi])
	a.gathered.calls += hi - lo
}

// apply applies tuple i. If that fails or panics, it leaves nothing behind.
func (a *applier) apply(i int) error {
	c, l := a.call, &a.located
	p, stamp, numbers := l.partitions[i], &l.messages[i].Stamp, &l.targets[i]
	c.partition = p
	c.Time = stamp.Time
	c.Horizon = max(stamp.Horizon, p.Watermark())
	cells := 1
	if numbers[1] != noTarget {
		cells = 2
	}
	for n := range cells {
		t := &a.cache.targets.list[numbers[n]]
		if t.cell == nil || a.trace != nil {
			if err := a.activate(p, t); err != nil {
				return err
			}
		}
		c.entry = t.entry
		a.cells[n] = t.cell
	}
	if err := a.logic.Apply(&c.Call, l.values.At(i), a.cells[:cells]); err != nil {
		return err
	}
	c.succeed()
	p.Applied(stamp.Time, c.Now)
	return nil
}

// activate gives a target its cell, and notes the trace of the tuple at hand there.
func (a *applier) activate(p *owned, t *target) error {
	e, err := a.cache.activate(p, a.cache.targets.name(t))
	if err != nil {
		return err
	}
	a.gathered.active++
	t.entry = e
	t.cell = e.Cell()
	if e.Kept() || a.trace != nil { // the traces go with the entry
		a.cache.memory.Use(e, a.call.Now)
	}
	if a.trace != nil {
		a.call.entry = e
		a.call.noteTraced(a.trace)
	}
	return nil
}
