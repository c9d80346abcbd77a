package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/tuple"
)

// A first attempt has spanBudget spans of bolts. Each later one has half as many, down to minSpanBudget.
const (
	spanBudget    = 500
	minSpanBudget = 32
)

// Tracer makes the spans of one worker. It is safe for concurrent use.
type Tracer struct {
	tracer  trace.Tracer
	sampler sampler
	worker  attribute.KeyValue
}

// NewTracer returns the tracer of the worker with a name.
func NewTracer(provider trace.TracerProvider, sampling Sampling, worker string) *Tracer {
	return &Tracer{provider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)), newSampler(sampling), workerKey.String(worker)}
}

// Choose returns, in order, which of n new messages to trace, callers aside.
func (t *Tracer) Choose(n int) []int { return t.sampler.choose(n) }

// Send begins the trace context of a new message, which Choose has chosen or not.
func (t *Tracer) Send(s *TraceContext, m Message, chosen bool) {
	if t.sampler.FollowCallers && s.Context.IsValid() {
		chosen = s.Context.IsSampled() && t.sampler.callers.Allow()
	}
	if chosen {
		t.send(s, m, time.Now())
	} else {
		s.Context = s.Context.WithTraceFlags(s.Context.TraceFlags().WithSampled(false))
	}
}

func (t *Tracer) send(s *TraceContext, m Message, at time.Time) {
	head := spanHead{operation: send, parent: s.Context, component: m.Source, message: m.ID.String(), at: at}
	span := t.start(head, t.worker, semconv.MessagingOperationTypeSend, outcomeKey.String("accepted"))
	span.End(trace.WithTimestamp(at))
	s.Context = span.SpanContext()
}

// Stored records the write of a traced message.
func (t *Tracer) Stored(s *TraceContext, m Message, began time.Time) {
	head := spanHead{operation: store, parent: s.Context, component: m.Source, message: m.ID.String(), at: began}
	t.start(head, t.worker, outcomeKey.String("stored")).End()
}

// Deliver begins an attempt at a traced message, and returns what its tuples carry.
func (t *Tracer) Deliver(s *TraceContext, m Message) *batch.Trace {
	attempt := &batch.TracedAttempt{MessageID: m.ID.String(), Number: m.Attempt}
	attempt.Budget.Store(max(int64(spanBudget)>>(m.Attempt-1), minSpanBudget))
	head := spanHead{operation: deliver, parent: s.Context, component: m.Source, message: attempt.MessageID, at: m.Delivered}
	span := t.start(head, t.worker, attemptKey.Int(m.Attempt), outcomeKey.String("delivered"))
	span.End(trace.WithTimestamp(m.Delivered))
	s.attempt = &batch.Trace{Span: span.SpanContext(), Sent: m.Delivered, Attempt: attempt}
	return s.attempt
}

// Force traces a message that has failed, unless too many do, and returns its trace context.
func (t *Tracer) Force(s *TraceContext, m Message, now time.Time) *TraceContext {
	if s.Traced() || !t.sampler.failures.AllowN(now, 1) {
		return s
	}
	forced := new(TraceContext)
	if s != nil {
		forced.Context = s.Context
	}
	t.send(forced, m, m.Delivered)
	return forced
}

// Settle records the verdict on an attempt at a traced message.
func (t *Tracer) Settle(s *TraceContext, m Message, failure *tuple.Failure) {
	if s.attempt == nil {
		t.Deliver(s, m) // it was not traced while it ran
	}
	attempt := s.attempt
	s.attempt = nil
	outcome := "replayed"
	switch {
	case failure == nil:
		outcome = "completed"
	case failure.Final:
		outcome = "dead"
	}
	head := spanHead{operation: settle, parent: attempt.Span, component: m.Source, message: attempt.Attempt.MessageID, at: attempt.Sent}
	span := t.start(head, t.worker, semconv.MessagingOperationTypeSettle, attemptKey.Int(m.Attempt), outcomeKey.String(outcome))
	if over := -attempt.Attempt.Budget.Load(); over > 0 {
		span.SetAttributes(omittedKey.Int64(over))
	}
	if failure != nil {
		describe(span, failure)
	}
	span.End()
}

