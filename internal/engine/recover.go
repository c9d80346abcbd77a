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
	if !found && slices.ContainsFunc(config.Stored, func(name string) bool { return strings.HasPrefix(name, config.Run+"/") }) {
		earlier, found = journal.Run{Starts: 1, Outputs: r.outputs()}, true // the store has lost the entry alone
	}
	unfinished := found && !earlier.Finished
	keeps := r.keeper(earlier, unfinished)
	kept := slices.ContainsFunc(r.graph.Spouts, keeps)
	if kept && r.graph.bounded() && r.concludes() {
		return start, 0, errors.New("an earlier run did not finish, and what its bolts had gathered for OnEnd is gone, " +
			"so resuming would give a wrong result: start over with --fresh (holdfast.Fresh)")
	}
	keepsState := r.keepsState(keeps, unfinished)
	if kept && unfinished && len(r.states) > 0 && !keepsState {
		return start, 0, errors.New("an earlier run did not finish, and only some of its inputs can go on from where they were, " +
			"so resuming would give a wrong result: start over with --fresh (holdfast.Fresh)")
	}
	if keepsState {
		r.ended = earlier.Ended
	}
	if kept {
		if err := r.checkManifest(ctx, earlier, config); err != nil {
			return start, 0, err
		}
		crashes = earlier.Starts
	}
	start = core.Start{Fresh: r.graph.bounded() && (!kept || !unfinished), Crashed: earlier.Starts > 0}

	if r.log, err = journal.Claim(ctx, r.store, own.Partition, r.worker.Warner(r.graph.Name)); err != nil {
		return start, 0, err
	}
	if start.Fresh {
		// A crash before the run has begun must not leave a run that looks resumable.
		if err := r.save(ctx, journal.Run{Finished: true}); err != nil {
			return start, 0, err
		}
		if err := r.takeOverOutputs(ctx, config); err != nil {
			return start, 0, err
		}
	}
	r.probation = source.NewProbation(crashes >= probationAfter)
	config.Probation, config.RolledBack, config.FeedsState = r.probation, r.resave, r.feedsState()
	for _, s := range r.sources {
		keep := kept && keeps(s)
		if s.Input().Fed {
			keep = keepsState
		}
		if err := s.Open(ctx, r.worker, config, !keep); err != nil {
			return start, 0, err
		}
	}
	for _, b := range r.states {
		if err := b.Open(ctx, config, !keepsState); err != nil {
			return start, 0, err
		}
	}
	if err := r.removeStrays(ctx, config, earlier); err != nil {
		return start, 0, err
	}
	// After a crash the dead letters stay dead, or two that crash would take turns for ever.
	if r.graph.bounded() && !start.Crashed {
		err = r.listLeftDead(ctx)
	}
	return start, crashes, err
}

// keeper returns the test of whether a source goes on with what it has stored.
func (r *Run) keeper(earlier journal.Run, unfinished bool) func(source.Runner) bool {
	resumable := unfinished && !r.mustReread() && r.outputsRemain(earlier)
	return func(s source.Runner) bool {
		switch {
		case r.config.Fresh:
			return false
		case !r.graph.bounded():
			return true
		case s.Input().Positions:
			return resumable
		}
		// A journal cannot be read again. So it outlives even a finished run, whose
		// dead letters it holds, unless they would spoil the next run's result.
		return unfinished || !r.concludes() && len(r.states) == 0
	}
}

// keepsState reports whether the stateful bolts go on from where they were, which
// they can only if every spout does.
func (r *Run) keepsState(keeps func(source.Runner) bool, unfinished bool) bool {
	return (unfinished || !r.graph.bounded()) && !slices.ContainsFunc(r.graph.Spouts, func(s source.Runner) bool { return !keeps(s) })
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
func (r *Run) reviewProbation() {
	if r.probation.Active() && !slices.ContainsFunc(r.sources, source.Runner.Suspect) {
		r.probation.End()
		r.worker.Log.Info("the probation is over")
		r.starts.Store(1)
		r.resave.Raise()
	}
}

// keepEntry saves the run's own entry again, when it has changed or may have been lost.
func (r *Run) keepEntry(ctx context.Context) {
	for {
		select {
		case <-r.resave:
			if err := r.save(ctx, journal.Run{Starts: int(r.starts.Load())}); err != nil && ctx.Err() == nil {
				r.fatal(err)
			}
		case <-ctx.Done():
			return
		}
	}
}
