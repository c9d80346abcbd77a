package state_test

import (
	"context"
	"math"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

func refusing[T any](refuse func(T) bool) bolt.Bolt[T, T] {
	return bolt.Map(func(_ context.Context, v T) (T, error) {
		if refuse(v) {
			return v, bolt.Permanent(e2e.ErrBoom)
		}
		return v, nil
	})
}

func TestABoundedInputWithNoPositionsIsNotCountedTwice(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		var out e2e.Seen[e2e.Tally]
		store, bad, stalls := replay.Memory(), true, true
		run := func(options ...holdfast.RunOption) *holdfasttest.Worker {
			_, w := e2e.Start(t, store, spout.Func(func(ctx context.Context, out *spout.Out[int]) error {
				for v := range 10 {
					if err := out.Emit(ctx, v); err != nil || v == 5 && stalls {
						return e2e.Hang(ctx)
					}
				}
				return nil
			}).Bounded("ten"), func(in e2e.Ints) {
				e2e.Feeding(e2e.CountAll(), &out)(holdfast.Bolt(in, "check", refusing(func(v int) bool { return v == 3 && bad })))
			}, options...)
			time.Sleep(time.Second)
			return w
		}
		e2e.WantError(t, run().Stop(), holdfast.ErrInterrupted)
		stalls = false
		e2e.WantError(t, run().Wait(), nil, "in: it was interrupted", "Seekable", "--fresh")
		e2e.WantError(t, run(holdfast.Fresh()).Wait(), holdfast.ErrDeadLetters)
		bad = false
		e2e.Must(t, run().Wait())
		e2e.EqualMaps(t, "count", e2e.Latest(out.All()), map[int]int64{0: 10})
	})
}

func TestNothingEntersAStateThatHasBegunToGiveItsResults(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		var out e2e.Seen[int]
		store, bad := replay.Memory(), true
		type state = bolt.State[int, int]
		sum := bolt.Keyed(func(int) int { return 0 }, func(_ context.Context, v int, s *state, _ *bolt.Out[int]) error {
			s.Value += v
			return nil
		}, &bolt.KeyOptions[int, int, int]{Preload: []int{0}, OnEnd: func(_ context.Context, s *state, out *bolt.Out[int]) error {
			out.Emit(s.Value)
			return nil
		}})
		run := func(values ...int) error {
			_, w := e2e.Start(t, store, spout.Seq(slices.Values(values)), func(in e2e.Ints) {
				holdfast.Bolt(holdfast.Bolt(holdfast.Bolt(in, "sum", sum), "check", refusing(func(int) bool { return bad })), "out", out.Sink())
			})
			return w.Wait()
		}
		e2e.WantError(t, run(1, 2), holdfast.ErrDeadLetters)
		bad = false
		e2e.WantError(t, run(10), nil, "has not read spout in: run it again")
		e2e.Must(t, run(10))
		e2e.EqualSlices(t, "sums", out.All(), []int{3, 10})
	})
}

// sluggish is a store whose writes of state take a while, and whose first read of pages fails.
type sluggish struct {
	replay.Store
	read atomic.Bool
}

func (s *sluggish) Write(ctx context.Context, p replay.Partition, w replay.Write) error {
	if strings.Contains(p.Name, "#state") {
		time.Sleep(25 * time.Millisecond)
	}
	return s.Store.Write(ctx, p, w)
}

func (s *sluggish) Get(ctx context.Context, p replay.Partition, keys ...string) ([][]byte, error) {
	if journal.PageKind.Has(keys[0]) && !s.read.Swap(true) {
		return nil, e2e.ErrBoom
	}
	return s.Store.Get(ctx, p, keys...)
}

func TestAResultIsNotLateForTheNextWindowAfterAQuietSpellOrAFutureTime(t *testing.T) {
	for name, first := range map[string]bolt.Bolt[int, e2e.Tally]{"window": bolt.Window(bolt.Tumbling(10*time.Second), e2e.CountAll()), "aggregate": e2e.CountAll()} {
		e2e.Bubble(t, func(t *testing.T) {
			var out e2e.Seen[e2e.Tally]
			inbox := new(spout.Inbox[int])
			topology, _ := e2e.Start(t, &sluggish{Store: replay.Memory()}, inSeconds(inbox.Source()), func(in e2e.Ints) {
				kept := holdfast.Bolt(in, "keep", bolt.Filter(func(_ context.Context, v int) (bool, error) { return v != 100, nil }))
				e2e.Feeding(bolt.Window(bolt.Tumbling(20*time.Second), bolt.CountBy(func(e2e.Tally) int { return 0 })), &out)(holdfast.Bolt(kept, "first", first, holdfast.Tasks(2)))
			})
			send(t, inbox, 1)
			time.Sleep(time.Second)
			send(t, inbox, math.MaxInt32)
			time.Sleep(2 * time.Minute)
			send(t, inbox, 100)
			wantWindows(t, &out, e2e.Second(0), map[string]string{"window": "0-20:1", "aggregate": "0-20:2"}[name])
			e2e.Equal(t, "dead letters", topology.Stats().Dead, 0)
		})
	}
}

