package main

import (
	"context"
	"errors"
	"fmt"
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
		return chainOf(looping([]string{s.text()}), s.tasks), nil
	case "bytes":
		return chainOf(looping([][]byte{[]byte(s.text())}), s.tasks), nil
	case "struct":
		return chainOf(looping([]order{s.order()}), s.tasks), nil
	}
	return trial{}, s.unknownPayload()
}

func chainOf[T any](source spout.Source[T], tasks int) trial {
	source, checkAcks := countAcks(source)
	t, checkSink := wireChain(source, tasks)
	return trial{topology: t, store: "memory", verify: func(n int64) error { return errors.Join(checkAcks(n), checkSink(n)) }}
}

func wireChain[T any](source spout.Source[T], tasks int) (*holdfast.Topology, func(want int64) error) {
	t := holdfast.New(topologyName)
	pass := bolt.Map(func(_ context.Context, v T) (T, error) { return v, nil })
	return t, sink(holdfast.Bolt(holdfast.Spout(t, "source", source), "pass", pass, holdfast.Tasks(tasks)), tasks)
}

// sink adds a bolt that only counts, and returns a check of its total.
func sink[T any](in holdfast.Stream[T], tasks int) func(want int64) error {
	var counts []*counter
	holdfast.Bolt(in, "sink", bolt.PerTask(func(context.Context, *bolt.Task[bolt.None]) (bolt.Bolt[T, bolt.None], error) {
		count := new(counter)
		counts = append(counts, count)
		return bolt.Sink(func(context.Context, T) error {
			count.n++
			return nil
		}), nil
	}), holdfast.Tasks(tasks))
	return func(want int64) error {
		var got int64
		for _, count := range counts {
			got += count.n
		}
		if got != want {
			return fmt.Errorf("the sink got %d tuples for %d messages", got, want)
		}
		return nil
	}
}
