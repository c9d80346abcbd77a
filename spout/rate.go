package spout

import (
	"context"
	"fmt"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/core"
)

// rateBurst is how far a paced source may catch up after it has slept too long.
const rateBurst = 10 * time.Millisecond

// Rate limits the source to so many messages a second on each worker, across the
// partitions that the worker reads. A group of three may so read three times as many.
// Replays do not count. Zero means no limit.
func (s Source[T]) Rate(perSecond float64) Source[T] { return s.declare(limitedTo(perSecond)) }

// limitedTo keeps the lowest of a source's rates.
func limitedTo(perSecond float64) core.Declaration {
	return func(input *core.Input) error {
		switch {
		case perSecond < 0 || math.IsNaN(perSecond):
			return fmt.Errorf("the rate is %v, and must be zero or more", perSecond)
		case perSecond > 0 && (input.Rate == 0 || perSecond < input.Rate):
			input.Rate = perSecond
		}
		return nil
	}
}

// newLimiter returns nil if there is no limit.
func newLimiter(perSecond float64) *rate.Limiter {
	if perSecond == 0 || math.IsInf(perSecond, 1) {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(min(perSecond*rateBurst.Seconds()+1, math.MaxInt32)))
}

// pacer returns a function that waits for a turn at a limiter, or nil if there is none.
func pacer(limiter *rate.Limiter) func(context.Context) error {
	if limiter == nil {
		return nil
	}
	return func(ctx context.Context) error { return awaitTurn(ctx, limiter) }
}

// awaitTurn differs from the limiter's Wait, which gives up early when ctx has a deadline.
func awaitTurn(ctx context.Context, limiter *rate.Limiter) error {
	turn := limiter.Reserve()
	if delay := turn.Delay(); delay > 0 && !core.Sleep(ctx, delay) {
		turn.Cancel()
		return ctx.Err()
	}
	return nil
}
