package state_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/inspect"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

// afterStateWrite is a store that loses its worker once a write with some state has been applied.
type afterStateWrite struct {
	replay.Store
	writes atomic.Int64
}

func (s *afterStateWrite) Write(ctx context.Context, p replay.Partition, w replay.Write) error {
	err := s.Store.Write(ctx, p, w)
	if strings.Contains(p.Name, "#state") && len(w.Puts) > 1 && s.writes.Add(-1) < 0 {
		return replay.ErrFenced
	}
	return err
}

func TestACountIsExactAfterAKillBetweenItsWriteAndItsAckAndARescale(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		var out e2e.Seen[e2e.Tally]
		store, source := &afterStateWrite{Store: replay.Memory()}, spout.Slice(e2e.UpTo(10_000)).Rate(100_000)
		count := bolt.CountBy(func(v int) int { return v % 4 })
		store.writes.Store(9)
		_, w := e2e.Start(t, store, source, e2e.Feeding(count, &out, holdfast.Tasks(2)))
		e2e.WantError(t, w.Wait(), replay.ErrFenced)
		e2e.Equal(t, "results before the end", len(out.All()), 0)

		topology, w := e2e.Start(t, store.Store, source, e2e.Feeding(count, &out, holdfast.Tasks(5)))
		e2e.Must(t, w.Wait())
		e2e.EqualMaps(t, "counts", e2e.Latest(out.All()), map[int]int64{0: 2500, 1: 2500, 2: 2500, 3: 2500})
		e2e.Equal(t, "duplicates were recognised", topology.Stats().Duplicates > 0, true)
		left, err := store.Partitions(t.Context(), "test")
		e2e.Must(t, err)
		e2e.Equal(t, "partitions left", len(left), 0)
	})
}

func TestAWordThatALineHasThreeTimesCountsThreeAfterAPartialDelivery(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		r := holdfasttest.Run(t, []int{7}, func(in e2e.Ints) holdfast.Stream[e2e.Tally] {
			words := holdfast.Bolt(in, "split", bolt.Manual(func(ctx context.Context, line *bolt.Tuple[int], out *bolt.Collector[int]) error {
				for range 3 {
					e2e.Must(t, out.Emit(line.Value, line))
					time.Sleep(time.Second)
					if e2e.FirstAttempt(ctx) {
						return e2e.ErrBoom
					}
				}
				return line.Ack()
			}))
			return holdfast.Bolt(words, "count", bolt.Count[int]())
		})
		r.WantOut(e2e.Tally{Key: 7, Value: 3, Version: 4, Final: true})
		e2e.Equal(t, "duplicates", r.Stats.Duplicates, 1)
	})
}

func TestATupleOfSeveralMessagesIsRefusedUnlessAtLeastOnce(t *testing.T) {
	run := func(t *testing.T, count bolt.Bolt[int, e2e.Tally]) *holdfasttest.Result[int, e2e.Tally] {
		var first *bolt.Tuple[int]
		return holdfasttest.Run(t, []int{1, 2}, func(in e2e.Ints) holdfast.Stream[e2e.Tally] {
			return holdfast.Bolt(holdfast.Bolt(in, "pair", bolt.Manual(func(_ context.Context, v *bolt.Tuple[int], out *bolt.Collector[int]) error {
				if first == nil {
					first = v
					return nil
				}
				e2e.Must(t, out.Emit(0, first, v))
				e2e.Must(t, first.Ack())
				return v.Ack()
			})), "count", count)
		})
	}
	e2e.Bubble(t, func(t *testing.T) {
		r := run(t, bolt.Count[int]())
		r.WantDead(1, 2)
		e2e.WantError(t, r.Failed[0].Failure, nil, "several messages", "AtLeastOnce")
		e2e.EqualMaps(t, "counts", e2e.Latest(run(t, bolt.Count[int]().AtLeastOnce()).Out), map[int]int64{0: 1})
	})
}

