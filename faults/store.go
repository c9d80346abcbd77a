package faults

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/holdfast/holdfast/replay"
)

// faultyStore injects faults into the writes of a store.
type faultyStore struct {
	replay.Store
	injector *Injector

	mu     sync.Mutex
	random *rand.PCG
}

func (a attachment) Store(store replay.Store) replay.Store {
	return &faultyStore{Store: store, injector: a.Injector, random: rand.NewPCG(a.seed, 0)}
}

func (s *faultyStore) strikes(share float64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return below(s.random.Uint64(), share)
}

func (s *faultyStore) Write(ctx context.Context, p replay.Partition, w replay.Write) error {
	m := s.injector.spec.Load().places[storePlace]
	if m == nil {
		return s.Store.Write(ctx, p, w)
	}
	if err := wait(ctx, m.slow); err != nil {
		return err
	}
	if s.strikes(m.err) {
		return ErrInjected
	}
	if err := s.Store.Write(ctx, p, w); err != nil || !s.strikes(m.dropAcks) {
		return err
	}
	return ErrInjected
}
