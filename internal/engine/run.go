package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
)

// The ways in which a run ends badly. The root package exports and explains them.
var (
	ErrInterrupted  = errors.New("the run was interrupted before the end of its input")
	ErrDeadLetters  = errors.New("the results are withheld because of dead letters")
	ErrIncompatible = errors.New("it does not fit what is stored")
	ErrDrainTimeout = errors.New("the stop did not drain in time")
)

// Run is one run of a topology.
type Run struct {
	graph  Graph
	store  replay.Store
	config Config
	worker *worker.Worker
	// log is the run's own partition.
	log *journal.Log
	// starts is what that says while the run is going, and resave has it written again.
	starts    atomic.Int64
	resave    worker.Signal
	probation *source.Probation
	// releases let go of the spouts' inputs.
	releases []func()
	// sources are the spouts, and then the bolts' own in the bolts' order.
	sources []source.Runner
	states  []stateful
	// floors is what those were told last.
	floors   state.Floors
	flooring *semaphore.Weighted
	// ended names the sources whose end has reached a state. The saving lock guards it, and log.
	ended  []string
	saving *semaphore.Weighted
	// leftDead is the dead letters that an earlier bounded run left.
	leftDead []replay.DeadLetter

	started          time.Time
	paused, stopping atomic.Bool
	// breakers reads those of the store, if it has any.
	breakers func() map[string]string

	// interrupt begins the stop.
	interrupt context.CancelFunc
	// helpers are the goroutines that end with the worker's Alive.
	helpers sync.WaitGroup

	mu   sync.Mutex
	errs []error
}

// New returns a run that has not started.
func New(graph Graph, store replay.Store, config Config) *Run {
	r := &Run{graph: graph, store: store, config: config, resave: worker.NewSignal(), started: time.Now()}
	r.flooring, r.saving = semaphore.NewWeighted(1), semaphore.NewWeighted(1) // locks that a stop can give up on
	r.breakers = func() map[string]string { return nil }
	if guarded, ok := store.(interface{ Breakers() map[string]string }); ok {
		r.breakers = guarded.Breakers
	}
	return r
}

// Do runs the topology until it finishes, fails, or ctx ends. It calls ready
// once messages are being taken.
func (r *Run) Do(ctx context.Context, ready func()) error {
	// A span round the whole run is no caller of each message.
	ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	r.worker = r.newWorker(ctx)
	defer r.worker.Abort()
	ctx, r.interrupt = context.WithCancel(ctx)
	defer r.interrupt()
	defer func() {
		for _, release := range r.releases {
			release()
		}
	}()

	if err := r.open(ctx); err != nil {
		for _, b := range r.graph.Bolts {
			err = errors.Join(err, b.Wait(ctx))
		}
		return err
	}
	r.start()
	spouts := r.read(ctx)
	if stop, err := r.worker.Metrics.Export(r.Status); err != nil {
		r.fatal(err)
	} else {
		r.releases = append(r.releases, func() { _ = stop() }) // the provider may have been shut down
	}
	for _, watch := range r.config.Watchers {
		watch(r)
	}
	ready()

	finished := false
	if r.graph.bounded() {
		err := r.finish(ctx, spouts)
		if finished = err == nil; !finished && ctx.Err() == nil {
			r.fatal(err)
		}
	} else {
		<-ctx.Done()
	}
	r.stop(spouts, finished)

	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.errs) == 0 && !finished && r.graph.bounded() {
		return ErrInterrupted
	}
	return errors.Join(r.errs...)
}

func (r *Run) newWorker(ctx context.Context) *worker.Worker {
	w := &worker.Worker{
		Name: journal.WorkerName(), Timeout: r.config.Timeout, Bounded: r.graph.bounded(),
		Log: r.config.Log.With("topology", r.graph.Name), Fatal: r.fatal,
	}
	w.Alive, w.Abort = context.WithCancel(context.WithoutCancel(ctx))
	w.Tracer = telemetry.NewTracer(r.config.Traces, r.config.Sampling, w.Name)
	w.Trees = worker.NewTrees(r.config.Timeout, r.census)
	return w
}

// fatal records an error for Do to return, and begins the stop.
func (r *Run) fatal(err error) {
	const kept = 8
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && len(r.errs) < kept && !slices.ContainsFunc(r.errs, func(e error) bool { return e.Error() == err.Error() }) {
		r.errs = append(r.errs, err)
	}
	r.interrupt()
}

func (r *Run) start() {
	alive := r.worker.Alive
	for _, s := range r.sources {
		s.Start()
	}
	for _, s := range r.graph.Spouts {
		r.helpers.Go(func() { flushWhenStalled(alive, s, r.graph.flushPath(s.Name())) })
	}
	for _, b := range r.graph.Bolts {
		b.Start()
		for _, s := range b.Traits().Sources {
			r.helpers.Go(func() { flushWhenStalled(alive, s, r.graph.flushPath(b.Name())) })
		}
	}
	for _, b := range r.states {
		r.helpers.Go(func() { passMarks(alive, b) })
	}
	r.helpers.Go(func() {
		for len(r.states) > 0 && pause(alive, floorsEvery) && r.passFloors(alive) == nil {
			continue
		}
	})
	r.helpers.Go(func() { r.worker.Trees.Run(alive) })
	r.helpers.Go(func() { r.watch(alive) })
	r.helpers.Go(func() { r.keepEntry(alive) })
}

// read starts the spouts. Each channel is closed when its spout has returned.
func (r *Run) read(ctx context.Context) (spouts []chan struct{}) {
	for _, s := range r.graph.Spouts {
		done := make(chan struct{})
		spouts = append(spouts, done)
		go func() {
			defer close(done)
			if err := s.Read(ctx); ctx.Err() != nil {
				return // whatever a spout returns once it is cancelled is an interruption
			} else if err != nil {
				r.fatal(fmt.Errorf("spout %s: %w", s.Name(), err))
				return
			}
			s.End()
		}()
	}
	return spouts
}
