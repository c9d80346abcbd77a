package delivery_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

// guardedForms makes each form of sink from a call that takes some values.
var guardedForms = map[string]func(call func(context.Context, []int) error) bolt.Bolt[int, bolt.None]{
	"Sink": func(call func(context.Context, []int) error) bolt.Bolt[int, bolt.None] {
		return bolt.Guarded(bolt.Sink(func(ctx context.Context, v int) error { return call(ctx, []int{v}) }))
	},
	"Batch": func(call func(context.Context, []int) error) bolt.Bolt[int, bolt.None] {
		return bolt.Guarded(bolt.Batch(64, time.Second, func(ctx context.Context, items []bolt.Item[int]) error {
			return call(ctx, valuesOf(items))
		}))
	},
	"Batch that fails its items": func(call func(context.Context, []int) error) bolt.Bolt[int, bolt.None] {
		return bolt.Guarded(bolt.Batch(64, 0, func(ctx context.Context, items []bolt.Item[int]) error {
			if err := call(ctx, valuesOf(items)); err != nil {
				for _, item := range items {
					item.Fail(err)
				}
			}
			return nil
		}))
	},
}

func valuesOf(items []bolt.Item[int]) (values []int) {
	for _, item := range items {
		values = append(values, item.Value)
	}
	return values
}

func TestGuarantee3AnOutageBehindAGuardCostsNoAttempt(t *testing.T) {
	for name, form := range guardedForms {
		for outage, fault := range map[string]func(context.Context) error{"errors": func(context.Context) error { return e2e.ErrBoom }, "silence": e2e.Hang} {
			t.Run(name+"/"+outage, func(t *testing.T) {
				e2e.Bubble(t, func(t *testing.T) {
					const n, length = 5000, 20 * time.Minute // 20 times the whole schedule
					var calls, written atomic.Int64
					healed := time.Now().Add(length)
					topology, w := e2e.Start(t, replay.Memory(), spout.Slice(e2e.UpTo(n)), e2e.Into(form(func(ctx context.Context, values []int) error {
						if time.Now().Before(healed) {
							calls.Add(1)
							return fault(ctx)
						}
						written.Add(int64(len(values)))
						return nil
					}), holdfast.Tasks(2)), defaultRetry, holdfast.Timeout(5*time.Second))
					e2e.Must(t, w.Wait())
					if stats := topology.Stats(); stats.Replayed > 0 || written.Load() != n || calls.Load() > int64(length/time.Second)+100 {
						t.Errorf("%d calls during the outage, %d values written, and %+v", calls.Load(), written.Load(), stats)
					}
					if late := time.Since(healed); late > 8*time.Second || outage == "errors" && late > 2*time.Second {
						t.Errorf("the backlog was done %v after the outage", late)
					}
				})
			})
		}
	}
}

func TestAllTasksWorkOffTheBacklogOfAnOutage(t *testing.T) {
	for name, form := range guardedForms {
		t.Run(name, func(t *testing.T) {
			e2e.Bubble(t, func(t *testing.T) {
				const n, tasks, each = 2048, 8, 100 * time.Millisecond
				healed := time.Now().Add(time.Minute)
				_, w := e2e.Start(t, replay.Memory(), spout.Slice(e2e.UpTo(n)), e2e.Into(form(func(_ context.Context, values []int) error {
					if time.Now().Before(healed) {
						return e2e.ErrBoom
					}
					time.Sleep(time.Duration(len(values)) * each)
					return nil
				}), holdfast.Tasks(tasks)), defaultRetry)
				e2e.Must(t, w.Wait())
				if took := time.Since(healed); took > time.Second+2*n*each/tasks {
					t.Errorf("the backlog was done %v after the outage", took)
				}
			})
		})
	}
}

