package state

import (
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// ErrElsewhere is the error of a tuple whose partition is not ready for it here.
var ErrElsewhere = errors.New("the partition of the key is moving between workers")

// order has the task do something between two batches. Any goroutine may call it.
func (s *Share) order(do func()) {
	s.mu.Lock()
	s.orders = append(s.orders, do)
	s.ordered.Store(true)
	s.mu.Unlock()
	s.Wake.Raise()
}

func (s *Share) obey() {
	if !s.ordered.Load() {
		return
	}
	s.mu.Lock()
	orders := s.orders
	s.orders = nil
	s.ordered.Store(false)
	s.mu.Unlock()
	for _, do := range orders {
		do()
	}
	s.publish()
}

func (s *Share) install(p *partition) {
	s.call.Now = max(s.call.Now, p.head.Now, core.Now())
	s.partitions, s.held[p.index], s.floors = append(s.partitions, p), p, nil
	for _, e := range p.entries {
		if e.body != nil {
			s.memory.use(e, s.call.Now)
		}
	}
}

func (s *Share) leave(index int, orderly bool) {
	if s.await(); orderly {
		s.settle()
	}
	if p := s.held[index]; p != nil {
		if s.remove(p); !orderly {
			s.loseAcks()
		}
	}
}

// remove forgets a partition. No commit may be under way.
func (s *Share) remove(p *partition) {
	s.retract()
	s.bolt.holds[p.index].Store(false)
	s.held[p.index], p.gone = nil, true
	// A pass over the partitions may be going on.
	s.partitions = slices.DeleteFunc(slices.Clone(s.partitions), func(other *partition) bool { return other == p })
	for _, e := range p.entries {
		s.passivate(e)
		s.memory.unlist(e)
		delete(s.traces, e)
	}
}

// loseAcks has all tuples replayed whose acks are held, since some were for a partition that is gone.
func (s *Share) loseAcks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bolt.worker.Trees.Lose(&tuple.Failure{Cause: tuple.Lost, Component: s.bolt.name, Err: ErrElsewhere}, s.acks...)
	s.acks = s.acks[:0]
}
