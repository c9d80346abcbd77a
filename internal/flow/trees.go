package flow

import (
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/tuple"
)

// This file has what a source does with its outlets: it begins many trees at once. The messages of those have
// consecutive edges, and each is the parent of one emit.

// FirstEdges sets each tree's Edge to the XOR of the edges that the emit of its message will make. With that a
// tree can be opened before its first tuple leaves. The first message has the given edge.
func (s *Outlets) FirstEdges(trees []tuple.Anchor, edge uint64) {
	if !s.routed {
		s.useTables()
	}
	clear(trees)
	for i := range s.outlets {
		o := &s.outlets[i]
		copies := 1
		if o.grouping.spread == allTasks {
			copies = o.table.tasks
		}
		for nth := range copies {
			to := o.destination(nth)
			for n := range trees {
				trees[n].Edge ^= batch.FirstChild(edge+uint64(n), to)
			}
		}
	}
}

// EmitTrees is the function [EmitTrees] for any type, given a function that appends some of the values to a column.
func (s *Outlets) EmitTrees(trees []tuple.Anchor, edge uint64, bytesEach int, add func(to batch.Values, lo, hi int)) bool {
	for i := range s.outlets {
		if !s.outlets[i].grouping.Shuffled() {
			return false
		}
	}
	if !s.routed {
		s.useTables()
	}
	// The subscribers take turns, so that none waits for more than a batch of a slower one.
	for lo := 0; lo < len(trees); {
		hi := len(trees)
		for i := range s.outlets {
			hi = min(hi, lo+s.outlets[i].room(bytesEach))
		}
		for i := range s.outlets {
			o := &s.outlets[i]
			b := o.batch(o.shuffle)
			add(b.Values, lo, hi)
			b.Bytes += (hi - lo) * bytesEach
			b.Anchors = append(b.Anchors, trees[lo:hi]...)
			if len(s.outlets) > 1 { // or else a tree's sum is the edge of its one tuple
				setEdges(b.Anchors[b.Len()-(hi-lo):], edge+uint64(lo), o.id)
			}
			if o.filled(b) {
				s.pushAndWait(o, o.shuffle)
			}
		}
		lo = hi
	}
	return true
}

// room returns how many values of some size fill the batch of a shuffled subscriber, and at least one.
func (o *outlet) room(bytesEach int) int {
	b := o.batch(o.shuffle)
	byBytes := (pace.MaxBatchBytes-b.Bytes)/max(bytesEach, 1) + 1
	return max(min(o.limit-b.Len(), byBytes), 1)
}

func setEdges(tuples []tuple.Anchor, firstParent, destination uint64) {
	for n := range tuples {
		tuples[n].Edge = batch.FirstChild(firstParent+uint64(n), destination)
	}
}
