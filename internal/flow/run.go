package flow

import (
	"unsafe"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/tuple"
)

// minRun is the fewest tuples for which a [Run] is quicker than an emit for each.
const minRun = 4

// Run is the emits of consecutive tuples that have one child each, to one shuffled subscriber. The caller appends
// each value to the batch and calls Add, and End then makes all the edges at once.
type Run struct {
	Batch *batch.Batch
	sizer
	outlets *Outlets
	loop    *loop.State
	// first is the index of the first parent, and children counts the calls of Add.
	first, children int
}

// beginRun returns nil unless the outlets suit a run from the loop's tuple on, which must ack
// in bulk. It keeps the loop from taking more tuples than the batch has room for.
func (s *Outlets) beginRun(l *loop.State) *Run {
	if l.Last-l.Index < minRun || len(s.outlets) != 1 || s.outlets[0].grouping.spread != anyTask || s.size != nil {
		return nil
	}
	if !s.routed {
		s.useTables()
	}
	o := &s.outlets[0]
	l.Last = min(l.Last, l.Index+o.room(0)-1)
	s.run = Run{Batch: o.batch(o.shuffle), sizer: s.sizer, outlets: s, loop: l, first: l.Index}
	return &s.run
}

// Add counts the value that has just been appended, and reports whether the batch has room for another.
func (r *Run) Add(value unsafe.Pointer) bool {
	r.children++
	r.Batch.Bytes += r.strings.Bytes(value)
	return r.Batch.Bytes < pace.MaxBatchBytes
}

// End anchors each value to its parent. It adds the edge to the parent's anchor, as [loop.State.EndEmit] does.
func (r *Run) End() {
	b, o := r.Batch, &r.outlets.outlets[0]
	parents := r.loop.Batch.Anchors[r.first:][:r.children]
	b.Anchors = append(b.Anchors, parents...)
	anchorEach(b.Anchors[b.Len()-len(parents):], parents, o.id)
	if o.filled(b) {
		r.outlets.pushAndWait(o, o.shuffle)
	}
}

func anchorEach(children, parents []tuple.Anchor, destination uint64) {
	for i := range children {
		edge := batch.FirstChild(parents[i].Edge, destination)
		children[i].Edge = edge
		parents[i].Edge ^= edge
	}
}
