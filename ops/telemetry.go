package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast"
)

const (
	// flushPatience is all that a collector which is down can add to a stop.
	flushPatience = time.Second
	// The defaults of the span queue hold a few large traces, and show them soon.
	spanQueue = 16384
	spanDelay = time.Second
)

// Telemetry is the OpenTelemetry SDK, set up as [Main] sets it up.
type Telemetry struct {
	// Service is the name that the spans and metrics have.
	Service string
	// Metrics serves the metrics to Prometheus.
	Metrics http.Handler

	traces   *sdktrace.TracerProvider
	meters   *metric.MeterProvider
	sampling holdfast.Sampling
}

// StartTelemetry exports spans by OTLP, keeps metrics for Prometheus, and makes
// both providers the global ones. It obeys the standard OTEL_* variables, of which
// OTEL_SERVICE_NAME overrides service. A collector that is down costs only spans.
func StartTelemetry(ctx context.Context, service string) (*Telemetry, error) {
	about, err := resource.New(ctx, resource.WithAttributes(semconv.ServiceName(service), semconv.ServiceInstanceID(uuid.NewString())),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	name, _ := about.Set().Value(semconv.ServiceNameKey)
	t := &Telemetry{Service: name.AsString()}
	if err := cmp.Or(t.startTraces(ctx, about), t.startMetrics(ctx, about)); err != nil {
		return nil, err
	}
	// With no endpoint named, it is only to be expected that no collector is there.
	level, sometimes := slog.LevelDebug, &rate.Sometimes{Interval: time.Minute}
	if hasEndpoint("TRACES") {
		level = slog.LevelWarn
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		sometimes.Do(func() { slog.Log(context.Background(), level, "telemetry is being dropped", "error", err) })
	}))
	otel.SetTracerProvider(t.traces)
	otel.SetMeterProvider(t.meters)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return t, nil
}

// setting returns a variable whose letter case does not matter.
func setting(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

func hasEndpoint(signal string) bool {
	return setting("OTEL_EXPORTER_OTLP_ENDPOINT")+setting("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT") != ""
}

// unlessEndpoint is for the standard's default of plain HTTP on localhost, where Go's exporters would use TLS.
// Most often nothing listens there, and retries would only hold up the end of each run.
func unlessEndpoint[Option any](signal string, options ...Option) []Option {
	if hasEndpoint(signal) {
		return nil
	}
	return options
}

func (t *Telemetry) startTraces(ctx context.Context, about *resource.Resource) (err error) {
	var sampler sdktrace.Sampler
	if t.sampling, sampler, err = samplingFromEnv(); err != nil {
		return err
	}
	var exporter sdktrace.SpanExporter
	switch kind, protocol := setting("OTEL_TRACES_EXPORTER"), cmp.Or(setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), setting("OTEL_EXPORTER_OTLP_PROTOCOL")); {
	case kind == "none" || setting("OTEL_SDK_DISABLED") == "true":
		t.sampling, t.traces = holdfast.Sampling{}, sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
		return nil
	case kind != "" && kind != "otlp":
		return fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and must be otlp or none", kind)
	case protocol == "grpc":
		exporter, err = otlptracegrpc.New(ctx, unlessEndpoint("TRACES", otlptracegrpc.WithInsecure(), otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{}))...)
	case protocol != "" && protocol != "http/protobuf":
		return fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, and must be http/protobuf or grpc", protocol)
	default:
		exporter, err = otlptracehttp.New(ctx, unlessEndpoint("TRACES", otlptracehttp.WithInsecure(), otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}))...)
	}
	if err != nil {
		return err
	}
	var batching []sdktrace.BatchSpanProcessorOption
	if setting("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdktrace.WithMaxQueueSize(spanQueue))
	}
	if setting("OTEL_BSP_SCHEDULE_DELAY") == "" {
		batching = append(batching, sdktrace.WithBatchTimeout(spanDelay))
	}
	t.traces = sdktrace.NewTracerProvider(sdktrace.WithResource(about), sdktrace.WithSampler(sampler), sdktrace.WithBatcher(exporter, batching...))
	return nil
}

func (t *Telemetry) startMetrics(ctx context.Context, about *resource.Resource) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	options := []metric.Option{metric.WithResource(about)}
	for kind := range strings.SplitSeq(cmp.Or(setting("OTEL_METRICS_EXPORTER"), "prometheus"), ",") {
		switch kind = strings.TrimSpace(kind); {
		case kind == "none" || setting("OTEL_SDK_DISABLED") == "true":
		case kind == "prometheus":
			reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
			if err != nil {
				return err
			}
			options = append(options, metric.WithReader(reader))
		case kind == "otlp":
			exporter, err := otlpmetrichttp.New(ctx, unlessEndpoint("METRICS", otlpmetrichttp.WithInsecure(), otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{}))...)
			if err != nil {
				return err
			}
			options = append(options, metric.WithReader(metric.NewPeriodicReader(exporter)))
		default:
			return fmt.Errorf("OTEL_METRICS_EXPORTER has %q, and may list only prometheus, otlp and none", kind)
		}
	}
	t.meters = metric.NewMeterProvider(options...)
	return nil
}

// Options make a run report here.
func (t *Telemetry) Options() []holdfast.RunOption {
	return []holdfast.RunOption{holdfast.Tracing(t.traces, t.sampling), holdfast.Metrics(t.meters)}
}

// Close sends what is left, and gives that up after a second.
func (t *Telemetry) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushPatience)
	defer cancel()
	if err := errors.Join(t.traces.Shutdown(ctx), t.meters.Shutdown(ctx)); err != nil {
		otel.Handle(err)
	}
}
