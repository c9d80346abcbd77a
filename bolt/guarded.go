package bolt

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/core"
)

// Guarded protects a bolt that calls a dependency, such as an API or a database.
// It takes any form but [Manual] and the stateful ones.
//
// A tuple that fails or hangs is set aside, giving up its order, and tried again
// in this bolt alone, so the rest of its message does not run again. What a call
// emits is sent only if it succeeds. If all the bolt's inputs are shuffled, any of
// its tasks may make the next call, so all of them work off an outage's backlog.
//
// When five new tuples in a row have failed, a circuit breaker opens. Tuples then
// wait, for as long as it takes and at no cost in attempts, and a probe tries one
// of them at least once a second. A tuple that fails six times with the breaker
// closed is failed as usual, once another call has succeeded or, in a bounded
// run, the timeout has passed. A [Permanent] error fails it at once. Use that for
// payloads that are known to be bad: five or more with no good one behind them,
// within the limits on pending messages, cannot be told from an outage.
func Guarded[I, O any](b Bolt[I, O]) Bolt[I, O] { return typed[I, O](guarded(untyped(b))) }

func guarded(inner *core.Bolt) *core.Bolt {
	switch {
	case inner == nil:
		return nil
	case inner.State != nil:
		return refused("a stateful bolt cannot be guarded: call the dependency in a bolt before or after it")
	}
	outer := *inner
	outer.Open = func(ctx context.Context, task core.Task) (core.Handler, error) {
		handler, err := inner.Open(ctx, task)
		handler.Guarded = true
		if handler.Manual != nil {
			err = errors.Join(err, errors.New("a manual bolt gives its own verdicts, and cannot be guarded"))
		}
		return handler, err
	}
	return &outer
}
