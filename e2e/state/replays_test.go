package state_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

// anyKey returns a Map whose result is another each time.
func anyKey() bolt.Bolt[int, int] {
	return bolt.Map(func(context.Context, int) (int, error) { return rand.IntN(100), nil })
}

func perTask(inner bolt.Bolt[int, int]) bolt.Bolt[int, int] {
	return bolt.PerTask(func(context.Context, *bolt.Task[int]) (bolt.Bolt[int, int], error) { return inner, nil })
}

// through returns a stream that has passed some bolts, whose names are numbered from a prefix.
func through(in e2e.Ints, prefix string, bolts ...bolt.Bolt[int, int]) e2e.Ints {
	for i, b := range bolts {
		in = holdfast.Bolt(in, fmt.Sprint(prefix, i), b, holdfast.Tasks(2))
	}
	return in
}

func totalOf(results []e2e.Tally) (total int64) {
	for _, n := range e2e.Latest(results) {
		total += n
	}
	return total
}

func TestGuarantee6AMessageCountsOnceForEachPathWhateverItsKeyIsOnAReplay(t *testing.T) {
	const messages = 300
	all := bolt.Filter(func(context.Context, int) (bool, error) { return true, nil })
	echo := bolt.Keyed(e2e.Self, func(_ context.Context, v int, _ *bolt.State[int, int], out *bolt.Out[int]) error {
		out.Emit(v)
		return nil
	}, nil)
	for name, c := range map[string]struct {
		wire   func(in e2e.Ints) e2e.Ints
		tuples int64
	}{
		"a chain":       {func(in e2e.Ints) e2e.Ints { return through(in, "a", all, anyKey(), all) }, 1},
		"wrappers":      {func(in e2e.Ints) e2e.Ints { return through(in, "a", bolt.Guarded(anyKey()), perTask(anyKey())) }, 1},
		"below a state": {func(in e2e.Ints) e2e.Ints { return through(in, "a", echo, anyKey()) }, 1},
		"a diamond": {func(in e2e.Ints) e2e.Ints {
			return holdfast.Merge(through(in, "a", anyKey()), through(in, "b", all, anyKey()))
		}, 2},
		"a diamond further up": {func(in e2e.Ints) e2e.Ints {
			return through(holdfast.Merge(in, in, through(in, "a", all)), "b", anyKey())
		}, 3},
		"beside a bolt that emits many": {func(in e2e.Ints) e2e.Ints {
			return holdfast.Merge(through(in, "a", anyKey()), through(in, "b", e2e.FanOut(3)))
		}, 4},
		"a grouping that copies": {func(in e2e.Ints) e2e.Ints { return through(holdfast.All(in), "a", all) }, 2},
	} {
		for _, tasks := range []int{1, 3} {
			t.Run(fmt.Sprint(name, ", tasks ", tasks), func(t *testing.T) {
				e2e.Bubble(t, func(t *testing.T) {
					var out e2e.Seen[e2e.Tally]
					topology, w := e2e.Start(t, replay.Memory(), spout.Slice(e2e.UpTo(messages)), func(in e2e.Ints) {
						keys := c.wire(in)
						e2e.Feeding(bolt.Count[int](), &out, holdfast.Tasks(tasks))(keys)
						failFirstAttempts(keys)
					})
					e2e.Must(t, w.Wait())
					e2e.Equal(t, "the total", totalOf(out.All()), messages*c.tuples)
					e2e.Equal(t, "duplicates", topology.Stats().Duplicates, messages*c.tuples)
				})
			})
		}
	}
}

// A retry that a task has not counted waits for the other tasks' answers, and its key is then needed once more.
func TestAKeyThatPanicsWhileItsTupleIsReroutedFailsAtMostThatTuple(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		const messages = 20
		var calls [messages]atomic.Int64
		var out e2e.Seen[e2e.Tally]
		key := func(v int) int {
			if calls[v].Add(1) == int64(1+v%10) { // some value's call is the rerouter's
				panic(e2e.ErrBoom)
			}
			return v
		}
		_, w := e2e.Start(t, replay.Memory(), spout.Slice(e2e.UpTo(messages)), func(in e2e.Ints) {
			retries := through(in, "a", bolt.Map(func(ctx context.Context, v int) (int, error) {
				if e2e.FirstAttempt(ctx) {
					return 0, e2e.ErrBoom
				}
				return v, nil
			}))
			e2e.Feeding(bolt.CountBy(key), &out, holdfast.Tasks(2))(retries)
		})
		e2e.Must(t, w.Wait())
		e2e.Equal(t, "the total", totalOf(out.All()), messages)
	})
}

// failFirstAttempts fails each message once, when the bolts beside it are done.
func failFirstAttempts(in e2e.Ints) {
	holdfast.Bolt(in, "fail", bolt.Manual(func(ctx context.Context, v *bolt.Tuple[int], _ *bolt.Collector[int]) error {
		if !e2e.FirstAttempt(ctx) {
			return v.Ack()
		}
		time.AfterFunc(time.Second, func() { _ = v.Fail(e2e.ErrBoom) })
		return nil
	}))
}

func TestGuarantee6AGroupThatIsShakenCountsOnceWhateverTheKeysAre(t *testing.T) {
	const messages = 500
	for seed := range uint64(4) {
		e2e.Bubble(t, func(t *testing.T) {
			var out e2e.Seen[e2e.Tally]
			group := holdfasttest.NewGroup(t, func() *holdfast.Topology {
				topology := holdfast.New("test")
				keys := through(holdfast.Spout(topology, "in", positioned(messages, 0).Rate(10)), "a", anyKey())
				e2e.Feeding(bolt.Count[int]().Partitions(5), &out, holdfast.Tasks(2))(keys)
				failFirstAttempts(keys)
				return topology
			})
			for range 3 {
				group.Start()
			}
			group.Shake(seed, time.Minute)
			time.Sleep(3 * time.Minute)
			e2e.Equal(t, fmt.Sprint("the total of seed ", seed), totalOf(out.All()), messages)
		})
	}
}

