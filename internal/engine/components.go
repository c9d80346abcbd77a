package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/placement"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state"
	"github.com/holdfast/holdfast/internal/task"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// components is a topology as one worker has opened it. It does not change once its bolts are open.
type components struct {
	Graph
	// only, if set, lists the only components that this worker runs.
	only []string
	// sources are the spouts, and then the bolts' own in the bolts' order.
	sources []*source.Source
	states  []stateful
}

// stateful is a stateful bolt.
type stateful struct {
	*state.Bolt
	// above lists the components whose messages' trees reach it, and timed says that some have event time.
	above []string
	timed bool
}

func (c *components) runsHere(component string) bool {
	return len(c.only) == 0 || slices.Contains(c.only, component)
}

// namesHere returns the components that this worker runs.
func (c *components) namesHere() []string {
	return slices.DeleteFunc(c.names(), func(name string) bool { return !c.runsHere(name) })
}

func (c *components) runsAll() bool { return len(c.namesHere()) == len(c.names()) }

// checkChoice refuses a choice of components that cannot work, on a store that is shared or not.
func (c *components) checkChoice(shared bool) error {
	all := c.names()
	for _, name := range c.only {
		if !slices.Contains(all, name) {
			return fmt.Errorf("this worker is to run %q, but the components are %s", name, strings.Join(all, ", "))
		}
	}
	if !shared && !c.runsAll() {
		return errors.New("a worker that runs only some components needs others, and so a Redis store")
	}
	return nil
}

// openBolts opens the bolts, and so learns of their sources and their states.
func (c *components) openBolts(ctx context.Context, w *worker.Worker) error {
	c.sources = slices.Clone(c.Spouts)
	paths := task.Paths{}
	for _, b := range c.Bolts {
		above := c.above(b)
		circumstances := c.circumstances(above)
		if err := b.Open(ctx, w, circumstances, c.runsHere(b.Name())); err != nil {
			return err
		}
		b.Trace(paths)
		traits := b.Traits()
		if traits.State != nil {
			c.states = append(c.states, stateful{Bolt: traits.State, above: above, timed: circumstances.Timed != ""})
		}
		c.sources = append(c.sources, traits.Sources...)
	}
	return nil
}

// circumstances describes the input of a bolt that is below some components.
func (c *components) circumstances(above []string) core.Circumstances {
	found := core.Circumstances{Bounded: c.bounded()}
	for _, s := range c.sources {
		switch {
		case !slices.Contains(above, placement.ComponentOf(s.Name())):
		case s.Input().Timed:
			found.Timed = s.Name()
		case s.Input().Fed || c.isSpout(s):
			found.Untimed = s.Name()
		}
	}
	return found
}

func (c *components) isSpout(s *source.Source) bool { return slices.Contains(c.Spouts, s) }

// stateOf returns the state of the bolt that a component, a source or a unit belongs to, or nil.
func (c *components) stateOf(name string) *stateful {
	for i, b := range c.states {
		if placement.ComponentOf(b.Name()) == placement.ComponentOf(name) {
			return &c.states[i]
		}
	}
	return nil
}

// feedsState reports whether the floors of a source or a unit matter: to the record of a state, or to an outbox.
func (c *components) feedsState(name string) bool {
	below := func(b stateful) bool { return slices.Contains(b.above, placement.ComponentOf(name)) }
	return c.stateOf(name) != nil || slices.ContainsFunc(c.states, below)
}

// unitOf returns the unit that a partition of a source moves with.
func unitOf(s *source.Source, part string) string {
	if s.Input().Fed {
		return group.Unit(placement.StateOf(s.Name()), part)
	}
	return group.Unit(s.Name(), part)
}

// dead returns the number of dead letters in this worker's partitions.
func (c *components) dead() (n int) {
	for _, s := range c.sources {
		n += s.Dead()
	}
	return n
}

// census finds the trees that have a tuple somewhere. It goes the way that
// tuples do, so one that moves on meanwhile is found further down.
func (c *components) census(found func(tuple.Root)) {
	for _, s := range c.sources {
		s.Census(found)
	}
	for _, b := range c.Bolts {
		b.Locate(func(root tuple.Root, _ task.Spot) { found(root) })
	}
}
