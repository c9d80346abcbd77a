package engine

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state"
)

// floorsEvery is how often the states hear which messages have settled for good.
const floorsEvery = 200 * time.Millisecond

// stateful is a stateful bolt.
type stateful struct {
	*state.Bolt
	// above lists the components whose messages' trees reach it, and timed says that some have event time.
	above []string
	timed bool
}

// floors is those of a worker's units, as they were at a layout or later.
type floors struct {
	Layout uint64
	Units  map[string][]source.Floor
}

// above returns the components whose trees reach a bolt. The bolts above it must be open.
func (g Graph) above(b Bolt) []string {
	reached := slices.Clone(b.Reads)
	for _, other := range slices.Backward(g.Bolts) {
		if slices.Contains(reached, other.Name()) && other.Traits().State == nil {
			reached = append(reached, other.Reads...)
		}
	}
	return union(reached, nil)
}

func (r *Run) circumstances(above []string) core.Circumstances {
	c := core.Circumstances{Bounded: r.graph.bounded()}
	for i, s := range r.sources {
		switch {
		case !slices.Contains(above, componentOf(s.Name())):
		case s.Input().Timed:
			c.Timed = s.Name()
		case s.Input().Fed || i < len(r.graph.Spouts):
			c.Untimed = s.Name()
		}
	}
	return c
}

// feedsState reports whether the floors of a source or a unit matter: to the record of a state, or to an outbox.
func (r *Run) feedsState(name string) bool {
	return r.isState(name) || slices.ContainsFunc(r.states, func(b stateful) bool { return slices.Contains(b.above, componentOf(name)) })
}

// unitOf returns the unit that a partition of a source moves with.
func unitOf(s source.Runner, part string) string {
	if s.Input().Fed {
		return group.Unit(componentOf(s.Name())+journal.StateMark, part)
	}
	return group.Unit(s.Name(), part)
}

func (r *Run) marksHere() map[string]source.Mark {
	// A unit that was held before and after has had all its sources looked at.
	before, _, _ := r.holdings.snapshot()
	marks := map[string]source.Mark{}
	for _, s := range r.sources {
		if !r.feedsState(s.Name()) {
			continue
		}
		for part, mark := range s.Marks() {
			unit := unitOf(s, part)
			if other, ok := marks[unit]; ok {
				mark = source.Together(mark, other)
			}
			marks[unit] = mark
		}
	}
	after, _, _ := r.holdings.snapshot()
	maps.DeleteFunc(marks, func(unit string, _ source.Mark) bool { return before[unit] != held || after[unit] != held })
	return marks
}

// passMarks gives each state the lowest mark above it. Known has each unit's latest, which holds while the unit moves.
func (r *Run) passMarks(view *group.View, known map[string]source.Mark) {
	reports, _ := r.progress.All()
	sets := map[string][]source.Mark{}
	for _, unit := range slices.Sorted(maps.Keys(view.Leases)) {
		if mark, ok := reports[view.Leases[unit].Owner].Marks[unit]; ok {
			known[unit] = mark
		} else if _, ok := known[unit]; !ok {
			known[unit] = source.Mark{HeldBy: "partition " + unit + ", which no worker has begun"}
		}
		set, _ := group.SplitUnit(unit)
		if marks := sets[set]; strings.HasSuffix(set, journal.StateMark) && marks != nil {
			marks[0] = source.Together(marks[0], known[unit])
		} else {
			sets[set] = append(marks, known[unit])
		}
	}
	for _, b := range r.states {
		var marks []source.Mark
		for _, set := range slices.Sorted(maps.Keys(sets)) {
			if slices.Contains(b.above, componentOf(set)) {
				marks = append(marks, sets[set]...)
			}
		}
		for _, s := range r.graph.Spouts {
			if slices.Contains(b.above, s.Name()) && sets[s.Name()] == nil {
				marks = append(marks, source.Mark{HeldBy: "spout " + s.Name() + ", which no worker runs"})
			}
		}
		if b.timed {
			b.SetMark(source.Lowest(marks))
		}
	}
}

// keepFloors posts this worker's floors, once the store has them, and passes on those of all workers.
func (r *Run) keepFloors(ctx context.Context) {
	for len(r.states) > 0 && core.Sleep(ctx, floorsEvery) && r.postFloors(ctx) == nil {
		continue
	}
}

func (r *Run) postFloors(ctx context.Context) error {
	own := floors{Layout: r.applied.Load().Layout, Units: map[string][]source.Floor{}}
	phases, _, _ := r.holdings.snapshot()
	for unit, p := range phases {
		if p == held && r.feedsState(unit) {
			own.Units[unit] = []source.Floor{}
		}
	}
	for _, s := range r.sources {
		if !r.feedsState(s.Name()) {
			continue
		}
		byPart, err := s.Floors(ctx)
		if err != nil {
			return err
		}
		for unit := range own.Units {
			_, part := group.SplitUnit(unit)
			if floor, ok := byPart[part]; unitOf(s, part) == unit && ok {
				own.Units[unit] = append(own.Units[unit], floor)
			} else if unitOf(s, part) == unit {
				delete(own.Units, unit)
			}
		}
	}
	r.floors.Set(own)
	r.applying.Lock()
	defer r.applying.Unlock()
	r.passFloors(r.applied.Load().View)
	return nil
}

// passFloors is called with the applying lock held.
func (r *Run) passFloors(view *group.View) {
	posted, _ := r.floors.All()
	all := &state.Floors{Of: map[uuid.UUID]state.Floor{}, Complete: true}
	for unit, lease := range view.Leases {
		own, ok := posted[lease.Owner].Units[unit]
		all.Complete = all.Complete && (ok && posted[lease.Owner].Layout == view.Layout || !r.feedsState(unit))
		for _, floor := range own {
			all.Of[floor.Source] = state.Floor{Floor: floor.Floor, Layout: posted[lease.Owner].Layout}
		}
	}
	// A spout that has had no worker since the group was founded may have partitions that nobody knows of.
	all.Complete = all.Complete && r.allRunning(view)
	for source, floor := range r.knownFloors.Of {
		if _, ok := all.Of[source]; !ok && !all.Complete {
			all.Of[source] = floor
		}
	}
	if reflect.DeepEqual(all, r.knownFloors) {
		return
	}
	r.knownFloors = all
	for _, b := range r.states {
		b.SetFloors(all)
	}
}

// allRunning reports whether every component has a worker.
func (r *Run) allRunning(view *group.View) bool {
	return !slices.ContainsFunc(r.graph.components(), func(component string) bool {
		runners, _ := view.Runners(component)
		return len(runners) == 0
	})
}
