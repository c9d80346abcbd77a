package worker

import (
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// Attempt is the part of a tree's provenance that most of a source's messages have in common.
type Attempt struct {
	// Component is the source, and Label the id that its caller gave.
	Component, Label string
	// Partition is the name of the message's partition, if the source makes ids of that and the position.
	Partition string
	Number    int
	FailedIn  string
	// Replayable says that the message may be delivered again.
	Replayable bool
	// Several says that the tuple is in the trees of other messages too.
	Several bool
}

// Provenances is where the tuples of a batch come from.
type Provenances struct {
	// Runs divides the batch, in order.
	Runs []Run
	// Messages has an entry for each tuple, which is set only if the tuple's run is pending.
	Messages []Message
	// trees and tags are buffers, with an entry for each tuple.
	trees []tuple.Anchor
	tags  []uint64
}

// Run is consecutive tuples whose messages have all but their [Message] in common.
type Run struct {
	// The run has the tuples from index Lo up to Hi.
	Lo, Hi int
	// Pending says that their trees have yet to have their verdicts. The fields below are set only if it is.
	Pending bool
	// Source is the partition of the messages.
	Source uuid.UUID
	// Delivery differs between the deliveries of one message.
	Delivery uint64
	Attempt
}

// Message is what tells the messages of a [Run] apart.
type Message struct {
	// Seq is the message's number in its partition. Position tells apart
	// the messages that a changed input has given the same number.
	Seq, Position uint64
	core.Stamp
}

// Look fills in where the tuples of a batch come from. A tuple of several trees
// is a run of its own, with the provenance of one that is pending.
func (t *Trees) Look(b *batch.Batch, p *Provenances) {
	n := b.Len()
	p.Runs = p.Runs[:0]
	p.Messages = slices.Grow(p.Messages[:0], n)[:n]
	p.tags = slices.Grow(p.tags[:0], n)[:n]
	trees := b.Anchors
	if len(b.Lineages) > 0 {
		p.trees = p.trees[:0]
		for i := range n {
			p.trees = append(p.trees, tuple.Anchor{Root: t.pendingAmong(b.AnchorsOf(i))})
		}
		trees = p.trees
	}
	t.Tags(trees, p.tags, func(lo, hi int) {
		for lo < hi {
			end, several := sameKind(b, lo, hi)
			for lo < end {
				lo = t.addRun(p, lo, end, several)
			}
		}
	})
}

// sameKind returns the end of the tuples from lo on that have one tree each, or else of the first, which has several.
func sameKind(b *batch.Batch, lo, hi int) (end int, several bool) {
	if len(b.Lineages) == 0 {
		return hi, false
	}
	for end = lo; end < hi && len(b.AnchorsOf(end)) == 1; {
		end++
	}
	return max(end, lo+1), end == lo
}

// addRun adds the run that begins at index lo, and returns its end. The shard of its trees is locked.
func (t *Trees) addRun(p *Provenances, lo, hi int, several bool) (end int) {
	p.Runs = append(p.Runs, Run{Lo: lo, Hi: lo + 1})
	run := &p.Runs[len(p.Runs)-1]
	if tag := p.tags[lo]; tag != acker.NotPending {
		run.Hi = lo + t.owner(tag).Provenance(p.tags[lo:hi], run, p.Messages[lo:hi])
		run.Several = run.Several || several
	}
	return run.Hi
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
