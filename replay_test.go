package holdfast_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

var defaultRetry = holdfast.Retry(replay.Policy{})

func failing(bad func(v int) bool, err error) bolt.Bolt[int, int] {
	return tap(func(_ context.Context, v int) error {
		if bad(v) {
			return err
		}
		return nil
	})
}

func is(n int) func(int) bool { return func(v int) bool { return v == n } }

func TestTheDefaultScheduleOfABoundedRun(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := holdfasttest.Run(t, []int{1}, through(failing(is(1), errBoom)), defaultRetry)
		equal(t, "attempts", len(r.Failed), 12)
		first, all := r.Failed[1].Time.Sub(r.Failed[0].Time), r.Failed[11].Time.Sub(r.Failed[0].Time)
		if first > 50*time.Millisecond || all < 40*time.Second || all > 82*time.Second {
			t.Errorf("the first replay came after %v, and the last after %v", first, all)
		}
		for i, f := range r.Failed {
			equal(t, "attempt", f.Attempt, i+1)
			equal(t, "final", f.Final, i == 11)
		}
		r.WantDead(1)
		equal(t, "failures in the dead letter", len(r.Dead[0].Failures), 12)
		wantError(t, r.Dead[0].Failures[11], nil, "attempt 12: work (task 0 on ", "failed: boom")
	})
}

func TestAPermanentErrorMakesADeadLetterAtOnce(t *testing.T) {
	r := holdfasttest.Run(t, upTo(3), through(failing(is(1), fmt.Errorf("wrapped: %w", bolt.Permanent(errBoom)))))
	wantError(t, onlyFailure(t, r, "work", tuple.Failed), errBoom)
	r.WantDead(1)
	r.WantOut(0, 2)
}

func TestOthersFlowPastAMessageThatWaitsForItsRetry(t *testing.T) {
	bubble(t, func(t *testing.T) {
		topology, _ := start(t, replay.Memory(), emitting(upTo(1001)...), into(failing(is(0), errBoom)),
			holdfast.Retry(replay.Policy{FirstDelay: time.Hour}), holdfast.MaxPending(1))
		time.Sleep(time.Millisecond)
		equal(t, "stats", topology.Stats(), holdfast.Stats{Accepted: 1001, Completed: 1000, Replayed: 1, Pending: 1})
	})
}

func TestAReplayDeliversWhatWasEmitted(t *testing.T) {
	var got, acked seen[string]
	source := spout.Func(func(ctx context.Context, out *spout.Out[[]byte]) error {
		buffer := make([]byte, 1)
		for _, buffer[0] = range []byte("abc") {
			if err := out.Emit(ctx, buffer); err != nil {
				return err
			}
		}
		return nil
	}).Bounded("").OnAck(func(_ context.Context, _ tuple.ID, v []byte) { acked.add(string(v)) })
	_, w := start(t, replay.Memory(), source, into(bolt.Sink(func(ctx context.Context, v []byte) error {
		got.add(string(v))
		if v[0] = 'x'; firstAttempt(ctx) {
			return errBoom
		}
		return nil
	})))
	must(t, w.Wait())
	counts := map[string]int{}
	for _, v := range append(got.all(), acked.all()...) {
		counts[v]++
	}
	equal(t, "two deliveries and an ack of each", fmt.Sprint(counts), "map[a:3 b:3 c:3]")
}

func TestWithReplayOffTheSpoutEmitsAgain(t *testing.T) {
	type private struct{ tries int } // it is never stored, so any type will do
	var out *spout.Out[private]
	var acked seen[private]
	source := spout.Func(func(ctx context.Context, o *spout.Out[private]) (err error) {
		out = o
		for i := 0; i < 50 && err == nil; i++ {
			err = out.Emit(ctx, private{})
		}
		return err
	}).Bounded("").WithoutReplay().OnAck(acked.onAck).OnFail(func(ctx context.Context, id tuple.ID, v private, f tuple.Failure) {
		if err := out.EmitID(ctx, id.String(), private{v.tries + 1}); err != nil || !f.Final {
			t.Errorf("emit: %v, failure: %+v", err, f)
		}
	})
	topology, w := start(t, replay.Memory(), source, into(bolt.Sink(func(_ context.Context, v private) error {
		if v.tries < 2 {
			return errBoom
		}
		return nil
	})), holdfast.MaxPending(2))
	must(t, w.Wait())
	equal(t, "acked", len(acked.all()), 50)
	equal(t, "stats", topology.Stats(), holdfast.Stats{Accepted: 150, Completed: 50, Dropped: 100, Bounded: true})
}

