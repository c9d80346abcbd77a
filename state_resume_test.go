package holdfast_test

import (
	"context"
	"iter"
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
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

func refusing[T any](refuse func(T) bool) bolt.Bolt[T, T] {
	return bolt.Map(func(_ context.Context, v T) (T, error) {
		if refuse(v) {
			return v, bolt.Permanent(errBoom)
		}
		return v, nil
	})
}

func TestABoundedInputWithNoPositionsIsNotCountedTwice(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var out seen[tally]
		store, bad, stalls := replay.Memory(), true, true
		run := func(options ...holdfast.RunOption) *holdfasttest.Worker {
			_, w := start(t, store, spout.Func(func(ctx context.Context, out *spout.Out[int]) error {
				for v := range 10 {
					if err := out.Emit(ctx, v); err != nil || v == 5 && stalls {
						return hang(ctx)
					}
				}
				return nil
			}).Bounded("ten"), func(in ints) {
				feeding(countAll(), &out)(holdfast.Bolt(in, "check", refusing(func(v int) bool { return v == 3 && bad })))
			}, options...)
			time.Sleep(time.Second)
			return w
		}
		wantError(t, run().Stop(), holdfast.ErrInterrupted)
		stalls = false
		wantError(t, run().Wait(), nil, "in: it was interrupted", "Seekable", "--fresh")
		wantError(t, run(holdfast.Fresh()).Wait(), holdfast.ErrDeadLetters)
		bad = false
		must(t, run().Wait())
		equalMaps(t, "count", latest(out.all()), map[int]int64{0: 10})
	})
}

func TestNothingEntersAStateThatHasBegunToGiveItsResults(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var out seen[int]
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
			_, w := start(t, store, spout.Seq(slices.Values(values)), func(in ints) {
				holdfast.Bolt(holdfast.Bolt(holdfast.Bolt(in, "sum", sum), "check", refusing(func(int) bool { return bad })), "out", out.sink())
			})
			return w.Wait()
		}
		wantError(t, run(1, 2), holdfast.ErrDeadLetters)
		bad = false
		wantError(t, run(10), nil, "has not read spout in: run it again")
		must(t, run(10))
		equalSlices(t, "sums", out.all(), []int{3, 10})
	})
}

// sluggish is a store whose writes of state take a while, and whose first scan of cells fails.
type sluggish struct {
	replay.Store
	scanned atomic.Bool
}

func (s *sluggish) Write(ctx context.Context, p replay.Partition, w replay.Write) error {
	if strings.Contains(p.Name, "#state") {
		time.Sleep(25 * time.Millisecond)
	}
	return s.Store.Write(ctx, p, w)
}

func (s *sluggish) Scan(ctx context.Context, p replay.Partition, prefix string) iter.Seq2[replay.Entry, error] {
	if prefix == "k/" && !s.scanned.Swap(true) {
		return func(yield func(replay.Entry, error) bool) { yield(replay.Entry{}, errBoom) }
	}
	return s.Store.Scan(ctx, p, prefix)
}

func TestAResultIsNotLateForTheNextWindowAfterAQuietSpellOrAFutureTime(t *testing.T) {
	for name, first := range map[string]bolt.Bolt[int, tally]{"window": bolt.Window(bolt.Tumbling(10*time.Second), countAll()), "aggregate": countAll()} {
		bubble(t, func(t *testing.T) {
			var out seen[tally]
			inbox := new(spout.Inbox[int])
			topology, _ := start(t, &sluggish{Store: replay.Memory()}, inSeconds(inbox.Source()), func(in ints) {
				kept := holdfast.Bolt(in, "keep", bolt.Filter(func(_ context.Context, v int) (bool, error) { return v != 100, nil }))
				feeding(bolt.Window(bolt.Tumbling(20*time.Second), bolt.CountBy(func(tally) int { return 0 })), &out)(holdfast.Bolt(kept, "first", first, holdfast.Tasks(2)))
			})
			send(t, inbox, 1)
			time.Sleep(time.Second)
			send(t, inbox, math.MaxInt32)
			time.Sleep(2 * time.Minute)
			send(t, inbox, 100)
			wantWindows(t, &out, second(0), map[string]string{"window": "0-20:1", "aggregate": "0-20:2"}[name])
			equal(t, "dead letters", topology.Stats().Dead, 0)
		})
	}
}

