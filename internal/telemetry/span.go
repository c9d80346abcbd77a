package telemetry

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/tuple"
)

const maxErrorBytes = 4096

// System marks the engine's spans. The engine has sampled those already.
var System = semconv.MessagingSystemKey.String("holdfast")

const (
	outcomeKey   = attribute.Key("holdfast.outcome")
	attemptKey   = attribute.Key("holdfast.attempt")
	componentKey = attribute.Key("holdfast.component")
	taskKey      = attribute.Key("holdfast.task")
	workerKey    = attribute.Key("holdfast.worker")
	queueKey     = attribute.Key("holdfast.queue_seconds")
	ageKey       = attribute.Key("holdfast.age_seconds")
	omittedKey   = attribute.Key("holdfast.spans_omitted")
)

// operation is what a span records.
type operation struct {
	name string
	kind trace.SpanStartOption
}

var (
	send    = operation{"send", trace.WithSpanKind(trace.SpanKindProducer)}
	store   = operation{"store", trace.WithSpanKind(trace.SpanKindClient)}
	deliver = operation{"deliver", trace.WithSpanKind(trace.SpanKindInternal)}
	process = operation{"process", trace.WithSpanKind(trace.SpanKindConsumer)}
	settle  = operation{"settle", trace.WithSpanKind(trace.SpanKindClient)}
	result  = operation{"result", trace.WithSpanKind(trace.SpanKindInternal)}
)

// spanHead is what every span starts with.
type spanHead struct {
	operation          operation
	parent             trace.SpanContext
	component, message string
	at                 time.Time
	links              []trace.Link
}

// arguments is room for the start of a span. The tracer is an interface, so its arguments cannot be on the
// stack. It reads them into a trace.SpanConfig, which has copies.
type arguments struct {
	attributes [8]attribute.KeyValue
	options    [4]trace.SpanStartOption
}

var spareArguments = sync.Pool{New: func() any { return new(arguments) }}

func (t *Tracer) start(head spanHead, more ...attribute.KeyValue) trace.Span {
	room := spareArguments.Get().(*arguments)
	defer spareArguments.Put(room)
	attributes := append(room.attributes[:0], System, semconv.MessagingOperationName(head.operation.name),
		semconv.MessagingDestinationName(head.component), semconv.MessagingMessageID(clean(head.message)))
	attributes = append(attributes, more...)
	options := append(room.options[:0], head.operation.kind, trace.WithTimestamp(head.at), trace.WithAttributes(attributes...))
	if len(head.links) > 0 {
		options = append(options, trace.WithLinks(head.links...))
	}
	ctx := trace.ContextWithSpanContext(context.Background(), head.parent)
	_, span := t.tracer.Start(ctx, head.operation.name+" "+head.component, options...)
	return span
}

// describe adds a failure to a span.
func describe(span trace.Span, f *tuple.Failure) {
	text := string(f.Cause)
	if f.Err != nil {
		text = clean(fmt.Sprint(f.Err))
	}
	span.SetStatus(codes.Error, text)
	span.SetAttributes(semconv.ErrorTypeKey.String(string(f.Cause)), componentKey.String(f.Component), taskKey.Int(f.Task))
	if f.Age > 0 {
		span.SetAttributes(ageKey.Float64(f.Age.Seconds()))
	}
}

// clean makes a user's text fit for OTLP, where one invalid byte costs a whole batch of spans.
func clean(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "\uFFFD")
}
