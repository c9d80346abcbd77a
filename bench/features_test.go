package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

// Each benchmark here is a whole bounded run of b.N messages, and an operation is one message.

// runAll runs a source into whatever wire adds, and checks that every message completed.
func runAll[T any](b *testing.B, kind string, source spout.Source[T], wire func(holdfast.Stream[T]), options ...holdfast.RunOption) {
	b.Helper()
	store, err := startStore(b.Context(), kind)
	if err != nil {
		b.Fatal(err)
	}
	defer store.close()
	t := holdfast.New(topologyName)
	wire(holdfast.Spout(t, "source", source))
	b.ResetTimer()
	err = t.Run(b.Context(), store, append(options, holdfast.Logger(slog.New(slog.DiscardHandler)))...)
	b.StopTimer()
	if err != nil || t.Stats().Completed < int64(b.N) {
		b.Fatalf("%d of %d messages completed: %v", t.Stats().Completed, b.N, err)
	}
}

// generated is a source with positions.
func generated[T any](messages int, value func(n uint64) T) spout.Source[T] {
	return spout.Seekable(func(ctx context.Context, cursor *spout.Cursor[T]) (err error) {
		for n := cursor.Position(); n < uint64(messages) && err == nil; n++ {
			err = cursor.Emit(ctx, value(n), n+1)
		}
		return err
	}).Bounded("generated")
}

func repeated[T any](messages int, v T) spout.Source[T] {
	return generated(messages, func(uint64) T { return v })
}

func discard[T any](in holdfast.Stream[T]) { sink(in, 1) }

func passing[T any]() bolt.Bolt[T, T] {
	return bolt.Map(func(_ context.Context, v T) (T, error) { return v, nil })
}

func through[I, O any](work bolt.Bolt[I, O], tasks int) func(holdfast.Stream[I]) {
	return func(in holdfast.Stream[I]) { discard(holdfast.Bolt(in, "work", work, holdfast.Tasks(tasks))) }
}

type payment struct {
	At       time.Time
	Card     string
	Merchant string
	Cents    int64
}

// payments come from some cards, 100,000 to a second of event time.
func payments(messages, cards int) spout.Source[payment] {
	names := make([]string, cards)
	for i := range names {
		names[i] = "card-" + strconv.Itoa(i)
	}
	return generated(messages, func(n uint64) payment {
		return payment{time.Unix(1_700_000_000, int64(n)*int64(eventSpacing)), names[n*7919%uint64(cards)], "a shop", int64(n % 9999)}
	})
}

func card(p payment) string { return p.Card }

type wiring = func(holdfast.Stream[payment])

// runEach runs payments through each of some wirings. They have event time if they go to Redis.
func runEach(b *testing.B, kind string, cases map[string]wiring) {
	b.Helper()
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		b.Run(name, func(b *testing.B) {
			source := payments(b.N, 1000)
			if kind == "redis" {
				source = source.EventTime(func(p payment) (time.Time, error) { return p.At, nil }, 0)
			}
			runAll(b, kind, source, cases[name])
		})
	}
}

func BenchmarkForm(b *testing.B) {
	side := bolt.NewSide[payment]("side")
	runEach(b, "memory", map[string]wiring{
		"Map":     through(passing[payment](), 1),
		"Filter":  through(bolt.Filter(func(_ context.Context, p payment) (bool, error) { return p.Cents%2 == 0, nil }), 1),
		"Guarded": through(bolt.Guarded(passing[payment]()), 1),
		"Batch":   through(bolt.Batch(1000, time.Second, func(context.Context, []bolt.Item[payment]) error { return nil }), 1),
		"Manual": through(bolt.Manual(func(_ context.Context, in *bolt.Tuple[payment], out *bolt.Collector[payment]) error {
			return errors.Join(out.Emit(in.Value, in), in.Ack())
		}), 1),
		"Manual,handed on": through(bolt.PerTask(handingOn), 1),
		"Guarded,Batch":    through(bolt.Guarded(bolt.Batch(1000, time.Second, func(context.Context, []bolt.Item[payment]) error { return nil })), 1),
		"Batch,Key": through(bolt.Batch(1000, time.Second, func(_ context.Context, items []bolt.Item[payment]) error {
			for _, item := range items {
				_ = item.Info().Key()
			}
			return nil
		}), 1),
		"Key": through(bolt.Map(func(ctx context.Context, _ payment) (string, error) { return tuple.From(ctx).Key(), nil }), 1),
		"Side": func(in holdfast.Stream[payment]) {
			discard(holdfast.Side(holdfast.Bolt(in, "work", bolt.Func(func(_ context.Context, p payment, out *bolt.Out[bolt.None]) error {
				side.Emit(out, p)
				return nil
			})), side))
		},
	})
}