func TestBadPayloadsInARowDoNotKeepTheBreakerOpen(t *testing.T) {
	for name, form := range guardedForms {
		t.Run(name, func(t *testing.T) {
			e2e.Bubble(t, func(t *testing.T) {
				began, lastGood := time.Now(), time.Now()
				bad := func(v int) bool { return v >= 100 && v < 150 }
				r := holdfasttest.Run(t, e2e.UpTo(1000), e2e.Through(form(func(_ context.Context, values []int) error {
					if slices.ContainsFunc(values, bad) {
						return e2e.ErrBoom
					}
					lastGood = time.Now()
					return nil
				})), defaultRetry)
				r.WantDead(e2e.UpTo(150)[100:]...)
				if took := lastGood.Sub(began); len(r.Acked) != 950 || took > time.Second {
					t.Errorf("%d good ones took %v", len(r.Acked), took)
				}
			})
		})
	}
}

func TestALoneBadPayloadIsChargedAsUsual(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		r := holdfasttest.Run(t, e2e.UpTo(3), e2e.Through(bolt.Guarded(e2e.Tap(func(_ context.Context, v int) error {
			return map[int]error{1: bolt.Permanent(e2e.ErrBoom), 2: e2e.ErrBoom}[v]
		}))), holdfast.Retry(replay.Policy{Attempts: 2}))
		r.WantFailed(1, 2, 2)
		r.WantDead(1, 2)
	})
}

func TestAGuardRetriesInPlaceAndEmitsOnce(t *testing.T) {
	var siblingRuns atomic.Int32
	var keys e2e.Seen[string]
	r := holdfasttest.Run(t, []int{7}, func(in e2e.Ints) e2e.Ints {
		holdfast.Bolt(in, "sibling", e2e.Tap(func(context.Context, int) error {
			siblingRuns.Add(1)
			return nil
		}))
		return holdfast.Bolt(in, "guarded", bolt.Guarded(bolt.Func(func(ctx context.Context, v int, out *bolt.Out[int]) error {
			out.Emit(v)
			keys.Add(tuple.From(ctx).Key())
			if len(keys.All()) <= 3 {
				return e2e.ErrBoom
			}
			return nil
		})))
	})
	r.WantOut(7)
	r.WantFailed()
	e2e.Equal(t, "runs of the sibling", siblingRuns.Load(), 1)
	e2e.EqualSlices(t, "keys", keys.All(), slices.Repeat(keys.All()[:1], 4))
}

func TestAMessageWaitsForWhatAGuardedBoltEmits(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		r := holdfasttest.Run(t, []int{1, 2}, func(in e2e.Ints) e2e.Ints {
			guarded := holdfast.Bolt(holdfast.Bolt(in, "join", gather(2)), "guarded", bolt.Guarded(e2e.FanOut(3)))
			return holdfast.Bolt(guarded, "last", e2e.Failing(is(11), bolt.Permanent(e2e.ErrBoom)))
		})
		r.WantDead(1, 2)
		e2e.Equal(t, "trees left", r.Stats.Trees, 0)
	})
}

func TestAManualBoltCannotBeGuarded(t *testing.T) {
	_, w := e2e.Start(t, replay.Memory(), e2e.Counting(), e2e.Into(bolt.Guarded(gather(1))))
	e2e.WantError(t, w.Wait(), nil, "cannot be guarded")
}

func TestAnOutageIsRecognisedByReplaysAndByAFewMessages(t *testing.T) {
	for _, n := range []int{1, 1000} {
		e2e.Bubble(t, func(t *testing.T) {
			healed := time.Now().Add(3 * time.Hour)
			topology, w := e2e.Start(t, replay.Memory(), e2e.Emitting(e2e.UpTo(n)...), func(in e2e.Ints) {
				holdfast.Bolt(holdfast.Bolt(in, "blip", e2e.Tap(func(ctx context.Context, _ int) error {
					return map[bool]error{true: e2e.ErrBoom}[e2e.FirstAttempt(ctx)]
				})), "guarded", bolt.Guarded(e2e.Failing(func(int) bool { return time.Now().Before(healed) }, e2e.ErrBoom)))
			}, defaultRetry)
			time.Sleep(time.Until(healed) + 2*time.Second)
			e2e.Must(t, w.Stop())
			e2e.Equal(t, "stats", topology.Stats(), holdfast.Stats{Accepted: int64(n), Completed: int64(n), Replayed: int64(n)})
		})
	}
}

