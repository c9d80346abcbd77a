package main

import (
	"cmp"
	"fmt"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bench/internal/auction"
	"github.com/holdfast/holdfast/bolt"
)

func init() {
	for name, query := range auction.Queries {
		workloads[name] = func(s shape) (trial, error) { return auctionQuery(query, s) }
	}
}

// answer is what a bounded trial has read and produced.
type answer struct {
	events int64
	// digest is of this worker's rows, and theirs of the second worker's.
	digest, theirs auction.Digest
}

// auctionQuery wires one of the auction queries over a bounded input, which has a partition for each worker by default.
func auctionQuery(query auction.Query, s shape) (trial, error) {
	partitions := cmp.Or(s.partitions, s.workers)
	if s.events < 0 || partitions < 1 {
		return trial{}, fmt.Errorf("--events is %d and --partitions %d, and both must be above zero", s.events, partitions)
	}
	a := &answer{events: cmp.Or(s.events, query.Events)}
	t := trial{topology: holdfast.New(topologyName), store: "file", answer: a}
	begin := make(chan struct{})
	if s.workers == 2 {
		t.store = "redis"
		t.partner = &partner{totals: &a.digest, theirs: &a.theirs, joined: begin}
	} else {
		close(begin)
	}
	source := auction.EventsAfter(begin, a.events, partitions)
	events := holdfast.Spout(t.topology, "events", source, holdfast.Tasks(partitions))
	holdfast.Bolt(query.Wire(events, holdfast.Tasks(s.tasks)), "sink", bolt.Sink(a.digest.Add))
	return t, nil
}

// measureToEnd times a bounded trial to the end of its run: from its start, or with two workers from when both are
// there. It counts events, and not the results of stateful bolts, which are messages too.
func (c *common) measureToEnd(r *run) (m measurement, err error) {
	err = c.profiled(func() error {
		before, err := r.start()
		if err != nil {
			return err
		}
		if err := <-r.ended; err != nil {
			return err
		}
		if r.partner != nil {
			r.partner.awaitEnd()
		}
		m, err = r.since(before)
		return err
	})
	if err == nil && r.partner != nil {
		err = r.partner.stop()
	}
	m.completed = r.answer.events
	r.answer.digest.Merge(r.answer.theirs)
	return m, err
}
