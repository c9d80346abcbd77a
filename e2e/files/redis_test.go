package files_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

// stream is a Redis stream named "in", with a consumer group named "group".
type stream struct {
	*redisserver.Server
	t *testing.T
}

func newStream(t *testing.T, config ...string) stream {
	t.Helper()
	s := stream{redisserver.ForTest(t, config...), t}
	must(t, s.Do("XGROUP", "CREATE", "in", "group", "0", "MKSTREAM"))
	return s
}

// add adds entries in one step, and returns their ids, which sort as text.
func (s stream) add(from, to int) (ids []string) {
	pipe := s.Client.TxPipeline()
	for i := from; i < to; i++ {
		ids = append(ids, fmt.Sprint("1-", 1000+i))
		pipe.XAdd(s.t.Context(), &redis.XAddArgs{Stream: "in", ID: ids[i-from], Values: []any{"n", i}})
	}
	_, err := pipe.Exec(s.t.Context())
	must(s.t, err)
	return ids
}

func (s stream) deliverTo(consumer string) {
	must(s.t, s.Do("XREADGROUP", "GROUP", "group", consumer, "STREAMS", "in", ">"))
}

func (s stream) awaitPending(n int64) {
	s.t.Helper()
	await(s.t, fmt.Sprint(n, " entries are pending"), func() bool {
		pending, err := s.Client.XPending(s.t.Context(), "in", "group").Result()
		return err == nil && pending.Count == n
	})
}

// awaitRemoval leaves a consumer with no entries in the group, and waits until it is taken
// for dead. By then ClaimAfter has passed, and a consumer has looked for entries to claim.
func (s stream) awaitRemoval(consumer string) {
	s.t.Helper()
	must(s.t, s.Do("XGROUP", "CREATECONSUMER", "in", "group", consumer))
	await(s.t, "consumer "+consumer+" has been removed", func() bool {
		consumers, err := s.Client.XInfoConsumers(s.t.Context(), "in", "group").Result()
		return err == nil && !slices.ContainsFunc(consumers, func(c redis.XInfoConsumer) bool { return c.Name == consumer })
	})
}

func entries(client redis.Cmdable, consumer string, claimAfter time.Duration) spout.Source[map[string]string] {
	return spout.RedisStream(client, spout.ConsumerGroup{Stream: "in", Group: "group", Consumer: consumer, ClaimAfter: claimAfter})
}

func sorted(lists ...[]string) []string {
	return slices.Sorted(slices.Values(slices.Concat(lists...)))
}

// ackDropper is a client whose acknowledgements fail while it is down.
type ackDropper struct {
	redis.Cmdable
	down atomic.Bool
}

func newAckDropper(client redis.Cmdable) *ackDropper {
	d := &ackDropper{Cmdable: client}
	d.down.Store(true)
	return d
}

func (d *ackDropper) XAck(ctx context.Context, stream, group string, ids ...string) *redis.IntCmd {
	if d.down.Load() {
		return redis.NewIntResult(0, errors.New("lost"))
	}
	return d.Cmdable.XAck(ctx, stream, group, ids...)
}

// stallingStore is a store whose writes fail while it is down.
type stallingStore struct {
	replay.Store
	down atomic.Bool
}

func (s *stallingStore) Write(ctx context.Context, p replay.Partition, w replay.Write) error {
	if s.down.Load() {
		return errors.New("down")
	}
	return s.Store.Write(ctx, p, w)
}

func TestTrimmedEntriesOfADeadConsumerAreDeadLetters(t *testing.T) {
	s := newStream(t)
	ids := s.add(0, 700)
	s.deliverTo("dead")
	must(t, s.Do("XTRIM", "in", "MAXLEN", 100))
	a := start(t, replay.Memory(), entries(s.Client, "a", time.Second))
	b := start(t, replay.Memory(), entries(s.Client, "b", time.Second))
	s.awaitPending(0)
	s.awaitRemoval("dead")
	must(t, errors.Join(a.Stop(), b.Stop()))
	wantEqual(t, sorted(a.ids, b.ids), ids[600:])
	wantEqual(t, sorted(a.deadIDs(t, "trimmed"), b.deadIDs(t, "trimmed")), ids[:600])
}

func TestAConsumerThatComesBackReportsItsTrimmedEntries(t *testing.T) {
	s := newStream(t)
	ids := s.add(0, 3)
	s.deliverTo("a-0")
	must(t, s.Do("XDEL", "in", ids[1]))
	r := start(t, replay.Memory(), entries(s.Client, "a", time.Hour))
	s.awaitPending(0)
	must(t, r.Stop())
	wantEqual(t, r.ids, []string{ids[0], ids[2]})
	wantEqual(t, r.deadIDs(t, "trimmed"), ids[1:2])
}

