package engine

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/inspect"
	"github.com/holdfast/holdfast/internal/placement"
	"github.com/holdfast/holdfast/internal/recovery"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
)

// breakerReader is a store that has breakers.
type breakerReader interface{ Breakers() map[string]string }

// workerFacts is what only the status needs to know of a worker. Its faults and breakers may be nil.
type workerFacts struct {
	started  time.Time
	faults   Faults
	breakers breakerReader
}

// monitor shows a run to its operator, who may also pause it. It is safe for concurrent use.
type monitor struct {
	about      workerFacts
	group      *group.Group
	peers      *peers
	components *components
	worker     *worker.Worker
	life       *life
	store      runStore
	holdings   *holdings
	routing    *routing
	probation  *source.Probation
}

// Stats is the root package's Stats, which explains the fields.
type Stats struct {
	Accepted, Completed, Replayed, Dead, Dropped, Pending, Duplicates, Differing int64

	Trees    int
	Bounded  bool
	Progress float64
}

// Stats tells what has become of the run's messages on this worker.
func (m *monitor) Stats() Stats {
	stats := Stats{Trees: m.worker.Trees.Len(), Bounded: m.components.bounded(), Progress: m.shareRead()}
	for _, s := range m.components.sources {
		counts := s.Counts()
		if m.components.isSpout(s) {
			stats.Accepted += counts.Accepted
			stats.Completed += counts.Completed
		}
		stats.Replayed += counts.Replayed
		stats.Dead += counts.Dead
		stats.Dropped += counts.Dropped
		stats.Pending += counts.Pending
	}
	for _, b := range m.components.states {
		figures := b.Status()
		stats.Duplicates += figures.Duplicates
		stats.Differing += figures.Differing
	}
	return stats
}

// shareRead returns the share of the input that has been read, or zero if a spout cannot tell.
func (m *monitor) shareRead() (read float64) {
	spouts := m.components.Spouts
	for _, s := range spouts {
		progress := s.Input().Progress
		if progress == nil {
			return 0
		}
		read += progress() / float64(len(spouts))
	}
	return read
}

// Skipped returns how many tuples this worker's bolts have not run, since their attempts had failed.
func (m *monitor) Skipped() (tuples int64) {
	for _, b := range m.components.Bolts {
		tuples += m.worker.Metrics.Component(b.Name()).Skipped()
	}
	return tuples
}

// Status returns this worker's figures.
func (m *monitor) Status() status.Worker {
	s := status.Worker{
		Topology: m.components.Name,
		Name:     m.worker.Name,
		Started:  m.about.started,
		State:    m.state(),
		Counters: m.components.Counters(),
	}
	m.worker.Metrics.Fill(&s)
	if m.about.breakers != nil {
		s.Store.Breakers = m.about.breakers.Breakers()
	}
	if m.about.faults != nil {
		s.Faults = m.about.faults.Active()
	}
	for _, shard := range m.worker.Trees.Shards() {
		s.Ackers = append(s.Ackers, status.Acker(shard))
	}
	for _, spout := range m.components.Spouts {
		s.Components = append(s.Components, m.spoutStatus(spout))
	}
	for _, b := range m.components.Bolts {
		s.Components = append(s.Components, m.boltStatus(b))
	}
	if m.store.shared {
		s.Links = status.Links(m.group.Hub.Traffic())
	}
	s.FindBottleneck()
	return s
}

func (m *monitor) spoutStatus(spout *source.Source) status.Component {
	c := status.Component{Name: spout.Name(), Spout: true}
	if m.components.runsHere(c.Name) {
		c.Tasks = spout.Tasks()
	}
	m.fill(&c, spout)
	c.Emitted = spout.Counts().Accepted
	reading := spout.Input().Reading()
	c.Lag = reading.Lag
	c.Restarts = reading.Restarts
	return c
}

func (m *monitor) boltStatus(b Bolt) status.Component {
	c := status.Component{Name: b.Name(), Reads: recovery.Union(b.Reads, nil)}
	b.Fill(&c)
	m.fill(&c, b.Traits().Sources...)
	if c.State != nil {
		for _, output := range b.Traits().Sources {
			c.Emitted += output.Counts().Accepted
		}
	}
	if !m.components.runsHere(c.Name) {
		c.Tasks = 0
		c.State = nil
	}
	return c
}

// fill adds a component's measurements, and the counts of its sources.
func (m *monitor) fill(c *status.Component, sources ...*source.Source) {
	m.worker.Metrics.Component(c.Name).Fill(c)
	for _, s := range sources {
		counts := s.Counts()
		c.Replayed += counts.Replayed
		c.Pending += counts.Pending
		c.Dead += int64(s.Dead())
	}
}

func (m *monitor) state() string {
	view, _ := m.group.View()
	switch self := view.Member(m.group.Self); {
	case m.life.phase() >= stopping:
		return "stopping"
	case self == nil:
		return "evicted"
	case view.Paused:
		return "paused"
	case m.probation.Active():
		return "probation"
	case self.Standby:
		return "standby"
	}
	return "running"
}

// GroupStatus is Status with the figures of all workers added up, and a list of them.
func (m *monitor) GroupStatus(ctx context.Context) status.Worker {
	total := m.Status()
	if !m.store.shared {
		return total
	}
	own := m.Status() // adding to the total changes its slices and maps
	view, _ := m.group.View()
	answers, _ := ask(ctx, m.peers, lookTimeout, question{Status: true})
	answers[m.group.Self] = answer{Status: &own}
	total.Workers = inspect.Members(view, m.heartbeatAges(ctx))
	for i, member := range view.Members {
		row := &total.Workers[i]
		s := answers[member.ID].Status
		if s == nil {
			row.State = "not answering"
			continue
		}
		row.State = s.State
		row.Components = s.Components
		row.Links = s.Links
		if member.ID != m.group.Self {
			total.Add(*s)
		}
	}
	return total
}

// heartbeatAges returns the time since each member's last heartbeat. In an outage there are none to show.
func (m *monitor) heartbeatAges(ctx context.Context) map[group.ID]time.Duration {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	_, ages, _ := group.Read(ctx, m.store.store.Groups(), m.store.own.Topology, m.store.own.Name)
	return ages
}

// Pause stops or resumes the delivery of the spouts' messages, on all workers. What is in
// flight finishes, and the spouts are held up once they have as much waiting as they may.
func (m *monitor) Pause(ctx context.Context, paused bool) error {
	err := m.group.Update(ctx, func(v *group.View) error {
		v.Paused = paused
		return nil
	})
	if err != nil {
		return err
	}
	if paused {
		m.worker.Log.Info("paused")
	} else {
		m.worker.Log.Info("resumed")
	}
	m.routing.catchUp()
	return nil
}

// AtRest reports whether this worker goes by a group of some size, in which no partition is moving.
func (m *monitor) AtRest(members int) bool {
	view, _ := m.routing.applied.get()
	held, _ := m.holdings.snapshot()
	inStep := placement.InStep(view, m.group.Self, held)
	return inStep && len(view.Members) == members && placement.AtRest(view, m.components.names())
}

// Store returns the run's store.
func (m *monitor) Store() replay.Store { return m.store.store }

// Partition returns the run's own partition.
func (m *monitor) Partition() replay.Partition { return m.store.own }
