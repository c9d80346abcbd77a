package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/internal/status"
)

// Percentiles cover latencyWindows windows of windowLength, the newest unfinished.
const (
	latencyWindows = 2
	windowLength   = 30 * time.Second
	longestLatency = time.Hour
)

// latencyBounds are the buckets of the exported histograms, in seconds.
var latencyBounds = []float64{1e-7, 1e-6, 1e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}

// Latency is a distribution of times, measured once for each batch. It is safe for concurrent use.
type Latency struct {
	exported metric.Float64Histogram
	labels   []metric.RecordOption

	mu      sync.Mutex
	windows *hdrhistogram.WindowedHistogram // made at the first use
}

func newLatency(exported metric.Float64Histogram, labels ...attribute.KeyValue) *Latency {
	return &Latency{exported: exported, labels: []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(labels...))}}
}

// Observe records the time of a batch's tuples. The percentiles count each of
// them, and the exported histogram, which has no weights, the batch.
func (l *Latency) Observe(d time.Duration, tuples int) {
	l.exported.Record(context.Background(), d.Seconds(), l.labels...)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.windows == nil {
		l.windows = hdrhistogram.NewWindowed(latencyWindows, 1, int64(longestLatency), 1)
	}
	_ = l.windows.Current.RecordValues(int64(min(max(d, 1), longestLatency)), int64(tuples)) // it is in range
}

func (l *Latency) rotate() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.windows != nil {
		l.windows.Rotate()
	}
}

func (l *Latency) percentiles() status.Latency {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.windows == nil {
		return status.Latency{}
	}
	all := l.windows.Merge()
	at := func(percent float64) float64 { return time.Duration(all.ValueAtQuantile(percent)).Seconds() }
	return status.Latency{P50: at(50), P99: at(99), P999: at(99.9)}
}
