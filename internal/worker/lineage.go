package worker

import (
	"slices"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// Provenance is what state, or another worker, must know of a tree. All but Pending is set only if that is.
type Provenance struct {
	// Pending says that the tree has yet to have its verdict.
	Pending bool
	applied.Delivery
	core.Stamp
	// Position tells apart the messages that a changed input has given the same number.
	Position uint64
	Attempt
}

// Attempt is the part of a [Provenance] that most of a source's messages have in common.
type Attempt struct {
	// Component is the source, and Label the id that its caller gave.
	Component, Label string
	Number           int
	FailedIn         string
	// Replayable says that the message may be delivered again.
	Replayable bool
	// Several says that the tuple is in the trees of other messages too.
	Several bool
}

// Lineage is where the tuples of a batch come from. They are divided into runs:
// consecutive tuples of one tree, or a single one with a joint.
type Lineage struct {
	From []Provenance
	// Runs has each tuple's index in From.
	Runs  []int32
	roots []tuple.Anchor
}

// Look fills in the lineage of a batch. A tuple of several trees gets the provenance of one that is pending.
func Look[T any](trees *Trees, b *batch.Batch[T], l *Lineage) {
	l.roots, l.Runs = l.roots[:0], l.Runs[:0]
	var last tuple.Root
	for i := range b.Tuples {
		switch a := b.Tuples[i].Anchor; {
		case a.Root == 0:
			anchors := b.Joints[a.Edge].Anchors
			l.roots, last = append(l.roots, tuple.Anchor{Root: trees.pendingAmong(anchors), Edge: uint64(len(anchors))}), 0
		case a.Root != last:
			l.roots, last = append(l.roots, tuple.Anchor{Root: a.Root}), a.Root
		}
		l.Runs = append(l.Runs, int32(len(l.roots)-1))
	}
	l.From = slices.Grow(l.From[:0], len(l.roots))[:len(l.roots)]
	trees.Lookup(l.roots, func(i int, tag uint64, state acker.State) {
		from := &l.From[i]
		if from.Pending = false; state == acker.Pending {
			trees.owner(tag).Provenance(tag, from)
			from.Several = from.Several || l.roots[i].Edge > 1
		}
	})
}

func (t *Trees) pendingAmong(anchors []tuple.Anchor) tuple.Root {
	root := anchors[0].Root
	if len(anchors) > 1 {
		t.Lookup(anchors, func(i int, _ uint64, state acker.State) {
			if state == acker.Pending {
				root = anchors[i].Root
			}
		})
	}
	return root
}