// positioned returns an endless input of some numbers. It has lost those below from.
func positioned(numbers, from uint64) spout.Source[int] {
	return spout.Seekable(func(ctx context.Context, cursor *spout.Cursor[int]) error {
		for n := max(cursor.Position(), from); n < numbers; n++ {
			if err := cursor.Emit(ctx, int(n), n+1); err != nil {
				return err
			}
		}
		return e2e.Hang(ctx)
	})
}

// countTwice counts an input and crashes with no message acked. It then counts another, and returns the total.
func countTwice(t *testing.T, sources [2]spout.Source[int], wires [2]func(e2e.Ints) e2e.Ints) int64 {
	var out e2e.Seen[e2e.Tally]
	store := replay.Memory()
	for life := range 2 {
		_, w := e2e.Start(t, store, sources[life], func(in e2e.Ints) {
			e2e.Feeding(bolt.Count[int](), &out, holdfast.Tasks(2))(wires[life](in))
			holdfast.Bolt(in, "hold", bolt.Manual(func(_ context.Context, v *bolt.Tuple[int], _ *bolt.Collector[int]) error {
				if life == 0 {
					return nil
				}
				return v.Ack()
			}))
		})
		time.Sleep(100 * time.Millisecond)
		w.Crash()
	}
	return totalOf(out.All())
}

func TestMessagesThatAChangedInputHasGivenOldNumbersAreCounted(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		direct := func(in e2e.Ints) e2e.Ints { return through(in, "a", anyKey()) }
		sources := [2]spout.Source[int]{positioned(10, 0), positioned(30, 20)}
		e2e.Equal(t, "the total", countTwice(t, sources, [2]func(e2e.Ints) e2e.Ints{direct, direct}), 20)
	})
}

func TestADeployMayChangeThePathWhileMessagesAreOnRecord(t *testing.T) {
	type wire = func(e2e.Ints) e2e.Ints
	chain := func(bolts ...bolt.Bolt[int, int]) wire {
		return func(in e2e.Ints) e2e.Ints { return through(in, "a", bolts...) }
	}
	diamond := func(above wire) wire {
		return func(in e2e.Ints) e2e.Ints {
			in = above(in)
			return holdfast.Merge(through(in, "left", anyKey()), through(in, "right", anyKey()))
		}
	}
	for name, c := range map[string]struct {
		wires  [2]wire
		tuples int64
	}{
		"a Map more":                 {[2]wire{chain(anyKey()), chain(e2e.Pass(), anyKey())}, 1},
		"a Func for a Map":           {[2]wire{chain(e2e.Pass()), chain(e2e.FanOut(1))}, 1},
		"a Map for a Func":           {[2]wire{chain(e2e.FanOut(1)), chain(e2e.Pass())}, 1},
		"a Map more above a diamond": {[2]wire{diamond(chain()), diamond(chain(e2e.Pass()))}, 2},
	} {
		e2e.Bubble(t, func(t *testing.T) {
			sources := [2]spout.Source[int]{positioned(50, 0), positioned(60, 0)}
			e2e.Equal(t, name, countTwice(t, sources, c.wires), 60*c.tuples)
		})
	}
}

type stamped struct{ Key, Stamp int64 }

// stamping returns a bolt that is not a Map, and emits another value each time.
func stamping() bolt.Bolt[int, stamped] {
	var clock atomic.Int64
	return bolt.Func(func(_ context.Context, v int, out *bolt.Out[stamped]) error {
		out.Emit(stamped{int64(v), clock.Add(1)})
		return nil
	})
}

func TestWhatCountsAsAReplayBelowOtherBolts(t *testing.T) {
	count := bolt.CountBy(func(s stamped) int { return int(s.Key) })
	for name, c := range map[string]struct {
		bolt            bolt.Bolt[stamped, e2e.Tally]
		want, differing int64
	}{
		"a changed value is counted again": {count, 2, 1},
		"unless it has the same identity":  {count.Identity(func(s stamped) string { return fmt.Sprint(s.Key) }), 1, 0},
		"or always, at least once":         {count.Identity(func(stamped) string { return "" }).AtLeastOnce(), 2, 0},
	} {
		e2e.Bubble(t, func(t *testing.T) {
			var out e2e.Seen[e2e.Tally]
			wire := func(in e2e.Ints) { e2e.Feeding(c.bolt, &out)(holdfast.Bolt(in, "stamp", stamping())) }
			topology, w := e2e.Start(t, replay.Memory(), spout.Slice([]int{1}), func(in e2e.Ints) {
				wire(in)
				failFirstAttempts(in)
			})
			e2e.Must(t, w.Wait())
			e2e.EqualMaps(t, name, e2e.Latest(out.All()), map[int]int64{1: c.want})
			e2e.Equal(t, name+": replays that differed", topology.Stats().DifferingReplays, c.differing)

			_, w = e2e.Start(t, replay.Memory(), spout.Slice([]int{1}), wire, holdfasttest.ReplayAll())
			if c.differing > 0 {
				e2e.WantError(t, w.Wait(), nil, "bolt work", "a replay brought other values", "Identity")
			} else {
				e2e.Must(t, w.Wait())
			}
		})
	}
}
