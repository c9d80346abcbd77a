package holdfast_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type ints = holdfast.Stream[int]

var errBoom = errors.New("boom")

// bubble runs a test on a fake clock, so that its sleeps and timeouts take no time.
func bubble(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	synctest.Test(t, test)
}

func upTo(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return values
}

func self(v int) int { return v }

func firstAttempt(ctx context.Context) bool { return tuple.From(ctx).Attempt == 1 }

// tap returns a bolt that passes values on once do has accepted them.
func tap(do func(ctx context.Context, v int) error) bolt.Bolt[int, int] {
	return bolt.Map(func(ctx context.Context, v int) (int, error) { return v, do(ctx, v) })
}

func pass() bolt.Bolt[int, int] { return tap(func(context.Context, int) error { return nil }) }

func slow(d time.Duration) bolt.Bolt[int, int] {
	return tap(func(context.Context, int) error {
		time.Sleep(d)
		return nil
	})
}

func fanOut(n int) bolt.Bolt[int, int] {
	return bolt.Func(func(_ context.Context, v int, out *bolt.Out[int]) error {
		for i := range n {
			out.Emit(v*n + i)
		}
		return nil
	})
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// counting returns an endless source of 0, 1, 2 and so on, which has positions.
func counting() spout.Source[int] {
	return spout.Seekable(func(ctx context.Context, cursor *spout.Cursor[int]) error {
		for n := cursor.Position(); ; n++ {
			if err := cursor.Emit(ctx, int(n), n+1); err != nil {
				return err
			}
		}
	})
}

// emitting returns an endless source that journals some values and then waits.
func emitting[T any](values ...T) spout.Source[T] {
	return spout.Func(func(ctx context.Context, out *spout.Out[T]) error {
		for _, v := range values {
			if err := out.Emit(ctx, v); err != nil {
				return err
			}
		}
		return hang(ctx)
	})
}

// seen collects values from any goroutine.
type seen[T any] struct {
	mu     sync.Mutex
	values []T
}

func (s *seen[T]) add(v T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = append(s.values, v)
}

func (s *seen[T]) all() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.values)
}

func (s *seen[T]) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = nil
}

func (s *seen[T]) sink() bolt.Bolt[T, bolt.None] {
	return bolt.Sink(func(_ context.Context, v T) error {
		s.add(v)
		return nil
	})
}

func (s *seen[T]) onAck(_ context.Context, _ tuple.ID, v T) { s.add(v) }

// start runs a spout named "in" and whatever wire adds to it.
func start[T any](t *testing.T, store replay.Store, source spout.Source[T], wire func(holdfast.Stream[T]), options ...holdfast.RunOption) (*holdfast.Topology, *holdfasttest.Worker) {
	t.Helper()
	topology := holdfast.New("test")
	wire(holdfast.Spout(topology, "in", source))
	return topology, holdfasttest.Start(t, topology, store, options...)
}

func into[I, O any](b bolt.Bolt[I, O], options ...holdfast.Option) func(holdfast.Stream[I]) {
	return func(in holdfast.Stream[I]) { holdfast.Bolt(in, "work", b, options...) }
}

func through[I, O any](b bolt.Bolt[I, O], options ...holdfast.Option) func(holdfast.Stream[I]) holdfast.Stream[O] {
	return func(in holdfast.Stream[I]) holdfast.Stream[O] { return holdfast.Bolt(in, "work", b, options...) }
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func equalSlices[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %d values %v, want %d values %v", what, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func sorted(values []int) []int { return slices.Sorted(slices.Values(values)) }

// wantError checks that err is target, if one is given, and that it says each of the phrases.
func wantError(t *testing.T, err, target error, phrases ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v with %q", err, target, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error does not say %q: %v", phrase, err)
		}
	}
}

// onlyFailure checks that exactly one attempt failed, and where and how.
func onlyFailure[O any](t *testing.T, r *holdfasttest.Result[int, O], component string, cause tuple.Cause) holdfasttest.Failure[int] {
	t.Helper()
	if len(r.Failed) != 1 {
		t.Fatalf("got failures %v, want one", r.Failed)
	}
	equal(t, "component", r.Failed[0].Component, component)
	equal(t, "cause", r.Failed[0].Cause, cause)
	return r.Failed[0]
}
