package task

import (
	"github.com/holdfast/holdfast/internal/state"
)

// Paths has, for the name of each output of a bolt, the ways by which the trees of each source reach it.
type Paths map[string]map[string]state.Paths

// subscription is one of a bolt's inputs, as a path goes through it.
type subscription struct {
	output string
	id     uint64
	// copies says that a tuple goes to several tasks.
	copies bool
}

// Trace adds the ways through an open bolt to those through the bolts above it. A stateful bolt is as far as trees go.
func (b *Bolt) Trace(known Paths) {
	ways := map[string]state.Paths{}
	for _, in := range b.subscriptions {
		follow := func(source string, paths state.Paths) {
			if in.copies {
				paths = paths.Multiplied()
			}
			ways[source] = ways[source].And(paths.Along(in.id))
		}
		follow(in.output, state.FromSource()) // any output may be that of a source, which has its name
		for source, paths := range known[in.output] {
			follow(source, paths)
		}
	}
	if b.traits.State != nil {
		b.traits.State.SetPaths(ways)
		return
	}
	for source, paths := range ways {
		if !b.oneToOne {
			ways[source] = paths.Multiplied()
		}
	}
	for _, o := range b.outputs.all() {
		known[o.Name()] = ways
	}
}
