package holdfast_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

var quiet = holdfast.Logger(slog.New(slog.DiscardHandler))

// doomed is a store that takes some writes, and then dies with its worker. The last
// write may be applied, and is never confirmed.
type doomed struct {
	replay.Store
	left atomic.Int64
	died chan struct{}
}

func (d *doomed) Write(ctx context.Context, p replay.Partition, w replay.Write) error {
	left := d.left.Add(-1)
	if left >= 0 {
		if err := d.Store.Write(ctx, p, w); err != nil || left > 0 {
			return err
		}
		close(d.died)
	}
	return replay.ErrFenced
}

// throughCrashes runs a bounded topology to its end, with other task counts each time, and crashes it at random writes.
func throughCrashes(t *testing.T, random *rand.Rand, crashes int, wire func(t *holdfast.Topology, tasks holdfast.Option)) {
	t.Helper()
	store := replay.Memory()
	for ; ; crashes-- {
		topology, d := holdfast.New("test"), &doomed{Store: store, died: make(chan struct{})}
		wire(topology, holdfast.Tasks(1+random.IntN(5)))
		if d.left.Store(1 + random.Int64N(150)); crashes <= 0 {
			d.left.Store(1 << 60)
		}
		err := holdfasttest.Start(t, topology, d, quiet, holdfast.Retry(replay.Policy{Attempts: 1000, MaxDelay: 30 * time.Millisecond})).Wait()
		if err == nil {
			return
		} else if d.left.Load() > 0 {
			t.Fatal(err)
		}
	}
}

// flaky fails a share of a stream's messages a little later, by when they may have been counted.
func flaky[T any](in holdfast.Stream[T], name string) {
	holdfast.Bolt(in, name, bolt.Batch(8, 3*time.Millisecond, func(_ context.Context, items []bolt.Item[T]) error {
		for _, item := range items {
			if rand.IntN(5) == 0 {
				item.Fail(errBoom)
			}
		}
		return nil
	}))
}

// finals collects the distinct values of a stream, since results are delivered at least once.
type finals[T any] struct {
	mu  sync.Mutex
	set map[string]bool
}

func (f *finals[T]) of(in holdfast.Stream[T], name string, text func(T) string) {
	holdfast.Bolt(in, name, bolt.Sink(func(_ context.Context, v T) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.set == nil {
			f.set = map[string]bool{}
		}
		f.set[text(v)] = true
		return nil
	}))
}

func (f *finals[T]) want(t *testing.T, what string, want []string) {
	t.Helper()
	equalSlices(t, what, slices.Sorted(maps.Keys(f.set)), slices.Compact(slices.Sorted(slices.Values(want))))
}

// event is at a second, and has an ID that no other has.
type event struct{ ID, Key, At int }

const lateness = 4

func second(at int) time.Time { return time.Unix(int64(at), 0) }

func randomEvents(random *rand.Rand, n int) (events []event) {
	for now := -40; len(events) < n; now += random.IntN(3) * random.IntN(3) {
		events = append(events, event{len(events), random.IntN(4), now - random.IntN(3)*random.IntN(6)})
	}
	return events
}

func timed(events []event) spout.Source[event] {
	return spout.Slice(events).Rate(1000).EventTime(func(e event) (time.Time, error) { return second(e.At), nil }, lateness*time.Second)
}

func keyOf(e event) int { return e.Key }

// gathering is an aggregate that is not plain, and whose Merge reuses memory.
func gathering() bolt.Bolt[event, bolt.Result[int, []int]] {
	return bolt.Aggregate(keyOf, bolt.Aggregator[event, []int, []int]{
		Add:    func(ids []int, e event) []int { return append(ids, e.ID) },
		Merge:  func(a, b []int) []int { slices.Reverse(b); return append(a[:0], slices.Concat(b, a)...) },
		Result: sorted,
	})
}

// span is a window of a key, in seconds.
type span struct{ key, start, end int }

func spanOf[V any](r bolt.Result[int, V]) span {
	return span{r.Key, int(r.Start.Unix()), int(r.End.Unix())}
}

