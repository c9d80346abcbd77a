package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/placement"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/worker"
)

// departure keeps a worker that is stopping alive for as long as the other workers or the store need it.
// The goroutine that stops the run calls it, and any may call noteWrite.
type departure struct {
	group      *group.Group
	reports    *group.Board[report]
	components *components
	worker     *worker.Worker
	holdings   *holdings
	losses     *losses
	// atRisk is how long the store may still lose a write that it has confirmed.
	atRisk time.Duration
	// lastWrite is when the store last confirmed a write whose loss would matter, or nil.
	lastWrite atomic.Pointer[time.Time]
}

// hasSuccessors reports whether there are other workers to hand over to.
func (d *departure) hasSuccessors() bool {
	view, _ := d.group.View()
	return placement.HasSuccessors(view) && d.worker.Alive.Err() == nil
}

// announce has the others send this worker no more, and its units move to them.
func (d *departure) announce(ctx context.Context) error {
	if !d.hasSuccessors() {
		return nil
	}
	return amendSelf(ctx, d.group, func(self *group.Member) { self.Leaving = true })
}

// handOver returns once the others need this worker no more. Its spouts must be idle.
func (d *departure) handOver(ctx context.Context) error {
	for d.hasSuccessors() && !d.isRelieved(ctx) {
		if err := d.announce(ctx); err != nil { // a worker may have joined since the stop began
			return err
		}
		for _, b := range d.components.Bolts {
			if err := b.Flush(ctx); err != nil {
				return err
			}
		}
		if !core.Sleep(ctx, reportEvery) {
			return ctx.Err()
		}
	}
	return nil
}

// isRelieved reports whether the others need this worker no more, and makes sure that it stays so.
func (d *departure) isRelieved(ctx context.Context) (relieved bool) {
	view, _ := d.group.View()
	traffic, _ := gather(d.reports, func(r report) placement.Traffic { return r.Traffic })
	if !placement.MayLeave(view, d.group.Self, traffic) {
		return false
	}
	err := d.group.Update(ctx, func(v *group.View) error {
		relieved = placement.Relieve(v, view, d.group.Self)
		return nil
	})
	return relieved && err == nil
}

// noteWrite hears that the store has confirmed a write whose loss would matter.
func (d *departure) noteWrite() { d.lastWrite.Store(new(time.Now())) }

// outliveWrites returns once the store must have this worker's writes on disk, since nobody else
// could make them again. It returns sooner if another worker takes its partitions over, or ctx ends.
func (d *departure) outliveWrites(ctx context.Context) {
	if !d.mustOutliveWrites() {
		return
	}
	for !d.losses.seen.Load() {
		_, viewChanged := d.group.View()
		if d.handOver(ctx) != nil {
			return
		}
		held, _ := d.holdings.snapshot()
		if len(held) == 0 {
			return
		}
		asked := time.Now()
		d.confirmWrites(ctx)
		last := d.lastWrite.Load()
		if last == nil || asked.Sub(*last) >= d.atRisk {
			return
		}
		select {
		case <-time.After(time.Until(last.Add(d.atRisk))):
		case <-viewChanged:
		case <-ctx.Done():
			return
		}
	}
}

// mustOutliveWrites reports whether harm could come of the store losing this worker's last writes. State counts on
// its inputs' cursors, which another worker may write again. With no state, only stored messages can be lost.
func (d *departure) mustOutliveWrites() bool {
	if d.atRisk == 0 {
		return false
	}
	view, _ := d.group.View()
	if len(d.components.states) > 0 || view.Outcome == group.Finished && d.hasDeadLetters() {
		return true
	}
	hasJournal := func(s *source.Source) bool { return !s.Input().Positions && s.Schema() != nil }
	return view.Outcome == "" && slices.ContainsFunc(d.components.sources, hasJournal)
}

func (d *departure) hasDeadLetters() bool {
	return slices.ContainsFunc(d.components.sources, func(s *source.Source) bool { return s.Dead() > 0 })
}

// confirmWrites returns once each partition has made a write, and has been restored if the store had lost any.
// A partition that is just leaving makes none, which is no reason to give the others up.
func (d *departure) confirmWrites(ctx context.Context) {
	for _, s := range d.components.sources {
		_ = s.Flush(ctx)
	}
	for _, b := range d.components.states {
		_ = b.Confirm(ctx)
	}
}

// awaitSuccessors returns once the next owners have read all that this worker has handed over, or ctx has ended.
func (d *departure) awaitSuccessors(ctx context.Context) {
	for {
		view, changed := d.group.View()
		if !placement.HasSuccessors(view) || !placement.AwaitsConfirmation(view, d.group.Self) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// awaitAbandoned returns once a worker that has been evicted has let go of its units, or ctx has ended.
// Only then does it look for writes of its own that their next owners have missed.
func (d *departure) awaitAbandoned(ctx context.Context) {
	for d.atRisk > 0 {
		view, viewChanged := d.group.View()
		held, heldChanged := d.holdings.snapshot()
		if view.Member(d.group.Self) != nil || len(held) == 0 || !awaitEither(ctx, viewChanged, heldChanged) {
			return
		}
	}
}
