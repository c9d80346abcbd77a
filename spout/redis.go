package spout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/propagation"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/core"
)

const (
	entriesPerRead = 512
	// readPatience is how long a read blocks, and so how long it may hold up a stop.
	readPatience = 250 * time.Millisecond
	// lastAckPatience is how long a stop or a takeover waits to tell Redis what it has stored.
	lastAckPatience = 2 * time.Second
)

// ConsumerGroup says which Redis stream to read, and as whom.
type ConsumerGroup struct {
	// Stream and Group are created if need be. A new group starts at the first entry.
	Stream, Group string
	// Consumer is the name within the group, before a number for the worker and the task. The default
	// is the host's name. A consumer that comes back takes up its entries at once.
	Consumer string
	// ClaimAfter is how long entries may stay with another consumer before that is
	// taken for dead. It should be well above the lease. The default is 30 seconds.
	ClaimAfter time.Duration
}

// RedisStream returns an endless source of the entries of a Redis stream, read
// through a consumer group. A message is an entry's fields, and has its id. A
// field named traceparent gives its trace.
//
// An entry is acknowledged to Redis once it is in the pending store. The source
// claims what dead consumers left unacknowledged, and outlasts outages of Redis.
// After a crash between the two steps, the next worker acknowledges the entry. If that fails,
// or takes longer than ClaimAfter, the entry comes again as another message with the same id.
// An entry beyond [MaxMessageBytes] is logged, and stays pending in the group.
func RedisStream(client redis.Cmdable, group ConsumerGroup) Source[map[string]string] {
	return newSource(func(tasks int) (core.Plan[map[string]string], error) {
		if client == nil || group.Stream == "" || group.Group == "" || group.ClaimAfter < 0 {
			return core.Plan[map[string]string]{}, errors.New("it needs a client, a stream, a group, and a ClaimAfter of zero or more")
		}
		host, _ := os.Hostname() // without one, the task's number is name enough
		shared := consumer{ConsumerGroup: group, client: client, breaker: breaker.New()}
		shared.Consumer, shared.ClaimAfter = cmp.Or(group.Consumer, host), cmp.Or(group.ClaimAfter, 30*time.Second)
		open := func(ctx context.Context, env core.Env) (func(), error) {
			shared.env = env
			return nil, shared.createGroup(ctx)
		}
		run := func(ctx context.Context, task int, in core.Intake[map[string]string]) error {
			c := shared
			c.Consumer, c.in = fmt.Sprintf("%s-%d", c.Consumer, in.Slot()*core.MaxTasks+task), in
			return c.run(ctx)
		}
		acknowledge := func(ctx context.Context, ids []string) error {
			ctx, cancel := context.WithTimeout(ctx, lastAckPatience)
			defer cancel()
			return client.XAck(ctx, group.Stream, group.Group, ids...).Err()
		}
		input := core.Input{Partitions: numbered(tasks), Each: true, Open: open, Acknowledge: acknowledge}
		return core.Plan[map[string]string]{Input: input, Run: run}, nil
	})
}

// consumer is one task's reader.
type consumer struct {
	ConsumerGroup
	client  redis.Cmdable
	breaker *breaker.Breaker
	env     core.Env
	in      core.Intake[map[string]string]

	// caughtUp is false while Redis may have given this consumer entries that it
	// has not seen: at the start, and after an error, which may be a lost reply.
	caughtUp  bool
	ownFrom   string
	claimFrom string
	nextClaim time.Time
	stored    []string // ids that Redis has yet to hear of
}

func (c *consumer) createGroup(ctx context.Context) error {
	err := c.client.XGroupCreateMkStream(ctx, c.Stream, c.Group, "0").Err()
	// A Redis that is full refuses this even if the group exists. If it does not, a read says so.
	if err != nil && !redis.HasErrorPrefix(err, "BUSYGROUP") && !redis.IsOOMError(err) {
		return fmt.Errorf("group %q of Redis stream %q: %w", c.Group, c.Stream, err)
	}
	return nil
}

// startOver gives the other workers time to acknowledge what is stored, before it claims anything.
func (c *consumer) startOver() {
	c.caughtUp, c.ownFrom, c.nextClaim = false, "", time.Now().Add(c.ClaimAfter/4)
}

