package source

import (
	"context"
	"errors"
	"sync"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/lifecycle"
)

// ErrNotBounded is the end of a spout that did not say that it has one.
var ErrNotBounded = errors.New("it returned, but is not declared Bounded, so the run counts as interrupted")

// reader runs the spout on one partition, at most once. It is safe for concurrent use.
type reader struct {
	partition string
	state     *state
	intake    *intake
	port      *port
	pump      *pump

	mu      sync.Mutex
	reading lifecycle.Reading
	// These are set once the spout has begun. done is closed when it has returned.
	cancel context.CancelFunc
	done   chan struct{}
}

func (r *reader) progress() lifecycle.Reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reading
}

// begin returns the context to run the spout with, or nil if the spout is not to begin.
func (r *reader) begin(ctx context.Context) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reading != lifecycle.Waiting {
		return nil
	}
	r.reading = r.reading.After(lifecycle.Begin)
	r.done = make(chan struct{})
	r.intake.readContext, r.cancel = context.WithCancel(ctx)
	return r.intake.readContext
}

// run follows begin, and passes the spout's failure to fail. It asks othersWait whether another partition is next.
func (r *reader) run(ctx context.Context, othersWait func() bool, fail func(error)) {
	err := core.ErrGoexit
	defer func() {
		// Whatever a spout returns once it is cancelled is an interruption.
		if err != nil && ctx.Err() == nil && r.state.phase.load() != lifecycle.Lost {
			fail(err)
		}
		r.end(err == nil)
	}()
	err = r.read(ctx)
	if err == nil && othersWait() {
		r.state.await(ctx, r.pump.caughtUp) // so that the next partition does not overtake this one
	}
}

// read returns nil once the spout has come to the end of a bounded input.
func (r *reader) read(ctx context.Context) error {
	source := r.state.source
	err := core.Protect(func() error { return source.read(ctx, r.partition, r.port) })
	switch {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case !source.input.Bounded:
		return ErrNotBounded
	}
	r.state.apply(lifecycle.End)
	r.intake.exhaust()
	return nil
}

func (r *reader) end(finished bool) {
	event := lifecycle.Return
	if finished {
		event = lifecycle.Finish
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reading = r.reading.After(event)
	r.cancel()
	close(r.done)
}

// stop cancels the spout, or keeps it from beginning. It returns a channel for the spout's end, or nil if it had not begun.
func (r *reader) stop() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reading = r.reading.After(lifecycle.Cancel)
	if r.cancel != nil {
		r.cancel()
	}
	return r.done
}