func TestTheBuiltInAggregates(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		values, parity := []int{3, -4, 9, 6, -1}, func(v int) bool { return v%2 == 0 }
		e2e.EqualMaps(t, "sum", e2e.Latest(holdfasttest.Call(t, bolt.Sum(parity, e2e.Self), values...).Out), map[bool]int{true: 2, false: 11})
		e2e.EqualMaps(t, "min", e2e.Latest(holdfasttest.Call(t, bolt.Min(parity, e2e.Self), 3, 9, 6).Out), map[bool]int{true: 6, false: 3})
		e2e.EqualMaps(t, "max", e2e.Latest(holdfasttest.Call(t, bolt.Max(parity, e2e.Self), -4, -6, -1).Out), map[bool]int{true: -4, false: -1})

		r := holdfasttest.Run(t, []int{math.MaxInt, 1, -1}, e2e.Through(bolt.Sum(parity, e2e.Self)))
		r.WantDead(1)
		e2e.EqualMaps(t, "a sum that would overflow", e2e.Latest(r.Out), map[bool]int{false: math.MaxInt - 1})

		long := strings.Repeat("long", 100_000)
		counts := holdfasttest.Run(t, []string{"", long, long, long + "er"}, e2e.Through(bolt.Count[string]().Memory(1))).Out
		e2e.Equal(t, "odd keys", maps.Equal(e2e.Latest(counts), map[string]int64{"": 1, long: 2, long + "er": 1}), true)
	})
}

func TestAnAddThatPanicsLeavesNoTrace(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		distinct := bolt.Aggregate(func(int) int { return 0 }, bolt.Aggregator[int, map[int]bool, int]{
			Create: func() map[int]bool { return map[int]bool{} },
			Add: func(set map[int]bool, v int) map[int]bool {
				set[v] = true
				if v%10 == 9 {
					panic(bolt.Permanent(e2e.ErrBoom))
				}
				return set
			},
			Result: func(set map[int]bool) int { return len(set) },
		})
		r := holdfasttest.Run(t, e2e.UpTo(1000), e2e.Through(distinct))
		e2e.EqualMaps(t, "distinct values", e2e.Latest(r.Out), map[int]int{0: 900})
		e2e.Equal(t, "dead letters", len(r.Dead), 100)
	})
}

func TestFinalResultsWaitForDeadLettersAndAreNotGivenTwice(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		var out e2e.Seen[e2e.Tally]
		store, badIn, badOut := replay.Memory(), true, true
		run := func(options ...holdfast.RunOption) error {
			_, w := e2e.Start(t, store, spout.Slice(e2e.UpTo(10)), func(in e2e.Ints) {
				checked := holdfast.Bolt(in, "check", e2e.Tap(func(_ context.Context, v int) error {
					if v == 3 && badIn {
						return bolt.Permanent(e2e.ErrBoom)
					}
					return nil
				}))
				holdfast.Bolt(holdfast.Bolt(checked, "count", bolt.CountBy(func(v int) int { return v % 2 })), "out", bolt.Sink(func(_ context.Context, c e2e.Tally) error {
					if badOut {
						return bolt.Permanent(e2e.ErrBoom)
					}
					out.Add(c)
					return nil
				}))
			}, options...)
			return w.Wait()
		}
		e2e.WantError(t, run(), holdfast.ErrDeadLetters, "(1, with 0")
		e2e.WantError(t, run(holdfast.TolerateDeadLetters(1)), holdfast.ErrDeadLetters, "(3, with 1")
		// The counts have been given without the dead letter, so it is too late for that.
		badIn, badOut = false, false
		e2e.Must(t, run(holdfast.TolerateDeadLetters(1)))
		e2e.Equal(t, "results", len(out.All()), 2)
		e2e.EqualMaps(t, "counts", e2e.Latest(out.All()), map[int]int64{0: 5, 1: 4})
	})
}

