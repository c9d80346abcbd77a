package engine

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state"
)

// How often the stateful bolts hear how far their sources have come.
const (
	marksEvery  = 10 * time.Millisecond
	floorsEvery = 200 * time.Millisecond
)

// stateful is a stateful bolt, with the sources whose trees end at it.
type stateful struct {
	*state.Bolt
	above []source.Runner
}

// sourcesAbove returns the sources whose trees reach a bolt. The bolts above it must be open.
func (g Graph) sourcesAbove(b Bolt) (above []source.Runner) {
	reached := slices.Clone(b.Reads)
	for _, other := range slices.Backward(g.Bolts) {
		if slices.Contains(reached, other.Name()) {
			if above = append(above, other.Traits().Sources...); other.Traits().State == nil {
				reached = append(reached, other.Reads...)
			}
		}
	}
	for _, s := range g.Spouts {
		if slices.Contains(reached, s.Name()) {
			above = append(above, s)
		}
	}
	return above
}

func (r *Run) circumstances(above []source.Runner) core.Circumstances {
	c := core.Circumstances{Bounded: r.graph.bounded()}
	for _, s := range above {
		if s.Input().Timed {
			c.Timed = s.Name()
		} else if s.Input().Fed || slices.Contains(r.graph.Spouts, s) {
			c.Untimed = s.Name()
		}
	}
	return c
}

// feedsState returns the sources whose floors matter: to the record of a state, or to an outbox.
func (r *Run) feedsState() map[string]bool {
	feeds := map[string]bool{}
	for _, b := range r.states {
		for _, s := range b.above {
			feeds[s.Name()] = true
		}
	}
	for _, s := range r.sources {
		if s.Input().Fed {
			feeds[s.Name()] = true
		}
	}
	return feeds
}

// passMarks keeps the watermarks of a bolt with event time moving.
func passMarks(ctx context.Context, b stateful) {
	timed := slices.ContainsFunc(b.above, func(s source.Runner) bool { return s.Input().Timed })
	for timed && pause(ctx, marksEvery) {
		var marks []source.Mark
		for _, s := range b.above {
			marks = append(marks, s.Marks()...)
		}
		b.SetMark(source.Lowest(marks))
	}
}

// passFloors tells the states which messages are settled for good, once the store has that.
func (r *Run) passFloors(ctx context.Context) error {
	if err := r.flooring.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.flooring.Release(1)
	floors, feeds := state.Floors{}, r.feedsState()
	for _, s := range r.sources {
		if !feeds[s.Name()] {
			continue
		}
		own, err := s.Floors(ctx)
		if err != nil {
			return err
		}
		maps.Copy(floors, own)
	}
	if !reflect.DeepEqual(floors, r.floors) {
		r.floors = floors
		for _, b := range r.states {
			b.SetFloors(floors)
		}
	}
	return nil
}

// pause reports whether ctx is still going after a while.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
