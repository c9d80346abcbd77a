package holdfast_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

var everything = holdfast.Sampling{Share: 1}

type recording struct {
	*tracetest.SpanRecorder
	provider *sdktrace.TracerProvider
}

func record() recording {
	recorder := tracetest.NewSpanRecorder()
	return recording{recorder, sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(recorder))}
}

func (r recording) option(sampling holdfast.Sampling) holdfast.RunOption {
	return holdfast.Tracing(r.provider, sampling)
}

func (r recording) named(name string) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(r.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
}

func tag(s sdktrace.ReadOnlySpan, key string) string {
	for _, a := range s.Attributes() {
		if string(a.Key) == key {
			return fmt.Sprint(a.Value.AsInterface())
		}
	}
	return ""
}

// paths returns, sorted, the name and outcome of each span after the names of its ancestors.
func (r recording) paths() (paths []string) {
	byID := map[trace.SpanID]sdktrace.ReadOnlySpan{}
	for _, s := range r.Ended() {
		byID[s.SpanContext().SpanID()] = s
	}
	for _, s := range r.Ended() {
		path := s.Name() + "=" + tag(s, "holdfast.outcome")
		for parent := byID[s.Parent().SpanID()]; parent != nil; parent = byID[parent.Parent().SpanID()] {
			path = parent.Name() + " > " + path
		}
		paths = append(paths, path)
	}
	slices.Sort(paths)
	return paths
}

func TestEachFormOfBoltHasItsPlaceInTheTrace(t *testing.T) {
	r := record()
	own := func(ctx context.Context) {
		_, span := r.provider.Tracer("test").Start(ctx, "own")
		span.End()
	}
	traced := tap(func(ctx context.Context, _ int) error { own(ctx); return nil })
	_, w := start(t, replay.Memory(), spout.Seq(slices.Values([]int{1})), func(in ints) {
		held := holdfast.Bolt(holdfast.Bolt(in, "each", traced), "held", bolt.Manual(func(ctx context.Context, in *bolt.Tuple[int], out *bolt.Collector[int]) error {
			go func() {
				own(ctx)
				_, _ = out.Emit(in.Value, in), in.Ack()
			}()
			return nil
		}))
		holdfast.Bolt(holdfast.Bolt(held, "guarded", bolt.Guarded(traced)), "batch", bolt.Batch(9, 0, func(ctx context.Context, _ []bolt.Item[int]) error {
			own(ctx)
			return nil
		}))
	}, r.option(everything))
	must(t, w.Wait())

	want, path := []string{"send in=accepted", "send in > store in=stored", "send in > deliver in=delivered", "send in > deliver in > settle in=completed"}, "send in > deliver in"
	for _, name := range []string{"each", "held", "guarded", "batch"} {
		path += " > process " + name
		want = append(want, path+"=acked", path+" > own=")
	}
	slices.Sort(want)
	equalSlices(t, "spans", r.paths(), want)
	for _, s := range r.Ended() {
		if s.Name() != "own" && (tag(s, "messaging.message.id") != tag(r.named("send in")[0], "messaging.message.id") || tag(s, "messaging.system") != "holdfast") {
			t.Errorf("span %s has %v", s.Name(), s.Attributes())
		}
	}
}

func TestATraceSaysWhoHeldTheTupleAndHowLongItQueued(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := record()
		holdfasttest.Run(t, []int{1, 2}, func(in ints) ints {
			return holdfast.Bolt(holdfast.Bolt(in, "slow", slow(time.Second)), "keeper", bolt.Manual(func(ctx context.Context, in *bolt.Tuple[int], _ *bolt.Collector[int]) error {
				if in.Value == 2 && firstAttempt(ctx) {
					return nil
				}
				return in.Ack()
			}))
		}, r.option(everything))
		equal(t, "the second tuple's time in the queue", tag(r.named("process slow")[1], "holdfast.queue_seconds"), "1")
		verdict := r.named("settle input")[1]
		equal(t, "the verdict", fmt.Sprint(tag(verdict, "holdfast.outcome"), " ", tag(verdict, "error.type"), " ", tag(verdict, "holdfast.component")), "replayed held keeper")
		equal(t, "the keeper's span", tag(r.named("process keeper")[1], "holdfast.outcome"), "held")
	})
}

func TestATraceStaysInItsBudgetAndShowsItsFailure(t *testing.T) {
	const n = 50_000
	r := record()
	holdfasttest.Run(t, []int{0}, func(in ints) ints {
		return holdfast.Bolt(holdfast.Bolt(in, "split", fanOut(n)), "work", failing(is(n-1), bolt.Permanent(errBoom)))
	}, r.option(everything))
	verdict, bolts := r.named("settle input")[0], len(r.named("process split"))+len(r.named("process work"))+len(r.named("process output"))
	var omitted int
	_, _ = fmt.Sscan(tag(verdict, "holdfast.spans_omitted"), &omitted)
	if bolts != 500 || bolts+omitted < n || verdict.Status().Description != "boom" || tag(verdict, "holdfast.component") != "work" {
		t.Errorf("%d spans of bolts, and the verdict %v %v", bolts, verdict.Status(), verdict.Attributes())
	}
}

