package source

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
)

const (
	// maxGroup is the largest group on probation. The messages of a group that was
	// running at a crash are then run in groups that are shrink times smaller.
	maxGroup = 1024
	shrink   = 16
	// maxCrashes is how often in a row a message may be alone at a crash, before
	// it is a dead letter whatever attempts it has left.
	maxCrashes = 3
	// rereadPatience is how long a source with positions may take to emit its suspects again.
	rereadPatience = time.Minute
)

// Probation finds a message that kills the process. While it is active, the
// whole worker runs one group of messages at a time, and the store knows which.
// It is safe for concurrent use.
type Probation struct {
	active atomic.Bool
	turn   chan struct{}
}

// NewProbation returns a probation that is active or not.
func NewProbation(active bool) *Probation {
	p := &Probation{turn: make(chan struct{}, 1)}
	p.active.Store(active)
	return p
}

// Active reports whether the probation is on.
func (p *Probation) Active() bool { return p.active.Load() }

// End lets messages flow freely again.
func (p *Probation) End() { p.active.Store(false) }

// Suspect reports whether a message that may have caused the last crash is
// running, or is about to.
func (s *Source[T]) Suspect() bool {
	for _, p := range s.partitions {
		p.mu.Lock()
		toCome := p.reading && !p.journalled && time.Since(s.opened) < rereadPatience
		toCome = toCome || s.input.Fed && !p.intake.empty()
		suspect := p.suspectBelow > 0 && (toCome || p.flying > 0 || p.backlog > 0 || p.retries.due() != nil)
		p.mu.Unlock()
		if suspect {
			return true
		}
	}
	return false
}

// onProbation reports whether the next messages must wait their turn. What a
// bolt's hooks emit does not, unless it is suspect: the group that has the turn
// may be waiting for that very bolt. The partition is locked.
func (d *pump[T]) onProbation() bool {
	return d.source.config.Probation.Active() && d.log != nil && (d.source.read != nil || d.suspectBelow > 0 && d.suspectsLeft())
}

func (d *pump[T]) suspectsLeft() bool {
	retry := d.retries.due()
	return retry != nil && retry.first < d.suspectBelow || len(d.ready) > 0 && d.ready[0].first < d.suspectBelow ||
		d.source.input.Fed && d.partition.next < d.suspectBelow
}

// groupSize returns how many messages may run together with the one that has a number.
func (d *pump[T]) groupSize(seq uint64, limit int) int {
	switch last := d.start.Trial; {
	case !d.onTrial:
		return limit
	case last.Size == 0 || seq > last.Last:
		return min(limit, maxGroup)
	case seq < last.First:
		return int(min(uint64(limit), maxGroup, last.First-seq))
	default:
		return min(limit, max(last.Size/shrink, 1))
	}
}

// try delivers the picked messages as a group, and waits for their verdicts.
func (d *pump[T]) try(ctx context.Context) {
	source := d.source
	select {
	case source.config.Probation.turn <- struct{}{}:
		defer func() { <-source.config.Probation.turn }()
	case <-ctx.Done():
		return
	}
	trial := d.beginTrial(source.worker.Trees.Len() == 0)
	if d.flush(ctx) != nil {
		return // the run has given up
	}
	d.deliver()

	source.trying.Store(true)
	source.stalls.Raise()
	d.mu.Lock()
	emptied := await(&d.emptied)
	d.landed(0)
	d.mu.Unlock()
	select {
	case <-emptied:
	case <-time.After(source.worker.Timeout): // it waits for something, perhaps for other messages
	case <-ctx.Done():
	}
	source.trying.Store(false)

	d.mu.Lock()
	if trial.Last+1 >= d.suspectBelow && d.retries.due() == nil {
		d.suspectBelow = 0
	}
	d.changes.trial = journal.Trial{}
	d.mu.Unlock()
	// Before the next group's turn, or its crash would be laid on this one too.
	_ = d.flush(ctx) // it fails only when the run has given up
}

// beginTrial notes the group for the next write. A message that runs alone gets
// a record first, so that a crash can be charged to it.
func (d *pump[T]) beginTrial(quiet bool) journal.Trial {
	d.mu.Lock()
	defer d.mu.Unlock()
	trial := journal.Trial{First: math.MaxUint64}
	for _, m := range d.spans {
		trial.Size += m.hi - m.lo
		trial.First, trial.Last = min(trial.First, m.first+uint64(m.lo)), max(trial.Last, m.first+uint64(m.hi)-1)
	}
	if !quiet {
		trial.Size = max(trial.Size, 2)
	}
	if trial.Size == 1 {
		d.moveOut(d.spans[0].segment, d.spans[0].lo)
	}
	d.changes.trial = trial
	return trial
}