// handingOn opens a manual task whose tuples are settled by another goroutine.
func handingOn(_ context.Context, task *bolt.Task[bolt.None]) (bolt.Bolt[payment, bolt.None], error) {
	tuples := make(chan *bolt.Tuple[payment], 1024)
	done := make(chan error)
	go func() {
		var err error
		for in := range tuples {
			err = errors.Join(err, in.Ack())
		}
		done <- err
	}()
	task.OnClose(func() error {
		close(tuples)
		return <-done
	})
	return bolt.Manual(func(_ context.Context, in *bolt.Tuple[payment], _ *bolt.Collector[bolt.None]) error {
		tuples <- in
		return nil
	}), nil
}

func BenchmarkPayload(b *testing.B) {
	for _, size := range []int{100, 100_000} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			runAll(b, "memory", repeated(b.N, make([]byte, size)), through(passing[[]byte](), 1))
		})
	}
}

// BenchmarkTelemetry has the SDK record, and export nothing. A traced message has five spans.
func BenchmarkTelemetry(b *testing.B) {
	b.Run("metrics", func(b *testing.B) {
		meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
		runAll(b, "memory", payments(b.N, 1000), through(passing[payment](), 1), holdfast.Metrics(meters))
	})
	traces := sdktrace.NewTracerProvider(sdktrace.WithSyncer(tracetest.NewNoopExporter()))
	b.Run("traced", func(b *testing.B) {
		runAll(b, "memory", payments(b.N, 1000), through(passing[payment](), 1), holdfast.Tracing(traces, holdfast.Sampling{Share: 1}))
	})
	b.Run("five spans of the SDK alone", func(b *testing.B) {
		var attributes []attribute.KeyValue
		for i := range 8 {
			attributes = append(attributes, attribute.Int(fmt.Sprint("key", i), i))
		}
		tracer, option := traces.Tracer("bench"), trace.WithAttributes(attributes...)
		for range 5 * b.N {
			_, span := tracer.Start(b.Context(), "span", option)
			span.End()
		}
	})
}

// BenchmarkStart is a whole run of one message, so an operation is a run.
func BenchmarkStart(b *testing.B) {
	for _, kind := range []string{"memory", "file"} {
		for _, tasks := range []int{1, 1000} {
			b.Run(fmt.Sprintf("%s,tasks=%d", kind, tasks), func(b *testing.B) {
				for b.Loop() {
					store, err := startStore(b.Context(), kind)
					check(b, err)
					t := holdfast.New(topologyName)
					through(passing[payment](), tasks)(holdfast.Spout(t, "source", payments(1, 1)))
					check(b, t.Run(b.Context(), store, holdfast.Logger(slog.New(slog.DiscardHandler))))
					store.close()
				}
			})
		}
	}
}

func BenchmarkGrouping(b *testing.B) {
	type stream = holdfast.Stream[payment]
	type pair struct{ Card, Merchant string }
	cases := map[string]wiring{}
	for name, group := range map[string]func(stream) stream{
		"shuffle":   func(in stream) stream { return in },
		"ByKey":     func(in stream) stream { return holdfast.ByKey(in, card) },
		"ByKey,hot": func(in stream) stream { return holdfast.ByKey(in, func(payment) string { return "hot" }) },
		"ByKey,struct": func(in stream) stream {
			return holdfast.ByKey(in, func(p payment) pair { return pair{p.Card, p.Merchant} })
		},
		"ByPartialKey": func(in stream) stream { return holdfast.ByPartialKey(in, card) },
		"All":          holdfast.All[payment],
		"Global":       holdfast.Global[payment],
		"Custom": func(in stream) stream {
			return holdfast.Custom(in, func(p payment, tasks int) int { return int(p.Cents) % tasks })
		},
	} {
		cases[name] = func(in stream) { sink(group(in), 4) }
	}
	runEach(b, "memory", cases)
}

