package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/task"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/internal/worker"
)

// A stop has stages, each of which must end by its share of the drain timeout.
const (
	deliverShare = 0.5 // accepted messages still enter the topology
	drainShare   = 0.8 // tuples in flight finish
	handlerShare = 0.9 // cancelled handlers return
	storeShare   = 1.0 // what is pending is stored

	// startShare is how long a stop waits for a start that it finds under way.
	startShare = 0.05
	// handOverShare is how long one partition may drain before it is handed over, in a stop or not.
	handOverShare = deliverShare / 2
	// retryHorizon is how long a stop waits for retries. Later ones stay in the store.
	retryHorizon = time.Second
)

func share(timeout time.Duration, share float64) time.Duration {
	return time.Duration(share * float64(timeout))
}

// stopper brings every goroutine of a run to an end. It belongs to the goroutine that calls Do.
type stopper struct {
	components *components
	worker     *worker.Worker
	life       *life
	store      runStore
	entry      *entry
	holdings   *holdings
	membership *membership
	departure  *departure
	routing    *routing
	floors     *floorExchange
	// timeout is the drain timeout, which counts from began, when the stop was asked for.
	timeout time.Duration
	began   time.Time
}

// deferStop calls join with a context that ends a little after ctx, if the group has other members. They send
// tuples to a worker as soon as it is one of them. Only a worker that has started can stop with none of those replayed.
func (s *stopper) deferStop(ctx context.Context, join func(context.Context) error) error {
	joining, cancel := context.WithCancel(s.worker.Alive)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		select {
		case <-ctx.Done():
		case <-joining.Done():
			return
		}
		s.began = time.Now()
		if s.life.err() == nil && s.membership.mayHaveOthers() {
			core.Sleep(joining, share(s.timeout, startShare))
		}
	})
	return join(joining)
}

// stop goes through the stages. A run that has finished has nothing to drain.
//
// A crash ends Alive and Process, and so every stage but the two that wait for goroutines.
func (s *stopper) stop(spouts []spoutRun, finished bool) {
	if s.began.IsZero() {
		s.began = time.Now()
	}
	s.life.interrupt()
	s.life.advance(stopping)
	for _, spout := range s.components.Spouts {
		spout.Stop(s.horizon())
	}
	if finished {
		s.stage(s.worker.Alive, drainShare, s.outliveDeadLetters)
	} else {
		s.stage(s.worker.Alive, deliverShare, func(ctx context.Context) error { return s.deliver(ctx, spouts) })
		s.stage(s.worker.Alive, drainShare, s.finishTuples)
	}
	s.worker.Abort()
	regardless := context.WithoutCancel(s.worker.Process)
	s.stage(regardless, handlerShare, func(ctx context.Context) error { return s.endTasks(ctx, spouts) })
	stored := s.stage(regardless, storeShare, s.closeSources)
	if stored && s.life.phase() != crashed {
		s.stage(s.worker.Process, storeShare, func(ctx context.Context) error { return s.wrapUp(ctx, finished) })
	}
}

// stage runs one stage, and reports whether it has succeeded. If not, the run returns its error.
func (s *stopper) stage(parent context.Context, until float64, do func(context.Context) error) bool {
	ctx, cancel := context.WithDeadline(parent, s.began.Add(share(s.timeout, until)))
	defer cancel()
	err := do(ctx)
	s.life.fail(err)
	return err == nil
}

func (s *stopper) horizon() time.Time { return s.began.Add(retryHorizon) }

// deliver lets the accepted messages into the topology. What is left when ctx ends stays in the store.
func (s *stopper) deliver(ctx context.Context, spouts []spoutRun) error {
	_ = s.departure.announce(ctx) // the hand-over tries again
	for _, spout := range spouts {
		spout.await(ctx)
	}
	_ = s.drain(ctx) // what is in flight is for the next stage
	for _, source := range s.components.sources {
		source.Halt()
	}
	return nil
}

// finishTuples waits for what is in flight, and then for as long as the other workers or the store need this one.
func (s *stopper) finishTuples(ctx context.Context) error {
	if s.drain(ctx) != nil && s.worker.Alive.Err() == nil {
		return fmt.Errorf("%w (%v): what was in flight stays pending, and may be repeated", ErrDrainTimeout, s.timeout)
	}
	s.departure.outliveWrites(ctx)
	s.departure.awaitSuccessors(ctx)
	s.departure.awaitAbandoned(ctx)
	return nil
}