// naive puts each event in its windows, with no panes, blocks or watermark. A gap makes them sessions.
func naive(events []event, size, slide, gap int) (windows map[span][]int, late []string) {
	windows = map[span][]int{}
	horizon, sessions := -1<<30, []event{}
	for _, e := range events {
		var spans []span
		for start := e.At - size + 1; gap == 0 && start <= e.At; start++ {
			if start%slide == 0 {
				spans = append(spans, span{e.Key, start, start + size})
			}
		}
		if gap > 0 && e.At < horizon || gap == 0 && spans[0].end <= horizon {
			late, spans = append(late, fmt.Sprint(e)), nil
		} else if gap > 0 {
			sessions = append(sessions, e)
		}
		for _, s := range spans {
			windows[s] = append(windows[s], e.ID)
		}
		horizon = max(horizon, e.At-lateness)
	}
	slices.SortFunc(sessions, func(a, b event) int { return cmp.Or(a.Key-b.Key, a.At-b.At) })
	for len(sessions) > 0 {
		n, ids := 1, []int{sessions[0].ID}
		for ; n < len(sessions) && sessions[n].Key == sessions[0].Key && sessions[n].At < sessions[n-1].At+gap; n++ {
			ids = append(ids, sessions[n].ID)
		}
		windows[span{sessions[0].Key, sessions[0].At, sessions[n-1].At + gap}], sessions = sorted(ids), sessions[n:]
	}
	return windows, late
}

func randomWindows(random *rand.Rand) (_ bolt.Windows, size, slide, gap int) {
	if size = 1 + random.IntN(12); random.IntN(3) == 0 {
		return bolt.Sessions(time.Duration(size) * time.Second), 0, 0, size
	}
	if slide = size; random.IntN(2) == 0 {
		slide = 1 + random.IntN(size)
	}
	return bolt.Sliding(time.Duration(size)*time.Second, time.Duration(slide)*time.Second), size, slide, 0
}

func eachSeed(t *testing.T, seeds uint64, test func(t *testing.T, random *rand.Rand)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			bubble(t, func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 6))) })
		})
	}
}

func TestWindowsInARowAgreeWithANaiveModelThroughReplaysAndCrashes(t *testing.T) {
	eachSeed(t, 30, func(t *testing.T, random *rand.Rand) {
		events, memory := randomEvents(random, 200), []int{1, 1 << 20}[random.IntN(2)]
		windows, size, slide, gap := randomWindows(random)
		var first finals[bolt.Result[int, []int]]
		var sums finals[bolt.Result[int, int]]
		var late finals[event]
		throughCrashes(t, random, 6, func(topology *holdfast.Topology, tasks holdfast.Option) {
			in, lateSide := holdfast.Spout(topology, "in", timed(events)), bolt.NewSide[event]("late")
			results := holdfast.Bolt(in, "first", bolt.Window(windows, gathering()).Late(lateSide).Partitions(3).Memory(memory), tasks)
			sum := bolt.Sum(func(r bolt.Result[int, []int]) int { return r.Key % 2 }, func(r bolt.Result[int, []int]) int { return len(r.Value) })
			sums.of(holdfast.Bolt(results, "second", bolt.Window(bolt.Tumbling(20*time.Second), sum).Partitions(2), tasks), "sums",
				func(r bolt.Result[int, int]) string { return fmt.Sprint(spanOf(r), r.Value, r.Final) })
			first.of(results, "results", func(r bolt.Result[int, []int]) string { return fmt.Sprint(spanOf(r), r.Value, r.Final) })
			late.of(holdfast.Side(results, lateSide), "late", func(e event) string { return fmt.Sprint(e) })
			flaky(in, "flaky-in")
			flaky(results, "flaky-results")
		})

		want, wantLate := naive(events, size, slide, gap)
		var wantFirst, wantSums []string
		totals := map[span]int{}
		for s, ids := range want {
			wantFirst = append(wantFirst, fmt.Sprint(s, ids, true))
			start := (s.end+1999)/20*20 - 2000 // a result's time is just before its window's end
			totals[span{s.key % 2, start, start + 20}] += len(ids)
		}
		for s, n := range totals {
			wantSums = append(wantSums, fmt.Sprint(s, n, true))
		}
		first.want(t, "the first bolt's results", wantFirst)
		sums.want(t, "the second bolt's results", wantSums)
		late.want(t, "late events", wantLate)
	})
}

