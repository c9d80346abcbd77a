package spout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/propagation"

	"github.com/holdfast/holdfast/internal/core"
)

// consumer is one task's reader. The fields that change belong to the goroutine that calls run.
type consumer struct {
	*streamReader
	name      string
	partition *Partition[map[string]string]

	// caughtUp is false while Redis may have given this consumer entries that it
	// has not seen: at the start, and after an error, which may be a lost reply.
	caughtUp bool
	ownFrom  string

	scan      claimScan
	nextClaim time.Time

	// repeated has the ids of the entries that Redis has given again, and has yet to hear of.
	repeated     []string
	stopRenewing context.CancelFunc
	// ahead is the next read, if that has begun.
	ahead *readAhead
}

// startOver gives the other workers time to acknowledge what is stored, before it claims anything.
func (c *consumer) startOver() {
	c.caughtUp = false
	c.ownFrom = ""
	c.scan = claimScan{}
	c.nextClaim = time.Now().Add(c.ClaimAfter / 2)
}

func (c *consumer) run(ctx context.Context) error {
	defer func() { c.stopRenewing() }()
	defer c.takeReadAhead()
	c.startOver()
	for ctx.Err() == nil {
		var entries []streamEntry
		err := c.breaker.Do(func() (err error) {
			entries, err = c.acknowledgeAndRead(ctx)
			if err != nil && strings.Contains(err.Error(), "NOGROUP") {
				err = errors.Join(err, c.createGroup(ctx))
			}
			return err
		})
		if err == nil {
			c.recent.tick(time.Now())
		} else if ctx.Err() == nil {
			c.startOver()
			c.env.Warn("cannot read the Redis stream", "stream", c.Stream, "error", err)
			core.Sleep(ctx, readErrorPause)
		}
		if len(entries) == entriesPerRead && c.caughtUp && time.Now().Before(c.nextClaim) {
			c.ahead = c.startReadAhead(ctx)
		}
		if err := c.store(ctx, entries); err != nil {
			return errors.Join(err, c.leave(ctx))
		}
	}
	return c.leave(ctx)
}

func (c *consumer) acknowledgeAndRead(ctx context.Context) ([]streamEntry, error) {
	if err := c.acknowledgeTheRest(ctx); err != nil {
		return nil, err
	}
	// A consumer that starts over finds what it had read ahead among its pending entries.
	if ahead := c.takeReadAhead(); ahead != nil && c.caughtUp {
		return ahead.entries, ahead.err
	}
	if c.caughtUp && !time.Now().Before(c.nextClaim) {
		return c.claim(ctx)
	}
	if c.caughtUp {
		return c.read(ctx, ">", readTimeout)
	}
	entries, err := c.read(ctx, cmp.Or(c.ownFrom, "0"), noBlocking)
	if len(entries) > 0 {
		c.ownFrom = entries[len(entries)-1].id
	} else if err == nil {
		c.caughtUp = true
	}
	return entries, err
}

// readAhead is a read of new entries that is made while the last are being stored, so that Redis and
// the worker need not wait for each other. Its goroutine owns the other fields until done is closed.
type readAhead struct {
	done         chan struct{}
	entries      []streamEntry
	err          error
	stopRenewing context.CancelFunc
}

func (c *consumer) startReadAhead(ctx context.Context) *readAhead {
	ahead := &readAhead{done: make(chan struct{})}
	go func() {
		defer close(ahead.done)
		ahead.entries, ahead.err = c.read(ctx, ">", noBlocking)
		ahead.stopRenewing = c.keepRenewing(ctx, ahead.entries)
	}()
	return ahead
}

// takeReadAhead waits for the read that has begun, and returns nil if there is none.
func (c *consumer) takeReadAhead() *readAhead {
	ahead := c.ahead
	if ahead != nil {
		c.ahead = nil
		<-ahead.done
		ahead.stopRenewing()
	}
	return ahead
}

// read returns new entries for ">", and for an id this consumer's pending entries after it.
func (c *consumer) read(ctx context.Context, from string, block time.Duration) ([]streamEntry, error) {
	streams, err := c.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: c.Group, Consumer: c.name, Streams: []string{c.Stream, from}, Count: entriesPerRead, Block: block,
	}).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	if err != nil || len(streams) == 0 {
		return nil, err
	}
	entries := make([]streamEntry, len(streams[0].Messages))
	for i, message := range streams[0].Messages {
		entries[i] = newStreamEntry(message.ID, len(message.Values))
		for name, value := range message.Values {
			text, _ := value.(string)
			entries[i].set(name, text)
		}
	}
	return entries, nil
}

// store emits the entries, and waits until they are stored and acknowledged.
// At a stop the rest stay with this consumer, for its return or another's claim.
func (c *consumer) store(ctx context.Context, entries []streamEntry) error {
	if len(entries) == 0 {
		return nil
	}
	c.stopRenewing = c.keepRenewing(ctx, entries)
	read, fresh, repeated := c.recent.reserve(entries)
	if len(repeated) > 0 {
		c.env.Warn("Redis gave entries again that this worker had stored, so they are only acknowledged",
			"stream", c.Stream, "entries", len(repeated), "first", repeated[0])
		c.repeated = append(c.repeated, repeated...)
	}
	failures := c.overdue.failures.Load()
	emitted, emitErr := c.emitAll(ctx, fresh)
	syncErr := c.sync(ctx)
	if syncErr != nil {
		emitted = 0
	}
	c.recent.confirm(read, emitted)
	if c.overdue.failures.Load() != failures {
		c.startOver() // Redis has been away, and may have lost what it was told before
	}
	return errors.Join(emitErr, syncErr)
}

// emitAll returns how many of the entries have become messages or dead letters.
func (c *consumer) emitAll(ctx context.Context, entries []streamEntry) (int, error) {
	for i, entry := range entries {
		if err := c.emit(ctx, entry); err != nil {
			return i, fmt.Errorf("entry %s of Redis stream %q: %w", entry.id, c.Stream, err)
		}
	}
	return len(entries), nil
}

func (c *consumer) emit(ctx context.Context, entry streamEntry) error {
	meta := Meta{ID: entry.id}
	if len(entry.fields) == 0 {
		cause := fmt.Errorf("the entry was trimmed or deleted from Redis stream %q before it could be stored", c.Stream)
		return c.partition.Reject(ctx, cause, meta)
	}
	err := c.partition.Emit(continued(ctx, propagation.MapCarrier(entry.fields)), entry.fields, meta)
	if errors.Is(err, ErrTooLarge) {
		return c.partition.Reject(ctx, fmt.Errorf("the entry of Redis stream %q cannot be stored: %w", c.Stream, err), meta)
	}
	return err
}

// sync waits for the pending store, and for a little longer at a stop.
func (c *consumer) sync(ctx context.Context) error {
	if c.partition.Sync(ctx) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackTimeout)
	defer cancel()
	return c.partition.Sync(ctx)
}

// acknowledgeTheRest tells Redis of the stored entries that no call of Stored is sure to bring before the next read.
func (c *consumer) acknowledgeTheRest(ctx context.Context) error {
	for ids := range slices.Chunk(append(c.overdue.list(), c.repeated...), entriesPerRead) {
		if err := c.acknowledge(ctx, ids); err != nil {
			return err
		}
	}
	c.repeated = nil
	c.stopRenewing()
	return nil
}

func (c *consumer) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackTimeout)
	defer cancel()
	return c.breaker.Do(func() error { return c.acknowledgeTheRest(ctx) })
}
