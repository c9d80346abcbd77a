package holdfast

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/task"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/replay"
)

// The errors of [Topology.Run], for errors.Is.
var (
	// ErrInterrupted means that a bounded run was stopped before its end. The
	// next run on the same store resumes it.
	ErrInterrupted = engine.ErrInterrupted
	// ErrDeadLetters means that a bounded run has more dead letters than it
	// tolerates. The next run on the same store retries them.
	ErrDeadLetters = engine.ErrDeadLetters
	// ErrDrainTimeout means that tuples were still in flight at the end of a
	// stop. Their messages stay pending, and are charged no attempt.
	ErrDrainTimeout = engine.ErrDrainTimeout
	// ErrIncompatible means that the topology has changed in a way that would
	// strand or misread stored messages or state, or that the running workers could not
	// work with. Nothing has run, and nothing is lost.
	ErrIncompatible = engine.ErrIncompatible
	// ErrRunning means that another worker has the run, and that it cannot be shared.
	ErrRunning = engine.ErrRunning
	// ErrStuck means that a handler or a spout went on after its context was
	// cancelled. Its goroutine is still running.
	ErrStuck = task.ErrStuck
)

// Run runs the topology, with its pending messages in store.
//
// On a Redis store, the workers that run the same topology form a group, and share
// its partitions and its tuples.
//
// If all its sources are bounded, Run returns nil once every message has
// completed and each bolt has had its end of input. Otherwise it runs until ctx
// ends. That begins a stop: the spouts are cancelled, what they have emitted
// drains, and what is still pending stays in the store. An endless topology that
// drains in time returns nil.
func (t *Topology) Run(ctx context.Context, store replay.Store, options ...RunOption) error {
	if t.started.Swap(true) {
		return fmt.Errorf("topology %s: it has been run before: wire a new one", t.name)
	}
	defer close(t.ended)
	if err := t.start(ctx, store, options); err != nil {
		t.err = fmt.Errorf("topology %s: %w", t.name, err)
	}
	return t.err
}

func (t *Topology) start(ctx context.Context, store replay.Store, options []RunOption) error {
	if store == nil {
		return errors.New("the store is nil: pass one from package replay")
	}
	config := engine.NewConfig()
	for _, option := range options {
		option(&config)
	}
	graph, err := t.build(config.Tasks)
	if err = errors.Join(err, config.Check()); err != nil {
		return err
	}
	run := engine.New(graph, store, config)
	return run.Do(ctx, func() {
		t.run.Store(run)
		close(t.ready)
	})
}

// Ready is closed once the topology has recovered its pending messages and is
// running. It stays open if Run fails before that: [Topology.WaitReady] sees both.
func (t *Topology) Ready() <-chan struct{} { return t.ready }

// WaitReady waits until the topology is ready, and returns nil, also if it has stopped since. If Run
// ends before it is ready, WaitReady returns Run's error, and if ctx ends first, that of ctx.
// It may be called from any goroutine, also before Run is.
func (t *Topology) WaitReady(ctx context.Context) error {
	select {
	case <-t.ready:
	case <-t.ended:
	case <-ctx.Done():
	}
	switch {
	case wake.IsClosed(t.ready):
		return nil
	case !wake.IsClosed(t.ended):
		return ctx.Err()
	case t.err == nil:
		return fmt.Errorf("topology %s: it was stopped before it was ready", t.name)
	}
	return t.err
}

// Stats tells what has become of a run's messages on this worker.
type Stats struct {
	// Accepted is the messages that spouts have emitted in this run, and Completed
	// those whose trees were acked, counting any that an earlier run accepted.
	Accepted, Completed int64
	// Replayed counts the replays, and Dead the messages that became dead letters.
	Replayed, Dead int64
	// Dropped counts the failed messages of sources that have replay off.
	Dropped int64
	// Pending is the messages that are in flight, or wait for their next attempt.
	Pending int64
	// Duplicates counts the tuples that stateful bolts have recognised as replays, and not applied again.
	Duplicates int64
	// DifferingReplays counts the messages that a stateful bolt was found to have counted
	// more than once, because the bolts above it emitted other values on a replay.
	DifferingReplays int64
	// Skipped counts the tuples that bolts did not run, since their attempt had failed while they waited.
	Skipped int64
	// Trees is the tuple trees that the acker is tracking.
	Trees int
	// Bounded says whether the run can finish. Progress is then the share of the
	// input that has been read, or zero if a source cannot tell.
	Bounded  bool
	Progress float64
}

// Stats may be called at any time, from any goroutine.
func (t *Topology) Stats() Stats {
	run := t.run.Load()
	if run == nil {
		return Stats{}
	}
	s := run.Stats()
	return Stats{
		Accepted: s.Accepted, Completed: s.Completed, Replayed: s.Replayed, Dead: s.Dead, Dropped: s.Dropped, Pending: s.Pending,
		Duplicates: s.Duplicates, Skipped: run.Skipped(), Trees: s.Trees, Bounded: s.Bounded, Progress: s.Progress,
		DifferingReplays: s.Differing,
	}
}