func BenchmarkShape(b *testing.B) {
	runEach(b, "memory", map[string]wiring{
		"tasks=256":        through(passing[payment](), 256),
		"tasks=256,ByKey":  func(in holdfast.Stream[payment]) { through(passing[payment](), 256)(holdfast.ByKey(in, card)) },
		"tasks=1000":       through(passing[payment](), 1000),
		"tasks=1000,ByKey": func(in holdfast.Stream[payment]) { through(passing[payment](), 1000)(holdfast.ByKey(in, card)) },
		"tasks=1000x1000,ByKey": func(in holdfast.Stream[payment]) {
			sink(holdfast.ByKey(holdfast.Bolt(in, "work", passing[payment](), holdfast.Tasks(1000)), card), 1000)
		},
		"Merge": func(in holdfast.Stream[payment]) {
			discard(holdfast.Merge(in, holdfast.Bolt(in, "pass", passing[payment]())))
		},
		"bolts=20": func(in holdfast.Stream[payment]) {
			for i := range 19 {
				in = holdfast.Bolt(in, fmt.Sprint("pass", i), passing[payment]())
			}
			discard(in)
		},
		"fan-out=10000": through(bolt.Func(func(_ context.Context, _ payment, out *bolt.Out[int]) error {
			for i := range 10_000 {
				out.Emit(i)
			}
			return nil
		}), 1),
		"wait=5ms,tasks=256": through(bolt.Map(func(_ context.Context, p payment) (payment, error) {
			time.Sleep(5 * time.Millisecond)
			return p, nil
		}), 256),
	})
}

// BenchmarkStore writes each message to the store.
func BenchmarkStore(b *testing.B) {
	for _, kind := range []string{"memory", "file", "redis"} {
		for _, bytes := range []int{10, 1 << 20} {
			b.Run(fmt.Sprintf("%s,bytes=%d", kind, bytes), func(b *testing.B) {
				b.SetBytes(int64(bytes))
				runAll(b, kind, journalled(b.N, strings.Repeat("x", bytes)), discard)
			})
		}
		b.Run(kind+",struct", func(b *testing.B) {
			runAll(b, kind, journalled(b.N, payment{time.Now(), "card-1", "a shop", 999}), discard)
		})
	}
}

func journalled[T any](messages int, v T) spout.Source[T] {
	return spout.Func(func(ctx context.Context, out *spout.Out[T]) (err error) {
		for n := 0; n < messages && err == nil; n++ {
			err = out.Emit(ctx, v)
		}
		return err
	}).Bounded("journalled")
}

func BenchmarkState(b *testing.B) {
	cents := bolt.Sum(card, func(p payment) int64 { return p.Cents })
	type state = bolt.State[string, int64]
	cases := map[string]wiring{
		"Sum":     through(cents, 2),
		"Sum,hot": through(bolt.CountBy(func(payment) string { return "hot" }), 2),
		"Aggregate,map": through(bolt.Aggregate(card, bolt.Aggregator[payment, map[int64]int, int]{
			Create: func() map[int64]int { return map[int64]int{} },
			Add:    func(digits map[int64]int, p payment) map[int64]int { digits[p.Cents%10]++; return digits },
			Result: func(digits map[int64]int) int { return len(digits) },
		}), 2),
		"Keyed": through(bolt.Keyed(card, func(_ context.Context, p payment, s *state, _ *bolt.Out[int64]) error {
			s.Value += p.Cents
			return nil
		}, nil), 2),
		"Keyed,emit": through(bolt.Keyed(card, func(_ context.Context, p payment, s *state, out *bolt.Out[int64]) error {
			s.Value += p.Cents
			out.Emit(s.Value)
			return nil
		}, nil), 2),
		"Keyed,slice": through(bolt.Keyed(card, func(_ context.Context, p payment, s *bolt.State[string, []int64], _ *bolt.Out[int64]) error {
			s.Value = append(s.Value[max(len(s.Value)-9, 0):], p.Cents)
			return nil
		}, nil), 2),
		"Join": func(in holdfast.Stream[payment]) {
			id := func(p payment) int64 { return p.At.UnixNano() }
			discard(holdfast.Join(in, holdfast.Bolt(in, "pass", passing[payment]()), "join", bolt.InnerJoin(bolt.Tumbling(time.Second), id, id), holdfast.Tasks(2)))
		},
	}
	for name, w := range windows {
		cases["Window,"+name] = through(bolt.Window(w, cents), 2)
	}
	runEach(b, "redis", cases)
}
