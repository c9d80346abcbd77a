package source

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/tuple"
)

const (
	// maxGroup is the largest group on probation. The messages of a group that was
	// running at a crash are then run in groups that are shrink times smaller.
	maxGroup = 1024
	shrink   = 16
	// maxCrashes is how often in a row a message may be alone at a crash, before
	// it is a dead letter whatever attempts it has left.
	maxCrashes = 3
	// rereadFor is how long all of an input with positions is suspect. The store does not know what was
	// in flight beyond its cursor, but that was only some tenths of a second's work.
	rereadFor = time.Second
)

// Probation finds a message that kills the process. While it is active, the workers
// take turns, and each runs one group of messages at a time, of which the store knows.
// It is safe for concurrent use.
type Probation struct {
	active, ours, shared atomic.Bool
	turn                 chan struct{}
	// began and turnBegan are when it last became active, and ours.
	began, turnBegan atomic.Pointer[time.Time]
}

// NewProbation returns a probation that is not active.
func NewProbation() *Probation { return &Probation{turn: make(chan struct{}, 1)} }

// Active reports whether the probation is on.
func (p *Probation) Active() bool { return p.active.Load() }

// Set says whether the probation is on, whether it is this worker's turn, and whether others wait for theirs.
func (p *Probation) Set(active, ours, shared bool) {
	now := time.Now()
	if active && !p.active.Load() {
		p.began.Store(&now)
	}
	if ours && !p.ours.Load() {
		p.turnBegan.Store(&now)
	}
	p.shared.Store(shared)
	p.ours.Store(ours)
	p.active.Store(active)
}

// age returns how long a partition has been free to run, which it is not while it waits for this worker's turn.
func (p *Probation) age(acquired time.Time) time.Duration {
	turnBegan := p.turnBegan.Load()
	if turnBegan == nil || turnBegan.Before(acquired) {
		return time.Since(acquired)
	}
	return max(p.began.Load().Sub(acquired), 0) + time.Since(*turnBegan)
}

// Suspect reports whether a message that may have caused the last crash is
// running, or is about to.
func (s *Source[T]) Suspect() bool {
	for _, p := range s.held() {
		p.mu.Lock()
		age := s.config.Probation.age(p.acquired)
		toCome := p.unread && (p.reader != nil || age < rereadFor) && !p.journalled && age < p.rereadPatience()
		busy := toCome || !p.intake.empty() || p.flying > 0 || p.backlog > 0 || p.retries.due() != nil
		suspect := busy && (p.suspectBelow > 0 || s.read != nil && !p.journalled && age < rereadFor)
		p.mu.Unlock()
		if suspect {
			return true
		}
	}
	return false
}

// rereadPatience is how long a source with positions may take to emit its suspects again.
// In a group the others wait meanwhile, so it is short unless there are sure to be some.
func (p *partition[T]) rereadPatience() time.Duration {
	if p.source.config.Probation.shared.Load() && p.crashed.Size == 0 {
		return rereadFor
	}
	return time.Minute
}

// suspect notes a message that was at another worker when that died. It is to
// blame only if it ran alone. The partition is locked.
func (p *partition[T]) suspect(s *segment[T], failure *tuple.Failure) {
	p.suspectBelow = max(p.suspectBelow, s.first+1)
	if trial := p.changes.trial; trial.Size > 0 {
		p.crashed = trial
	}
	if trial := p.changes.trial; trial.Size != 1 || trial.First != s.first {
		failure.Cause = tuple.Lost
	}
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
	switch last := d.crashed; {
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
