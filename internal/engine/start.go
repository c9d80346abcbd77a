package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/recovery"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
)

// claimsAtOnce is how many partitions are claimed at a time, sharing the store's syncs.
const claimsAtOnce = 64

// starter readies the store and the bolts for a worker that has become a member, as package recovery decides.
type starter struct {
	group      *group.Group
	components *components
	worker     *worker.Worker
	store      runStore
	entry      *entry
	topology   recovery.Topology

	fresh          bool
	acceptedLosses []string
}

// resumption is what a founder has found of an earlier run, for its log.
type resumption struct{ resumes, afterCrash bool }

// found decides what to keep of an earlier run, deletes the rest, and opens this run.
func (s *starter) found(ctx context.Context, view *group.View) (resumption, error) {
	facts, otherRuns, err := s.survey(ctx, view)
	if err != nil {
		return resumption{}, err
	}
	plan, err := recovery.Decide(s.topology, facts)
	if err != nil {
		return resumption{}, err
	}
	if err := s.check(ctx, plan.Checks); err != nil {
		return resumption{}, err
	}
	s.announce(plan)
	if err := s.carryOut(ctx, plan, otherRuns); err != nil {
		return resumption{}, err
	}
	err = s.group.Update(ctx, func(v *group.View) error {
		if v.Member(s.group.Self) == nil {
			return fmt.Errorf("%w while this one was starting", replay.ErrFenced)
		}
		plan.Open(v)
		return nil
	})
	return resumption{resumes: plan.Start.Bounded && !plan.Start.Fresh, afterCrash: plan.Start.Crashed}, err
}

// survey reads what an earlier run has left. It also returns the names of the topology's other runs.
func (s *starter) survey(ctx context.Context, view *group.View) (facts recovery.Facts, otherRuns []string, _ error) {
	facts = recovery.Facts{
		Evictions:      view.Crashes,
		OutputMissing:  s.components.outputMissing(),
		Fresh:          s.fresh,
		AcceptedLosses: s.acceptedLosses,
	}
	if s.store.shared {
		facts.NewID = uuid.NewString()
	}
	earlier, found, err := s.entry.load(ctx)
	if err != nil {
		return facts, nil, err
	}
	if found {
		facts.Earlier = &earlier
	}
	facts.Units, otherRuns, err = s.store.list(ctx)
	return facts, otherRuns, err
}

// check returns the refusal of the first check that finds anything stored.
func (s *starter) check(ctx context.Context, checks []recovery.Check) error {
	for _, check := range checks {
		holds, err := s.store.unit(check.Unit).Holds(ctx, check.Prefix)
		if err != nil {
			return err
		}
		if holds {
			return check.Refusal
		}
	}
	return nil
}

func (s *starter) announce(plan recovery.Plan) {
	if loss := plan.Accepted; loss.ID != "" {
		s.worker.Log.Warn("going on without what the store has lost", "loss", loss.ID, "what", strings.Join(loss.What, "; "))
	}
	if plan.Cause != "" {
		s.worker.Log.Info("an unfinished run starts over", "cause", plan.Cause)
	}
}

// carryOut changes the store and the outputs, in an order that is safe against a crash at any point.
func (s *starter) carryOut(ctx context.Context, plan recovery.Plan, otherRuns []string) error {
	if plan.Start.Fresh {
		s.mention(otherRuns)
	}
	err := s.clearAway(ctx, plan, otherRuns)
	for errors.Is(err, replay.ErrRolledBack) {
		err = s.clearAway(ctx, plan, otherRuns)
	}
	if err != nil {
		return err
	}
	if err := s.prepareBolts(plan.Start); err != nil {
		return err
	}
	// Only from here on are the outputs this run's, for a later one to append to.
	return s.entry.amend(ctx, func(run *journal.Run) { *run = plan.Entry })
}

// clearAway removes what the run does not keep. It can be repeated if the store has gone back in time meanwhile.
func (s *starter) clearAway(ctx context.Context, plan recovery.Plan, otherRuns []string) error {
	if plan.Start.Fresh {
		// A crash before the run has begun must not leave a run that looks resumable.
		if err := s.entry.amend(ctx, func(run *journal.Run) { run.Finished = true }); err != nil {
			return err
		}
		if err := s.takeOverOutputs(ctx, otherRuns); err != nil {
			return err
		}
	}
	w := &wiper{store: s.store, worker: s.worker}
	w.store.store = s.group.Guard(s.store.store) // a founder that has been evicted must wipe no more
	return w.wipe(ctx, plan.Wipes)
}

// mention tells the user of the runs on other inputs, which take up room in the store.
func (s *starter) mention(otherRuns []string) {
	count := 0
	for _, name := range otherRuns {
		if strings.HasPrefix(name, journal.InputMark) {
			count++
		}
	}
	if count > 0 {
		s.worker.Log.Info("the store also has runs on other inputs, which `holdfast inspect` shows "+
			"and `holdfast drop` deletes", "runs", count)
	}
}

// takeOverOutputs tells the unfinished runs on other inputs that their files are
// about to be replaced, so that they start over rather than append.
func (s *starter) takeOverOutputs(ctx context.Context, otherRuns []string) error {
	if len(s.topology.Outputs) == 0 {
		return nil
	}
	for _, name := range otherRuns {
		reader := s.store.reader(name)
		other, _, err := journal.LoadRun(ctx, reader)
		if err != nil {
			return err
		}
		if !s.topology.SharesOutputs(other.Outputs) {
			continue
		}
		log, err := journal.Claim(ctx, reader.Store, reader.Partition, s.worker.Warner(s.components.Name))
		if err != nil {
			return err
		}
		other.Outputs = nil
		if err := log.SaveRun(ctx, other); err != nil {
			return err
		}
	}
	return nil
}

// follow readies a worker that has joined a run which is open.
func (s *starter) follow(ctx context.Context, view *group.View) error {
	s.worker.Log.Info("joining the workers that are running", "workers", len(view.Members))
	if s.fresh {
		s.worker.Log.Warn("nothing is discarded for a fresh start, since the run is going")
	}
	stored, _, err := s.entry.load(ctx)
	if err != nil {
		return err
	}
	start, err := recovery.Follow(view, s.topology, stored, s.components.outputMissing())
	if err != nil {
		return err
	}
	if err := s.prepareBolts(start); err != nil {
		return err
	}
	return s.entry.amend(ctx, func(run *journal.Run) {
		run.Manifest = s.topology.Manifest(view.Manifest)
		run.Outputs = recovery.Union(run.Outputs, s.topology.Outputs)
	})
}

func (s *starter) prepareBolts(start core.Start) error {
	for _, b := range s.components.Bolts {
		if err := b.Prepare(start); err != nil {
			return err
		}
	}
	return nil
}
