package source

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/tuple"
)

// notice is a verdict that the spout has yet to hear. It keeps its segment
// charged to the budget, so a slow callback slows the spout and nothing piles up.
type notice struct {
	pending.Span
	failure *tuple.Failure // nil for an ack
}

// notifier calls a spout's OnAck and OnFail for one partition, on a goroutine of its own.
type notifier struct {
	source *shared
	state  *state
	wake   wake.Signal

	// The state's lock guards the rest. untold counts the notices whose callbacks have not returned.
	notices []notice
	untold  int
}

// add must come before the messages are settled. The state is locked.
func (n *notifier) add(m pending.Span, failure *tuple.Failure) {
	if failure == nil && !n.source.hasAck || failure != nil && !n.source.hasFail {
		return
	}
	m.Segment.Retain()
	n.untold++
	next := notice{Span: m}
	if failure != nil {
		next.failure = new(*failure) // so that a spout with no OnFail costs no allocation
	}
	n.notices = append(n.notices, next)
	if len(n.notices) == 1 {
		n.wake.Raise()
	}
}

// run calls the callbacks until the writer has ended, and all has been told.
func (n *notifier) run() {
	if !n.source.hasAck && !n.source.hasFail {
		return
	}
	ctx := context.WithValue(n.source.worker.Alive, callbackKey{}, &n.source.callbacks)
	c := new(calls)
	var notices []notice
	for last := false; ; {
		notices = n.swap(notices)
		if len(notices) > 0 {
			n.tellAll(ctx, notices, c)
			continue
		}
		if last {
			return
		}
		select {
		case <-n.wake:
		case <-n.state.writerEnded:
			last = true
		}
	}
}

// swap releases the notices that have been told, and returns the next.
func (n *notifier) swap(told []notice) []notice {
	n.state.mu.Lock()
	defer n.state.unlock()
	for i := range told {
		n.state.set.Release(told[i].Segment)
	}
	n.untold -= len(told)
	if n.untold == 0 && n.source.ended.Load() {
		n.source.progress.Raise()
	}
	clear(told)
	if cap(told) > smallMap {
		told = nil
	}
	next := n.notices
	n.notices = told[:0]
	return next
}

func (n *notifier) tellAll(ctx context.Context, notices []notice, c *calls) {
	source, returned := n.source, false
	source.callbacks.turn <- struct{}{}
	defer func() {
		<-source.callbacks.turn
		if !returned {
			source.worker.Fatal(fmt.Errorf("spout %s: a callback %w", source.name, core.ErrGoexit))
			source.worker.Abort()
		}
	}()
	for _, notice := range notices {
		*c = calls{Span: notice.Span, failure: notice.failure, names: &n.state.names}
		for c.Lo < c.Hi {
			n.tell(ctx, c)
		}
	}
	*c = calls{}
	returned = true
}

// tell makes the calls up to any that panics.
func (n *notifier) tell(ctx context.Context, c *calls) {
	defer func() {
		if r := recover(); r != nil {
			n.source.warn("a spout's callback panicked", "error", core.Panic(r))
		}
	}()
	n.source.spout.callBack(ctx, c)
}
