package source

import (
	"context"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/probation"
)

// runTrial runs one trial of a probation, once the worker's other partitions have none.
func (p *pump) runTrial(ctx context.Context) {
	running := p.source.config.Probation.trial
	select {
	case running <- struct{}{}:
		defer func() { <-running }()
	case <-ctx.Done():
		return
	}
	if !p.beginTrial(ctx, p.source.worker.Trees.Len() == 0) {
		return
	}
	if p.state.flush(ctx) == nil {
		p.courier.deliver(&p.round)
		if p.awaitTuples(ctx) {
			p.source.config.AwaitCalm(ctx)
		}
	}
	p.endTrial()
	// The store must hear of the end before anything else runs, or a crash in that would be laid on this trial too.
	_ = p.state.flush(ctx) // it fails only when the partition has been given up
	p.state.mu.Lock()
	defer p.state.unlock()
	p.state.suspects.EndStored()
}

// hasTrial reports whether it is this worker's turn, and suspects are ready to run. The state is locked.
func (p *pump) hasTrial(ctx context.Context) bool {
	if !p.source.orders().Turn || p.state.withholds() || ctx.Err() != nil {
		return false
	}
	return p.state.suspects.HasTrial(candidates{p}, p.now)
}

// beginTrial picks the messages of a trial and notes it for the next write. It reports whether there are any.
func (p *pump) beginTrial(ctx context.Context, nothingElseRuns bool) bool {
	p.state.mu.Lock()
	defer p.state.unlock()
	p.now = time.Now()
	if !p.hasTrial(ctx) {
		return false
	}
	suspects := &p.state.suspects
	suspects.PickTrial(candidates{p}, p.now)
	if p.round.Len == 0 {
		return false
	}
	p.traceRound()
	orders := p.source.orders()
	trial := probation.Trial{
		Size:    p.round.Len,
		First:   math.MaxUint64,
		Quiet:   orders.Quiet && nothingElseRuns,
		Crashes: orders.Crashes,
	}
	for _, m := range p.round.Spans {
		trial.First = min(trial.First, m.First())
		trial.Last = max(trial.Last, m.Segment.Seq(m.Hi-1))
	}
	if only := p.round.Spans[0]; trial.Size == 1 {
		p.state.set.MoveOut(only.Segment, only.Lo, p.now) // a crash can only be charged to a record
	}
	suspects.Deliver(p.round.Reached, p.now)
	suspects.Begin(trial)
	return true
}

// awaitTuples reports whether this worker has seen the end of the trial's tuples. It gives up after a
// timeout in which no tree has ended. One of them then waits for something, perhaps for other messages.
func (p *pump) awaitTuples(ctx context.Context) bool {
	p.state.mu.Lock()
	p.courier.inHand = nil
	p.state.mu.Unlock()
	p.source.stalls.Raise()
	for before := math.MaxInt; p.inFlight() < before; {
		before = p.inFlight()
		waiting, cancel := context.WithTimeout(ctx, p.source.worker.Timeout)
		ended := p.state.await(waiting, p.verdicts.noTupleOut)
		cancel()
		if ended {
			return true
		}
	}
	return false
}

func (p *pump) inFlight() int {
	p.state.mu.Lock()
	defer p.state.mu.Unlock()
	return p.state.set.Queue.InFlight()
}

// endTrial lets the trial's messages go, unless a worker died while they ran.
func (p *pump) endTrial() {
	p.state.mu.Lock()
	defer p.state.unlock()
	suspects := &p.state.suspects
	trial := suspects.Running()
	crashed := suspects.End(p.source.orders().Crashes)
	if !crashed || !p.state.phase.load().Settles() {
		return
	}
	for _, own := range p.state.set.Queue.Withdraw(trial.Has) {
		p.verdicts.carryOut(suspects.AfterCrash(trial, own.Seq(0), own.LastFailure().Cause), own)
	}
}

// candidates implements [probation.Candidates] for a pump that has the state locked.
type candidates struct{ pump *pump }

func (c candidates) FirstSuspect() (uint64, bool) { return c.pump.state.set.Queue.FirstSuspect() }
func (c candidates) PickSuspect()                 { c.pump.state.set.Queue.PickSuspect(&c.pump.round, c.pump.now) }
func (c candidates) NextNew() uint64              { return c.pump.state.nextNew() }
func (c candidates) ReadyNew() bool               { return c.pump.readyNew() }
func (c candidates) PickNew(limit int)            { c.pump.pickNew(limit) }
func (c candidates) Picked() int                  { return c.pump.round.Len }