func TestARedrivenDeadLetterIsNotCountedAgainAndTheRecordShrinksToIt(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		var out e2e.Seen[e2e.Tally]
		store, bad := replay.Memory(), true
		run := func(values ...int) (*holdfast.Topology, *holdfasttest.Worker) {
			return e2e.Start(t, store, e2e.Emitting(values...), func(in e2e.Ints) {
				e2e.Feeding(bolt.CountBy(func(int) int { return 0 }), &out)(in)
				holdfast.Bolt(in, "other", e2e.Tap(func(_ context.Context, v int) error {
					if v == 5 && bad {
						time.Sleep(time.Second)
						return bolt.Permanent(e2e.ErrBoom)
					}
					return nil
				}))
			})
		}
		recorded := func() (n int) {
			contents, err := inspect.Contents(t.Context(), store)
			e2e.Must(t, err)
			for _, p := range contents.Runs[0].States {
				n += p.Recorded + p.Outbox
			}
			return n
		}
		_, w := run(e2e.UpTo(3000)...)
		time.Sleep(time.Minute)
		e2e.Equal(t, "tuples on record", recorded(), 1)
		w.Crash()

		bad = false
		topology, w := run()
		for letter, err := range topology.DeadLetters(t.Context()) {
			e2e.Must(t, err)
			_, err = topology.Redrive(t.Context(), letter)
			e2e.Must(t, err)
		}
		synctest.Wait()
		e2e.Must(t, w.Stop())
		e2e.Equal(t, "duplicates", topology.Stats().Duplicates, 1)
		e2e.Equal(t, "tuples on record", recorded(), 0)
		e2e.EqualMaps(t, "count", e2e.Latest(out.All()), map[int]int64{0: 3000})
	})
}

func TestAChangeThatWouldMisreadStateIsRefused(t *testing.T) {
	type one struct{ A int }
	type two struct{ A, B int }
	minute := bolt.Tumbling(time.Minute)
	base := bolt.CountBy(func(v int) one { return one{v} })
	for phrase, wire := range map[string]func(e2e.Ints){
		"number of partitions is stored as 16 and now read as 8": e2e.Into(bolt.Window(minute, base).Partitions(8)),
		"window is stored as 1m0s every 1m0s":                    e2e.Into(bolt.Window(bolt.Tumbling(time.Hour), base)),
		"kind of bolt is stored as Count and now read as Sum":    e2e.Into(bolt.Window(minute, bolt.Sum(func(v int) one { return one{v} }, e2e.Self))),
		"layout of the key": e2e.Into(bolt.Window(minute, bolt.CountBy(func(v int) two { return two{A: v} }))),
		"renamed":           e2e.Into(e2e.Pass()),
	} {
		e2e.Bubble(t, func(t *testing.T) {
			store := replay.Memory()
			_, w := e2e.Start(t, store, e2e.Emitting(1), e2e.Into(bolt.Window(minute, base)))
			synctest.Wait()
			e2e.Must(t, w.Stop())
			_, w = e2e.Start(t, store, e2e.Emitting[int](), wire)
			e2e.WantError(t, w.Wait(), holdfast.ErrIncompatible, "bolt work has state", phrase, "--fresh")
			_, w = e2e.Start(t, store, e2e.Emitting[int](), wire, holdfast.Fresh())
			e2e.Must(t, w.Stop())
		})
	}
}

func TestMistakesWithStatefulBoltsAreNamed(t *testing.T) {
	type secretive struct{ hidden int }
	count, sliding := bolt.Count[int](), bolt.Sliding(time.Minute, time.Second)
	unmergeable := bolt.Aggregate(e2e.Self, bolt.Aggregator[int, int, int]{Add: func(a, b int) int { return a + b }, Result: e2e.Self})
	for phrase, wire := range map[string]func(e2e.Ints){
		"from 1 to 1,024":            e2e.Into(bolt.Window(sliding, count.Partitions(0)).Early(0)),
		"not stateful":               e2e.Into(e2e.Pass().Partitions(2)),
		"slide by at most":           e2e.Into(bolt.Window(bolt.Sliding(time.Second, time.Minute), count)),
		"windows twice":              e2e.Into(bolt.Window(sliding, bolt.Window(sliding, count))),
		"needs Merge":                e2e.Into(bolt.Window(sliding, unmergeable)),
		"only windows in event time": e2e.Into(bolt.Window(sliding, count).Late(bolt.NewSide[int]("late"))),
		"cannot be guarded":          e2e.Into(bolt.Guarded(count)),
		"has a pointer":              e2e.Into(bolt.CountBy(func(v int) *int { return &v })),
		"is unexported":              e2e.Into(bolt.CountBy(func(v int) secretive { return secretive{v} })),
	} {
		_, w := e2e.Start(t, replay.Memory(), spout.Slice([]int{1}), wire)
		e2e.WantError(t, w.Wait(), nil, "bolt work", phrase)
	}
}

