// Package redis_test runs whole topologies on Redis as managed services run it.
package redis_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// worker passes what is submitted to it to the sink of every worker of its group.
type worker struct {
	*holdfasttest.Worker
	inbox spout.Inbox[string]
	// received has a key for each message that has reached this worker's sink.
	received sync.Map
	log      logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func start(t *testing.T, address string) *worker {
	t.Helper()
	store, err := replay.Open(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	w, topology := new(worker), holdfast.New("test")
	holdfast.Bolt(holdfast.All(holdfast.Spout(topology, "in", w.inbox.Source())), "sink", bolt.Sink(func(_ context.Context, message string) error {
		w.received.Store(message, true)
		return nil
	}), holdfast.Tasks(1))
	w.Worker = holdfasttest.Start(t, topology, store, holdfast.Lease(time.Minute), holdfast.Logger(slog.New(slog.NewTextHandler(&w.log, nil))))
	return w
}

func (w *worker) submit(t *testing.T, message string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := w.inbox.Submit(ctx, "", message); err != nil {
		t.Fatalf("%v\n%s", err, &w.log)
	}
}

func (w *worker) has(message string) bool {
	_, found := w.received.Load(message)
	return found
}

var probes atomic.Int64

// awaitTraffic returns once a new message has gone from each worker to each.
func awaitTraffic(t *testing.T, workers ...*worker) {
	t.Helper()
	for _, from := range workers {
		for _, to := range workers {
			var sent []string
			must(t, redisserver.Await(func() bool {
				for _, message := range sent {
					if to.has(message) {
						return true
					}
				}
				sent = append(sent, fmt.Sprint("probe ", probes.Add(1)))
				from.submit(t, sent[len(sent)-1])
				return false
			}))
		}
	}
}

func wantNoEviction(t *testing.T, workers ...*worker) {
	t.Helper()
	for _, w := range workers {
		if strings.Contains(w.log.String(), "evicted") {
			t.Errorf("a live worker was evicted:\n%s", &w.log)
		}
	}
}

func TestAMessageOverTheLimitsOfTheServiceIsProcessed(t *testing.T) {
	t.Parallel()
	server := redisserver.ForTest(t, "proto-max-bulk-len 2mb")
	service := redisserver.ProxyForTest(t, server, redisserver.Service{MaxArguments: 3999, MaxRequestBytes: 10_000_000})
	first, second := start(t, service.URL()), start(t, service.URL())
	awaitTraffic(t, first, second)

	large := strings.Repeat("x", 3_000_000)
	first.submit(t, large)
	must(t, redisserver.Await(func() bool { return first.has(large) && second.has(large) }))
	awaitTraffic(t, first, second)
}

func TestAServerWithoutShardedPubSubIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	server := redisserver.ForTest(t, `rename-command SSUBSCRIBE ""`)
	err := start(t, server.URL()).Wait()
	if err == nil || !strings.Contains(err.Error(), "ssubscribe") {
		t.Fatalf("got %v", err)
	}
	// A refusal that was retried would have been counted hundreds of times.
	var refusals int
	_, _ = fmt.Sscanf(server.Client.InfoMap(t.Context(), "errorstats").Item("Errorstats", "errorstat_ERR"), "count=%d", &refusals)
	if refusals > 30 {
		t.Errorf("the server refused %d commands", refusals)
	}
}

func TestAWorkerKeepsItsLeaseThroughAPlannedFailover(t *testing.T) {
	t.Parallel()
	former := redisserver.ForTest(t)
	promoted := redisserver.ReplicaForTest(t, former.Addr)
	address, pausedAddress := redisserver.ProxyForTest(t, former, redisserver.Service{}), redisserver.ProxyForTest(t, former, redisserver.Service{})
	running, paused := start(t, address.URL()), start(t, pausedAddress.URL())
	awaitTraffic(t, running, paused)

	resume := pausedAddress.Pause()
	defer resume()
	must(t, former.FailOver())
	address.MoveTo(promoted)
	pausedAddress.MoveTo(promoted)
	// A worker that has noticed the failover writes nothing until it hears from the other, so a timer ends the pause.
	time.AfterFunc(1500*time.Millisecond, resume)
	running.submit(t, "after the failover")

	awaitTraffic(t, running, paused)
	must(t, redisserver.Await(func() bool { return len(promoted.Client.PubSubShardChannels(t.Context(), "*").Val()) == 2 }))
	wantNoEviction(t, running, paused)
}

func TestAGroupGoesOnWhileItsSlotsAreMigratedKeyByKey(t *testing.T) {
	t.Parallel()
	cluster := redisserver.GroupForTest(t, redisserver.StartLopsidedCluster, 2)
	from, to := cluster.Servers[0], cluster.Servers[1]
	// The group is founded in a slot that is already on its way.
	groupSlot, err := redisserver.BeginMigration("holdfast:{test:main:group}:", from, to)
	must(t, err)
	first, second := start(t, cluster.URL), start(t, cluster.URL)
	awaitTraffic(t, first, second)

	migrations := map[int64]redisserver.Migration{from.Client.ClusterKeySlot(t.Context(), "{test:main:group}").Val(): groupSlot}
	for _, key := range append(from.Client.Keys(t.Context(), "*").Val(), from.Client.PubSubShardChannels(t.Context(), "*").Val()...) {
		slot := from.Client.ClusterKeySlot(t.Context(), key).Val()
		if _, begun := migrations[slot]; !begun {
			migrations[slot], err = redisserver.BeginMigration(key, from, to)
			must(t, err)
		}
	}
	awaitTraffic(t, first, second)
	for _, migration := range migrations {
		for _, key := range migration.Keys() {
			must(t, migration.Move(key))
		}
		awaitTraffic(t, first, second)
	}
	for _, migration := range migrations {
		must(t, migration.Finish())
	}
	awaitTraffic(t, first, second)
	wantNoEviction(t, first, second)
	must(t, second.Stop())
	must(t, first.Stop())
}
