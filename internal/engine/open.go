package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/internal/worker"
)

func (r *Run) newWorker(process context.Context) *worker.Worker {
	bounded := r.components.bounded()
	w := &worker.Worker{
		Name:        journal.WorkerName(),
		Timeout:     r.config.Timeout,
		Attempts:    r.config.Policy.WithDefaults(bounded).Attempts,
		Bounded:     bounded,
		Log:         r.config.Log.With("topology", r.components.Name),
		Process:     process,
		Fatal:       r.life.fail,
		HandlerCost: r.config.HandlerCost,
	}
	w.Alive, w.Abort = context.WithCancel(process)
	w.Tracer = telemetry.NewTracer(r.config.Traces, r.config.Sampling, w.Name)
	w.Trees = worker.NewTrees(r.config.Timeout, r.components.census)
	w.Labels = worker.Labels{}
	for _, s := range r.components.Spouts {
		w.Labels[s.Name()] = s.Input().Label
	}
	return w
}

// open readies every component, and connects to the group. Whatever can refuse the topology
// does so before the store is claimed, and that before any output is overwritten.
func (r *Run) open(ctx context.Context) error {
	// The wrappers of the store hide its breakers.
	about := workerFacts{started: time.Now(), faults: r.config.Faults}
	about.breakers, _ = r.store.(breakerReader)

	if err := r.components.checkChoice(isShared(r.store)); err != nil {
		return err
	}
	if err := r.attachFaults(); err != nil {
		return err
	}
	if err := r.openMetrics(); err != nil {
		return err
	}
	if err := r.components.openBolts(ctx, r.worker); err != nil {
		return err
	}
	if err := r.components.checkFiles(); err != nil {
		return err
	}
	if err := r.openInputs(ctx); err != nil {
		return err
	}
	return r.connect(ctx, about)
}

func (r *Run) attachFaults() error {
	faults := r.config.Faults
	if faults == nil {
		return nil
	}
	r.worker.Tap = faults.Tap
	r.store = faults.Store(r.store)
	return faults.Attach(Target{
		Bolts: r.components.boltNames(),
		Acker: r.worker.Trees.Pool,
		Log:   r.worker.Log,
		Alive: r.worker.Alive,
	})
}

func (r *Run) openMetrics() (err error) {
	r.worker.Metrics, err = telemetry.NewMetrics(r.config.Meters, r.components.Name, r.components.names())
	r.store = r.worker.Metrics.Timed(r.store)
	return err
}

func (r *Run) openInputs(ctx context.Context) error {
	for _, s := range r.components.Spouts {
		open := s.Input().Open
		if open == nil || !r.components.runsHere(s.Name()) {
			continue
		}
		release, err := open(ctx, core.Env{
			Log:           r.worker.Log.With("component", s.Name()),
			Warn:          r.worker.Warner(s.Name()),
			AddPartitions: s.AddPartitions,
		})
		if err != nil {
			return fmt.Errorf("spout %s: %w", s.Name(), err)
		}
		if release != nil {
			r.cleanups = append(r.cleanups, release)
		}
	}
	return nil
}
