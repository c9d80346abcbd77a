package bolt

import (
	"cmp"
	"errors"
	"reflect"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/fold"
	"github.com/holdfast/holdfast/internal/stateful"
)

// Result is what an aggregate has made of the values of one key, in one window if it has windows.
type Result[K comparable, V any] struct {
	Key   K
	Value V
	// Start and End bound a window in time, which has its start and not its end. They are in UTC.
	Start time.Time `cbor:",omitzero"`
	End   time.Time `cbor:",omitzero"`
	// Version rises with each change to the result of a key and window. Results may
	// be replayed, and a sink can tell an old one by it.
	Version int64
	// Final says that there will be no later version.
	Final bool `cbor:",omitzero"`
}

// Aggregator folds values of type I into an accumulator of type A, which is stored,
// and makes a result of type R from that. Its functions must depend on their
// arguments alone, since they may be called again for the same values. If one panics only then,
// the run stops, and the messages stay pending.
type Aggregator[I, A, R any] struct {
	// Create returns an empty accumulator. If it is nil, that is the zero A.
	// When A gains a field, the accumulators that are stored get what Create gives that field.
	Create func() A
	// Add returns the accumulator with a value added. It may change acc, and not v.
	Add func(acc A, v I) A
	// Merge returns the accumulator of the values of both, and may change or reuse
	// either. Only sliding and session windows need it.
	Merge func(a, b A) A
	// Result must not change acc.
	Result func(acc A) R
}

// Aggregate returns a stateful bolt that folds the values of each key.
//
// In a bounded run it emits one final result for each key, at the end of input. In
// an endless one it emits the keys that have changed, at each commit. [Window] makes it fold each window apart.
func Aggregate[I any, K comparable, A, R any](key func(I) K, with Aggregator[I, A, R]) Bolt[I, Result[K, R]] {
	return aggregate(stateful.Aggregate, key, with)
}

func aggregate[I any, K comparable, A, R any](
	kind stateful.Kind, key func(I) K, with Aggregator[I, A, R],
) Bolt[I, Result[K, R]] {
	if with.Add == nil || with.Result == nil {
		return typed[I, Result[K, R]](refused("its aggregator needs Add and Result"))
	}
	definition := &fold.Definition{
		Kind:      kind,
		KeyType:   reflect.TypeFor[K](),
		Key:       stateful.KeyOf(key),
		Functions: fold.Functions(with.Create, with.Add, with.Merge),
		Bind: func(outputs core.Outputs) fold.Emit {
			out := newOut[Result[K, R]](outputs)
			return func(key, acc any, r fold.Result) {
				out.Emit(Result[K, R]{*key.(*K), with.Result(*acc.(*A)), r.Start, r.End, r.Version, r.Final})
			}
		},
	}
	return newStateful[I, Result[K, R]](key, definition.Open)
}

func itself[T any](v T) T { return v }

// Count returns an [Aggregate] of how often each value occurs.
func Count[K comparable]() Bolt[K, Result[K, int64]] {
	return typed[K, Result[K, int64]](stateful.WithKeyAsIdentity(untyped(CountBy(itself[K]))))
}

// CountBy returns an [Aggregate] of how many values each key has.
func CountBy[I any, K comparable](key func(I) K) Bolt[I, Result[K, int64]] {
	return aggregate(stateful.Count, key, Aggregator[I, int64, int64]{
		Add: func(n int64, _ I) int64 { return n + 1 }, Merge: plus[int64], Result: itself[int64],
	})
}

// Number is what [Sum] adds up.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Sum returns an [Aggregate] of the sum of each key's numbers. A value that would
// make an integer overflow is not added, and its message becomes a dead letter. If only
// the sum of a sliding window overflows, a dead letter takes the place of its result.
func Sum[I any, K comparable, N Number](key func(I) K, number func(I) N) Bolt[I, Result[K, N]] {
	return aggregate(stateful.Sum, key, Aggregator[I, N, N]{
		Add: func(sum N, v I) N { return plus(sum, number(v)) }, Merge: plus[N], Result: itself[N],
	})
}

var errOverflow = Permanent(errors.New("the sum overflows its type"))

func plus[N Number](a, b N) N {
	sum := a + b
	if b > 0 && sum < a || b < 0 && sum > a {
		panic(errOverflow)
	}
	return sum
}

// Min returns an [Aggregate] of the least of each key's values.
func Min[I any, K comparable, V cmp.Ordered](key func(I) K, value func(I) V) Bolt[I, Result[K, V]] {
	return extremum(stateful.Min, key, value, func(a, b V) V { return min(a, b) })
}

// Max returns an [Aggregate] of the greatest of each key's values.
func Max[I any, K comparable, V cmp.Ordered](key func(I) K, value func(I) V) Bolt[I, Result[K, V]] {
	return extremum(stateful.Max, key, value, func(a, b V) V { return max(a, b) })
}

// optional is the accumulator of [Min] and [Max]. Its tags are part of the stored format.
type optional[V any] struct {
	Value V    `cbor:"value"`
	Set   bool `cbor:"set"`
}

func extremum[I any, K comparable, V any](
	kind stateful.Kind, key func(I) K, value func(I) V, pick func(a, b V) V,
) Bolt[I, Result[K, V]] {
	merge := func(a, b optional[V]) optional[V] {
		if a.Set {
			b.Value = pick(a.Value, b.Value)
		}
		return b
	}
	return aggregate(kind, key, Aggregator[I, optional[V], V]{
		Add:   func(acc optional[V], v I) optional[V] { return merge(acc, optional[V]{value(v), true}) },
		Merge: merge, Result: func(acc optional[V]) V { return acc.Value },
	})
}
