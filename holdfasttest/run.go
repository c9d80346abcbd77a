package holdfasttest

import (
	"context"
	"math"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

// Call gives a bolt each value once, with no replay, and then the end of input.
func Call[I, O any](tb testing.TB, b bolt.Bolt[I, O], values ...I) *Result[I, O] {
	tb.Helper()
	return RunSource(tb, spout.Slice(values).WithoutReplay(), func(in holdfast.Stream[I]) holdfast.Stream[O] {
		return holdfast.Bolt(in, "bolt", b)
	})
}

// Run sends values through whatever wire builds, and collects the stream that it
// returns. Failed messages are replayed as in [Start]. Dead letters do not keep
// the run from finishing, and any other error fails the test.
func Run[I, O any](
	tb testing.TB, values []I, wire func(holdfast.Stream[I]) holdfast.Stream[O], options ...holdfast.RunOption,
) *Result[I, O] {
	tb.Helper()
	return RunSource(tb, spout.Slice(values), wire, options...)
}

// ReplayAll is an option that replays each message once after it has completed,
// as a crash might. The results of idempotent handlers are none the worse for it.
// If a replay brings a stateful bolt a value that it would count again, the run ends with an error.
func ReplayAll() holdfast.RunOption { return func(c *engine.Config) { c.ReplayAll = true } }

// RunSource is [Run] for a bounded source of your own, such as a slice with EventTime. It replaces the source's callbacks.
func RunSource[I, O any](
	tb testing.TB, source spout.Source[I], wire func(holdfast.Stream[I]) holdfast.Stream[O], options ...holdfast.RunOption,
) *Result[I, O] {
	tb.Helper()
	r := &Result[I, O]{tb: tb}
	source = source.
		OnAck(func(_ context.Context, _ tuple.ID, v I) { r.Acked = append(r.Acked, v) }).
		OnFail(func(_ context.Context, _ tuple.ID, v I, failure tuple.Failure) {
			r.Failed = append(r.Failed, Failure[I]{v, failure})
		})
	t := holdfast.New("test")
	holdfast.Bolt(wire(holdfast.Spout(t, "input", source)), "output", bolt.Sink(func(_ context.Context, v O) error {
		r.Out = append(r.Out, v)
		return nil
	}))
	options = append([]holdfast.RunOption{holdfast.TolerateDeadLetters(math.MaxInt)}, options...)
	if err := Start(tb, t, replay.Memory(), options...).Wait(); err != nil {
		tb.Fatal(err)
	}
	for letter, err := range t.DeadLetters(tb.Context()) {
		if err != nil {
			tb.Fatal(err)
		}
		r.Dead = append(r.Dead, letter)
	}
	r.Stats = t.Stats()
	return r
}