func TestTheEndOfInputOutlastsAFailedScan(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var out seen[tally]
		store := &sluggish{Store: replay.Memory()}
		_, w := start(t, store, spout.Slice(upTo(100)).Rate(100), feeding(bolt.Count[int]().Memory(1), &out))
		must(t, w.Wait())
		equal(t, "results, after a failed scan", len(out.all()) == 100 && store.scanned.Load(), true)
	})
}

func TestAResultThatCanNeverBeMadeLeavesADeadLetter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var out seen[bolt.Result[int, int8]]
		sum := bolt.Sum(func(int) int { return 0 }, func(int) int8 { return 100 })
		_, w := start(t, replay.Memory(), inSeconds(spout.Slice([]int{10, 11})), feeding(bolt.Window(bolt.Sliding(2*time.Second, time.Second), sum), &out))
		wantError(t, w.Wait(), holdfast.ErrDeadLetters, "no result", "the sum overflows")
		equal(t, "the other windows", len(out.all()), 2)

		later := bolt.Aggregate(func(int) int { return 0 }, bolt.Aggregator[int, time.Time, int]{
			Add: func(t time.Time, years int) time.Time { return t.AddDate(years, 0, 0) }, Result: time.Time.Year,
		})
		r := holdfasttest.Run(t, []int{6000, 5000}, through(later))
		r.WantDead(5000)
		equalMaps(t, "the year", latest(r.Out), map[int]int{0: 6001})
	})
}

func TestAValueThatCannotBeRecognisedNeedsAnIdentity(t *testing.T) {
	type hidden struct{ n *int }
	_, w := start(t, replay.Memory(), spout.Slice([]int{1}), func(in ints) {
		wrapped := holdfast.Bolt(in, "wrap", bolt.Map(func(_ context.Context, v int) (hidden, error) { return hidden{&v}, nil }))
		holdfast.Bolt(wrapped, "count", bolt.CountBy(func(h hidden) int { return *h.n }))
	})
	wantError(t, w.Wait(), nil, "bolt count", "field n of", "Identity")

	type amount struct{ Value big.Float }
	equal(t, "a value that encodes itself", len(holdfasttest.Call(t, bolt.CountBy(func(amount) int { return 0 }), amount{}).Out), 1)
}

func TestTicksWaitForASlowSink(t *testing.T) {
	bubble(t, func(t *testing.T) {
		type state = bolt.State[int, int]
		var ticks atomic.Int64
		keyed := bolt.Keyed(self, func(context.Context, int, *state, *bolt.Out[string]) error { return nil },
			&bolt.KeyOptions[int, int, string]{Preload: upTo(8), Tick: time.Second, OnTick: func(_ context.Context, _ *state, out *bolt.Out[string]) error {
				ticks.Add(1)
				out.Emit(strings.Repeat("x", 1<<20))
				return nil
			}})
		start(t, replay.Memory(), emitting[int](), func(in ints) {
			holdfast.Bolt(holdfast.Bolt(in, "work", keyed), "out", bolt.Sink(func(ctx context.Context, _ string) error { return hang(ctx) }))
		}, holdfast.Timeout(time.Hour), holdfast.MaxPendingBytes(1<<20))
		time.Sleep(time.Minute)
		if n := ticks.Load(); n < 64 || n > 128 {
			t.Errorf("%d MiB were emitted", n)
		}
	})
}

func TestEachTracedMessageLeadsToTheResultThatItWentInto(t *testing.T) {
	spans := record()
	holdfasttest.Run(t, upTo(3), through(countAll()), spans.option(everything))
	results, last := spans.named("result work"), spans.named("process output")[0].SpanContext().TraceID()
	equal(t, "result spans", len(results), 3)
	for _, span := range results {
		own := span.SpanContext().TraceID() == last
		equal(t, "it leads to the result", own && len(span.Links()) == 2 || !own && span.Links()[0].SpanContext.TraceID() == last, true)
	}
}
