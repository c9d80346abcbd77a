// Package batch is the form in which tuples move, with the edges that tie them to their trees.
//
// A [Batch] has two columns: the tuples' anchors, and their values. Only the second has a type, and it is
// behind the interface [Values], so whatever moves batches is compiled once for all types. The package is pure.
package batch

import (
	"iter"

	"github.com/holdfast/holdfast/tuple"
)

// Batch is a run of tuples that move together. It has one owner at a time. [Values.NewBatch] makes one.
type Batch struct {
	// Anchors has each tuple's edge. A zero Root marks a tuple that has a [Lineage],
	// and Edge is then the index of that in Lineages.
	Anchors  []tuple.Anchor
	Lineages []*Lineage
	// Values has each tuple's value.
	Values Values
	// Bytes estimates the memory that the values point to.
	Bytes int
}

// Len returns the number of tuples.
func (b *Batch) Len() int { return len(b.Anchors) }

// AddLineage begins a tuple. The caller must add its value.
func (b *Batch) AddLineage(lineage Lineage) {
	if len(lineage.Anchors) == 1 && lineage.Traces == nil {
		b.Anchors = append(b.Anchors, lineage.Anchors[0])
		return
	}
	b.Anchors = append(b.Anchors, tuple.Anchor{Edge: uint64(len(b.Lineages))})
	b.Lineages = append(b.Lineages, new(lineage))
}

// Copy appends the tuples of src from index lo up to hi.
func (b *Batch) Copy(src *Batch, lo, hi int) {
	start := b.Len()
	b.Anchors = append(b.Anchors, src.Anchors[lo:hi]...)
	b.Values.Copy(src.Values, lo, hi)
	b.Bytes += src.Bytes*hi/src.Len() - src.Bytes*lo/src.Len()
	if len(src.Lineages) == 0 {
		return
	}
	for i := start; i < b.Len(); i++ {
		if a := &b.Anchors[i]; a.Root == 0 {
			b.Lineages = append(b.Lineages, src.Lineages[a.Edge])
			a.Edge = uint64(len(b.Lineages) - 1)
		}
	}
}

// Single returns a new batch with a copy of tuple i.
func (b *Batch) Single(i int) *Batch {
	single := b.Values.NewBatch()
	single.Copy(b, i, i+1)
	return single
}

// LineageOf returns the lineage of tuple i, or nil if the tuple has one tree and is not traced.
func (b *Batch) LineageOf(i int) *Lineage {
	if a := &b.Anchors[i]; a.Root == 0 {
		return b.Lineages[a.Edge]
	}
	return nil
}

// AnchorsOf returns the edges of tuple i, one for each of its trees. The slice belongs to the batch.
func (b *Batch) AnchorsOf(i int) []tuple.Anchor {
	if lineage := b.LineageOf(i); lineage != nil {
		return lineage.Anchors
	}
	return b.Anchors[i : i+1 : i+1]
}

// Edges yields the edges of the tuples from index lo up to hi.
func (b *Batch) Edges(lo, hi int) iter.Seq[tuple.Anchor] {
	return func(yield func(tuple.Anchor) bool) {
		for i := lo; i < hi; i++ {
			for _, a := range b.AnchorsOf(i) {
				if !yield(a) {
					return
				}
			}
		}
	}
}

// Lead returns the first tree of tuple i. In place of an edge it has the path that
// tells the tuple from the others of that tree.
func (b *Batch) Lead(i int) tuple.Anchor {
	if lineage := b.LineageOf(i); lineage != nil {
		return tuple.Anchor{Root: lineage.Anchors[0].Root, Edge: lineage.Path}
	}
	return b.Anchors[i]
}

// Traces returns what tuple i carries if it is traced.
func (b *Batch) Traces(i int) []Trace {
	if lineage := b.LineageOf(i); lineage != nil {
		return lineage.Traces
	}
	return nil
}

// Reset empties the batch for reuse, and lets go of its values.
func (b *Batch) Reset() {
	b.Values.Truncate(0)
	clear(b.Lineages)
	b.Anchors = b.Anchors[:0]
	b.Lineages = b.Lineages[:0]
	b.Bytes = 0
}
