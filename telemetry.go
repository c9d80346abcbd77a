package holdfast

import (
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/telemetry"
)

// Sampling says which messages are traced. The engine decides once for each
// message, and an unsampled one costs nothing. Whatever it says, a message that
// fails is traced from then on, up to 50 a second.
type Sampling struct {
	// PerSecond traces up to so many messages a second.
	PerSecond float64
	// Share, if above zero, traces that share of the messages instead.
	Share float64
	// FollowCallers traces a message that is emitted under a span if, and only
	// if, that span is sampled. With PerSecond, it traces up to 50 of those a second.
	FollowCallers bool
}

// Tracing sets where spans go, and which messages have them. The default is
// OpenTelemetry's global provider, with ten messages a second and following
// callers. The provider's own sampler should keep the spans that it is offered.
// Its span processor must not block, as a batching one does not: some spans end
// under a lock that intake needs.
func Tracing(provider trace.TracerProvider, sampling Sampling) RunOption {
	return func(c *engine.Config) { c.Traces, c.Sampling = provider, telemetry.Sampling(sampling) }
}

// Metrics sets where metrics go. The default is OpenTelemetry's global provider.
func Metrics(provider metric.MeterProvider) RunOption {
	return func(c *engine.Config) { c.Meters = provider }
}

// Counter is a count of the topology's own, such as of empty lines. It shows in
// the metrics and the dashboard. It is kept in memory, and counts a replay again.
// It is safe for concurrent use.
type Counter struct{ n atomic.Int64 }

// Counter returns the counter with a name, which is like a component's. Call it while wiring.
func (t *Topology) Counter(name string) *Counter {
	if t.counters[name] == nil {
		t.checkName("counter", name)
		t.counters[name] = new(Counter)
	}
	return t.counters[name]
}

// Add adds to the count.
func (c *Counter) Add(n uint) { c.n.Add(int64(n)) }

// Value returns the count.
func (c *Counter) Value() int64 { return c.n.Load() }

// Counters returns the value of each counter. It may be called once the topology is wired.
func (t *Topology) Counters() map[string]int64 {
	values := map[string]int64{}
	for name, c := range t.counters {
		values[name] = c.Value()
	}
	return values
}
