package source

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/core"
)

// letters is what a partition keeps in memory of its dead letters, if there is state below it.
type letters struct {
	bySeq map[uint64]letter
	// sorted and oldest are worked out when they are needed.
	sorted []uint64
	oldest uint64
}

type letter struct {
	label   string
	horizon core.Time
}

func (l *letters) add(seq uint64, label string, stamp core.Stamp) {
	if l.bySeq != nil {
		l.bySeq[seq], l.sorted = letter{label, stamp.Horizon}, nil
	}
}

func (l *letters) remove(seq uint64) {
	delete(l.bySeq, seq)
	l.sorted = nil
}

func (l *letters) seqs() []uint64 {
	if l.sorted == nil && len(l.bySeq) > 0 {
		l.sorted = slices.Sorted(maps.Keys(l.bySeq))
		l.oldest = slices.MinFunc(l.sorted, func(a, b uint64) int { return cmp.Compare(l.bySeq[a].horizon, l.bySeq[b].horizon) })
	}
	return l.sorted
}

// Floor is that of the partition with a UUID.
type Floor struct {
	Source uuid.UUID
	applied.Floor
}

// Floors returns, by part, which messages will never be delivered again. It waits
// until the store knows that too, and has one caller at a time.
func (s *Source[T]) Floors(ctx context.Context) (map[string]Floor, error) {
	floors := map[string]Floor{}
	var confirmations []func() error
	for _, p := range s.held() {
		if p.log == nil {
			floors[p.part] = Floor{}
			continue
		}
		floor, position, written := p.nextFloor()
		confirmations = append(confirmations, func() error {
			if written != nil && p.awaitWrite(ctx, written) != nil && !p.wrappedUp.Load() {
				return ctx.Err() // or else the partition has been lost
			}
			p.floor, floors[p.part] = floor, Floor{p.head.UUID, floor}
			p.passed.Store(position)
			return nil
		})
	}
	for _, confirm := range confirmations {
		if err := confirm(); err != nil {
			return nil, err
		}
	}
	return floors, nil
}

// Flush returns once the store has every change so far.
func (s *Source[T]) Flush(ctx context.Context) error {
	var group errgroup.Group
	for _, p := range s.held() {
		if p.log != nil {
			group.Go(func() error { return p.flush(ctx) })
		}
	}
	return group.Wait()
}

// nextFloor returns the floor and the cursor as they are in memory. If they have
// moved, it also returns a channel that is closed when the store has caught up.
func (p *partition[T]) nextFloor() (floor applied.Floor, position uint64, written <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if floor.Below = p.changes.cursor.Seq; len(p.window) > 0 {
		floor.Below = p.window[0].first
	}
	floor.Except = slices.AppendSeq(slices.Clone(p.letters.seqs()), maps.Keys(p.loose))
	slices.Sort(floor.Except)
	if floor.Below != p.floor.Below || !slices.Equal(floor.Except, p.floor.Except) {
		written = await(&p.changes.written)
		p.changed(true)
	}
	return floor, p.changes.cursor.Position, written
}
