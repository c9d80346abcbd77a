package placement

import (
	"cmp"
	"slices"

	"github.com/holdfast/holdfast/internal/group"
)

// Move is an event that a worker is to apply to a unit, and then to carry out.
type Move struct {
	Unit  string
	Event Event
}

// Moves returns what a worker must begin so that its holdings follow a view, in the order of the units.
// Nothing moves in a run that is over.
func Moves(view *group.View, self group.ID, holdings Holdings) []Move {
	if Over(view) {
		return nil
	}
	offered := view.Member(self).Units()
	var moves []Move
	for unit, holding := range holdings {
		if event, ok := departure(view.Leases[unit], self, holding, offered[unit]); ok {
			moves = append(moves, Move{unit, event})
		}
	}
	for unit, lease := range view.Leases {
		if view.Open && lease.Owner == self && holdings[unit].Phase == Absent {
			moves = append(moves, Move{unit, arrival(view, self, unit, offered[unit])})
		}
	}
	slices.SortFunc(moves, func(a, b Move) int { return cmp.Compare(a.Unit, b.Unit) })
	return moves
}

// departure returns how a unit must leave a worker, if it must. A unit that the worker does not offer is an orphan.
func departure(lease group.Lease, self group.ID, holding Holding, offered bool) (_ Event, leaves bool) {
	switch {
	case !holding.Phase.Present():
		return 0, false
	case holding.Phase == Fenced, lease.Owner != self:
		return Abandon, true
	case lease.Target != self:
		return Release, true
	case holding.Orphan == offered:
		// The worker's input has gained or lost the partition. It hands the unit over to itself.
		return Release, true
	}
	return 0, false
}

// arrival returns what a worker does with a lease that it has been given.
func arrival(view *group.View, self group.ID, unit string, offered bool) Event {
	switch {
	case view.Leases[unit].Target != self && !MustRewrite(view, self, unit):
		return Decline
	case !offered:
		return Adopt
	}
	return Acquire
}

// Over reports whether a run has an outcome, or has been stopped for a loss.
func Over(view *group.View) bool { return view.Outcome != "" || view.Loss.ID != "" }

// InStep reports whether a worker is a member that holds all that it should, and nothing else.
func InStep(view *group.View, self group.ID, holdings Holdings) bool {
	offered := view.Member(self).Units()
	due := 0
	for unit, lease := range view.Leases {
		if lease.Owner != self || lease.Target != self {
			continue
		}
		if holdings[unit] != (Holding{Phase: Held, Orphan: !offered[unit]}) {
			return false
		}
		due++
	}
	return view.Member(self) != nil && len(holdings) == due
}

// HasAcquired reports whether a worker has taken on all that it should.
// Some of that may be on its way out again, and be waiting for the tasks to start.
func HasAcquired(view *group.View, self group.ID, holdings Holdings) bool {
	for unit, lease := range view.Leases {
		if lease.Owner != self || lease.Target != self {
			continue
		}
		switch holdings[unit].Phase {
		case Absent, Acquiring, Overtaken:
			return false
		}
	}
	return true
}

// AtRest reports whether every component has a worker, and every lease is where it should be.
func AtRest(view *group.View, components []string) bool {
	for _, lease := range view.Leases {
		if lease.Owner != lease.Target {
			return false
		}
	}
	return AllRunning(view, components)
}

// AllRunning reports whether each of some components has a worker.
func AllRunning(view *group.View, components []string) bool {
	return !slices.ContainsFunc(components, func(component string) bool {
		runners, _ := view.Runners(component)
		return len(runners) == 0
	})
}