func TestWithReplayOffTheSpoutHearsOfWhatAStopAbandons(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var failed seen[int]
		source := emitting(1, 2, 3).WithoutReplay().OnFail(func(_ context.Context, _ tuple.ID, v int, _ tuple.Failure) { failed.add(v) })
		_, w := start(t, replay.Memory(), source, into(tap(func(ctx context.Context, _ int) error { return hang(ctx) })))
		time.Sleep(time.Second)
		wantError(t, w.Stop(), holdfast.ErrDrainTimeout)
		equalSlices(t, "failed", sorted(failed.all()), []int{1, 2, 3})
	})
}

func TestACallbackThatPanicsCostsOnlyItsOwnCall(t *testing.T) {
	var acked seen[int]
	_, w := start(t, replay.Memory(), spout.Slice(upTo(1000)).OnAck(func(_ context.Context, _ tuple.ID, v int) {
		if acked.add(v); v%100 == 0 {
			panic("oops")
		}
	}), into(pass()))
	must(t, w.Wait())
	equalSlices(t, "acked", sorted(acked.all()), upTo(1000))
}

func TestDeadLettersWithholdResultsAndTheNextRunRetriesThem(t *testing.T) {
	store := replay.Memory()
	var got seen[int]
	run := func(bad func(int) bool, options ...holdfast.RunOption) error {
		_, w := start(t, store, spout.Slice(upTo(10)), func(in ints) {
			checked := holdfast.Bolt(in, "check", failing(bad, bolt.Permanent(errBoom)))
			holdfast.Bolt(holdfast.Bolt(checked, "sum", summing(new(seen[string]), "sum")), "sink", got.sink())
		}, options...)
		return w.Wait()
	}
	wantError(t, run(is(4)), holdfast.ErrDeadLetters, "check (task 0", "boom", "running again retries them")
	equalSlices(t, "results", got.all(), nil)
	must(t, run(is(4), holdfast.TolerateDeadLetters(1)))
	must(t, run(is(-1)))
	equalSlices(t, "results", got.all(), []int{41, 45})
	if left, _ := store.Partitions(t.Context(), "test"); len(left) > 0 {
		t.Errorf("a finished run left %v", left)
	}
}

func TestABoundedRunResumesWhereItWasInterrupted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := replay.Memory()
		var got seen[int]
		run := func(values []int, bad int, options ...holdfast.RunOption) *holdfasttest.Worker {
			_, w := start(t, store, spout.Slice(values), func(in ints) {
				checked := holdfast.Bolt(in, "check", failing(is(bad), bolt.Permanent(errBoom)))
				holdfast.Bolt(holdfast.Bolt(checked, "slow", slow(time.Millisecond)), "sink", got.sink())
			}, options...)
			return w
		}
		interrupt := func(w *holdfasttest.Worker) {
			time.Sleep(time.Second)
			wantError(t, w.Stop(), holdfast.ErrInterrupted)
		}
		interrupt(run(upTo(5000), 7))
		must(t, run([]int{5000}, -1).Wait()) // another input is another run
		must(t, run(upTo(5000), -1).Wait())
		equalSlices(t, "processed", sorted(got.all()), upTo(5001))

		interrupt(run(upTo(5000), -1))
		got.values = nil
		must(t, run(upTo(5000), -1, holdfast.Fresh()).Wait())
		equalSlices(t, "processed by a fresh run", got.all(), upTo(5000))
	})
}
