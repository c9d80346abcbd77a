package engine_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

const countedKeys = 100

// counter is a worker that counts the values that are submitted to it, with most of its keys evicted.
type counter struct {
	*holdfasttest.Worker
	client *memserver.Client
	inbox  spout.Inbox[int]
}

func startCounter(t *testing.T, server *memserver.Server, results *e2e.Seen[e2e.Tally], options ...holdfast.RunOption) *counter {
	t.Helper()
	c := &counter{client: server.Connect()}
	topology := holdfast.New("rollback")
	counts := holdfast.Bolt(holdfast.Spout(topology, "in", c.inbox.Source()), "count", bolt.CountBy(e2e.Self).Partitions(2).Memory(1024))
	holdfast.Bolt(counts, "out", results.Sink())
	c.Worker = holdfasttest.Start(t, topology, c.client, append(options, quiet)...)
	return c
}

func (c *counter) countEachKey(t *testing.T) {
	t.Helper()
	e2e.Submit(t, &c.inbox, e2e.UpTo(countedKeys))
	time.Sleep(300 * time.Millisecond)
}

func wantCounts(t *testing.T, results *e2e.Seen[e2e.Tally], count int64) {
	t.Helper()
	want := map[int]int64{}
	for key := range countedKeys {
		want[key] = count
	}
	e2e.EqualMaps(t, "the counts", e2e.Latest(results.All()), want)
}

func rollBack(server *memserver.Server) {
	server.Stop()
	server.Start(memserver.MaxLoss)
}

func TestGuarantee1TheStoreMayLoseTheFoundingOfAGroupJustAsAnotherWorkerStarts(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		server := memserver.New()
		var results e2e.Seen[e2e.Tally]
		first := startCounter(t, server, &results)
		first.countEachKey(t)
		first.client.Freeze()
		rollBack(server)
		time.AfterFunc(2*time.Second, first.client.Thaw)
		second := startCounter(t, server, &results)
		second.countEachKey(t)
		time.Sleep(10 * time.Second)
		e2e.Must(t, first.Stop())
		e2e.Must(t, second.Stop())
		wantCounts(t, &results, 2)
	})
}

func TestGuarantee6ARollbackBringsBackNoStateThatAStartHasDropped(t *testing.T) {
	for after := time.Second / 2; after < 6*time.Second; after += time.Second {
		t.Run(after.String(), func(t *testing.T) {
			e2e.Bubble(t, func(t *testing.T) {
				server := memserver.New()
				earlier := startCounter(t, server, new(e2e.Seen[e2e.Tally]))
				earlier.countEachKey(t)
				e2e.Must(t, earlier.Stop())
				time.Sleep(time.Minute)

				time.AfterFunc(after, func() { rollBack(server) })
				var results e2e.Seen[e2e.Tally]
				fresh := startCounter(t, server, &results, holdfast.Fresh())
				fresh.countEachKey(t)
				time.Sleep(10 * time.Second)
				fresh.countEachKey(t)
				e2e.Must(t, fresh.Stop())
				wantCounts(t, &results, 2)
			})
		})
	}
}

func TestGuarantee1AWorkerOutlivesItsWritesThoughAHandOverIsLeftHalfDone(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		steady := func(ctx context.Context, out *spout.Out[int]) error {
			for core.Sleep(ctx, 10*time.Millisecond) && out.Emit(ctx, 1) == nil {
				continue
			}
			return ctx.Err()
		}
		start := func(client *memserver.Client) *holdfasttest.Worker {
			topology := holdfast.New("departure")
			holdfast.Bolt(holdfast.Spout(topology, "in", spout.Func(steady), holdfast.Tasks(2)), "out", e2e.Pass())
			return holdfasttest.Start(t, topology, client, quiet)
		}
		server := memserver.New()
		client := server.Connect()
		var slowed atomic.Bool
		client.Intercept(func(call memserver.Call) (fate memserver.Fate) {
			if head, isHead := headOf(call); isHead && head.History.HasTail && !slowed.Swap(true) {
				fate.Delay = time.Second // the last write of the partition that is being handed over
			}
			return fate
		})
		first := start(client)
		second := start(server.Connect())
		time.Sleep(100 * time.Millisecond)
		e2e.Must(t, second.Stop())
		stopped := time.Now()
		e2e.Must(t, first.Stop())
		if stayed := time.Since(stopped); stayed < 2900*time.Millisecond {
			t.Errorf("the worker has stayed for %v", stayed)
		}
	})
}

func TestGuarantee1AnEvictedWorkerThatIsStoppingStillNamesItsLostWrites(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		server := memserver.New()
		var results e2e.Seen[e2e.Tally]
		first := startCounter(t, server, &results)
		second := startCounter(t, server, &results)
		time.Sleep(10 * time.Second)
		first.countEachKey(t)
		first.client.Freeze()
		rollBack(server)
		time.AfterFunc(17*time.Second, first.client.Thaw)
		time.Sleep(16 * time.Second)
		e2e.WantError(t, first.Stop(), replay.ErrRolledBack)
		e2e.WantError(t, second.Wait(), replay.ErrRolledBack)
	})
}

func TestGuarantee1AWorkerThatIsStillStartingCanWriteAgainWhatItHandsOver(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		idle := func(ctx context.Context, _ *spout.Out[int]) error {
			<-ctx.Done()
			return ctx.Err()
		}
		start := func(client *memserver.Client) *holdfasttest.Worker {
			topology := holdfast.New("early")
			in := holdfast.Spout(topology, "in", spout.Func(idle).Partitions("a", "b", "c", "d"))
			holdfast.Bolt(holdfast.Bolt(in, "count", bolt.CountBy(e2e.Self).Partitions(1)), "out", new(e2e.Seen[e2e.Tally]).Sink())
			return holdfasttest.Start(t, topology, client, quiet)
		}
		server := memserver.New()
		slow, joining := server.Connect(), server.Connect()
		slow.Intercept(func(call memserver.Call) (fate memserver.Fate) {
			if call.Op == memserver.Claim && call.Partition.Name == "main/in/a" {
				fate.Delay = time.Second / 2 // which holds up the start
			}
			return fate
		})
		var struck atomic.Bool
		joining.Intercept(func(call memserver.Call) (fate memserver.Fate) {
			if call.Op == memserver.Claim && strings.HasPrefix(call.Partition.Name, "main/in/") && !struck.Swap(true) {
				fate.After = func() { rollBack(server) }
			}
			return fate
		})
		second := make(chan *holdfasttest.Worker)
		time.AfterFunc(10*time.Millisecond, func() { second <- start(joining) })
		first := start(slow)
		time.Sleep(time.Minute)
		e2e.Must(t, (<-second).Stop())
		e2e.Must(t, first.Stop())
		if !struck.Load() {
			t.Error("no partition was handed over")
		}
	})
}