func TestTheTraceOfEachJoinedMessageLeadsToTheResult(t *testing.T) {
	r := record()
	holdfasttest.Run(t, upTo(3), through(gather(3)), r.option(everything)).WantOut(3)
	result := r.named("process output")[0]
	for _, input := range r.named("process work") {
		leads := input.SpanContext().Equal(result.Parent()) || len(input.Links()) == 1 && input.Links()[0].SpanContext.Equal(result.Parent())
		back := input.SpanContext().Equal(result.Parent()) || slices.ContainsFunc(result.Links(), func(l sdktrace.Link) bool { return l.SpanContext.Equal(input.SpanContext()) })
		if !leads || !back {
			t.Errorf("the span of message %s has links %v, and the result %v", tag(input, "messaging.message.id"), input.Links(), result.Links())
		}
	}
}

func TestSamplingAndFailuresKeepToTheirRates(t *testing.T) {
	for name, c := range map[string]struct {
		sampling holdfast.Sampling
		fails    bool
		lo, hi   int
	}{
		"per second": {holdfast.Sampling{PerSecond: 10}, false, 100, 110},
		"a share":    {holdfast.Sampling{Share: 0.1}, false, 800, 1200},
		"none":       {holdfast.Sampling{}, false, 0, 0},
		"failures":   {holdfast.Sampling{}, true, 650, 700},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := record()
				_, w := start(t, replay.Memory(), spout.Slice(upTo(10_000)).Rate(1000), into(failing(func(int) bool { return c.fails }, bolt.Permanent(errBoom))),
					r.option(c.sampling), holdfast.TolerateDeadLetters(10_000))
				must(t, w.Wait())
				if n := len(r.named("send in")); n < c.lo || n > c.hi || len(r.named("settle in")) != n {
					t.Errorf("%d messages were traced in 10 s, with %d verdicts", n, len(r.named("settle in")))
				}
			})
		})
	}
}

func TestAMessageFollowsItsCallerAndAFailureJoinsTheCallersTrace(t *testing.T) {
	r := record()
	var inbox spout.Inbox[int]
	topology, w := start(t, replay.Memory(), inbox.Source(), into(failing(is(3), bolt.Permanent(errBoom))), r.option(holdfast.Sampling{PerSecond: 1000, FollowCallers: true}))
	for v, flags := range map[byte]trace.TraceFlags{1: trace.FlagsSampled, 2: 0, 3: 0} {
		caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{v}, SpanID: trace.SpanID{v}, TraceFlags: flags})
		_, err := inbox.Submit(trace.ContextWithSpanContext(t.Context(), caller), fmt.Sprint(v), int(v))
		must(t, err)
	}
	must(t, w.Stop())
	var traced []int
	for _, s := range r.named("send in") {
		traced = append(traced, int(s.Parent().TraceID()[0]))
	}
	equalSlices(t, "the traces that were continued", sorted(traced), []int{1, 3})
	equal(t, "the dead letter's trace", deadLetters(t, topology)[0].TraceID, trace.TraceID{3}.String())
}

func TestATracedMessageSkipsTheRestOfAFailedTreeToo(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var calls atomic.Int64
		start(t, replay.Memory(), emitting(append(make([]int, 1000), 1)...), func(in ints) {
			into(tap(func(_ context.Context, v int) error {
				calls.Add(int64(v))
				return map[int]error{1: errBoom}[v]
			}))(holdfast.Bolt(in, "fan", bolt.Func(func(_ context.Context, v int, out *bolt.Out[int]) error {
				for range 1 + 199*v {
					out.Emit(v)
				}
				return nil
			})))
		}, record().option(everything), holdfast.Retry(replay.Policy{Attempts: 3}))
		time.Sleep(time.Minute)
		if calls.Load() != 3 {
			t.Errorf("%d calls in 3 attempts", calls.Load())
		}
	})
}

func TestTracingDoesNotChangeIdempotencyKeys(t *testing.T) {
	for name, middle := range map[string]bolt.Bolt[int, int]{"each": pass(), "guarded": bolt.Guarded(pass()), "manual": gather(1), "join": gather(2)} {
		t.Run(name, func(t *testing.T) {
			r := record() // the first attempt is not traced, and the second is
			keys := map[int][]string{}
			holdfasttest.Run(t, []int{1}, func(in ints) holdfast.Stream[bolt.None] {
				return holdfast.Bolt(holdfast.Bolt(holdfast.Bolt(in, "split", fanOut(2)), "middle", middle), "last", bolt.Sink(func(ctx context.Context, v int) error {
					if keys[v] = append(keys[v], tuple.From(ctx).Key()); v > 2 && firstAttempt(ctx) {
						return errBoom
					}
					return nil
				}))
			}, r.option(holdfast.Sampling{}))
			for v, both := range keys {
				if len(both) != 2 || both[0] != both[1] || len(r.named("process last")) == 0 {
					t.Errorf("value %d had the keys %v", v, both)
				}
			}
		})
	}
}
