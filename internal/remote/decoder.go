package remote

import (
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/tuple"
)

// decoder turns messages into batches. It is pure.
type decoder struct {
	codec codec.Codec
	// shape is that of the last message's values.
	shape codec.Shape
	batch *batch.Batch
	// For each tree, trees has the XOR of its edges, and ends the index in the batch at which its tuples end.
	trees []tuple.Anchor
	ends  []int
	// undecodable has the tuples that have been left out of the batch.
	undecodable []undecodable
}

type undecodable struct {
	tree int
	edge uint64
	err  error
}

// placeholderRoot marks a tuple that has no lineage, until its tree has been opened.
const placeholderRoot = 1

// decode fills the batch, which must be empty, from a message after its layout. It appends the origin of each tree.
func (d *decoder) decode(r *field.Reader, origins []origin) ([]origin, error) {
	d.trees = d.trees[:0]
	d.ends = d.ends[:0]
	d.undecodable = nil
	d.readShape(r)
	var o origin
	for len(r.Rest) > 0 {
		traces, tuples := readTree(r, &o)
		var edges uint64
		for ; tuples > 0 && r.Err == nil; tuples-- {
			edge := r.Word()
			edges ^= edge
			d.addTuple(edge, traces, r.Text())
		}
		if r.Err != nil || edges == 0 || o.family == nil {
			return nil, errMalformed
		}
		origins = append(origins, o)
		d.trees = append(d.trees, tuple.Anchor{Edge: edges})
		d.ends = append(d.ends, d.batch.Len())
	}
	if len(d.trees) == 0 {
		return nil, errMalformed
	}
	return origins, nil
}

// readShape prefers the codec's own string to an equal one, since those are compared by their addresses alone.
func (d *decoder) readShape(r *field.Reader) {
	switch shape := r.Text(); {
	case string(shape) == string(d.codec.Shape):
		d.shape = d.codec.Shape
	case string(shape) != string(d.shape):
		d.shape = codec.Shape(shape)
	}
}

func (d *decoder) addTuple(edge uint64, traces []batch.Trace, packed []byte) {
	b := d.batch
	var err error
	if v := b.Values.Extend(); d.codec.Plain {
		err = d.codec.Unpack(d.shape, packed, v)
	} else {
		err = core.Protect(func() error { return d.codec.Unpack(d.shape, packed, v) })
	}
	switch {
	case err != nil:
		b.Values.Truncate(b.Len())
		d.undecodable = append(d.undecodable, undecodable{len(d.trees), edge, err})
	case traces == nil:
		b.Anchors = append(b.Anchors, tuple.Anchor{Root: placeholderRoot, Edge: edge})
	default:
		b.AddLineage(batch.Lineage{Anchors: []tuple.Anchor{{Edge: edge}}, Path: edge, Traces: traces})
	}
}

// setRoots gives each tuple the root of its tree, once the trees have been opened.
func (d *decoder) setRoots() {
	i := 0
	for tree, end := range d.ends {
		for ; i < end; i++ {
			d.batch.AnchorsOf(i)[0].Root = d.trees[tree].Root
		}
	}
}
