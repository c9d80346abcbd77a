package batch

import (
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/tuple"
)

// Lineage is the edges of a tuple that belongs to several trees, or is traced. Other tuples need only an anchor.
type Lineage struct {
	// Anchors has one entry for each tree.
	Anchors []tuple.Anchor
	// Path stands in for the edge id in the tuple's idempotency key. Edge ids
	// cannot serve here, because those of a tuple with several trees depend on its roots.
	Path uint64
	// Traces has one entry for each traced tuple that this one is anchored to.
	Traces []Trace
}

// Parent is a tuple that others are being anchored to.
//
// A child's edge id is derived from its parent's, its ordinal and its
// destination. So it is fresh within a tree without a random number, and it is
// the same on a faithful replay, which makes it the basis of idempotency keys.
type Parent struct {
	// Root is the parent's tree, or zero if it has a Lineage.
	Root    tuple.Root
	Lineage *Lineage
	// Children is the XOR of the edges made so far. It is acked together with
	// the parent's own edge, in each of the parent's trees.
	Children uint64
	// Trace is what the children carry, if the parent is traced.
	Trace *Trace

	seed uint64
	// pathOffset leads from the seed to the lineage's path, which advances with it.
	pathOffset uint64
}

// Reset makes p a childless tuple of one tree.
func (p *Parent) Reset(a tuple.Anchor) {
	p.Root = a.Root
	p.Children = 0
	p.seed = a.Edge
}

// ResetLineage makes p a childless tuple with a lineage.
func (p *Parent) ResetLineage(lineage *Lineage) {
	*p = Parent{Lineage: lineage}
	if len(lineage.Anchors) == 1 { // it is only traced, and its children's keys must not tell
		p.seed = lineage.Anchors[0].Edge
		return
	}
	for _, a := range lineage.Anchors {
		// Two attempts at a message have the same edge ids, and a join can pair
		// them crosswise. The roots tell the results apart.
		p.seed = codec.Mix(codec.Mix(p.seed+a.Edge) + uint64(a.Root))
	}
	p.pathOffset = lineage.Path - p.seed
}

// ResetTo makes p tuple i of a batch, with no children. If the tuple is traced, they will carry trace.
func (p *Parent) ResetTo(b *Batch, i int, trace *Trace) {
	lineage := b.LineageOf(i)
	if lineage == nil {
		p.Reset(b.Anchors[i])
		return
	}
	p.ResetLineage(lineage)
	p.Trace = trace
}

// Advance begins the next emit.
func (p *Parent) Advance() { p.seed += golden }

// Edge returns the id of the edge from the current emit to a destination, which
// may be named by any well-mixed number. It is never zero.
func (p *Parent) Edge(destination uint64) uint64 {
	return edgeOf(p.seed, destination)
}

// FirstChild is [Parent.Edge] for the first emit of a parent that has one tree, given the parent's own edge.
func FirstChild(parent, destination uint64) uint64 { return edgeOf(parent+golden, destination) }

func edgeOf(seed, destination uint64) uint64 { return max(codec.Mix(seed^destination), 1) }

// Join makes the edges from the current emit of each parent to one destination,
// records them as the parents' children, and returns the child's lineage.
func Join(destination uint64, parents ...*Parent) Lineage {
	var child Lineage
	// Edges into the same tree are merged. Left apart, they would each carry
	// the child's own children into the tree, which would cancel them.
	var index map[tuple.Root]int
	if len(parents) > 1 {
		index = map[tuple.Root]int{}
	}
	link := func(root tuple.Root, edge uint64) {
		if i, ok := index[root]; ok {
			child.Anchors[i].Edge ^= edge
			return
		}
		if index != nil {
			index[root] = len(child.Anchors)
		}
		child.Anchors = append(child.Anchors, tuple.Anchor{Root: root, Edge: edge})
	}
	for i, p := range parents {
		// The position keeps a parent that is given twice from cancelling itself.
		// Unmixed, its steps would too often match those of the seed.
		to := destination
		if i > 0 {
			to = codec.Mix(destination + uint64(i))
		}
		edge := p.Edge(to)
		p.Children ^= edge
		if p.Root != 0 {
			link(p.Root, edge)
			child.Path ^= edge
			continue
		}
		for _, a := range p.Lineage.Anchors {
			link(a.Root, edge)
		}
		if p.Trace != nil {
			child.Traces = append(child.Traces, *p.Trace)
		}
		child.Path ^= codec.Mix((p.seed + p.pathOffset) ^ to)
	}
	return child
}

// golden is 2^64 over the golden ratio. Its multiples are spread evenly.
const golden = 0x9E3779B97F4A7C15
