package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/tuple"
)

// instruments are what is read from a status, by their names after "holdfast.".
var instruments = []struct {
	name, about string
	counter     bool
}{
	{"emitted", "Messages that a spout has had accepted, or tuples that a bolt has sent.", true},
	{"executed", "Tuples that a bolt has taken.", true},
	{"acked", "Messages that have completed, or tuples that a bolt has acked.", true},
	{"failed", "Failed attempts or tuples, by cause.", true},
	{"replayed", "Replays of a source's messages.", true},
	{"dead_letters", "Dead letters that a source has in the store.", false},
	{"pending", "Messages that are in flight or wait for a retry.", false},
	{"lag", "What a partition has that its spout has not emitted, in the source's own unit.", false},
	{"restarts", "Times that a spout has begun a partition again after an error.", true},
	{"queued", "Tuples in a bolt's queue.", false},
	{"capacity", "The share of its tasks' time that a bolt is working.", false},
	{"breaker.open", "1 while a guarded bolt's circuit breaker is not closed.", false},
	{"state.cells", "Cells that a stateful bolt has in the store.", false},
	{"state.timers", "Cells that are due some time.", false},
	{"state.duplicates", "Tuples that were recognised as replays.", true},
	{"state.differing_replays", "Messages whose replays brought other values, which were counted too.", true},
	{"state.watermark", "A stateful bolt's watermark, in seconds since 1970.", false},
	{"acker.trees", "Trees that a shard is tracking.", false},
	{"acker.timeouts", "Trees that a shard has given up as lost.", true},
	{"store.errors", "Writes that the pending store has refused.", true},
	{"store.breaker.open", "1 while the circuit breaker of a Redis server is not closed.", false},
	{"link.sent", "Bytes that have been sent to other workers.", true},
	{"link.dropped", "Frames that were damaged or foreign.", true},
	{"link.resets", "Links that have lost a frame.", true},
	{"paused", "1 while the topology is paused.", false},
	{"user", "The topology's own counters.", true},
}

// Export makes a worker's status known to the meter, until the returned function is called.
func (m *Metrics) Export(snapshot func() status.Worker) (stop func() error, errs error) {
	byName := map[string]metric.Float64Observable{}
	var all []metric.Observable
	for _, i := range instruments {
		var err error
		if i.counter {
			byName[i.name], err = m.meter.Float64ObservableCounter("holdfast."+i.name, metric.WithDescription(i.about))
		} else {
			byName[i.name], err = m.meter.Float64ObservableGauge("holdfast."+i.name, metric.WithDescription(i.about))
		}
		errs, all = errors.Join(errs, err), append(all, byName[i.name])
	}
	registration, err := m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		observeWorker(snapshot(), func(name string, value float64, labels ...attribute.KeyValue) {
			o.ObserveFloat64(byName[name], value, metric.WithAttributes(m.topology), metric.WithAttributes(labels...))
		})
		return nil
	}, all...)
	errs = errors.Join(errs, err)
	if errs != nil {
		return nil, errs
	}
	return registration.Unregister, nil
}

type observe func(name string, value float64, labels ...attribute.KeyValue)

var flag = map[bool]float64{true: 1}

func observeWorker(s status.Worker, observe observe) {
	for _, c := range s.Components {
		observeComponent(c, observe)
	}
	for i, shard := range s.Ackers {
		observe("acker.trees", float64(shard.Trees), attribute.Int("shard", i))
		observe("acker.timeouts", float64(shard.Timeouts), attribute.Int("shard", i))
	}
	for server, state := range s.Store.Breakers {
		observe("store.breaker.open", flag[state != "closed"], attribute.String("server", server))
	}
	for name, n := range s.Counters {
		observe("user", float64(n), attribute.String("counter", name))
	}
	observe("store.errors", float64(s.Store.Errors))
	observe("link.sent", float64(s.Links.Sent))
	observe("link.dropped", float64(s.Links.Dropped))
	observe("link.resets", float64(s.Links.Resets))
	observe("paused", flag[s.State == "paused"])
}

func observeComponent(c status.Component, observe observe) {
	kind := map[bool]string{true: "spout", false: "bolt"}[c.Spout]
	labels := []attribute.KeyValue{attribute.String("component", c.Name), attribute.String("kind", kind)}
	for name, n := range map[string]int64{"emitted": c.Emitted, "acked": c.Acked, "replayed": c.Replayed, "dead_letters": c.Dead, "pending": c.Pending} {
		observe(name, float64(n), labels...)
	}
	// Each cause from the start, or a rate would miss its first failure.
	for _, cause := range []tuple.Cause{tuple.Failed, tuple.Hung, tuple.Held, tuple.Lost, tuple.Crashed} {
		observe("failed", float64(c.Failed[string(cause)]), append(labels, attribute.String("cause", string(cause)))...)
	}
	for partition, lag := range c.Lag {
		observe("lag", float64(lag), append(labels, attribute.String("partition", partition))...)
	}
	if c.Spout {
		observe("restarts", float64(c.Restarts), labels...)
	} else {
		observe("executed", float64(c.Executed), labels...)
		observe("queued", float64(c.Queued), labels...)
		observe("capacity", c.Capacity, labels...)
	}
	if s := c.State; s != nil {
		observe("state.cells", float64(s.Cells), labels...)
		observe("state.timers", float64(s.Timers), labels...)
		observe("state.duplicates", float64(s.Duplicates), labels...)
		observe("state.differing_replays", float64(s.Differing), labels...)
		if !s.Watermark.IsZero() {
			observe("state.watermark", float64(s.Watermark.UnixMilli())/1000, labels...)
		}
	}
	if c.Breaker != "" {
		observe("breaker.open", flag[c.Breaker != "closed"], labels...)
	}
}
