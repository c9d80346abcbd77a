package state

import (
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/tuple"
)

// maxPaths is the most paths from one source that are told apart. Tuples of the rest are recorded by value.
const maxPaths = 16

// Paths is the ways from one source to a place in the topology. It does not change.
type Paths struct {
	// single has the ways along which a message brings at most one tuple.
	// Each is the ids of the subscriptions that it follows.
	single [][]uint64
	// others says that there are other ways too.
	others bool
}

// FromSource returns the way from a source to its own output.
func FromSource() Paths { return Paths{single: [][]uint64{nil}} }

// Along returns the ways that go on by a subscription with an id.
func (p Paths) Along(subscription uint64) Paths {
	longer := Paths{others: p.others}
	for _, hops := range p.single {
		longer.single = append(longer.single, append(slices.Clone(hops), subscription))
	}
	return longer
}

// Multiplied returns the ways that go on through a place where one tuple may become several.
func (p Paths) Multiplied() Paths { return Paths{others: true} }

// And returns the ways of both.
func (p Paths) And(other Paths) Paths {
	if len(p.single)+len(other.single) > maxPaths {
		return p.Multiplied()
	}
	return Paths{single: slices.Concat(p.single, other.single), others: p.others || other.others}
}

// name returns what a single path is stored as. That is its last hop, unless another
// path ends with the same, so that a deploy may change the bolts above a join.
func (p Paths) name(n int) applied.Path {
	hops := p.single[n]
	name := hops[len(hops)-1]
	for i, other := range p.single {
		if i != n && other[len(other)-1] == name {
			name = 0
			for _, hop := range hops {
				name = codec.Mix(name + hop)
			}
			break
		}
	}
	return max(applied.Path(name), applied.OnlyPath+1)
}

// routes tells by which path each tuple of a run has come. It belongs to one task.
type routes struct {
	paths Paths
	// values is the origin of the tuples that go by value, and numbers has that of each single path.
	values  *applied.Origin
	numbers []*applied.Origin
	// only is set if a message brings one tuple at most. It is what that is recorded under.
	only *applied.Origin

	firstEdge uint64
	// likeliest is the path of the last tuple.
	likeliest int
}

func newRoutes(paths Paths, from uuid.UUID, delivery applied.Delivery) routes {
	origin := func(path applied.Path) *applied.Origin {
		return &applied.Origin{Stream: applied.Stream{Source: from, Path: path}, Delivery: delivery}
	}
	r := routes{paths: paths, values: origin(applied.ByValue), firstEdge: source.FirstEdge(from)}
	for n := range paths.single {
		r.numbers = append(r.numbers, origin(paths.name(n)))
	}
	if len(paths.single) == 1 && !paths.others {
		r.only = origin(applied.OnlyPath)
	}
	return r
}

// byValue reports whether any tuple is expected to go by value.
func (r *routes) byValue() bool { return r.paths.others || len(r.numbers) == 0 }

// each yields the origins that are expected.
func (r *routes) each(yield func(*applied.Origin) bool) {
	for _, o := range r.numbers {
		if !yield(o) {
			return
		}
	}
	if r.byValue() {
		yield(r.values)
	}
}

// of returns the origin of tuple i of a batch, given the number of its message. Edge ids are derived
// from the message and the subscriptions on the way, so a tuple's edge tells which way it has come.
func (r *routes) of(b *batch.Batch, i int, seq uint64) *applied.Origin {
	if r.only != nil {
		return r.numbers[0]
	}
	for range r.numbers {
		if edgeAfter(r.firstEdge+seq, r.paths.single[r.likeliest]) == b.Lead(i).Edge {
			return r.numbers[r.likeliest]
		}
		r.likeliest = (r.likeliest + 1) % len(r.numbers)
	}
	return r.values
}

// edgeAfter returns the edge at which a tuple arrives if it is the first emit at each of some hops.
func edgeAfter(edge uint64, hops []uint64) uint64 {
	var parent batch.Parent
	for _, hop := range hops {
		parent.Reset(tuple.Anchor{Edge: edge})
		parent.Advance()
		edge = parent.Edge(hop)
	}
	return edge
}
