package source

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/probation"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
)

// Config is what the sources of a run have in common.
type Config struct {
	Store    replay.Store
	Topology string
	// Run is the prefix of the run's partitions.
	Run    string
	Policy replay.Policy
	// MaxMessages and MaxBytes bound what each source has pending.
	MaxMessages, MaxBytes int64
	// ReplayAll replays each message once after it has completed.
	ReplayAll bool
	// FeedsState reports whether a source's messages reach a stateful bolt.
	FeedsState func(source string) bool
	Probation  *Probation
	// AwaitCalm returns once every other worker has been heard to have no tuple, or one has died.
	AwaitCalm func(context.Context)
	// AtRisk is how long after its confirmation the store may still lose a write.
	AtRisk time.Duration
	// Revised hears that the store has confirmed a write whose loss would matter.
	Revised func()
	// RolledBack hears that the store has lost writes, and Lost of what could not be written again. That ends the run.
	RolledBack func()
	Lost       func(what string)
	// Fenced, if set, hears of a partition that another worker has taken. Otherwise that ends the run.
	Fenced func(set, part string)
	// PartsChanged, if set, hears that a source's Parts have changed. It must not block.
	PartsChanged func()
}

const (
	// segmentWork is how much of the bolts' time a segment may hold. It keeps a
	// spout from running so far ahead that a stop cannot drain.
	segmentWork        = 100 * time.Millisecond
	maxSegmentMessages = 16384
	// fullSegments is how many partitions may each gather a full segment. Any more share that much.
	fullSegments = 16
	// smallMap is a size up to which a map or a slice is not worth making anew.
	smallMap = 1024
)

// shared is what the partitions of one source have in common. Once the source is open, it is safe for concurrent use.
type shared struct {
	spec
	worker *worker.Worker
	config Config
	stats  *telemetry.Component

	budget      budget
	callbacks   callbacks
	completions completions
	// blanks has empty *[pending.Messages], for the outboxes that feed the source.
	blanks sync.Pool

	// ended says that no more will be emitted, but by callbacks. paused says that nothing is delivered for now.
	ended, paused atomic.Bool
	// reading counts the partitions on which the spout is running.
	reading atomic.Int64
	// stalls is raised when the source may have become stalled, and progress when it may have become idle.
	stalls, progress wake.Signal
}

func (s *shared) warn(message string, args ...any) { s.worker.Warn(s.name, message, args...) }

func (s *shared) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.name, err)
}

func (s *shared) orders() probation.Orders { return s.config.Probation.Orders() }

func (s *shared) isolating() bool { return s.orders().Stage() == probation.Isolation }

// segmentMessages returns how many messages may gather, at the bolts' present pace.
func (s *shared) segmentMessages() int {
	limit := int(min(maxSegmentMessages, max(s.budget.limit.Messages/4, 1)))
	if s.input.Positions {
		limit = min(limit, pace.MaxBatchTuples) // no write gains from more, and fewer stay in the processor's cache
	}
	switch {
	case s.input.Eager:
	case s.isolating():
		return min(limit, probation.MaxTrial)
	default:
		limit = min(limit, s.output.TuplesIn(segmentWork))
	}
	return max(limit*fullSegments/max(int(s.reading.Load()), fullSegments), 1)
}

// spareSegments returns a partition's share of the segments that the source may have pending.
func (s *shared) spareSegments() int {
	partitions := len(s.input.Partitions)
	if partitions == 0 {
		partitions = fullSegments
	}
	return int(s.budget.limit.Messages) / pace.MaxBatchTuples / partitions
}

// hasRoomFor reports whether the budget would take a new segment. If not, the next release wakes the partitions.
func (s *shared) hasRoomFor(load pending.Load) bool {
	room := s.budget.roomOrStarve(func() bool { return s.budget.roomFor(load) })
	if !room {
		s.stalls.Raise()
	}
	return room
}

// Counts tells what has become of a source's messages in this run.
type Counts struct {
	Accepted, Completed, Replayed, Dead, Dropped int64
	// Pending is how many are in flight or wait for an attempt.
	Pending int64
}

func (c *Counts) add(other Counts) {
	c.Accepted += other.Accepted
	c.Completed += other.Completed
	c.Replayed += other.Replayed
	c.Dead += other.Dead
	c.Dropped += other.Dropped
	c.Pending += other.Pending
}

// counters are a partition's.
type counters struct {
	accepted, recovered, completed, replayed, dead, dropped atomic.Int64
}

// read takes the outcomes first, so that they never exceed what came in.
func (c *counters) read() Counts {
	n := Counts{Completed: c.completed.Load(), Dead: c.dead.Load(), Dropped: c.dropped.Load()}
	n.Replayed = c.replayed.Load()
	n.Accepted = c.accepted.Load()
	n.Pending = n.Accepted + c.recovered.Load() - n.Completed - n.Dead - n.Dropped
	return n
}
