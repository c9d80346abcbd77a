package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/core"
)

// ErrNotBounded is the end of a spout that did not say that it has one.
var ErrNotBounded = errors.New("it returned, but is not declared Bounded, so the run counts as interrupted")

// Start starts the goroutines of each partition.
func (s *Source[T]) Start() {
	s.started.Store(true)
	var writing context.Context
	writing, s.stopWriters = context.WithCancel(context.WithoutCancel(s.worker.Alive))
	for _, p := range s.partitions {
		s.pumps.Go(func() { p.runPump(s.worker.Alive) })
		if s.spout.Ack != nil || s.spout.Fail != nil {
			s.others.Go(p.runNotifier)
		}
		s.others.Go(func() {
			defer close(p.closed)
			if p.log == nil {
				<-s.closing
				p.abandon()
			} else if err := p.runWriter(writing, s.closing); err != nil {
				s.worker.Fatal(s.wrap(err))
				s.worker.Abort()
			} else {
				p.wrappedUp.Store(true)
			}
		})
	}
}

// Read runs the spout on each of its partitions, and returns nil at the end of
// a bounded input. An endless input's partitions all run at once, and a bounded
// input's run in order, one for each task.
func (s *Source[T]) Read(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	turns := len(s.input.Partitions)
	if s.input.Bounded {
		turns = s.tasks
	}
	running := make(chan struct{}, turns)
	var readers sync.WaitGroup
	for i := 0; i < len(s.input.Partitions) && ctx.Err() == nil; i++ {
		running <- struct{}{}
		readers.Go(func() {
			err := core.ErrGoexit
			defer func() {
				if err != nil {
					cancel(err)
				}
				<-running
			}()
			err = s.readPartition(ctx, i)
		})
	}
	readers.Wait()
	return context.Cause(ctx)
}

func (s *Source[T]) readPartition(ctx context.Context, i int) error {
	p := s.partitions[i]
	if ctx.Err() != nil {
		return nil
	}
	p.readContext = ctx
	p.setReading(true)
	defer p.setReading(false)
	if err := core.Protect(func() error { return s.read(ctx, i, p) }); err != nil {
		return err
	}
	if !s.input.Bounded {
		return ErrNotBounded
	}
	p.intake.end()
	if i+s.tasks < len(s.input.Partitions) {
		p.awaitDelivered(ctx) // so that the next partition does not overtake this one
	}
	return nil
}

func (p *partition[T]) setReading(reading bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reading = reading
}

func (p *partition[T]) awaitDelivered(ctx context.Context) {
	p.mu.Lock()
	caughtUp := await(&p.caughtUp)
	p.mu.Unlock()
	p.wakePump.Raise()
	select {
	case <-caughtUp:
	case <-ctx.Done():
	}
}

// End says that the input has ended. Only callbacks may still emit.
func (s *Source[T]) End() { s.shutGates(ended) }

// Stop refuses further emits and redrives. What has been accepted is still
// delivered, but for retries that are due after the horizon, if one is given.
func (s *Source[T]) Stop(horizon time.Time) {
	for _, p := range s.partitions {
		p.mu.Lock()
		p.stopped, p.retries.horizon = true, horizon
		p.mu.Unlock()
	}
	s.shutGates(stopped)
}

// Hold ends deliveries. What has not been delivered stays in the store.
func (s *Source[T]) Hold() {
	s.held.Store(true)
	s.wakeAll()
	for _, p := range s.partitions {
		p.intake.mu.Lock()
		p.intake.feeder.Raise()
		p.intake.mu.Unlock()
	}
}

// Pause ends deliveries until it is called again with false.
func (s *Source[T]) Pause(paused bool) {
	s.paused.Store(paused)
	s.wakeAll()
}

func (s *Source[T]) withholds() bool { return s.held.Load() || s.paused.Load() }

func (s *Source[T]) shutGates(g gate) {
	for _, p := range s.partitions {
		p.intake.close(g)
	}
	s.ended.Store(true)
	s.wakeAll()
}

func (s *Source[T]) wakeAll() {
	for _, p := range s.partitions {
		p.wakePump.Raise()
		p.wakeWriter.Raise()
	}
	s.progress.Raise()
}

// AwaitFinished returns, after End, once every message has completed or is a dead letter.
func (s *Source[T]) AwaitFinished(ctx context.Context) error {
	return s.await(ctx, (*partition[T]).finished)
}

// AwaitIdle returns, after Stop, once nothing is in flight or left to deliver.
func (s *Source[T]) AwaitIdle(ctx context.Context) error { return s.await(ctx, (*partition[T]).idle) }

// await has one caller at a time.
func (s *Source[T]) await(ctx context.Context, done func(*partition[T]) bool) error {
	busy := func(p *partition[T]) bool { return !done(p) }
	// It takes two clean passes, since a callback of one partition may emit into another.
	for clean := 0; clean < 2; {
		if clean++; !slices.ContainsFunc(s.partitions, busy) {
			continue
		}
		clean = 0
		select {
		case <-s.progress:
		case <-ctx.Done():
			s.progress.Raise() // in case this caller took what the next one needs
			return ctx.Err()
		}
	}
	return nil
}

// Stalls is signalled when the source may have become stalled.
func (s *Source[T]) Stalls() <-chan struct{} { return s.stalls }

// Stalled reports whether the source has trees out, and can deliver nothing
// more until some of them settle. Bolts that wait for more input wait in vain.
func (s *Source[T]) Stalled() bool {
	if s.trying.Load() {
		return true
	}
	starved, flying := s.budget.starved.Load(), false
	if !starved && !s.ended.Load() && !s.paused.Load() {
		return false
	}
	for _, p := range s.partitions {
		p.mu.Lock()
		more := len(p.inHand) > 0 || !s.withholds() && (p.backlog > 0 || !starved && !p.intake.empty())
		flying = flying || p.flying > 0
		p.mu.Unlock()
		if more {
			return false
		}
	}
	return flying
}

// Close stores what is still pending, and ends the source's goroutines. It is
// called once the queues are closed.
func (s *Source[T]) Close() {
	go func() {
		defer close(s.done)
		s.pumps.Wait()
		close(s.closing)
		s.others.Wait()
	}()
}

// Wait returns when Close has done its work, or gives that up when ctx ends.
func (s *Source[T]) Wait(ctx context.Context) error {
	defer s.stopWriters()
	select {
	case <-s.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s: the store or a callback did not answer by the end of the stop, so the next run may repeat messages", s.Name())
	}
}

// Remove deletes the partitions that have nothing pending and no dead letters: all
// of them if the run has finished, or else those that the input no longer has.
// The source must be closed.
func (s *Source[T]) Remove(ctx context.Context, finished bool) error {
	var group errgroup.Group
	for _, p := range s.partitions {
		if p.log != nil && (finished || p.retired) && p.dead+len(p.window)+len(p.loose) == 0 {
			group.Go(func() error { return p.log.Clear(ctx) })
		}
	}
	return s.wrap(group.Wait())
}
