package acker

import (
	"iter"

	"github.com/holdfast/holdfast/tuple"
)

// Tick is a time in units of the caller's choice. It may wrap around.
type Tick uint32

// State is what a ledger knows of a tree.
type State uint8

// The states of a tree.
const (
	// Unknown trees are not tracked: they have ended, or never began.
	Unknown State = iota
	// Pending trees have tuples out, and none has failed.
	Pending
	// Failed trees have had their verdict, and are tracked until their last
	// tuple is back, so that those tuples can still be recognised.
	Failed
)

// Range is Len tags that count up from First.
type Range struct {
	First uint64
	Len   int
}

// A root holds, from its lowest bit, a slot, that slot's generation, and a
// shard. The bits above are left for the worker.
const (
	slotBits       = 24
	generationBits = 22
	generationMask = 1<<generationBits - 1
	shardShift     = slotBits + generationBits
	maxShards      = 64

	// MaxTrees is how many trees one ledger can track at a time.
	MaxTrees = 1<<slotBits - 1024
)

func groupOf(root tuple.Root) int { return int(root & (1<<slotBits - 1) / groupSlots) }

func slotOf(root tuple.Root) uint { return uint(root % groupSlots) }

func generationOf(root tuple.Root) uint32 { return uint32(root>>slotBits) & generationMask }

// sparseTrees is how few trees a group must have left before its free slots are used again.
const sparseTrees = groupSlots / 4

// Ledger tracks trees. A root names its slot and the slot's generation, so a
// lookup is an index and an ack for a tree that has ended changes nothing.
// The zero Ledger is empty. It is not safe for concurrent use.
type Ledger struct {
	groups []*group
	// roomy lists the groups in which trees are opened, from its end.
	roomy []int
	trees int
	shard tuple.Root
}

// Len returns the number of trees that are tracked.
func (l *Ledger) Len() int { return l.trees }

// Open starts a tree whose first edges XOR to edges. The tag is the caller's
// name for it. Open panics beyond [MaxTrees].
func (l *Ledger) Open(tag, edges uint64, deadline Tick) tuple.Root {
	tree := [1]tuple.Anchor{{Edge: edges}}
	l.openAll(tag, tree[:], deadline)
	return tree[0].Root
}

// openAll is [Pool.Open] for one ledger.
func (l *Ledger) openAll(firstTag uint64, trees []tuple.Anchor, deadline Tick) {
	for done := 0; done < len(trees); {
		if len(l.roomy) == 0 {
			l.makeRoom()
		}
		index := l.roomy[len(l.roomy)-1]
		g := l.groups[index]
		done += g.open(l.base(index), firstTag+uint64(done), trees[done:], deadline)
		if g.live.count() == groupSlots {
			g.listed = false
			l.roomy = l.roomy[:len(l.roomy)-1]
		}
	}
	l.trees += len(trees)
}

// makeRoom adds a group. Once there can be no more, it lists each that has a free slot.
func (l *Ledger) makeRoom() {
	if len(l.groups) < MaxTrees/groupSlots {
		l.groups = append(l.groups, new(group))
		l.list(len(l.groups) - 1)
		return
	}
	for index, g := range l.groups {
		if g.live.count() < groupSlots {
			l.list(index)
		}
	}
	if len(l.roomy) == 0 {
		panic("acker: too many open trees")
	}
}

func (l *Ledger) list(index int) {
	l.groups[index].listed = true
	l.roomy = append(l.roomy, index)
}

// Ack XORs edges into a tree: those of an acked tuple and of its children. If
// that was the last of them, the tree ends, and Ack returns its tag and the
// state that it ended in. Otherwise the state is Unknown.
func (l *Ledger) Ack(a tuple.Anchor) (tag uint64, ended State) {
	if g := l.group(a.Root); g != nil {
		if _, zero := g.ack([]tuple.Anchor{a}); zero != 0 {
			return l.Forget(a.Root)
		}
	}
	return 0, Unknown
}

// Fail gives a tree its verdict, and returns its tag and its state before. The
// edges of the failed tuple must still be acked.
func (l *Ledger) Fail(root tuple.Root) (tag uint64, before State) {
	tag, before = l.Lookup(root)
	if before == Pending {
		l.group(root).failed |= only(slotOf(root))
	}
	return tag, before
}

// Lookup returns a tree's tag and state.
func (l *Ledger) Lookup(root tuple.Root) (tag uint64, state State) {
	if g := l.find(root); g != nil {
		return g.factsOf(slotOf(root)).tag, g.state(slotOf(root))
	}
	return 0, Unknown
}

// Forget ends a tree whose tuples will not come back, and returns its tag and
// its state before.
func (l *Ledger) Forget(root tuple.Root) (tag uint64, before State) {
	tag, before = l.Lookup(root)
	if before != Unknown {
		l.release(groupOf(root), only(slotOf(root)))
	}
	return tag, before
}

// Overdue yields the trees whose deadline is not after now.
func (l *Ledger) Overdue(now Tick) iter.Seq[tuple.Root] {
	due := func(deadline Tick) bool { return int32(now-deadline) >= 0 }
	return func(yield func(tuple.Root) bool) {
		for index := 0; index < len(l.groups) && l.trees > 0; index++ {
			g := l.groups[index]
			rest := g.live
			if !due(g.shared.deadline) {
				rest &^= g.together
			}
			for ; rest != 0; rest = rest.rest() & g.live {
				tree := g.factsOf(rest.first())
				root := l.base(index) | tuple.Root(tree.generation)<<slotBits | tuple.Root(rest.first())
				if due(tree.deadline) && !yield(root) {
					return
				}
			}
		}
	}
}

// Extend gives a tree a new deadline.
func (l *Ledger) Extend(root tuple.Root, deadline Tick) {
	if g := l.find(root); g != nil {
		g.separate()
		g.own[slotOf(root)].deadline = deadline
		g.missed &^= only(slotOf(root))
	}
}

// Miss records that no tuple of a tree could be found. It reports whether that
// is the second time in a row, with no ack or extension in between.
func (l *Ledger) Miss(root tuple.Root) (lost bool) {
	if g := l.find(root); g != nil {
		lost = g.missed.has(slotOf(root))
		g.missed |= only(slotOf(root))
	}
	return lost
}

// base returns the part of a root that names a group.
func (l *Ledger) base(index int) tuple.Root { return l.shard | tuple.Root(index)*groupSlots }

// group returns the group that a root names, or nil.
func (l *Ledger) group(root tuple.Root) *group {
	if index := groupOf(root); index < len(l.groups) {
		return l.groups[index]
	}
	return nil
}

// find returns the group of a tree, or nil if the tree is not tracked.
func (l *Ledger) find(root tuple.Root) *group {
	if g := l.group(root); g != nil && g.of(root).has(slotOf(root)) {
		return g
	}
	return nil
}

// release frees the slots of some live trees of a group.
func (l *Ledger) release(index int, trees slots) {
	g := l.groups[index]
	g.live &^= trees
	g.failed &^= trees
	g.missed &^= trees
	l.trees -= trees.count()
	if !g.listed && g.live.count() <= sparseTrees {
		l.list(index)
	}
}
