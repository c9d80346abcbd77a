package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/spout"
)

// order is the struct payload.
type order struct {
	ID       int64
	Customer string
	Item     string
	Cents    int64
	Paid     bool
}

func (s shape) text() string { return strings.Repeat("0123456789", s.bytes/10+1)[:max(s.bytes, 0)] }

func (shape) order() order { return order{4711, "customer-0042", "SKU-123456", 12999, true} }

func (s shape) unknownPayload() error {
	return fmt.Errorf("--payload is %q, and must be string, bytes or struct", s.payload)
}

// chain sends each message through a bolt that passes it on, into a sink, and
// acks it back to the spout.
func chain(s shape) (trial, error) {
	switch s.payload {
	case "string":
		return chainOf(looping(s, []string{s.text()}), s), nil
	case "bytes":
		return chainOf(looping(s, [][]byte{[]byte(s.text())}), s), nil
	case "struct":
		return chainOf(looping(s, []order{s.order()}), s), nil
	}
	return trial{}, s.unknownPayload()
}

// chain2 has the spout on one worker, and the bolts on another.
func chain2(s shape) (trial, error) {
	s.joined = make(chan struct{})
	return chain(s)
}

func chainOf[T any](source spout.Source[T], s shape) trial {
	names := make([]string, max(s.partitions, 1))
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	source, checkAcks := countAcks(source.Partitions(names...))
	topology, sunk := wireChain(source, s.tasks)
	t := trial{topology: topology, store: "memory", verify: func(n int64) error { return errors.Join(checkAcks(n), sunk.check(n)) }}
	if s.joined != nil {
		t.store, t.options = "redis", []holdfast.RunOption{holdfast.Components("source")}
		t.partner = &partner{totals: sunk, theirs: sunk, joined: s.joined}
		t.partner.options = []holdfast.RunOption{holdfast.Components("pass", "sink")}
	}
	return t
}

func wireChain[T any](source spout.Source[T], tasks int) (*holdfast.Topology, *counters) {
	t := holdfast.New(topologyName)
	pass := bolt.Map(func(_ context.Context, v T) (T, error) { return v, nil })
	return t, sink(holdfast.Bolt(holdfast.Spout(t, "source", source, holdfast.Tasks(tasks)), "pass", pass, holdfast.Tasks(tasks)), tasks)
}

// sink adds a bolt that only counts.
func sink[T any](in holdfast.Stream[T], tasks int) *counters {
	counts := new(counters)
	holdfast.Bolt(in, "sink", bolt.PerTask(func(context.Context, *bolt.Task[bolt.None]) (bolt.Bolt[T, bolt.None], error) {
		count := new(counter)
		*counts = append(*counts, count)
		return bolt.Sink(func(context.Context, T) error {
			count.N++
			return nil
		}), nil
	}), holdfast.Tasks(tasks))
	return counts
}

type counters []*counter

func (c *counters) check(want int64) error {
	var got int64
	for _, count := range *c {
		got += count.N
	}
	if got != want {
		return fmt.Errorf("the sink got %d tuples for %d messages", got, want)
	}
	return nil
}
