package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/replay"
)

// probationAfter is how many crashes in a row put a run on probation.
const probationAfter = 2

// recover claims the run and opens its sources, with or without what an earlier
// run has left. It returns how many times in a row that one has crashed.
func (r *Run) recover(ctx context.Context) (start core.Start, crashes int, err error) {
	config := source.Config{
		Store: r.store, Topology: r.graph.Name, Run: r.name(),
		Policy:      r.config.Policy.WithDefaults(r.graph.bounded()),
		MaxMessages: int64(r.config.MaxMessages), MaxBytes: int64(r.config.MaxBytes), ReplayAll: r.config.ReplayAll,
	}
	own := journal.Reader{Store: r.store, Partition: replay.Partition{Topology: config.Topology, Name: config.Run}}
	earlier, found, err := journal.LoadRun(ctx, own)
	if err != nil {
		return start, 0, err
	}
	if config.Stored, err = r.store.Partitions(ctx, config.Topology); err != nil {
		return start, 0, err
	}
	over := r.config.Fresh || earlier.Finished
	reread := r.graph.bounded() && (!found || r.mustReread())
	// What a spout has journalled cannot be read again, so only starting over drops it.
	keeps := func(s source.Runner) bool { return !over && (!reread || !s.Input().Positions) }
	resumes := slices.ContainsFunc(r.graph.Spouts, keeps)
	if resumes && found && r.graph.bounded() && r.concludes() {
		return start, 0, errors.New("an earlier run did not finish, and what its bolts had gathered for OnEnd is gone, " +
			"so resuming would give a wrong result: start over with --fresh (holdfast.Fresh)")
	}
	if resumes {
		if err := r.checkManifest(ctx, earlier, config); err != nil {
			return start, 0, err
		}
		crashes = earlier.Starts
	}

	if r.log, err = journal.Claim(ctx, r.store, own.Partition, r.worker.Warner(r.graph.Name)); err != nil {
		return start, 0, err
	}
	if !resumes && found {
		// A crash between the wipes must not leave a run that looks resumable.
		if err := r.save(ctx, journal.Run{Finished: true}); err != nil {
			return start, 0, err
		}
	}
	r.probation = source.NewProbation(crashes >= probationAfter)
	config.Probation = r.probation
	for _, s := range r.sources {
		if err := s.Open(ctx, r.worker, config, !resumes || !keeps(s)); err != nil {
			return start, 0, err
		}
	}
	if err := r.removeStrays(ctx, config, earlier); err != nil {
		return start, 0, err
	}
	start = core.Start{Fresh: r.graph.bounded() && (!resumes || !found), Crashed: earlier.Starts > 0}
	// After a crash the dead letters stay dead, or two that crash would take turns for ever.
	if r.graph.bounded() && !start.Crashed {
		err = r.listLeftDead(ctx)
	}
	return start, crashes, err
}

// name returns the prefix of the run's partitions. A bounded run is named after
// the inputs that have identities, so that another input is another run.
func (r *Run) name() string {
	var inputs []string
	for _, s := range r.graph.Spouts {
		if identity := s.Input().Identity; identity != "" {
			inputs = append(inputs, fmt.Sprintf("%q %q", s.Name(), identity))
		}
	}
	if len(inputs) == 0 || !r.graph.bounded() {
		return "main"
	}
	slices.Sort(inputs)
	return "input-" + journal.Digest(strings.Join(inputs, " "))
}

// mustReread reports whether a bounded run cannot go on from its cursors: an
// input is gone, or a bolt's result came from memory that is gone.
func (r *Run) mustReread() bool {
	return slices.ContainsFunc(r.graph.Spouts, func(s source.Runner) bool { return s.Input().Once }) || r.concludes()
}

func (r *Run) concludes() bool {
	return slices.ContainsFunc(r.graph.Bolts, func(b Bolt) bool { return b.Traits().Concludes })
}

// reviewProbation ends a probation once all suspects have run.
func (r *Run) reviewProbation(ctx context.Context) {
	if r.probation.Active() && !slices.ContainsFunc(r.sources, source.Runner.Suspect) {
		r.probation.End()
		r.worker.Log.Info("the probation is over")
		// Not on the watchdog's goroutine, which must not wait for the store. If
		// the write fails, the next crash only brings a probation sooner.
		r.helpers.Go(func() { _ = r.save(ctx, journal.Run{Starts: 1}) })
	}
}
