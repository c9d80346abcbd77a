package faults_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/faults"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

type ints = holdfast.Stream[int]

var pass = bolt.Map(func(_ context.Context, v int) (int, error) { return v, nil })

func upTo(n int) (values []int) {
	for i := range n {
		values = append(values, i)
	}
	return values
}

// run sends 300 values through a bolt of each form.
func run(t *testing.T, spec string) *holdfasttest.Result[int, int] {
	t.Helper()
	injector, err := faults.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return holdfasttest.Run(t, upTo(300), func(in ints) ints {
		holdfast.Bolt(in, "batch", bolt.Batch(1, 0, func(context.Context, []bolt.Item[int]) error { return nil }))
		return holdfast.Bolt(holdfast.Bolt(in, "each", pass), "manual", bolt.Manual(func(_ context.Context, in *bolt.Tuple[int], out *bolt.Collector[int]) error {
			time.Sleep(time.Millisecond)
			return errors.Join(out.Emit(in.Value, in), in.Ack())
		}))
	}, injector.Option())
}

func TestEachFaultFailsAttemptsInItsOwnWayAndLosesNothing(t *testing.T) {
	causes := map[string]tuple.Cause{"@acker:wipe=2m,each:slow=1s": tuple.Lost, "manual:forget=0.1": tuple.Held, "each:forget=0.1": tuple.Lost}
	for _, place := range []string{"each", "batch", "manual"} {
		for kind, cause := range map[string]tuple.Cause{
			"error": tuple.Failed, "panic": tuple.Failed, "flaky": tuple.Failed, "hang": tuple.Hung, "drop": tuple.Lost, "drop-acks": tuple.Lost,
		} {
			causes[place+":"+kind+"=0.1"] = cause
		}
	}
	for spec, cause := range causes {
		t.Run(spec, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := run(t, spec+",seed=1")
				r.WantAcked(upTo(300)...)
				if out := slices.Compact(slices.Sorted(slices.Values(r.Out))); len(out) != 300 || len(r.Failed) == 0 || r.Stats.Trees > 0 {
					t.Fatalf("%d values came out, after %d failures: %+v", len(out), len(r.Failed), r.Stats)
				}
				for _, f := range r.Failed {
					named, uncharged := strings.HasPrefix(spec, f.Component+":"), f.Attempt == 1
					if f.Cause != cause || cause == tuple.Lost && !uncharged || cause != tuple.Lost && !named || cause == tuple.Failed && !errors.Is(f, faults.ErrInjected) {
						t.Fatalf("got %v", f)
					}
				}
			})
		})
	}
}

func TestSlownessAndAShakyStoreFailNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		run(t, "*:slow=1s, @store:error=0.3, @store:drop-acks=0.3, @store:slow=1ms").WantFailed()
		if took := time.Since(began); took < 300*time.Second {
			t.Errorf("it took only %v", took)
		}
	})
}

func TestPoisonFailsTheSameMessagesAtEveryAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if r := run(t, "each:poison=0.2"); len(r.Dead) < 20 || len(r.Dead) > 120 || len(r.Failed) != 12*len(r.Dead) {
			t.Errorf("%d dead letters, after %d failures", len(r.Dead), len(r.Failed))
		}
	})
}

func TestFaultsCanBeHealedAndChangedInARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		injector, _ := faults.New("work:error=1")
		topology := holdfast.New("test")
		holdfast.Bolt(holdfast.Spout(topology, "in", spout.Slice(upTo(100))), "work", bolt.Guarded(pass))
		w := holdfasttest.Start(t, topology, replay.Memory(), injector.Option())
		time.Sleep(time.Hour)
		if err := injector.Set("wok:error=0"); err == nil || topology.Stats().Completed > 0 || injector.String() != "work:error=1" {
			t.Errorf("got %v, with faults %q and %+v", err, injector, topology.Stats())
		}
		if err := errors.Join(injector.Set(""), w.Wait()); err != nil {
			t.Error(err)
		}
	})
}

func TestABadListNamesItsMistake(t *testing.T) {
	for spec, says := range map[string]string{
		"split":            "PLACE:KIND=AMOUNT",
		"split:error":      "PLACE:KIND=AMOUNT",
		"split:error=NaN":  "from 0 to 1",
		"split:slow=5":     "not a duration",
		"split:wipe=1s":    "kinds here are error, panic",
		"@store:panic=0.1": "kinds here are error, drop-acks",
		"seed=x":           "whole number",
	} {
		if _, err := faults.New(spec); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", spec, err, says)
		}
	}
}

func FuzzNew(f *testing.F) {
	f.Add("*:error=0.5, a : SLOW = 1s,,seed=1,@acker:wipe=1s")
	f.Fuzz(func(t *testing.T, spec string) {
		if injector, err := faults.New(spec); err == nil && injector.Set(injector.String()) != nil {
			t.Errorf("%q does not survive as %q", spec, injector)
		}
	})
}

func Example() {
	injector, err := faults.New("work:flaky=1")
	if err != nil {
		log.Fatal(err)
	}
	t := holdfast.New("example")
	holdfast.Bolt(holdfast.Spout(t, "numbers", spout.Slice([]int{1, 2, 3})), "work", pass)
	if err := t.Run(context.Background(), replay.Memory(), injector.Option(), holdfast.Logger(slog.New(slog.DiscardHandler))); err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Stats().Completed, "completed after", t.Stats().Replayed, "replays")
	// Output: 3 completed after 3 replays
}