// replaceable is a store that can be replaced by an empty one.
type replaceable struct {
	replay.Store
	now atomic.Pointer[replay.Store]
}

func (f *replaceable) Write(ctx context.Context, p replay.Partition, w replay.Write) error {
	if now := f.now.Load(); now != nil {
		return (*now).Write(ctx, p, w)
	}
	return f.Store.Write(ctx, p, w)
}

func (f *replaceable) Get(ctx context.Context, p replay.Partition, keys ...string) ([][]byte, error) {
	if now := f.now.Load(); now != nil {
		return (*now).Get(ctx, p, keys...)
	}
	return f.Store.Get(ctx, p, keys...)
}

func TestStateThatAStoreLosesIsWrittenAgainOrNamed(t *testing.T) {
	run := func(t *testing.T, memory int) (replay.Store, error) {
		store, empty := &replaceable{Store: replay.Memory()}, replay.Memory()
		_, w := e2e.Start(t, store, e2e.Emitting(1, 2, 2), e2e.Feeding(bolt.Count[int]().Memory(memory), new(e2e.Seen[e2e.Tally])))
		time.Sleep(time.Second)
		store.now.Store(&empty)
		time.Sleep(time.Minute)
		return empty, w.Stop()
	}
	e2e.Bubble(t, func(t *testing.T) {
		store, err := run(t, 1<<20)
		e2e.Must(t, err)
		var out e2e.Seen[e2e.Tally]
		e2e.Start(t, store, e2e.Emitting(1, 2), e2e.Feeding(bolt.Count[int](), &out))
		time.Sleep(time.Second)
		e2e.EqualMaps(t, "counts", e2e.Latest(out.All()), map[int]int64{1: 2, 2: 3})

		_, err = run(t, 1)
		e2e.WantError(t, err, replay.ErrRolledBack, "state of bolt work")
	})
}

type list = bolt.State[int, []int]

func TestAKeyedHandlerThatFailsLeavesNoTrace(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		keyed := bolt.Keyed(func(int) int { return 0 }, func(ctx context.Context, v int, s *list, out *bolt.Out[int]) error {
			s.Value = append(s.Value, v)
			if len(s.Value) > 1 {
				s.Value[0]++
			}
			out.Emit(v)
			switch tuple.From(ctx).Attempt {
			case 1:
				s.SetTimer("never", time.Now())
				return e2e.ErrBoom
			case 2:
				s.Delete()
				panic(e2e.ErrBoom)
			}
			return nil
		}, &bolt.KeyOptions[int, []int, int]{OnEnd: func(_ context.Context, s *list, out *bolt.Out[int]) error {
			out.Emit(100*len(s.Value) + s.Value[0] + s.Value[1] + s.Value[2])
			return nil
		}})
		holdfasttest.Run(t, []int{1, 2, 3}, e2e.Through(keyed)).WantOut(1, 2, 3, 300+6+2)
	})
}