func TestTheEndOfInputOutlastsAFailedRead(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		var out e2e.Seen[e2e.Tally]
		store := &sluggish{Store: replay.Memory()}
		_, w := e2e.Start(t, store, spout.Slice(e2e.UpTo(100)).Rate(100), e2e.Feeding(bolt.Count[int]().Memory(1), &out))
		e2e.Must(t, w.Wait())
		e2e.Equal(t, "results, after a failed read", len(out.All()) == 100 && store.read.Load(), true)
	})
}

func TestAResultThatCanNeverBeMadeLeavesADeadLetter(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		var out e2e.Seen[bolt.Result[int, int8]]
		sum := bolt.Sum(func(int) int { return 0 }, func(int) int8 { return 100 })
		_, w := e2e.Start(t, replay.Memory(), inSeconds(spout.Slice([]int{10, 11})), e2e.Feeding(bolt.Window(bolt.Sliding(2*time.Second, time.Second), sum), &out))
		e2e.WantError(t, w.Wait(), holdfast.ErrDeadLetters, "no result", "the sum overflows")
		e2e.Equal(t, "the other windows", len(out.All()), 2)

		later := bolt.Aggregate(func(int) int { return 0 }, bolt.Aggregator[int, time.Time, int]{
			Add: func(t time.Time, years int) time.Time { return t.AddDate(years, 0, 0) }, Result: time.Time.Year,
		})
		r := holdfasttest.Run(t, []int{6000, 5000}, e2e.Through(later))
		r.WantDead(5000)
		e2e.EqualMaps(t, "the year", e2e.Latest(r.Out), map[int]int{0: 6001})
	})
}

func TestAValueThatCannotBeRecognisedNeedsAnIdentity(t *testing.T) {
	type hidden struct{ n *int }
	_, w := e2e.Start(t, replay.Memory(), spout.Slice([]int{1}), func(in e2e.Ints) {
		wrapped := holdfast.Bolt(in, "wrap", bolt.Map(func(_ context.Context, v int) (hidden, error) { return hidden{&v}, nil }))
		holdfast.Bolt(wrapped, "count", bolt.CountBy(func(h hidden) int { return *h.n }))
	})
	e2e.WantError(t, w.Wait(), nil, "bolt count", "field n of", "Identity")

	type amount struct{ Value big.Float }
	e2e.Equal(t, "a value that encodes itself", len(holdfasttest.Call(t, bolt.CountBy(func(amount) int { return 0 }), amount{}).Out), 1)
}

func TestTicksWaitForASlowSink(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		type state = bolt.State[int, int]
		var ticks atomic.Int64
		keyed := bolt.Keyed(e2e.Self, func(context.Context, int, *state, *bolt.Out[string]) error { return nil },
			&bolt.KeyOptions[int, int, string]{Preload: e2e.UpTo(8), Tick: time.Second, OnTick: func(_ context.Context, _ *state, out *bolt.Out[string]) error {
				ticks.Add(1)
				out.Emit(strings.Repeat("x", 1<<20))
				return nil
			}})
		e2e.Start(t, replay.Memory(), e2e.Emitting[int](), func(in e2e.Ints) {
			holdfast.Bolt(holdfast.Bolt(in, "work", keyed), "out", bolt.Sink(func(ctx context.Context, _ string) error { return e2e.Hang(ctx) }))
		}, holdfast.Timeout(time.Hour), holdfast.MaxPendingBytes(1<<20))
		time.Sleep(time.Minute)
		if n := ticks.Load(); n < 64 || n > 128 {
			t.Errorf("%d MiB were emitted", n)
		}
	})
}

func TestEachTracedMessageLeadsToTheResultThatItWentInto(t *testing.T) {
	spans := e2e.Record()
	holdfasttest.Run(t, e2e.UpTo(3), e2e.Through(e2e.CountAll()), spans.Option(e2e.Everything))
	results, last := spans.Named("result work"), spans.Named("process output")[0].SpanContext().TraceID()
	e2e.Equal(t, "result spans", len(results), 3)
	for _, span := range results {
		own := span.SpanContext().TraceID() == last
		e2e.Equal(t, "it leads to the result", own && len(span.Links()) == 2 || !own && span.Links()[0].SpanContext.TraceID() == last, true)
	}
}
