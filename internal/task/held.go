package task

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// verdict is what has become of a held tuple.
type verdict uint8

const (
	unsettled verdict = iota
	acked
	failed
	expired
)

// held is a tuple in a manual bolt's hands. It implements [core.Held]. One is made
// for each tuple, so what few of them need is behind pointers.
type held struct {
	list    *heldList
	value   core.Kept
	descent worker.Descent
	// edge is the tuple's own, unless it has a lineage.
	edge     uint64
	observed *observed
	// forgetsAck and losesAck are injected faults.
	forgetsAck, losesAck bool

	// The rest is guarded by the list's lock. A verdict does not change once it is given.
	verdict verdict
	// blockedEmits counts the emits that are anchored to the tuple, and wait for a full queue.
	blockedEmits int32
	// age and left are in samples of the watchdog.
	age, left  int32
	serial     uint64
	parent     batch.Parent
	prev, next *held
	// scope is made when it is first needed, which for most tuples is never.
	scope *scope
}

// observed is what a tuple has if it is traced or timed.
type observed struct {
	step *telemetry.Step
	// A tuple is timed if it is the first of a run, for all of whose tuples its time to a verdict then stands.
	taken  time.Time
	tuples int
}

// scope is what stands behind a tuple's context.
type scope struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// step returns nil unless the tuple is traced.
func (h *held) step() *telemetry.Step {
	if h.observed == nil {
		return nil
	}
	return h.observed.step
}

func (h *held) info() tuple.Info {
	path := h.edge
	if h.parent.Lineage != nil {
		path = h.parent.Lineage.Path
	}
	id, attempt := h.descent.Message()
	return h.value.Describe(id, attempt, path)
}

// appendAcks adds the tuple's ack for each of its trees.
func (h *held) appendAcks(acks []tuple.Anchor) []tuple.Anchor {
	if h.parent.Lineage == nil {
		return append(acks, tuple.Anchor{Root: h.parent.Root, Edge: h.edge ^ h.parent.Children})
	}
	for _, a := range h.parent.Lineage.Anchors {
		acks = append(acks, tuple.Anchor{Root: a.Root, Edge: a.Edge ^ h.parent.Children})
	}
	return acks
}

// Ack waits for what hooks have emitted, since that may stand for this tuple.
func (h *held) Ack() error {
	if h.forgetsAck {
		return nil
	}
	for _, o := range h.list.outputs {
		if err := o.syncHooks(h.list.worker.Alive); err != nil {
			return fmt.Errorf("%v: Ack: %w", h.list.place, err)
		}
	}
	if h.settle(acked, nil) != unsettled {
		return h.misuse("Ack")
	}
	return nil
}

func (h *held) Fail(err error) error {
	if h.settle(failed, h.list.failure(orUnexplained(err))) != unsettled {
		return h.misuse("Fail")
	}
	return nil
}

func (h *held) Extend(d time.Duration) error {
	period := max(h.list.worker.Timeout/SamplesPerTimeout, 1)
	samples := int32(min(max(d/period, 0), math.MaxInt32-2)) + 2
	h.list.mu.Lock()
	h.left = max(h.left, samples)
	before := h.verdict
	h.list.mu.Unlock()
	if before != unsettled {
		return h.misuse("Extend")
	}
	return nil
}

// settle gives the tuple its verdict unless it has one, and returns the one before.
func (h *held) settle(v verdict, failure *tuple.Failure) (before verdict) {
	before, gathered := h.list.settle(h, v)
	if before != unsettled {
		return before
	}
	h.account(failure)
	if !gathered {
		h.report(failure)
	}
	return unsettled
}

// account enters a verdict in the tuple's span and the bolt's measurements.
func (h *held) account(failure *tuple.Failure) {
	if failure == nil {
		h.list.stats.Acked.Add(1)
	}
	if o := h.observed; o != nil {
		o.step.End(failure)
		if o.tuples > 0 {
			h.list.stats.Process.Observe(time.Since(o.taken), o.tuples)
		}
	}
}

// report tells the acker of a verdict. The tuple can get no more children by now.
func (h *held) report(failure *tuple.Failure) {
	if h.list.aborted() || failure == nil && h.losesAck {
		return // if the run has given up, the message stays pending
	}
	acks := h.appendAcks(make([]tuple.Anchor, 0, 1))
	if failure != nil {
		h.list.fail(failure, acks)
	}
	h.list.worker.Trees.Ack(acks...)
}

// misuse returns the error of a call that has found the tuple settled.
func (h *held) misuse(call string) error {
	words := map[verdict]string{acked: "was acked", failed: "was failed", expired: "timed out"}
	err := fmt.Errorf("%v: %s: %w: it %s", h.list.place, call, core.ErrSettled, words[h.verdict])
	if h.verdict != expired {
		h.list.worker.Warn(h.list.bolt, "a tuple was used after its verdict, which stands", "error", err)
	}
	return err
}

func orUnexplained(err error) error {
	if err == nil {
		return errors.New("failed with no reason given")
	}
	return err
}

func (h *held) Context() context.Context { return heldContext{h} }

// context returns what stands behind the tuple's context. It is not a child of
// the run's, so that it needs no cancelling when the tuple is acked.
func (h *held) context() *scope {
	h.list.mu.Lock()
	defer h.list.mu.Unlock()
	if h.scope == nil {
		ctx := h.step().Context(context.WithoutCancel(h.list.worker.Alive))
		h.scope = new(scope)
		h.scope.ctx, h.scope.cancel = context.WithCancelCause(tuple.NewContext(ctx, h.info))
	}
	return h.scope
}

func (h *held) interrupt(cause error) { h.context().cancel(cause) }

type heldContext struct{ tuple *held }

func (heldContext) Deadline() (deadline time.Time, ok bool) { return }
func (c heldContext) Done() <-chan struct{}                 { return c.tuple.context().ctx.Done() }
func (c heldContext) Err() error                            { return c.tuple.context().ctx.Err() }
func (c heldContext) Value(key any) any                     { return c.tuple.context().ctx.Value(key) }
