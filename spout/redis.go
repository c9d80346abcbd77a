package spout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/breaker"
)

const (
	entriesPerRead = 512
	// readTimeout is how long a read blocks, and so how long it may hold up a stop.
	readTimeout = 250 * time.Millisecond
	// noBlocking is the timeout with which go-redis makes a read that does not wait.
	noBlocking = -1
	// ackTimeout is how long one try at telling Redis what is stored may take, and so hold up a stop or a takeover.
	ackTimeout = 2 * time.Second
	// readErrorPause is short, since the breaker spaces out the calls to a server that is down.
	readErrorPause = 20 * time.Millisecond
	// consumersPerSlot is part of the consumers' names, which Redis keeps. No spout has more tasks.
	consumersPerSlot = 4096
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
// An entry is acknowledged to Redis once it is in the pending store, by the next worker
// if a crash comes between the two steps. The source outlasts outages of Redis. It claims
// what dead consumers left unacknowledged, and removes them from the group, with Lua scripts.
//
// A worker remembers the entries that it has stored in the last minute, and only acknowledges
// one that Redis gives it again. Another worker cannot know that, and makes the entry a second
// message with the same id.
//
// An entry becomes a dead letter with no payload if it is beyond [MaxMessageBytes], or was
// trimmed or deleted after the group had read it and before it was stored.
func RedisStream(client redis.Cmdable, group ConsumerGroup) Source[map[string]string] {
	return New(func(tasks int) (Reader[map[string]string], error) { return newStreamReader(client, group, tasks) })
}

// streamReader is what the consumers of one worker share. It is safe for concurrent use.
type streamReader struct {
	ConsumerGroup
	client  redis.Cmdable
	tasks   int
	breaker *breaker.Breaker
	env     Env
	recent  *recentEntries
	overdue overdueEntries
}

func newStreamReader(client redis.Cmdable, group ConsumerGroup, tasks int) (*streamReader, error) {
	if client == nil || group.Stream == "" || group.Group == "" || group.ClaimAfter < 0 {
		return nil, errors.New("it needs a client, a stream, a group, and a ClaimAfter of zero or more")
	}
	host, _ := os.Hostname() // without one, the task's number is name enough
	group.Consumer = cmp.Or(group.Consumer, host)
	group.ClaimAfter = cmp.Or(group.ClaimAfter, 30*time.Second)
	recent := &recentEntries{maxAge: max(time.Minute, 2*group.ClaimAfter)}
	return &streamReader{ConsumerGroup: group, client: client, tasks: tasks, breaker: breaker.New(), recent: recent}, nil
}

func (r *streamReader) Input() Input {
	return Input{Partitions: numbered(r.tasks), OnEveryWorker: true, Continues: true, Stored: r.stored}
}

func (r *streamReader) Open(ctx context.Context, env Env) error {
	r.env = env
	return r.createGroup(ctx)
}

func (*streamReader) Close() error { return nil }

func (r *streamReader) Read(ctx context.Context, p *Partition[map[string]string]) error {
	task, _ := strconv.Atoi(p.Name()) // Input has numbered them
	name := fmt.Sprintf("%s-%d", r.Consumer, p.Slot()*consumersPerSlot+task)
	c := consumer{streamReader: r, name: name, partition: p, stopRenewing: func() {}}
	return Permanent(c.run(ctx)) // the consumer outlasts the errors of Redis by itself
}

func (r *streamReader) createGroup(ctx context.Context) error {
	err := r.client.XGroupCreateMkStream(ctx, r.Stream, r.Group, "0").Err()
	// A Redis that is full refuses this even if the group exists. If it does not, a read says so.
	if err != nil && !redis.HasErrorPrefix(err, "BUSYGROUP") && !redis.IsOOMError(err) {
		return fmt.Errorf("group %q of Redis stream %q: %w", r.Group, r.Stream, err)
	}
	return nil
}

// stored acknowledges entries that are in the pending store.
func (r *streamReader) stored(ctx context.Context, receipt Receipt) error {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	return r.acknowledge(ctx, receipt.IDs)
}

func (r *streamReader) acknowledge(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	if err := r.client.XAck(ctx, r.Stream, r.Group, ids...).Err(); err != nil {
		r.overdue.add(ids)
		return err
	}
	r.overdue.remove(ids)
	return nil
}

// overdueEntries has the ids of the entries that are stored, and that could not be acknowledged. No consumer
// reads until they have been, or it might claim one that an earlier owner of another partition stored.
type overdueEntries struct {
	mu  sync.Mutex
	ids map[string]struct{}
	// failures counts the calls of add.
	failures atomic.Int64
}

func (o *overdueEntries) add(ids []string) {
	o.failures.Add(1)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ids == nil {
		o.ids = map[string]struct{}{}
	}
	for _, id := range ids {
		o.ids[id] = struct{}{}
	}
}

func (o *overdueEntries) remove(ids []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, id := range ids {
		delete(o.ids, id)
	}
}

func (o *overdueEntries) list() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.ids))
}
