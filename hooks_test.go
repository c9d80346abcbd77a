package holdfast_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

// buffering holds tuples, and at each tick and flush emits their values from the hook and acks them.
func buffering(tick time.Duration) bolt.Bolt[int, int] {
	return bolt.PerTask(func(_ context.Context, task *bolt.Task[int]) (bolt.Bolt[int, int], error) {
		var held []*bolt.Tuple[int]
		release := func(_ context.Context, out *bolt.Out[int]) error {
			for ; len(held) > 0; held = held[1:] {
				out.Emit(held[0].Value)
				_ = held[0].Ack() // a hook has no use for the error
			}
			return nil
		}
		task.OnFlush(release)
		task.OnTick(tick, release)
		return bolt.Manual(func(_ context.Context, in *bolt.Tuple[int], _ *bolt.Collector[int]) error {
			held = append(held, in)
			return nil
		}), nil
	})
}

func TestAValueIsSafeBeforeTheTupleThatAHookTradesForIt(t *testing.T) {
	for name, c := range map[string]struct {
		tick    time.Duration
		refuses func(replay.Partition, replay.Write) bool
		end     func(*holdfasttest.Worker)
	}{
		"a stop runs out of time": {time.Hour, func(replay.Partition, replay.Write) bool { return false }, func(w *holdfasttest.Worker) { _ = w.Stop() }},
		"a crash comes before the write": {time.Millisecond, func(p replay.Partition, w replay.Write) bool {
			return strings.HasSuffix(p.Name, "/hooks") && w.Seq > 1
		}, (*holdfasttest.Worker).Crash},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				var got seen[int]
				store := replay.Memory()
				wire := func(pause time.Duration) func(ints) {
					return func(in ints) {
						holdfast.Bolt(holdfast.Bolt(holdfast.Bolt(in, "buffer", buffering(c.tick)), "slow", slow(pause)), "sink", got.sink())
					}
				}
				var inbox spout.Inbox[int]
				_, w := start(t, picky{store, c.refuses}, inbox.Source(), wire(100*time.Millisecond))
				submit(t, &inbox, upTo(500))
				time.Sleep(time.Second)
				c.end(w)
				_, w = start(t, store, emitting[int](), wire(0))
				must(t, w.Stop())
				equal(t, "values", distinct(got.all()), 500)
			})
		})
	}
}

func submit(t *testing.T, inbox *spout.Inbox[int], values []int) {
	t.Helper()
	for _, v := range values {
		_, err := inbox.Submit(t.Context(), "", v)
		must(t, err)
	}
}

func TestAStopSendsNoLateRetryToABoltThatHasFinished(t *testing.T) {
	bubble(t, func(t *testing.T) {
		topology, w := start(t, replay.Memory(), emitting(0, 1), func(in ints) {
			flaky := holdfast.Bolt(in, "flaky", failing(is(0), errBoom))
			holdfast.Bolt(holdfast.Bolt(flaky, "buffer", buffering(time.Hour)), "slow", slow(5*time.Second))
		}, holdfast.Retry(replay.Policy{FirstDelay: 4 * time.Second}))
		time.Sleep(100 * time.Millisecond)
		must(t, w.Stop())
		equal(t, "stats", topology.Stats(), holdfast.Stats{Accepted: 2, Completed: 1, Replayed: 1, Pending: 1})
	})
}

func TestNothingBecomesPendingOnceTheEndHasBegun(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var err error
		topology := holdfast.New("test")
		holdfast.Bolt(holdfast.Spout(topology, "in", spout.Slice(upTo(1)).Rate(1)), "work", bolt.PerTask(func(_ context.Context, task *bolt.Task[int]) (bolt.Bolt[int, int], error) {
			task.OnEnd(func(ctx context.Context, _ *bolt.Out[int]) error {
				time.Sleep(time.Second)
				_, err = topology.Redrive(ctx, deadLetters(t, topology)...)
				return nil
			})
			return failing(is(0), bolt.Permanent(errBoom)), nil
		}))
		must(t, holdfasttest.Start(t, topology, replay.Memory(), holdfast.TolerateDeadLetters(1)).Wait())
		wantError(t, err, spout.ErrStopped)
	})
}

func TestACallbackCanEmitIntoAnotherSpoutAndSyncAtTheLimit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		outs := make(chan *spout.Out[int], 1)
		var got seen[int]
		topology := holdfast.New("test")
		echoes := holdfast.Spout(topology, "echoes", spout.Func(func(_ context.Context, out *spout.Out[int]) error {
			outs <- out
			return nil
		}).Bounded(""))
		values := holdfast.Spout(topology, "values", spout.Slice(upTo(200)).OnAck(func(ctx context.Context, _ tuple.ID, v int) {
			out := <-outs
			if outs <- out; out.Emit(ctx, 200+v) != nil || out.Sync(ctx) != nil {
				t.Errorf("the echo of %d was refused", v)
			}
		}))
		holdfast.Bolt(holdfast.Bolt(holdfast.Merge(echoes, values), "slow", slow(time.Millisecond)), "sink", got.sink())
		must(t, holdfasttest.Start(t, topology, replay.Memory(), holdfast.MaxPending(4)).Wait())
		equalSlices(t, "processed", sorted(got.all()), upTo(400))
	})
}
