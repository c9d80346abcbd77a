package remote

import (
	"slices"
	"sort"
	"sync"
)

// A parcel that has thinAfter later ones and is mostly settled is given up, so that a straggler pins no memory.
const thinAfter = 64

// numbered holds the trees of a link, which both ends number from zero, until each is settled.
type numbered[T any] struct {
	parcels []*parcel[T]
	// stragglers has the open trees of the parcels that have been given up, each in a parcel of its own.
	stragglers map[uint64]*parcel[T]
	next       uint64
	added      int
	open       int
	// spare has parcels whose buffers can be used again.
	spare sync.Pool
}

// parcel is the trees of one message.
type parcel[T any] struct {
	first   uint64
	added   int
	trees   []T
	settled []bool
	open    int
}

// blank returns a parcel for add, to which the caller appends trees. Unlike the other methods, it is safe for concurrent use.
func (n *numbered[T]) blank() *parcel[T] {
	if p, ok := n.spare.Get().(*parcel[T]); ok {
		p.trees = p.trees[:0]
		return p
	}
	return new(parcel[T])
}

// add returns the number of the parcel's first tree.
func (n *numbered[T]) add(p *parcel[T]) (first uint64) {
	first = n.next
	p.first = first
	p.added = n.added
	p.open = len(p.trees)
	p.settled = append(p.settled[:0], make([]bool, p.open)...)
	n.parcels = append(n.parcels, p)
	n.next += uint64(p.open)
	n.open += p.open
	n.added++
	if n.added%thinAfter == 0 {
		n.parcels = slices.DeleteFunc(n.parcels, n.thin)
	}
	return first
}

func (n *numbered[T]) thin(p *parcel[T]) bool {
	if n.added-p.added <= thinAfter || p.open > len(p.trees)/4 {
		return false
	}
	if n.stragglers == nil {
		n.stragglers = map[uint64]*parcel[T]{}
	}
	for i, tree := range p.trees {
		if number := p.first + uint64(i); !p.settled[i] {
			n.stragglers[number] = &parcel[T]{first: number, trees: []T{tree}, settled: []bool{false}, open: 1}
		}
	}
	return true
}

// holding returns the parcel that has a number, or nil. Unless that is a straggler's, it also returns its index.
func (n *numbered[T]) holding(number uint64) (_ *parcel[T], index int) {
	i := sort.Search(len(n.parcels), func(i int) bool { return n.parcels[i].first > number }) - 1
	if i >= 0 && number-n.parcels[i].first < uint64(len(n.parcels[i].trees)) {
		return n.parcels[i], i
	}
	return n.stragglers[number], -1
}

// get returns nil for a tree that is settled or was never added.
func (n *numbered[T]) get(number uint64) *T {
	p, _ := n.holding(number)
	return p.get(number)
}

// get returns nil for a tree that is settled or is not in the parcel, which may be nil.
func (p *parcel[T]) get(number uint64) *T {
	if p == nil || number-p.first >= uint64(len(p.trees)) || p.settled[number-p.first] {
		return nil
	}
	return &p.trees[number-p.first]
}

// settle removes some consecutive trees, and visits them in ranges. It stops and reports false at one that is not open.
func (n *numbered[T]) settle(number, count uint64, visit func([]T)) bool {
	for count > 0 {
		p, index := n.holding(number)
		if p.get(number) == nil {
			return false
		}
		lo := number - p.first
		settled := p.settled[lo:][:min(count, uint64(len(p.trees))-lo)]
		done := 0
		for ; done < len(settled) && !settled[done]; done++ {
			settled[done] = true
		}
		visit(p.trees[lo:][:done])
		p.open -= done
		n.open -= done
		number += uint64(done)
		count -= uint64(done)
		if p.open == 0 {
			n.remove(p, index)
		}
	}
	return true
}

func (n *numbered[T]) remove(p *parcel[T], index int) {
	switch {
	case index < 0:
		delete(n.stragglers, p.first)
		return
	case index == 0:
		n.parcels[0] = nil
		n.parcels = n.parcels[1:]
	default:
		n.parcels = slices.Delete(n.parcels, index, index+1)
	}
	n.spare.Put(p)
}

// each visits the open trees.
func (n *numbered[T]) each(visit func(*T)) {
	for _, p := range n.parcels {
		for i := range p.trees {
			if !p.settled[i] {
				visit(&p.trees[i])
			}
		}
	}
	for _, p := range n.stragglers {
		visit(&p.trees[0])
	}
}

// reset forgets all trees, and numbers from zero again.
func (n *numbered[T]) reset() {
	n.parcels = nil
	n.stragglers = nil
	n.next = 0
	n.open = 0
}
