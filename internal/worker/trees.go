package worker

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// A tree's tag is its owner's number above the low bits of its message's sequence number.
const (
	seqBits = 48
	// SeqMask selects what a tag keeps of a sequence number.
	SeqMask   = 1<<seqBits - 1
	maxOwners = 1 << (64 - seqBits)
)

// Origin is the message and the attempt that a tree belongs to.
type Origin struct {
	ID      tuple.ID
	Attempt int
	// FailedIn is the component in which the attempt before failed, if one did.
	FailedIn string
}

// Provenance is what state must know of a tree. All but Pending is set only if that is.
type Provenance struct {
	// Pending says that the tree has yet to have its verdict.
	Pending bool
	// Replayable says that the message may be delivered again.
	Replayable bool
	applied.Delivery
	core.Stamp
	// Position tells apart the messages that a changed input has given the same number.
	Position uint64
}

// Owner is a partition, as the trees of its messages see it. Its methods are
// called with an acker shard locked.
type Owner interface {
	Completed(tags []uint64)
	// Failed hears a *tuple.Failure, or acker.ErrTimeout for a tree that was lost.
	Failed(root tuple.Root, tag uint64, cause error)
	Drained(root tuple.Root)
	Origin(root tuple.Root, tag uint64) Origin
	Provenance(tag uint64, from *Provenance)
}

// Trees is the acker pool, with each verdict routed to the tree's owner.
type Trees struct {
	*acker.Pool
	owners []Owner
}

// NewTrees returns a pool with no owners.
func NewTrees(timeout time.Duration, census func(found func(tuple.Root))) *Trees {
	t := new(Trees)
	t.Pool = acker.NewPool(acker.Config{
		Timeout:   timeout,
		Census:    census,
		Completed: t.completed,
		Failed:    func(root tuple.Root, tag uint64, cause error) { t.owner(tag).Failed(root, tag, cause) },
		Drained:   func(root tuple.Root, tag uint64) { t.owner(tag).Drained(root) },
	})
	return t
}

// Register adds an owner before the run starts, and returns the high bits of its tags.
func (t *Trees) Register(owner Owner) (uint64, error) {
	if len(t.owners) == maxOwners {
		return 0, errors.New("a topology can have at most 65,536 partitions")
	}
	t.owners = append(t.owners, owner)
	return uint64(len(t.owners)-1) << seqBits, nil
}

// Origins fills in the origin of each anchor's tree. The anchors' tuples must
// not have been acked yet.
func (t *Trees) Origins(anchors []tuple.Anchor, origins []Origin) {
	t.Lookup(anchors, func(i int, tag uint64, state acker.State) {
		origins[i] = Origin{}
		if state != acker.Unknown {
			origins[i] = t.owner(tag).Origin(anchors[i].Root, tag)
		}
	})
}

// Provenances fills in the provenance of each anchor's tree.
func (t *Trees) Provenances(anchors []tuple.Anchor, from []Provenance) {
	t.Lookup(anchors, func(i int, tag uint64, state acker.State) {
		if from[i].Pending = false; state == acker.Pending {
			t.owner(tag).Provenance(tag, &from[i])
		}
	})
}

// Origin returns the origin of one tree.
func (t *Trees) Origin(root tuple.Root) Origin {
	var origin [1]Origin
	t.Origins([]tuple.Anchor{{Root: root}}, origin[:])
	return origin[0]
}

func (t *Trees) owner(tag uint64) Owner { return t.owners[tag>>seqBits] }

func (t *Trees) completed(tags []uint64) {
	for len(tags) > 0 {
		n := 1
		for n < len(tags) && tags[n]>>seqBits == tags[0]>>seqBits {
			n++
		}
		t.owner(tags[0]).Completed(tags[:n])
		tags = tags[n:]
	}
}
