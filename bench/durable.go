package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/spout"
)

// durableBacklog is how many messages may be stored and not yet removed.
const durableBacklog = 16384

// durable writes each message to the store, gives it to a handler that does
// nothing, and removes it.
func durable(s shape) (trial, error) {
	switch s.payload {
	case "string":
		return durableOf(repeating(s.text()), s.tasks), nil
	case "bytes":
		return durableOf(repeating([]byte(s.text())), s.tasks), nil
	case "struct":
		return durableOf(repeating(s.order()), s.tasks), nil
	}
	return trial{}, s.unknownPayload()
}

// repeating returns an endless source with no positions, whose messages are all journalled.
func repeating[T any](v T) spout.Source[T] {
	return spout.Func(func(ctx context.Context, out *spout.Out[T]) (err error) {
		for err == nil {
			err = out.Emit(ctx, v)
		}
		return err
	})
}

func durableOf[T any](source spout.Source[T], tasks int) trial {
	t := holdfast.New(topologyName)
	verify := sink(holdfast.Spout(t, "source", source), tasks).check
	return trial{topology: t, store: "redis", options: []holdfast.RunOption{holdfast.MaxPending(durableBacklog)}, verify: verify}
}

// submit is durable with callers that each wait for their message to be stored.
func submit(s shape) (trial, error) {
	var inbox spout.Inbox[string]
	var confirmed atomic.Int64
	t, payload := durableOf(inbox.Source(), s.tasks), s.text()
	t.load = func(ctx context.Context) {
		var callers sync.WaitGroup
		for range s.submitters {
			callers.Go(func() {
				for n := int64(0); ; n++ {
					if _, err := inbox.Submit(ctx, "", payload); err != nil {
						confirmed.Add(n)
						return
					}
				}
			})
		}
		callers.Wait()
	}
	checkSink := t.verify
	t.verify = func(n int64) (err error) {
		if c := confirmed.Load(); n < c || n > c+int64(s.submitters) {
			err = fmt.Errorf("%d messages were confirmed, and %d completed", c, n)
		}
		return errors.Join(err, checkSink(n))
	}
	return t, nil
}
