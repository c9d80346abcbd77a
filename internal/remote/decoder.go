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
	unpack := d.unpacker(r.Text())
	var o origin
	for len(r.Rest) > 0 {
		traces, tuples := readTree(r, &o)
		edges := d.addTuples(r, tuples, traces, unpack)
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

// unpacker returns the function that decodes values of a shape. It does not panic.
func (d *decoder) unpacker(shape []byte) func(packed []byte, v any) error {
	if string(shape) == string(d.codec.Shape) && d.codec.Plain {
		return d.codec.Decode
	}
	sent := codec.Shape(shape)
	return func(packed []byte, v any) error {
		return core.Protect(func() error { return d.codec.Unpack(sent, packed, v) })
	}
}

// addTuples reads the tuples of one tree, and returns the XOR of their edges.
func (d *decoder) addTuples(r *field.Reader, tuples uint64, traces []batch.Trace, unpack func([]byte, any) error) (edges uint64) {
	b := d.batch
	for ; tuples > 0 && r.Err == nil; tuples-- {
		edge, packed := r.WordAndText()
		edges ^= edge
		switch err := unpack(packed, b.Values.Extend()); {
		case err != nil:
			b.Values.Truncate(b.Len())
			d.undecodable = append(d.undecodable, undecodable{len(d.trees), edge, err})
		case traces == nil:
			b.Anchors = append(b.Anchors, tuple.Anchor{Root: placeholderRoot, Edge: edge})
		default:
			b.AddLineage(batch.Lineage{Anchors: []tuple.Anchor{{Edge: edge}}, Path: edge, Traces: traces})
		}
	}
	return edges
}

// setRoots gives each tuple the root of its tree, once the trees have been opened.
func (d *decoder) setRoots() {
	anchors, i := d.batch.Anchors, 0
	for tree, end := range d.ends {
		for root := d.trees[tree].Root; i < end; i++ {
			if anchors[i].Root == placeholderRoot {
				anchors[i].Root = root
			} else {
				d.batch.AnchorsOf(i)[0].Root = root
			}
		}
	}
}
