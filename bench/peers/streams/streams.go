// Package streams drives a Redis Streams consumer group by hand, in batches. Each message is
// pending until its XACK. Nothing reclaims what is left pending, or tracks what a message leads to.
package streams

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// These settings were tuned on two cores.
const (
	producers  = 2
	batchSize  = 1000
	maxBacklog = 4096
	// readAhead is how many batches may wait for their acks.
	readAhead = 4
	// GCPercent is the GOGC under which the peer is timed.
	GCPercent = 400
)

const stream, group, consumer = "s", "g", "c"

var payload = []byte(strings.Repeat("0123456789", 10))

// Queue is producers and a consumer of 100-byte messages, which does nothing with them.
type Queue struct {
	client *redis.Client
	// backlog counts the messages that are added and not yet acked.
	backlog      *semaphore.Weighted
	added, acked atomic.Int64
}

// New returns a queue on a client of an empty server.
func New(client *redis.Client) *Queue {
	return &Queue{client: client, backlog: semaphore.NewWeighted(maxBacklog)}
}

// Completed returns how many messages have been acked. Any goroutine may call it.
func (q *Queue) Completed() int64 { return q.acked.Load() }

// Run adds messages until stop is closed, and returns once all are acked. It closes the client.
func (q *Queue) Run(ctx context.Context, stop <-chan struct{}) error {
	defer q.client.Close()
	if err := q.client.XGroupCreateMkStream(ctx, stream, group, "0").Err(); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	handled := make(chan []string, readAhead)
	go func() { fail(q.read(ctx, handled)) }()
	go func() { fail(q.ack(ctx, handled)) }()
	var adding errgroup.Group
	for range producers {
		adding.Go(func() error { return q.add(ctx, stop) })
	}
	if err := adding.Wait(); err != nil {
		fail(err)
	}
	if q.backlog.Acquire(ctx, maxBacklog) != nil {
		return context.Cause(ctx)
	}
	if added, acked := q.added.Load(), q.acked.Load(); added != acked {
		return fmt.Errorf("%d messages were added to the stream, and %d acked", added, acked)
	}
	return nil
}

func (q *Queue) add(ctx context.Context, stop <-chan struct{}) error {
	message := &redis.XAddArgs{Stream: stream, Values: []any{"p", payload}}
	for {
		select {
		case <-stop:
			return nil
		default:
		}
		pipe := q.client.Pipeline()
		for range batchSize {
			pipe.XAdd(ctx, message)
		}
		if err := q.backlog.Acquire(ctx, batchSize); err != nil {
			return err
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		q.added.Add(batchSize)
	}
}

func (q *Queue) read(ctx context.Context, handled chan<- []string) error {
	defer close(handled)
	next := &redis.XReadGroupArgs{Group: group, Consumer: consumer, Streams: []string{stream, ">"}, Count: batchSize}
	for {
		streams, err := q.client.XReadGroup(ctx, next).Result()
		if err != nil {
			return err
		}
		ids := make([]string, len(streams[0].Messages))
		for i, message := range streams[0].Messages {
			ids[i] = message.ID
		}
		select {
		case handled <- ids:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// ack takes the batches in the stream's order, so a trim removes only what is acked.
func (q *Queue) ack(ctx context.Context, handled <-chan []string) error {
	for ids := range handled {
		pipe := q.client.Pipeline()
		acked := pipe.XAck(ctx, stream, group, ids...)
		pipe.XTrimMinIDApprox(ctx, stream, ids[len(ids)-1], 0)
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		q.acked.Add(acked.Val())
		q.backlog.Release(int64(len(ids)))
	}
	<-ctx.Done() // the reader has the cause
	return nil
}
