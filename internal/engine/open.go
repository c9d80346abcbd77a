package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
)

// open readies every component. Whatever can refuse the topology does so before
// the store is claimed, and that before any output is overwritten.
func (r *Run) open(ctx context.Context) error {
	if err := r.attachFaults(); err != nil {
		return err
	}
	if err := r.openMetrics(); err != nil {
		return err
	}
	r.sources = slices.Clone(r.graph.Spouts)
	for _, b := range r.graph.Bolts {
		above := r.graph.sourcesAbove(b)
		if err := b.Open(ctx, r.worker, r.circumstances(above)); err != nil {
			return err
		}
		if kept := b.Traits().State; kept != nil {
			r.states = append(r.states, stateful{kept, above})
		}
		r.sources = append(r.sources, b.Traits().Sources...)
	}
	if err := r.graph.checkFiles(); err != nil {
		return err
	}
	if err := r.openInputs(ctx); err != nil {
		return err
	}
	start, crashes, err := r.recover(ctx)
	if err != nil {
		return err
	}
	for _, b := range r.graph.Bolts {
		if err := b.Prepare(start); err != nil {
			return err
		}
	}
	// Only now are the outputs this run's, for a later one to append to.
	r.starts.Store(int64(crashes + 1))
	if err := r.save(ctx, journal.Run{Starts: crashes + 1}); err != nil {
		return err
	}
	if pending := r.Stats().Pending; pending > 0 || r.graph.bounded() && !start.Fresh {
		r.worker.Log.Info("resuming an earlier run", "pending", pending, "crashed", start.Crashed)
	}
	if r.probation.Active() {
		r.worker.Log.Warn("the process keeps dying, so messages run in small groups until the cause is found or ruled out", "crashes", crashes)
	}
	return nil
}

func (r *Run) openMetrics() (err error) {
	var components []string
	for _, s := range r.graph.Spouts {
		components = append(components, s.Name())
	}
	for _, b := range r.graph.Bolts {
		components = append(components, b.Name())
	}
	r.worker.Metrics, err = telemetry.NewMetrics(r.config.Meters, r.graph.Name, components)
	r.store = r.worker.Metrics.Timed(r.store)
	return err
}

func (r *Run) attachFaults() error {
	faults := r.config.Faults
	if faults == nil {
		return nil
	}
	target := Target{Acker: r.worker.Trees.Pool, Log: r.worker.Log, Alive: r.worker.Alive}
	for _, b := range r.graph.Bolts {
		target.Bolts = append(target.Bolts, b.Name())
	}
	r.worker.Tap, r.store = faults.Tap, faults.Store(r.store)
	return faults.Attach(target)
}

func (r *Run) openInputs(ctx context.Context) error {
	for _, s := range r.graph.Spouts {
		open := s.Input().Open
		if open == nil {
			continue
		}
		release, err := open(ctx, core.Env{Log: r.worker.Log.With("component", s.Name()), Warn: r.worker.Warner(s.Name())})
		if err != nil {
			return fmt.Errorf("spout %s: %w", s.Name(), err)
		}
		if release != nil {
			r.releases = append(r.releases, release)
		}
	}
	return nil
}