func (c *consumer) run(ctx context.Context) error {
	c.startOver()
	for ctx.Err() == nil {
		var entries []redis.XMessage
		err := c.breaker.Do(func() (err error) {
			if err = c.acknowledge(ctx); err == nil {
				entries, err = c.read(ctx)
			}
			if err != nil && strings.Contains(err.Error(), "NOGROUP") {
				err = errors.Join(err, c.createGroup(ctx))
			}
			return err
		})
		if err != nil && ctx.Err() == nil {
			c.startOver()
			c.env.Warn("cannot read the Redis stream", "stream", c.Stream, "error", err)
			core.Sleep(ctx, firstPause)
		}
		if err := c.store(ctx, entries); err != nil {
			return errors.Join(err, c.leave(ctx))
		}
	}
	return c.leave(ctx)
}

func (c *consumer) read(ctx context.Context) (entries []redis.XMessage, err error) {
	if c.caughtUp && !time.Now().Before(c.nextClaim) {
		entries, c.claimFrom, err = c.client.XAutoClaim(ctx, &redis.XAutoClaimArgs{
			Stream: c.Stream, Group: c.Group, Consumer: c.Consumer, MinIdle: c.ClaimAfter, Start: cmp.Or(c.claimFrom, "0-0"), Count: entriesPerRead,
		}).Result()
		if c.claimFrom == "0-0" { // the scan has come round
			c.nextClaim = time.Now().Add(c.ClaimAfter / 4)
		}
		return entries, err
	}
	from := cmp.Or(c.ownFrom, "0")
	if c.caughtUp {
		from = ">"
	}
	streams, err := c.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: c.Group, Consumer: c.Consumer, Streams: []string{c.Stream, from}, Count: entriesPerRead, Block: readPatience,
	}).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	if len(streams) > 0 {
		entries = streams[0].Messages
	}
	if c.caughtUp = c.caughtUp || len(entries) == 0; !c.caughtUp {
		c.ownFrom = entries[len(entries)-1].ID
	}
	return entries, nil
}

// store emits the entries, and notes those that the pending store has confirmed.
// At a stop the rest stay with this consumer, for its return or another's claim.
func (c *consumer) store(ctx context.Context, entries []redis.XMessage) (err error) {
	if len(entries) == 0 {
		return nil
	}
	defer c.hold(ctx, entries)()
	var ids []string
	for _, entry := range entries {
		fields := make(map[string]string, len(entry.Values))
		for name, value := range entry.Values {
			fields[name], _ = value.(string)
		}
		if len(fields) == 0 {
			c.env.Warn("an entry was trimmed or deleted from Redis before it could be stored", "stream", c.Stream, "id", entry.ID)
		} else if _, err = c.in.Emit(continued(ctx, propagation.MapCarrier(fields)), entry.ID, 0, fields); errors.Is(err, ErrTooLarge) {
			c.env.Warn("an entry is too large, and stays pending in Redis", "stream", c.Stream, "id", entry.ID, "error", err)
			err = nil
			continue
		} else if err != nil {
			err = fmt.Errorf("entry %s of Redis stream %q: %w", entry.ID, c.Stream, err)
			break
		}
		ids = append(ids, entry.ID)
	}
	unsynced := c.in.Sync(ctx)
	if unsynced != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastAckPatience)
		defer cancel()
		unsynced = c.in.Sync(last)
	}
	if unsynced == nil {
		c.stored = append(c.stored, ids...)
	}
	return errors.Join(err, unsynced)
}

// hold keeps claiming entries until it is released, so that a consumer that waits for room is not taken for dead.
func (c *consumer) hold(ctx context.Context, entries []redis.XMessage) (release func()) {
	ctx, release = context.WithCancel(ctx)
	claim := &redis.XClaimArgs{Stream: c.Stream, Group: c.Group, Consumer: c.Consumer}
	for _, entry := range entries {
		claim.Messages = append(claim.Messages, entry.ID)
	}
	go func() {
		for core.Sleep(ctx, max(c.ClaimAfter/4, time.Millisecond)) {
			_ = c.client.XClaimJustID(ctx, claim).Err() // the next read reports an outage
		}
	}()
	return release
}

func (c *consumer) acknowledge(ctx context.Context) (err error) {
	if len(c.stored) > 0 {
		if err = c.client.XAck(ctx, c.Stream, c.Group, c.stored...).Err(); err == nil {
			c.stored = nil
			c.in.Acknowledged()
		}
	}
	return err
}

func (c *consumer) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastAckPatience)
	defer cancel()
	return c.breaker.Do(func() error { return c.acknowledge(ctx) })
}
