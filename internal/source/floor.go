package source

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/core"
)

// letter is what a partition keeps in memory of a dead letter, for the sake of the state below it.
type letter struct {
	label   string
	horizon core.Time
}

func (p *partition[T]) noteLetter(seq uint64, label string, stamp core.Stamp) {
	if p.letters != nil {
		p.letters[seq] = letter{label, stamp.Horizon}
	}
}

// Floors returns which messages of each partition will never be delivered again.
// It waits until the store knows that too, and has one caller at a time.
func (s *Source[T]) Floors(ctx context.Context) (map[uuid.UUID]applied.Floor, error) {
	floors := map[uuid.UUID]applied.Floor{}
	var confirmations []func() error
	for _, p := range s.partitions {
		if p.log == nil {
			continue
		}
		floor, position, written := p.nextFloor()
		floors[p.start.UUID] = floor
		confirmations = append(confirmations, func() error {
			if written != nil {
				if err := p.awaitWrite(ctx, written); err != nil && !p.wrappedUp.Load() {
					return err
				}
			}
			p.floor = floor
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

// nextFloor returns the floor and the cursor as they are in memory. If they have
// moved, it also returns a channel that is closed when the store has caught up.
func (p *partition[T]) nextFloor() (floor applied.Floor, position uint64, written <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if floor.Below = p.changes.cursor.Seq; len(p.window) > 0 {
		floor.Below = p.window[0].first
	}
	floor.Except = slices.AppendSeq(slices.Collect(maps.Keys(p.loose)), maps.Keys(p.letters))
	slices.Sort(floor.Except)
	if floor.Below != p.floor.Below || !slices.Equal(floor.Except, p.floor.Except) {
		written = await(&p.changes.written)
		p.changed(true)
	}
	return floor, p.changes.cursor.Position, written
}
