package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/replay"
)

// open readies every component. Whatever can refuse the topology does so before
// anything is overwritten.
func (r *Run) open(ctx context.Context) error {
	r.sources = slices.Clone(r.graph.Spouts)
	for _, b := range r.graph.Bolts {
		if err := b.Open(ctx, r.worker); err != nil {
			return err
		}
		r.sources = append(r.sources, b.Traits().Sources...)
	}
	if err := r.graph.checkFiles(); err != nil {
		return err
	}
	start, err := r.recover(ctx)
	if err != nil {
		return fmt.Errorf("the store: %w", err)
	}
	for _, b := range r.graph.Bolts {
		if err := b.Prepare(start); err != nil {
			return err
		}
	}
	// Only now are the outputs this run's, for a later one to append to.
	if err := r.record.Save(ctx, journal.Run{Running: true}); err != nil {
		return fmt.Errorf("the store: %w", err)
	}
	if pending := r.Stats().Pending; pending > 0 || r.graph.bounded() && !start.Fresh {
		r.worker.Log.Info("resuming an earlier run", "pending", pending, "crashed", start.Crashed)
	}
	return nil
}

// recover opens the sources, with or without what an earlier run has left.
func (r *Run) recover(ctx context.Context) (start core.Start, err error) {
	config := source.Config{
		Store: r.store, Topology: r.graph.Name, Run: r.name(),
		Policy:      r.config.Policy.WithDefaults(r.graph.bounded()),
		MaxMessages: int64(r.config.MaxMessages), MaxBytes: int64(r.config.MaxBytes), ReplayAll: r.config.ReplayAll,
	}
	var earlier *journal.Run
	if r.record, earlier, err = journal.ClaimRun(ctx, r.store, replay.Partition{Topology: config.Topology, Name: config.Run}); err != nil {
		return start, err
	}
	if config.Stored, err = r.store.Partitions(ctx, config.Topology); err != nil {
		return start, err
	}
	over := r.config.Fresh || earlier != nil && earlier.Finished
	reread := r.graph.bounded() && (earlier == nil || r.mustReread())
	// What a spout has journalled cannot be read again, so only starting over drops it.
	keeps := func(s source.Runner) bool { return !over && (!reread || !s.Input().Positions) }
	resumes := slices.ContainsFunc(r.graph.Spouts, keeps)
	if !resumes && earlier != nil {
		// A crash between the wipes must not leave a run that looks resumable.
		if err := r.record.Save(ctx, journal.Run{Finished: true}); err != nil {
			return start, err
		}
	}
	for _, s := range r.sources {
		if err := s.Open(ctx, r.worker, config, !resumes || !keeps(s)); err != nil {
			return start, err
		}
	}
	start = core.Start{Fresh: r.graph.bounded() && (!resumes || earlier == nil), Crashed: earlier != nil && earlier.Running}
	return start, r.listLeftDead(ctx)
}

// name returns the prefix of the run's partitions. A bounded run is named after
// its inputs, so that another input is another run.
func (r *Run) name() string {
	if !r.graph.bounded() {
		return "endless"
	}
	var inputs []string
	for _, s := range r.graph.Spouts {
		inputs = append(inputs, fmt.Sprintf("%q %q", s.Name(), s.Input().Identity))
	}
	slices.Sort(inputs)
	return "bounded-" + journal.Digest(strings.Join(inputs, " "))
}

// mustReread reports whether a bounded run cannot go on from its cursors: an
// input is gone, or a bolt's result came from memory that is gone.
func (r *Run) mustReread() bool {
	return slices.ContainsFunc(r.graph.Spouts, func(s source.Runner) bool { return s.Input().Once }) ||
		slices.ContainsFunc(r.graph.Bolts, func(b Bolt) bool { return b.Traits().Concludes })
}
