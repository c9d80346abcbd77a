package worker

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/acker"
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

// Owner is a partition, as the trees of its messages see it. Its methods are
// called with an acker shard locked.
type Owner interface {
	Completed(tags []acker.Range)
	// Failed hears a *tuple.Failure, or acker.ErrTimeout for a tree that was lost.
	Failed(root tuple.Root, tag uint64, cause error)
	Drained(root tuple.Root, tag uint64)
	Origin(root tuple.Root, tag uint64) Origin
	// Provenance describes the first of some trees, and as many after it as belong to the same run. Those after it
	// may have any tag. It returns how many it has described, and leaves the bounds of the run to its caller.
	Provenance(tags []uint64, run *Run, messages []Message) (n int)
}

// rejecter is an [Owner] that has less to do for a failure which leaves no tuple out.
type rejecter interface {
	// Rejected takes the place of Failed and Drained.
	Rejected(tag uint64, cause error)
}

// Trees is the acker pool, with each verdict routed to the tree's owner.
type Trees struct {
	*acker.Pool
	// owners is replaced, never changed. Numbers are given out in turn, so that none
	// is used again while a tree of its last owner could still be there.
	owners atomic.Pointer[[]Owner]
	mu     sync.Mutex
	next   int
}

// NewTrees returns a pool with no owners.
func NewTrees(timeout time.Duration, census func(found func(tuple.Root))) *Trees {
	t := new(Trees)
	t.owners.Store(new([]Owner))
	t.Pool = acker.NewPool(acker.Config{
		Timeout:         timeout,
		Census:          census,
		CompletedRanges: t.completed,
		Failed:          func(root tuple.Root, tag uint64, cause error) { t.owner(tag).Failed(root, tag, cause) },
		Rejected:        t.rejected,
		Drained:         func(root tuple.Root, tag uint64) { t.owner(tag).Drained(root, tag) },
	})
	return t
}

// Register adds an owner, and returns the high bits of its tags.
func (t *Trees) Register(owner Owner) (uint64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	owners := slices.Clone(*t.owners.Load())
	for range maxOwners {
		number := t.next
		t.next = (t.next + 1) % maxOwners
		if number == len(owners) {
			owners = append(owners, nobody{})
		}
		if owners[number] == (nobody{}) {
			owners[number] = owner
			t.owners.Store(&owners)
			return uint64(number) << seqBits, nil
		}
	}
	return 0, errors.New("a worker can have at most 65,536 partitions and links")
}

// Unregister removes an owner and fails its trees, so that their tuples are skipped.
func (t *Trees) Unregister(tags uint64) {
	t.mu.Lock()
	owners := slices.Clone(*t.owners.Load())
	owners[tags>>seqBits] = nobody{}
	t.owners.Store(&owners)
	t.mu.Unlock()
	t.FailAll(func(tag uint64) bool { return tag&^SeqMask == tags }, nil)
}

// Lose fails some trees at no cost to their messages, and acks the given edges.
func (t *Trees) Lose(failure *tuple.Failure, anchors ...tuple.Anchor) {
	for _, a := range anchors {
		t.Fail(a.Root, failure)
	}
	t.Ack(anchors...)
}

type nobody struct{}

func (nobody) Completed([]acker.Range)                  {}
func (nobody) Failed(tuple.Root, uint64, error)         {}
func (nobody) Drained(tuple.Root, uint64)               {}
func (nobody) Origin(tuple.Root, uint64) Origin         { return Origin{} }
func (nobody) Provenance([]uint64, *Run, []Message) int { return 1 }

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

// Origin returns the origin of one tree.
func (t *Trees) Origin(root tuple.Root) Origin {
	var origin [1]Origin
	t.Origins([]tuple.Anchor{{Root: root}}, origin[:])
	return origin[0]
}

func (t *Trees) owner(tag uint64) Owner { return (*t.owners.Load())[tag>>seqBits] }

func (t *Trees) completed(tags []acker.Range) {
	for len(tags) > 0 {
		n := 1
		for n < len(tags) && tags[n].First>>seqBits == tags[0].First>>seqBits {
			n++
		}
		t.owner(tags[0].First).Completed(tags[:n])
		tags = tags[n:]
	}
}

func (t *Trees) rejected(root tuple.Root, tag uint64, cause error) {
	owner := t.owner(tag)
	if r, ok := owner.(rejecter); ok {
		r.Rejected(tag, cause)
		return
	}
	owner.Failed(root, tag, cause)
	owner.Drained(root, tag)
}
