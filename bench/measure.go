package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/holdfast/holdfast"
)

// trial is a wired topology, and how to judge it.
type trial struct {
	topology *holdfast.Topology
	// store is a kind of store, for startStore.
	store   string
	options []holdfast.RunOption
	// faulty trials may have replays.
	faulty bool
	// load, if set, drives the topology from outside until ctx ends.
	load    func(ctx context.Context)
	partner *partner
	// verify checks the totals once the topology has drained.
	verify func(messages int64) error
	// answer is set for a bounded trial, which runs to its end and has no verify.
	answer *answer
	// idle is set if the source emits nothing.
	idle bool
}

// run is a trial under way.
type run struct {
	trial
	meter
	// ctx ends with the topology's run, and stop ends that.
	ctx   context.Context
	stop  context.CancelFunc
	ended chan error
}

func newRun(ctx context.Context, t trial, store scratchStore) *run {
	r := &run{trial: t, ended: make(chan error, 1)}
	r.meter = meter{scratch: store, idle: t.idle, completed: func() int64 { return t.topology.Stats().Completed }}
	r.ctx, r.stop = context.WithCancel(ctx)
	return r
}

// start runs the topology, and the second worker if there is one. It returns a
// sample from before the start, or with two workers from when both are there.
func (r *run) start() (sample, error) {
	before, err := r.sample()
	if err != nil {
		return sample{}, err
	}
	go func() {
		defer r.stop()
		r.ended <- r.topology.Run(r.ctx, r.scratch, r.options...)
	}()
	if r.partner == nil {
		return before, nil
	}
	select {
	case <-r.topology.Ready():
	case err := <-r.ended:
		return sample{}, cmp.Or(err, r.ctx.Err())
	}
	pid, err := r.partner.join(r.ctx, r.scratch.address)
	if err != nil {
		return sample{}, err
	}
	r.workers = []int{pid}
	before, err = r.sample()
	return before, errors.Join(err, r.partner.begin())
}

// measure runs a trial on a store of its own.
func (c *common) measure(ctx context.Context, t trial) (measurement, error) {
	store, err := startStore(ctx, t.store)
	if err != nil {
		return measurement{}, err
	}
	defer store.close()
	r := newRun(ctx, t, store)
	defer r.stop()
	if t.answer != nil {
		return c.measureToEnd(r)
	}
	return c.measureForAWhile(ctx, r)
}

// measureForAWhile runs an endless trial through its warm-up and its measurement, drains it, and verifies it.
func (c *common) measureForAWhile(ctx context.Context, r *run) (m measurement, err error) {
	if _, err := r.start(); err != nil {
		return m, err
	}
	var loading sync.WaitGroup
	if r.load != nil {
		loading.Go(func() { r.load(r.ctx) })
	}
	m, err = c.watch(r.ctx, &r.meter)
	r.stop()
	loading.Wait()
	err = errors.Join(err, <-r.ended, ctx.Err())
	if r.partner != nil {
		err = errors.Join(err, r.partner.stop())
	}
	if err != nil {
		return m, err
	}
	stats := r.topology.Stats()
	if stats.Completed != stats.Accepted || stats.Replayed > 0 && !r.faulty || stats.Trees > 0 {
		return m, fmt.Errorf("not every message completed at its first attempt: %+v", stats)
	}
	return m, errors.Join(r.verify(stats.Completed), r.scratch.checkEmpty(ctx))
}