func TestJoinsAgreeWithANaiveModelThroughReplaysAndCrashes(t *testing.T) {
	type pair = bolt.Joined[int, event, event]
	eachSeed(t, 12, func(t *testing.T, random *rand.Rand) {
		lefts, rights, outer := randomEvents(random, 80), randomEvents(random, 60), random.IntN(2) == 0
		size := 2 + random.IntN(8)
		slide := size - random.IntN(2)*random.IntN(size)
		join := bolt.InnerJoin[int, event, event]
		if outer {
			join = bolt.LeftJoin
		}
		var got finals[pair]
		throughCrashes(t, random, 6, func(topology *holdfast.Topology, tasks holdfast.Option) {
			left, right := holdfast.Spout(topology, "left", timed(lefts)), holdfast.Spout(topology, "right", timed(rights))
			late := bolt.NewSide[bolt.Either[event, event]]("late")
			b := join(bolt.Sliding(time.Duration(size)*time.Second, time.Duration(slide)*time.Second), keyOf, keyOf).Late(late).Partitions(4)
			pairs := holdfast.Join(left, right, "join", b, tasks)
			holdfast.Side(pairs, late)
			got.of(pairs, "pairs", func(p pair) string { return fmt.Sprint(p.Key, p.Start.Unix(), p.Left.ID, p.Right.ID, p.Matched) })
			flaky(holdfast.Merge(left, right), "flaky")
		})

		leftWindows, _ := naive(lefts, size, slide, 0)
		rightWindows, _ := naive(rights, size, slide, 0)
		var want []string
		for s, ids := range leftWindows {
			for _, left := range ids {
				for _, right := range rightWindows[s] {
					want = append(want, fmt.Sprint(s.key, s.start, left, right, true))
				}
				if outer && rightWindows[s] == nil {
					want = append(want, fmt.Sprint(s.key, s.start, left, 0, false))
				}
			}
		}
		got.want(t, "pairs", want)
	})
}

// The bolt above emits in a new order on each replay, and several equal values for a message.
func TestGuarantee6StateCountsEachMessageOnceThroughReplaysCrashesAndRescaling(t *testing.T) {
	type count = bolt.Result[int, int64]
	spread := func(v int) map[int]int { return map[int]int{0: v % 50, 1: v % 50, 2: v % 7, 3: v % 50} }
	eachSeed(t, 6, func(t *testing.T, random *rand.Rand) {
		values := upTo(500)
		var counts, ofCounts finals[count]
		text := func(c count) string { return fmt.Sprint(c.Key, c.Value, c.Final) }
		throughCrashes(t, random, 10, func(topology *holdfast.Topology, tasks holdfast.Option) {
			in := holdfast.Spout(topology, "in", spout.Slice(values).Rate(5000))
			keys := holdfast.Bolt(in, "spread", bolt.Func(func(_ context.Context, v int, out *bolt.Out[int]) error {
				for _, key := range spread(v) {
					if out.Emit(key); rand.IntN(30) == 0 {
						time.Sleep(20 * time.Millisecond)
						return errBoom
					}
				}
				return nil
			}), tasks)
			first := holdfast.Bolt(keys, "count", bolt.Count[int]().Partitions(5).Memory(4000), tasks)
			counts.of(first, "counts", text)
			ofCounts.of(holdfast.Bolt(first, "again", bolt.CountBy(func(c count) int { return int(c.Value) }).Partitions(2), tasks), "of-counts", text)
			flaky(in, "flaky")
		})

		tally, tallyOfCounts := map[int]int{}, map[int]int{}
		for _, v := range values {
			for _, key := range spread(v) {
				tally[key]++
			}
		}
		lines := func(tally map[int]int) (lines []string) {
			for key, n := range tally {
				lines = append(lines, fmt.Sprint(key, n, true))
			}
			return lines
		}
		for _, n := range tally {
			tallyOfCounts[n]++
		}
		counts.want(t, "counts", lines(tally))
		ofCounts.want(t, "counts of counts", lines(tallyOfCounts))
	})
}