// Result records that a stateful bolt has made a result of some traced tuples, and
// returns its trace context. That goes on in the trace of the latest, to which each of the others leads.
func (t *Tracer) Result(inputs []batch.Trace, bolt string) *TraceContext {
	last, now := inputs[len(inputs)-1], time.Now()
	var links []trace.Link
	for _, in := range inputs {
		if in.Span.TraceID() != last.Span.TraceID() {
			links = append(links, trace.Link{SpanContext: in.Span})
		}
	}
	record := func(in batch.Trace, links []trace.Link) trace.SpanContext {
		head := spanHead{operation: result, parent: in.Span, component: bolt, message: in.Attempt.MessageID, at: now, links: links}
		span := t.start(head, t.worker, outcomeKey.String("emitted"))
		span.End()
		return span.SpanContext()
	}
	emitted := record(last, links)
	for _, in := range inputs {
		if in.Span.TraceID() != last.Span.TraceID() && in.Attempt.Budget.Add(-1) >= 0 {
			record(in, []trace.Link{{SpanContext: emitted}})
		}
	}
	return &TraceContext{Context: emitted}
}

// Step is a bolt's work on a traced tuple.
type Step struct {
	// Trace is what the tuple's children carry.
	Trace batch.Trace
	span  trace.Span // nil beyond the budget

	// The span is given these with its outcome. The SDK copies the attributes that a span starts with twice,
	// and all of them again when one is added, so it starts with only those that a sampler may go by.
	tracer *Tracer
	task   int
	queued time.Duration
}

// Process begins a step. It hangs from the tuple's first trace, and links to any others.
func (t *Tracer) Process(traces []batch.Trace, bolt string, task int) *Step {
	step := &Step{Trace: traces[0], tracer: t, task: task}
	attempt := step.Trace.Attempt
	if attempt.Budget.Add(-1) < 0 {
		return step
	}
	var links []trace.Link
	for _, other := range traces[1:] {
		links = append(links, trace.Link{SpanContext: other.Span})
	}
	now := time.Now()
	step.queued = now.Sub(step.Trace.Sent)
	head := spanHead{operation: process, parent: step.Trace.Span, component: bolt, message: attempt.MessageID, at: now, links: links}
	step.span = t.start(head, semconv.MessagingOperationTypeProcess)
	step.Trace.Span = step.span.SpanContext()
	return step
}

// Context returns ctx with the step's span, for the handler's own to nest under. The step may be nil.
func (s *Step) Context(ctx context.Context) context.Context {
	switch {
	case s == nil:
		return ctx
	case s.span == nil: // and the handler's spans are left out too
		return trace.ContextWithSpanContext(ctx, s.Trace.Span.WithTraceFlags(0))
	}
	return trace.ContextWithSpan(ctx, s.span)
}

// LeadsTo links a step to another, under which its result goes on.
func (s *Step) LeadsTo(other *Step) {
	if s.span != nil && s.Trace.Span.TraceID() != other.Trace.Span.TraceID() {
		s.span.AddLink(trace.Link{SpanContext: other.Trace.Span})
	}
}

// End ends the step, with its failure if it had one. The step may be nil.
func (s *Step) End(failure *tuple.Failure) {
	if s != nil && s.span != nil {
		s.end(failure)
	}
}

func (s *Step) end(failure *tuple.Failure) {
	outcome := "acked"
	if failure != nil {
		outcome = string(failure.Cause)
	}
	s.span.SetAttributes(s.tracer.worker, attemptKey.Int(s.Trace.Attempt.Number), taskKey.Int(s.task),
		queueKey.Float64(s.queued.Seconds()), outcomeKey.String(outcome))
	if failure != nil {
		describe(s.span, failure)
	}
	s.span.End()
}
