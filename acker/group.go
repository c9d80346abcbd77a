package acker

import (
	"math/bits"

	"github.com/holdfast/holdfast/tuple"
)

const groupSlots = 64

// slots is a set of a group's slots, with a bit for each.
type slots uint64

func only(i uint) slots { return 1 << (i % groupSlots) }

func (s slots) has(i uint) bool { return s&only(i) != 0 }

func (s slots) count() int { return bits.OnesCount64(uint64(s)) }

func (s slots) first() uint { return uint(bits.TrailingZeros64(uint64(s))) }

// rest returns the set without its first slot.
func (s slots) rest() slots { return s & (s - 1) }

// firstRun returns the first slot, and all that follow it with no gap.
func (s slots) firstRun() slots { return s &^ (s + s&-s) }

// facts is all that is known of a tree but its edges and its state.
type facts struct {
	tag        uint64
	deadline   Tick
	generation uint32
}

// group has the slots of 64 trees. Trees that were opened together share their facts, so all that is written
// for each is the sum of its edges. They get facts of their own only if the group is used again before they end.
type group struct {
	live, failed, missed slots
	// together is the slots of the trees that were opened last, and shared has their facts. Their tags count up
	// from the shared one. own has the facts of the other live trees.
	together slots
	shared   facts
	own      *[groupSlots]facts
	// listed says that the group is in the ledger's list of those with room.
	listed bool
	edges  [groupSlots]uint64
}

// open starts as many trees as there are free slots, and returns their number. Base is the group's part of a root.
func (g *group) open(base tuple.Root, firstTag uint64, trees []tuple.Anchor, deadline Tick) (n int) {
	g.separate()
	g.shared = facts{firstTag, deadline, max((g.shared.generation+1)&generationMask, 1)}
	base |= tuple.Root(g.shared.generation) << slotBits
	free := ^g.live
	for ; free != 0 && n < len(trees); n++ {
		i := free.first() % groupSlots
		free = free.rest()
		g.edges[i] = trees[n].Edge
		trees[n].Root = base | tuple.Root(i)
	}
	g.together = ^g.live &^ free
	g.live |= g.together
	return n
}

// separate gives each live tree facts of its own.
func (g *group) separate() {
	sharing := g.live & g.together
	if sharing != 0 && g.own == nil {
		g.own = new([groupSlots]facts)
	}
	for ; sharing != 0; sharing = sharing.rest() {
		g.own[sharing.first()] = g.factsOf(sharing.first())
	}
	g.together = 0
}

// factsOf is for a slot that is live.
func (g *group) factsOf(i uint) facts {
	if !g.together.has(i) {
		return g.own[i]
	}
	return facts{g.sharedTag(i), g.shared.deadline, g.shared.generation}
}

// sharedTag is for a slot that is among together.
func (g *group) sharedTag(i uint) uint64 {
	return g.shared.tag + uint64((g.together & (only(i) - 1)).count())
}

// of returns the live slots that a root could name, given its generation.
func (g *group) of(root tuple.Root) slots {
	i, generation := slotOf(root), generationOf(root)
	switch {
	case g.together.has(i) && generation == g.shared.generation:
		return g.live & g.together
	case (g.live &^ g.together).has(i) && generation == g.own[i].generation:
		return only(i)
	}
	return 0
}

// ack applies the first ack, and those after it for the trees that were opened together with that one. It returns
// how many acks that were, and the trees that they have brought to zero, which the caller must release.
func (g *group) ack(acks []tuple.Anchor) (n int, ended slots) {
	first := acks[0].Root
	named := g.of(first)
	if named == 0 {
		return 1, 0
	}
	var acked slots
	for _, a := range acks {
		i := slotOf(a.Root)
		if a.Root^first >= groupSlots || !named.has(i) {
			break
		}
		n++
		acked |= only(i)
		g.edges[i] ^= a.Edge
		if g.edges[i] == 0 {
			ended |= only(i)
		}
	}
	g.missed &^= acked
	return max(n, 1), ended
}

// pendingTags is [Pool.Tags] for the first anchor, and for those after it whose trees were opened together with that
// one. It returns their number. The group may be nil.
func (g *group) pendingTags(anchors []tuple.Anchor, tags []uint64) (n int) {
	first := anchors[0].Root
	tags[0] = NotPending
	if g == nil {
		return 1
	}
	pending := g.of(first) &^ g.failed
	if !pending.has(slotOf(first)) {
		return 1
	}
	tags[0] = g.factsOf(slotOf(first)).tag
	// Unless the trees were opened in the gaps between others, their tags rise as their slots do.
	pending &= (g.together >> slotOf(first) << slotOf(first)).firstRun() | only(slotOf(first))
	for n = 1; n < len(anchors); n++ {
		root := anchors[n].Root
		if root^first >= groupSlots || !pending.has(slotOf(root)) {
			break
		}
		tags[n] = tags[0] + uint64(root-first)
	}
	return n
}

// appendTags appends the tags of some live trees that were opened together, and joins those that follow each other.
func (g *group) appendTags(ranges []Range, trees slots) []Range {
	for trees != 0 {
		run := trees.firstRun()
		trees &^= run
		first := g.factsOf(run.first()).tag
		if last := len(ranges) - 1; last >= 0 && ranges[last].First+uint64(ranges[last].Len) == first {
			ranges[last].Len += run.count()
		} else {
			ranges = append(ranges, Range{first, run.count()})
		}
	}
	return ranges
}

func (g *group) state(i uint) State {
	if g.failed.has(i) {
		return Failed
	}
	return Pending
}