func TestTheLifeOfAKey(t *testing.T) {
	type counter = bolt.State[string, int]
	e2e.Bubble(t, func(t *testing.T) {
		var log e2e.Seen[string]
		var inbox *spout.Inbox[string]
		store, began, failures := replay.Memory(), time.Now(), 1
		report := func(what string) func(context.Context, *counter, *bolt.Out[string]) error {
			return func(_ context.Context, s *counter, out *bolt.Out[string]) error {
				out.Emit(fmt.Sprint(what, " ", s.Key(), s.Value))
				return nil
			}
		}
		keyed := bolt.Keyed(func(command string) string { return command[:1] }, func(_ context.Context, command string, s *counter, _ *bolt.Out[string]) error {
			s.Value++
			switch command[1:] {
			case " delete":
				s.Delete()
			case " remind":
				s.SetTimer("reminder", time.Now().Add(time.Second))
				s.SetTimer("reminder", time.Now().Add(40*time.Second))
				s.SetTimer("cancelled", time.Now().Add(time.Second))
				s.CancelTimer("cancelled")
			}
			return nil
		}, &bolt.KeyOptions[string, int, string]{
			Preload: []string{"p"}, EvictAfter: 10 * time.Second, ExpireAfter: 100 * time.Second, Tick: 70 * time.Second, OnTick: report("tick"),
			OnActivate:  func(_ context.Context, key string, n int) error { log.Add(fmt.Sprint("activate ", key, n)); return nil },
			OnPassivate: func(_ context.Context, key string, n int) { log.Add(fmt.Sprint("passivate ", key, n)) },
			OnTimer: func(ctx context.Context, name string, s *counter, out *bolt.Out[string]) error {
				s.Value += 10
				e2e.Must(t, report(name)(ctx, s, out))
				failures--
				if failures >= 0 {
					return e2e.ErrBoom
				}
				return nil
			},
		})
		restart := func() *holdfasttest.Worker {
			inbox = new(spout.Inbox[string])
			_, w := e2e.Start(t, store, inbox.Source(), e2e.Feeding(keyed, &log))
			return w
		}
		step := func(seconds time.Duration, commands []string, want ...string) {
			t.Helper()
			for _, command := range commands {
				_, err := inbox.Submit(t.Context(), "", command)
				e2e.Must(t, err)
			}
			time.Sleep(time.Until(began.Add(seconds * time.Second)))
			synctest.Wait()
			e2e.EqualSlices(t, fmt.Sprint("until second ", int(seconds)), slices.Sorted(slices.Values(log.All())), slices.Sorted(slices.Values(want)))
			log.Reset()
		}
		w := restart()
		step(1, []string{"a", "a remind", "b"}, "activate p0", "activate a0", "activate b0")
		step(2, []string{"b delete"}, "passivate b0")
		step(15, nil, "passivate p0", "passivate a2")
		step(16, []string{"a"}, "activate a2")
		e2e.Must(t, w.Stop())
		restart()
		step(30, nil, "passivate a3", "activate p0", "passivate p0")
		step(45, nil, "activate a3", "passivate a3", "activate a3", "reminder a13", "passivate a13")
		step(90, nil, "activate a13", "tick a13", "passivate a13", "activate p0", "tick p0", "passivate p0")
		step(200, nil, "activate p0", "passivate p0", "activate a13", "passivate a0")
		step(201, []string{"a"}, "activate a0")
	})
}

// After a panic, an accumulator with a map is brought back by adding its latest values again.
func TestAnAddThatPanicsOverAValueItHasAddedLosesNothing(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		const values = 1000
		var out e2e.Seen[e2e.Tally]
		store, calls := replay.Memory(), 0
		distinct := bolt.Aggregate(func(int) int { return 0 }, bolt.Aggregator[int, map[int]bool, int64]{
			Create: func() map[int]bool { return map[int]bool{} },
			Add: func(set map[int]bool, v int) map[int]bool {
				calls++
				if calls == values || calls == values+1 {
					panic(e2e.ErrBoom)
				}
				set[v] = true
				return set
			},
			Result: func(set map[int]bool) int64 { return int64(len(set)) },
		})
		run := func() error {
			_, w := e2e.Start(t, store, spout.Slice(e2e.UpTo(values)), e2e.Feeding(distinct, &out))
			return w.Wait()
		}
		if err := run(); err != nil { // unless a commit came just before the first panic
			e2e.Equal(t, "whether the error is the panic", strings.Contains(err.Error(), e2e.ErrBoom.Error()), true)
			e2e.Must(t, run())
		}
		e2e.EqualMaps(t, "distinct values", e2e.Latest(out.All()), map[int]int64{0: values})
	})
}
