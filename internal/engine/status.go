package engine

import (
	"slices"

	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/status"
)

// busyCapacity is the least capacity at which the busiest bolt counts as the bottleneck.
const busyCapacity = 0.5

// Status may be called once the run is ready.
func (r *Run) Status() status.Worker {
	s := status.Worker{Topology: r.graph.Name, Name: r.worker.Name, Started: r.started, State: r.state(), Counters: r.graph.Counters()}
	r.worker.Metrics.Fill(&s)
	if s.Store.Breakers = r.breakers(); r.config.Faults != nil {
		s.Faults = r.config.Faults.Active()
	}
	for _, shard := range r.worker.Trees.Shards() {
		s.Ackers = append(s.Ackers, status.Acker(shard))
	}
	for _, spout := range r.graph.Spouts {
		c := status.Component{Name: spout.Name(), Spout: true, Tasks: spout.Tasks()}
		r.fill(&c, spout)
		c.Emitted = spout.Counts().Accepted
		s.Components = append(s.Components, c)
	}
	busiest := -1
	for _, b := range r.graph.Bolts {
		c := status.Component{Name: b.Name(), Reads: slices.Compact(slices.Sorted(slices.Values(b.Reads)))}
		b.Fill(&c)
		r.fill(&c, b.Traits().Sources...)
		for i := 0; c.State != nil && i < len(b.Traits().Sources); i++ {
			c.Emitted += b.Traits().Sources[i].Counts().Accepted
		}
		if c.Capacity >= busyCapacity && (busiest < 0 || c.Capacity >= s.Components[busiest].Capacity) {
			busiest = len(s.Components)
		}
		s.Components = append(s.Components, c)
	}
	if busiest >= 0 {
		s.Components[busiest].Bottleneck = true
	}
	return s
}

func (r *Run) fill(c *status.Component, sources ...source.Runner) {
	r.worker.Metrics.Component(c.Name).Fill(c)
	for _, s := range sources {
		counts := s.Counts()
		c.Replayed, c.Pending, c.Dead = c.Replayed+counts.Replayed, c.Pending+counts.Pending(), c.Dead+int64(s.Dead())
	}
}

func (r *Run) state() string {
	switch {
	case r.stopping.Load():
		return "stopping"
	case r.paused.Load():
		return "paused"
	case r.probation.Active():
		return "probation"
	}
	return "running"
}

// Pause stops or resumes the delivery of the spouts' messages. What is in flight
// finishes, and the spouts are held up once they have as much waiting as they may.
func (r *Run) Pause(paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.paused.Swap(paused) != paused {
		r.worker.Log.Info(map[bool]string{true: "paused", false: "resumed"}[paused])
	}
	for _, s := range r.graph.Spouts {
		s.Pause(paused)
	}
}