// outliveDeadLetters is for a run that has finished. Its dead letters are all that it leaves in the store.
func (s *stopper) outliveDeadLetters(ctx context.Context) error {
	if s.departure.hasDeadLetters() {
		s.departure.outliveWrites(ctx)
	}
	return nil
}

// drain waits, from the spouts down, until nothing is in flight. Ticks go on
// until then, since a bolt may be counting on one to settle what it holds.
func (s *stopper) drain(ctx context.Context) error {
	if err := s.awaitIdle(ctx, s.components.Spouts); err != nil {
		return err
	}
	s.life.advance(drained)
	if err := s.departure.handOver(ctx); err != nil {
		return err
	}
	for _, b := range s.components.Bolts {
		if err := b.Finish(ctx, false); err != nil {
			return err
		}
		if err := s.awaitIdle(ctx, b.Traits().Sources); err != nil {
			return err
		}
	}
	return nil
}

func (s *stopper) awaitIdle(ctx context.Context, sources []*source.Source) (err error) {
	for _, source := range sources {
		source.Stop(s.horizon())
	}
	for _, source := range sources {
		err = errors.Join(err, source.AwaitIdle(ctx))
	}
	return err
}

// endTasks ends the tasks, the helpers and the links, and waits for the spouts.
func (s *stopper) endTasks(ctx context.Context, spouts []spoutRun) (err error) {
	for _, source := range s.components.sources {
		source.Stop(time.Now())
	}
	for _, b := range s.components.Bolts {
		b.Abort()
	}
	for _, b := range s.components.Bolts {
		err = errors.Join(err, b.Wait(ctx))
	}
	s.life.helpers.Wait()
	s.routing.close()
	for _, spout := range spouts {
		if !spout.await(ctx) {
			stuck := fmt.Errorf("spout %s is still running at the end of the stop: %w", spout.name, task.ErrStuck)
			err = errors.Join(err, stuck)
		}
	}
	return err
}

// await reports whether the spout has returned by the time that ctx ends.
func (s spoutRun) await(ctx context.Context) bool {
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	return wake.IsClosed(s.done)
}

// closeSources has the sources store what is pending, and waits for their goroutines.
func (s *stopper) closeSources(ctx context.Context) (err error) {
	for _, source := range s.components.sources {
		source.Close()
	}
	for _, source := range s.components.sources {
		err = errors.Join(err, source.Wait(ctx))
	}
	return err
}

// wrapUp removes from the store what is not needed, and takes the worker out of its group. A run that has
// finished is first marked so, and only then removed, so that a crash in between cannot resume half of it.
func (s *stopper) wrapUp(ctx context.Context, finished bool) error {
	if err := s.closeStates(ctx); err != nil {
		return err
	}
	finished = finished && s.life.err() == nil
	if finished {
		if err := s.entry.amend(ctx, func(run *journal.Run) { run.Finished = true }); err != nil {
			return err
		}
	}
	if err := s.remove(ctx, finished); err != nil {
		return err
	}
	held, _ := s.holdings.snapshot()
	last, err := s.membership.leave(ctx, held)
	if err != nil || !last {
		return err
	}
	if err := s.noteCleanStop(ctx, finished); err != nil {
		return err
	}
	return s.membership.withdraw(ctx)
}

// closeStates lets the states drop what the sources do not need of them.
func (s *stopper) closeStates(ctx context.Context) error {
	if len(s.components.states) == 0 || s.life.err() != nil { // after an error, a task may still be running
		return nil
	}
	if err := s.floors.post(ctx); err != nil {
		return err
	}
	for _, b := range s.components.states {
		if err := b.Close(ctx); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the partitions of a run that has finished, or else only the orphans that are empty.
func (s *stopper) remove(ctx context.Context, finished bool) error {
	for _, source := range s.components.sources {
		if err := source.Remove(ctx, finished); err != nil {
			return err
		}
	}
	if !finished {
		return nil
	}
	for _, b := range s.components.states {
		if err := b.Remove(ctx); err != nil {
			return err
		}
	}
	return nil
}

// noteCleanStop is the last worker's word that the run has not crashed. The entry of a finished run
// is deleted, unless it must stay with dead letters, or with what a worker has failed to remove.
func (s *stopper) noteCleanStop(ctx context.Context, finished bool) error {
	if finished {
		units, _, err := s.store.list(ctx)
		if err != nil {
			return err
		}
		if len(units) == 0 {
			return s.entry.clear(ctx)
		}
	}
	return s.entry.amend(ctx, func(run *journal.Run) { run.Starts = 0 })
}
