package acker

import (
	"iter"
	"math"
	"math/bits"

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

// A root holds, from its lowest bit, a slot, that slot's generation, and a
// shard. The bits above are left for the worker.
const (
	slotBits       = 24
	generationBits = 22
	shardShift     = slotBits + generationBits
	maxShards      = 64
	pageSlots      = 1024
	groupSlots     = 64

	// MaxTrees is how many trees one ledger can track at a time.
	MaxTrees = 1<<slotBits - pageSlots
)

// The bits of slot.flags above the generation.
const (
	generationMask = 1<<generationBits - 1
	failedFlag     = 1 << generationBits
	missedFlag     = failedFlag << 1
	liveFlag       = missedFlag << 1
)

// slot is one tree, in 24 bytes.
type slot struct {
	edges    uint64
	tag      uint64
	deadline Tick
	flags    uint32
}

// Ledger tracks trees. A root names its slot and the slot's generation, so a
// lookup is an index and an ack for a tree that has ended changes nothing.
// The zero Ledger is empty. It is not safe for concurrent use.
type Ledger struct {
	pages []*[pageSlots]slot // pages, so that growth neither copies nor overshoots
	// free has a word for each group of slots, with a bit for each that is free. roomy lists the groups that have
	// such a bit. Trees that are opened together so get neighbouring slots, and share their cache lines.
	free  []uint64
	roomy []uint32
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
func (l *Ledger) openAll(tag uint64, trees []tuple.Anchor, deadline Tick) {
	for done := 0; done < len(trees); {
		if len(l.roomy) == 0 {
			l.grow()
		}
		done += l.openInGroup(tag+uint64(done), trees[done:], deadline)
	}
}

// openInGroup opens as many trees as the last roomy group has room for, and returns their number.
func (l *Ledger) openInGroup(tag uint64, trees []tuple.Anchor, deadline Tick) (n int) {
	group := uint64(l.roomy[len(l.roomy)-1])
	first := group * groupSlots
	slots := (*[groupSlots]slot)(l.pages[first/pageSlots][first%pageSlots:])
	free := l.free[group]
	for ; free != 0 && n < len(trees); n++ {
		i := uint64(bits.TrailingZeros64(free)) % groupSlots
		free &= free - 1
		s := &slots[i]
		s.edges = trees[n].Edge
		s.tag = tag + uint64(n)
		s.deadline = deadline
		s.flags = max((s.flags+1)&generationMask, 1) | liveFlag
		trees[n].Root = l.root(first+i, s)
	}
	l.free[group] = free
	if free == 0 {
		l.roomy = l.roomy[:len(l.roomy)-1]
	}
	l.trees += n
	return n
}

func (l *Ledger) grow() {
	slots := l.slots()
	if slots == MaxTrees {
		panic("acker: too many open trees")
	}
	if slots%pageSlots == 0 {
		l.pages = append(l.pages, new([pageSlots]slot))
	}
	l.roomy = append(l.roomy, uint32(len(l.free)))
	l.free = append(l.free, math.MaxUint64)
}

func (l *Ledger) slots() uint64 { return uint64(len(l.free)) * groupSlots }

// Ack XORs edges into a tree: those of an acked tuple and of its children. If
// that was the last of them, the tree ends, and Ack returns its tag and the
// state that it ended in. Otherwise the state is Unknown.
func (l *Ledger) Ack(a tuple.Anchor) (tag uint64, ended State) {
	s := l.find(a.Root)
	if s == nil || !s.ack(a.Edge) {
		return 0, Unknown
	}
	l.release(a.Root, s)
	return s.tag, s.state()
}

// Fail gives a tree its verdict, and returns its tag and its state before. The
// edges of the failed tuple must still be acked.
func (l *Ledger) Fail(root tuple.Root) (tag uint64, before State) {
	tag, before = l.Lookup(root)
	if before == Pending {
		l.find(root).flags |= failedFlag
	}
	return tag, before
}

// Lookup returns a tree's tag and state.
func (l *Ledger) Lookup(root tuple.Root) (tag uint64, state State) {
	if s := l.find(root); s != nil {
		return s.tag, s.state()
	}
	return 0, Unknown
}

// Forget ends a tree whose tuples will not come back, and returns its tag and
// its state before.
func (l *Ledger) Forget(root tuple.Root) (tag uint64, before State) {
	if s := l.find(root); s != nil {
		l.release(root, s)
		return s.tag, s.state()
	}
	return 0, Unknown
}

// Overdue yields the trees whose deadline is not after now.
func (l *Ledger) Overdue(now Tick) iter.Seq[tuple.Root] {
	return func(yield func(tuple.Root) bool) {
		for index := uint64(0); index < l.slots() && l.Len() > 0; index++ {
			s := l.slot(index)
			if s.flags&liveFlag != 0 && int32(now-s.deadline) >= 0 && !yield(l.root(index, s)) {
				return
			}
		}
	}
}

// Extend gives a tree a new deadline.
func (l *Ledger) Extend(root tuple.Root, deadline Tick) {
	if s := l.find(root); s != nil {
		s.deadline = deadline
		s.flags &^= missedFlag
	}
}

// Miss records that no tuple of a tree could be found. It reports whether that
// is the second time in a row, with no ack or extension in between.
func (l *Ledger) Miss(root tuple.Root) (lost bool) {
	if s := l.find(root); s != nil {
		lost = s.flags&missedFlag != 0
		s.flags |= missedFlag
	}
	return lost
}

func (l *Ledger) slot(index uint64) *slot { return &l.pages[index/pageSlots][index%pageSlots] }

func (l *Ledger) root(index uint64, s *slot) tuple.Root {
	return l.shard | tuple.Root(s.flags&generationMask)<<slotBits | tuple.Root(index)
}

func (l *Ledger) find(root tuple.Root) *slot {
	page := slotIndex(root) / pageSlots
	if page >= uint64(len(l.pages)) {
		return nil
	}
	s := &l.pages[page][root%pageSlots]
	if s.flags&(generationMask|liveFlag) != uint32(root>>slotBits)&generationMask|liveFlag {
		return nil
	}
	return s
}

// release frees the slot of a tree.
func (l *Ledger) release(root tuple.Root, s *slot) {
	s.flags &^= liveFlag
	group := slotIndex(root) / groupSlots
	if l.free[group] == 0 {
		l.roomy = append(l.roomy, uint32(group))
	}
	l.free[group] |= 1 << (root % groupSlots)
	l.trees--
}

// ack XORs edges into the tree, and reports whether they were its last.
func (s *slot) ack(edges uint64) (last bool) {
	s.edges ^= edges
	s.flags &^= missedFlag
	return s.edges == 0
}

func (s *slot) state() State { return Pending + State(s.flags/failedFlag&1) }

func slotIndex(root tuple.Root) uint64 { return uint64(root) & (1<<slotBits - 1) }
