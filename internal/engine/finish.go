package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/replay"
)

// namedLetters is how many dead letters an error lists.
const namedLetters = 5

// finish sees a bounded run to its end. The end of input reaches a bolt only
// when all messages above it have settled, so no replay can come after it.
func (r *Run) finish(ctx context.Context, spouts []chan struct{}) error {
	if err := r.retryDeadLetters(ctx); err != nil {
		return err
	}
	awaitAll(ctx, spouts)
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := r.awaitFinished(ctx, r.graph.Spouts); err != nil {
		return err
	}
	for _, b := range r.graph.Bolts {
		if err := r.markEnded(ctx, b); err != nil {
			return err
		}
		if err := b.Finish(ctx, true); err != nil {
			return err
		}
		if err := r.awaitFinished(ctx, b.Traits().Sources); err != nil {
			return err
		}
	}
	return nil
}

// markEnded makes the end of a stateful bolt's input durable. Once it has begun to give
// its results, no later run may deliver a message above it, nor retry a dead letter there.
func (r *Run) markEnded(ctx context.Context, b Bolt) error {
	if b.Traits().State == nil {
		return nil
	}
	if err := r.passFloors(ctx); err != nil {
		return err
	}
	run := journal.Run{Starts: int(r.starts.Load())}
	for _, s := range r.graph.sourcesAbove(b) {
		run.Ended = append(run.Ended, s.Name())
	}
	return r.save(ctx, run)
}

func (r *Run) awaitFinished(ctx context.Context, sources []source.Runner) error {
	for _, s := range sources {
		s.End()
	}
	// A callback may emit into another spout, and a dead letter be redriven, at
	// any time. So wait until all is still, bar that, and wait for what slipped in.
	for before, stopped := int64(-1), false; ; {
		var arrived int64
		for _, s := range sources {
			if err := s.AwaitFinished(ctx); err != nil {
				return err
			}
			arrived += s.Counts().Accepted
		}
		if stopped {
			break
		}
		stopped, before = arrived == before, arrived
		for i := 0; stopped && i < len(sources); i++ {
			sources[i].Stop(time.Time{})
		}
	}
	return r.checkDeadLetters(ctx)
}

// retryDeadLetters redrives what kept an earlier run from finishing.
func (r *Run) retryDeadLetters(ctx context.Context) error {
	_, err := r.Resolve(ctx, r.leftDead, true)
	r.leftDead = nil
	return err
}

// listLeftDead notes the dead letters of an earlier bounded run, before this one can add any.
func (r *Run) listLeftDead(ctx context.Context) error {
	if r.Dead() == 0 {
		return nil
	}
	return r.DeadLetters(ctx, func(letter replay.DeadLetter) bool {
		if !slices.Contains(r.ended, letter.Source) {
			r.leftDead = append(r.leftDead, replay.DeadLetter{ID: letter.ID})
		}
		return true
	})
}

func (r *Run) checkDeadLetters(ctx context.Context) error {
	dead := r.Dead()
	if dead <= r.config.DeadLetters {
		return nil
	}
	var named []string
	err := r.DeadLetters(ctx, func(letter replay.DeadLetter) bool {
		last, _, _ := strings.Cut(letter.Failures[len(letter.Failures)-1].Error(), "\n")
		last = strings.Join(strings.FieldsFunc(last, unicode.IsControl), " ") // it may quote a payload, and goes to a terminal
		named = append(named, fmt.Sprintf("\n  message %q of %s: %s", letter.ID, letter.Source, last))
		return len(named) < namedLetters
	})
	if err != nil {
		return err
	}
	slices.Sort(named)
	if more := dead - len(named); more > 0 {
		named = append(named, fmt.Sprintf("\n  and %d more", more))
	}
	return fmt.Errorf("%w (%d, with %d tolerated); running again retries them:%s",
		ErrDeadLetters, dead, r.config.DeadLetters, strings.Join(named, ""))
}

// Dead returns the number of dead letters in the store.
func (r *Run) Dead() (n int) {
	for _, s := range r.sources {
		n += s.Dead()
	}
	return n
}
