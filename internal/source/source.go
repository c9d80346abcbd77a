package source

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/tuple"
)

// Config is what the sources of a run have in common.
type Config struct {
	Store    replay.Store
	Topology string
	// Run is the prefix of the run's partitions, and Stored those that exist.
	Run    string
	Stored []string
	Policy replay.Policy
	// MaxMessages and MaxBytes bound what each source has pending.
	MaxMessages, MaxBytes int64
	// ReplayAll replays each message once after it has completed.
	ReplayAll bool
	// FeedsState has the sources whose messages reach a stateful bolt.
	FeedsState map[string]bool
	Probation  *Probation
	// RolledBack is raised when the store is found to have lost writes.
	RolledBack worker.Signal
}

// Runner is a [Source] of any type. The engine calls Open and Start, then Read
// for a spout, then End or Stop, and at last Close and Wait.
type Runner interface {
	Name() string
	Input() core.Input
	Check() error
	Schema() map[string]string
	Open(ctx context.Context, w *worker.Worker, config Config, wipe bool) error
	Start()
	Read(ctx context.Context) error
	End()
	Stop(horizon time.Time)
	Hold()
	Pause(paused bool)
	AwaitFinished(ctx context.Context) error
	AwaitIdle(ctx context.Context) error
	Close()
	Wait(ctx context.Context) error
	Remove(ctx context.Context, finished bool) error

	Stalls() <-chan struct{}
	Stalled() bool
	Census(found func(tuple.Root))
	Tidy()
	Suspect() bool
	Marks() []Mark
	Floors(ctx context.Context) (map[uuid.UUID]applied.Floor, error)
	Feed(partition int) Feed
	Tasks() int
	Counts() Counts
	Find(match func(tuple.ID) bool) ([]status.Message, time.Time)
	Dead() int
	DeadLetters(ctx context.Context, yield func(replay.DeadLetter) bool) error
	Resolve(ctx context.Context, letters []replay.DeadLetter, redrive bool) (int, error)
}

// Source is the partitions of one spout, or of one output of a bolt's hooks.
type Source[T any] struct {
	stream *transport.Stream[T]
	spout  core.Spout[T]
	input  core.Input
	read   func(ctx context.Context, partition int, in core.Intake[T]) error
	tasks  int
	codec  tuple.Codec[T]
	size   func(*T) int

	worker *worker.Worker
	config Config
	opened time.Time
	// partitions are the input's, in order, and then any that only the store knows.
	partitions []*partition[T]
	budget     budget
	counts     counters
	stats      *telemetry.Component
	receipts   receipts
	scratch    sync.Pool
	callbacks  sync.Mutex

	// ended: no more will be emitted. held: no more will be delivered.
	// trying: a group is running on probation, and the rest wait for it.
	started, ended, held, trying, paused atomic.Bool
	stalls, progress                     worker.Signal

	stopWriters   context.CancelFunc
	closing, done chan struct{}
	pumps, others sync.WaitGroup
}

// New plans a source. It fails if the input is bad, or if T cannot be stored.
func New[T any](stream *transport.Stream[T], spout core.Spout[T], tasks int) (*Source[T], error) {
	codec, err := tuple.NewCodec[T]()
	switch {
	case spout.NoReplay && spout.Fail == nil:
		return nil, errors.New("replay is off, so it needs OnFail, or its failed messages would vanish")
	case spout.NoReplay && err != nil:
		codec = tuple.Codec[T]{Plain: true} // nothing is stored, so any type will do
	case err != nil:
		return nil, err
	}
	plan, err := spout.Plan(tasks)
	if err != nil {
		return nil, err
	}
	plan.Timed = plan.Timed || spout.Time != nil
	s := &Source[T]{
		stream: stream, spout: spout, input: plan.Input, read: plan.Run, tasks: tasks, codec: codec, size: tuple.Sizer[T](),
		stalls: worker.NewSignal(), progress: worker.NewSignal(), closing: make(chan struct{}), done: make(chan struct{}),
	}
	s.scratch.New = func() any { return new(scratch[T]) }
	return s, nil
}

// Check reports whether a spout's stream is wired in a way that it can serve.
func (s *Source[T]) Check() error {
	switch {
	case !s.stream.Subscribed():
		return fmt.Errorf("no bolt reads spout %s", s.Name())
	case s.stream.Direct():
		return fmt.Errorf("spout %s cannot name tasks for a direct grouping: use a custom one", s.Name())
	}
	return nil
}

// Name returns the name of the source's stream.
func (s *Source[T]) Name() string { return s.stream.Name() }

// Tasks returns the number of the spout's tasks.
func (s *Source[T]) Tasks() int { return s.tasks }

// Input describes what the source reads.
func (s *Source[T]) Input() core.Input { return s.input }

// Schema describes the stored messages. It is nil if none are stored.
func (s *Source[T]) Schema() map[string]string {
	if s.spout.NoReplay {
		return nil
	}
	return s.codec.Schema
}

// Intake returns the way into the first partition, once the source is open.
func (s *Source[T]) Intake() core.Intake[T] { return s.partitions[0] }

func (s *Source[T]) release(l load, failed bool) {
	if s.budget.release(l, failed) {
		for _, p := range s.partitions {
			p.wakeTaker()
		}
	}
}

// Census calls found for the trees whose first tuples are still on their way.
func (s *Source[T]) Census(found func(tuple.Root)) {
	for _, p := range s.partitions {
		p.mu.Lock()
		for _, tree := range p.inHand {
			found(tree.Root)
		}
		p.mu.Unlock()
	}
}

// Tidy does the partitions' chores. The engine calls it about once a second.
func (s *Source[T]) Tidy() {
	for _, p := range s.partitions {
		p.tidy()
	}
}

// Counts tells what has become of a source's messages in this run.
type Counts struct {
	Accepted, Recovered, Completed, Replayed, Dead, Dropped int64
}

// Pending returns how many messages are in flight or wait for an attempt.
func (c Counts) Pending() int64 { return c.Accepted + c.Recovered - c.Completed - c.Dead - c.Dropped }

type counters struct {
	accepted, recovered, completed, replayed, dead, dropped atomic.Int64
}

// Counts reads the outcomes first, so that they never exceed what came in.
func (s *Source[T]) Counts() Counts {
	c := &s.counts
	return Counts{
		Completed: c.completed.Load(), Dead: c.dead.Load(), Dropped: c.dropped.Load(),
		Replayed: c.replayed.Load(), Accepted: c.accepted.Load(), Recovered: c.recovered.Load(),
	}
}

func (s *Source[T]) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.Name(), err)
}