func TestAProbeReachesPastALongRunOfBadPayloads(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		const bad, good = 20_000, 10
		topology, _ := e2e.Start(t, replay.Memory(), e2e.Emitting(e2e.UpTo(bad+good)...), e2e.Into(bolt.Guarded(e2e.Failing(func(v int) bool { return v < bad }, e2e.ErrBoom))),
			holdfast.Retry(replay.Policy{Attempts: 1}))
		time.Sleep(2 * time.Second)
		e2e.Equal(t, "completed", topology.Stats().Completed, good)
	})
}

// By then the bolt has shown itself to be fast, so the call is in the middle of a batch.
func TestACallThatGoesWrongAmongManyIsMadeAgainAlone(t *testing.T) {
	const n, culprit = 3000, 2500
	for name, fault := range map[string]func(context.Context) error{
		"error": func(context.Context) error { return e2e.ErrBoom },
		"panic": func(context.Context) error { panic(e2e.ErrBoom) },
		"hang":  e2e.Hang,
	} {
		t.Run(name, func(t *testing.T) {
			e2e.Bubble(t, func(t *testing.T) {
				calls := make([]int, n)
				r := holdfasttest.Run(t, e2e.UpTo(n), e2e.Through(bolt.Guarded(bolt.Func(func(ctx context.Context, v int, out *bolt.Out[int]) error {
					calls[v]++
					out.Emit(v)
					if v == culprit && calls[v] == 1 {
						return fault(ctx)
					}
					return ctx.Err()
				}))))
				r.WantOut(e2e.UpTo(n)...)
				r.WantFailed()
				want := slices.Repeat([]int{1}, n)
				want[culprit] = 2
				e2e.EqualSlices(t, "calls", calls, want)
			})
		})
	}
}

func TestAnOutageInTheMiddleOfABatchOpensTheBreakerAfterFiveCalls(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		const n, first = 3000, 2500
		var failures atomic.Int32
		healed := time.Now().Add(time.Second)
		topology, w := e2e.Start(t, replay.Memory(), spout.Slice(e2e.UpTo(n)), e2e.Into(bolt.Guarded(e2e.Tap(func(_ context.Context, v int) error {
			if v >= first && time.Now().Before(healed) {
				failures.Add(1)
				return e2e.ErrBoom
			}
			return nil
		}))))
		synctest.Wait()
		e2e.Equal(t, "calls that have failed", failures.Load(), 5)
		e2e.Equal(t, "completed", topology.Stats().Completed, first)
		e2e.Must(t, w.Wait())
		e2e.Equal(t, "replays", topology.Stats().Replayed, 0)
	})
}

func TestASlowGuardedCallHoldsBackNoneBeforeIt(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		const n, slow = 5000, 3001
		var acked, passed e2e.Seen[int]
		var ackedBefore, passedBefore int
		call := bolt.Guarded(e2e.Tap(func(_ context.Context, v int) error {
			if v == slow {
				time.Sleep(time.Second)
				ackedBefore = len(acked.All())
				passedBefore = len(passed.All())
			}
			return nil
		}))
		_, w := e2e.Start(t, replay.Memory(), spout.Slice(e2e.UpTo(n)).OnAck(acked.OnAck), e2e.Feeding(call, &passed))
		e2e.Must(t, w.Wait())
		e2e.Equal(t, "the messages acked during the slow call", ackedBefore, slow)
		e2e.Equal(t, "the values passed on during it", passedBefore, slow)
	})
}