func TestATrimmedEntryStaysPendingUntilItsDeadLetterIsStored(t *testing.T) {
	s, store := newStream(t), &stallingStore{Store: replay.Memory()}
	first := start(t, store, entries(s.Client, "a", 100*time.Millisecond))
	store.down.Store(true)
	ids := s.add(0, 3)
	s.awaitPending(3)
	must(t, s.Do("XTRIM", "in", "MAXLEN", 0))
	second := start(t, replay.Memory(), entries(s.Client, "b", time.Second))
	s.awaitRemoval("idle")
	wantEqual(t, second.deadIDs(t, "trimmed"), nil) // the first has them in hand

	first.Crash()
	s.awaitPending(0)
	must(t, second.Stop())
	wantEqual(t, second.deadIDs(t, "trimmed"), ids)
}

func TestEntriesThatWereReadAheadAreNotClaimedWhileTheyWait(t *testing.T) {
	s, store := newStream(t), &stallingStore{Store: replay.Memory()}
	ids := s.add(0, 1)
	first := start(t, store, entries(s.Client, "a", time.Second))
	first.awaitValues(t, 1)
	store.down.Store(true)
	ids = append(ids, s.add(1, 1025)...)
	s.awaitPending(1024)
	second := start(t, replay.Memory(), entries(s.Client, "b", 2*time.Second))
	s.awaitRemoval("idle")

	store.down.Store(false)
	s.awaitPending(0)
	must(t, errors.Join(first.Stop(), second.Stop()))
	wantEqual(t, first.ids, ids)
	wantEqual(t, second.ids, nil)
}

func TestAnEntryPastTheLimitIsADeadLetter(t *testing.T) {
	s := newStream(t, "appendonly no")
	must(t, s.Do("XADD", "in", "1-1", "text", strings.Repeat("x", spout.MaxMessageBytes)))
	ids := s.add(0, 1)
	r := start(t, replay.Memory(), entries(s.Client, "a", time.Hour))
	r.awaitValues(t, 1)
	s.awaitPending(0)
	must(t, r.Stop())
	wantEqual(t, r.ids, ids)
	wantEqual(t, r.deadIDs(t, "32 MiB"), []string{"1-1"})
}

func TestAnAcknowledgementThatFailsAtATakeoverIsTriedAgain(t *testing.T) {
	s, store := newStream(t), replay.Memory()
	s.add(0, 10)
	client := newAckDropper(s.Client)
	first := start(t, store, entries(client, "a", time.Hour))
	first.awaitValues(t, 10)
	_ = first.Stop() // it reports the acknowledgement that failed

	second := start(t, store, entries(client, "a", time.Hour))
	client.down.Store(false)
	s.awaitPending(0)
	later := s.add(10, 11)
	second.awaitValues(t, 1)
	must(t, second.Stop())
	wantEqual(t, second.ids, later)
}

func TestStoredEntriesAreNotClaimedWhileTheyCannotBeAcknowledged(t *testing.T) {
	s := newStream(t)
	s.add(0, 10)
	client := newAckDropper(s.Client)
	first := start(t, replay.Memory(), entries(client, "a", 100*time.Millisecond))
	first.awaitValues(t, 10)
	second := start(t, replay.Memory(), entries(s.Client, "b", time.Second))
	s.awaitRemoval("idle")
	client.down.Store(false)
	s.awaitPending(0)
	must(t, errors.Join(first.Stop(), second.Stop()))
	wantEqual(t, second.ids, nil)
}

func TestAnEntryComesOnceThoughRedisForgetsItsAcknowledgement(t *testing.T) {
	s := newStream(t, "appendfsync always")
	ids := s.add(0, 10)
	mark := s.Mark()
	r := start(t, replay.Memory(), entries(s.Client, "a", time.Hour), holdfast.TasksOf("in", 2))
	ids = append(ids, s.add(10, 11)...)
	r.awaitValues(t, 11)
	s.awaitPending(0)
	must(t, s.RollBack(mark))

	// Redis has lost the last entry too, and gives its id to another.
	must(t, s.Do("XADD", "in", ids[10], "n", "another"))
	r.awaitValues(t, 12)
	s.awaitPending(0)
	must(t, r.Stop())
	wantEqual(t, sorted(r.ids), append(ids, ids[10]))
}
