package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/placement"
	"github.com/holdfast/holdfast/internal/progress"
	"github.com/holdfast/holdfast/internal/recovery"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/wake"
)

// finisher sees a bounded run to its end, as package progress decides. It belongs to the goroutine that calls Do.
type finisher struct {
	group      *group.Group
	reports    *group.Board[report]
	components *components
	holdings   *holdings
	entry      *entry
	reporter   *reporter
	letters    *deadLetters
	// tolerated is how many dead letters the run may have, and still give its results.
	tolerated int
	// joined is the view in which this worker began.
	joined *group.View
}

func (f *finisher) noteJoining(view *group.View) { f.joined = view }

// finish ends the input of the spouts, and then of each bolt in turn.
func (f *finisher) finish(ctx context.Context) error {
	if err := f.pass(ctx, f.components.spoutNames(), f.endSpouts); err != nil {
		return err
	}
	for _, b := range f.components.Bolts {
		err := f.pass(ctx, progress.Stage{b.Name()}, func(ctx context.Context) error { return f.endBolt(ctx, b) })
		if err != nil {
			return err
		}
	}
	return amendView(ctx, f.group, func(v *group.View) { v.Outcome = group.Finished })
}

func (f *finisher) endSpouts(ctx context.Context) error {
	for _, s := range f.components.Spouts {
		if err := s.AwaitRead(ctx); err != nil {
			return err
		}
	}
	return awaitFinished(ctx, f.components.Spouts)
}

func (f *finisher) endBolt(ctx context.Context, b Bolt) error {
	if state := f.components.stateOf(b.Name()); state != nil {
		// Once a state has begun to give its results, no later run may deliver a message above it.
		err := f.entry.amend(ctx, func(run *journal.Run) { run.Ended = recovery.Union(run.Ended, state.above) })
		if err != nil {
			return err
		}
	}
	if err := b.Finish(ctx, true); err != nil {
		return err
	}
	return awaitFinished(ctx, b.Traits().Sources)
}

// pass returns once a stage has ended in the whole group. Each worker does the
// stage's work for the units that it has, and again whenever they or the view change.
func (f *finisher) pass(ctx context.Context, stage progress.Stage, work func(context.Context) error) error {
	for ctx.Err() == nil {
		view, viewChanged := f.group.View()
		held, heldChanged := f.holdings.snapshot()
		switch progress.Next(view, f.group.Self, held, f.components.names(), stage) {
		case progress.Advance:
			return nil
		case progress.Withhold:
			return f.letters.withheldError(ctx, f.tolerated)
		case progress.GiveUp:
			return fmt.Errorf("%w: a worker with an input of its own has gone before the end of that", ErrInterrupted)
		case progress.Work:
			err := untilEither(ctx, viewChanged, heldChanged, func(ctx context.Context) error {
				return f.attempt(ctx, view, stage, heldChanged, work)
			})
			if err != nil && !errors.Is(err, core.ErrStopped) {
				return err
			}
		}
		awaitEither(ctx, viewChanged, heldChanged)
	}
	return ctx.Err()
}

// untilEither calls do with a context that also ends when one of two channels is closed.
// It returns nil if do has been cut short in any way.
func untilEither(ctx context.Context, a, b <-chan struct{}, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		awaitEither(ctx, a, b)
		cancel()
	}()
	err := do(ctx)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// attempt does this worker's part of a stage in one view, waits for the others to do theirs, and concludes the stage.
func (f *finisher) attempt(
	ctx context.Context, view *group.View, stage progress.Stage, moved <-chan struct{}, work func(context.Context) error,
) error {
	if err := work(ctx); err != nil {
		return err
	}
	for _, s := range f.components.sources {
		if !slices.Contains(stage, placement.ComponentOf(s.Name())) {
			continue
		}
		if err := s.Flush(ctx); err != nil {
			return err
		}
	}
	if wake.IsClosed(moved) {
		return nil // the work may have missed a unit
	}
	milestone := stage.Milestone(view)
	f.reporter.pass(milestone)
	for {
		endings, changed := gather(f.reports, func(r report) progress.Ending { return r.Ending })
		if dead, reached := progress.Reached(view, milestone, endings); reached {
			return amendView(ctx, f.group, func(v *group.View) { progress.Conclude(v, stage, milestone, dead, f.tolerated) })
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitFinished ends the input of some sources, and returns once each of their messages has completed or is dead.
// A callback may emit into another spout, and a dead letter be redriven, at any time. So it waits
// until nothing more arrives, closes the intakes, and waits for what has slipped in.
func awaitFinished(ctx context.Context, sources []*source.Source) error {
	for _, s := range sources {
		s.End()
	}
	for before := int64(-1); ; {
		accepted, err := awaitSettled(ctx, sources)
		if err != nil {
			return err
		}
		if accepted == before {
			break
		}
		before = accepted
	}
	for _, s := range sources {
		s.CloseIntake()
	}
	_, err := awaitSettled(ctx, sources)
	return err
}

// awaitSettled waits for each source in turn, and returns how many messages they had accepted by then.
func awaitSettled(ctx context.Context, sources []*source.Source) (accepted int64, _ error) {
	for _, s := range sources {
		if err := s.AwaitFinished(ctx); err != nil {
			return 0, err
		}
		accepted += s.Counts().Accepted
	}
	return accepted, nil
}

// unreadInput names a spout that brought new input to a run which had already begun to give its results.
func (f *finisher) unreadInput() error {
	for _, s := range f.components.Spouts {
		if s.Input().Each && f.components.runsHere(s.Name()) && progress.HasEnded(f.joined, s.Name()) {
			return fmt.Errorf("this run has only given the rest of an earlier one's results, "+
				"and has not read spout %s: run it again", s.Name())
		}
	}
	return nil
}
