package task

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/tuple"
)

// manualForm hands each tuple over, for the user's code to settle when it likes.
type manualForm struct {
	keepsNothing
	place
	watch   *watch
	out     *outgoing
	loop    *loop.State
	tap     core.Tap
	handler core.Manual

	tuples   *heldList
	gatherer gatherer
	// blockedFor is the time that emits have spent on full queues, on any goroutine.
	blockedFor atomic.Int64
	onHang     func(int, time.Duration)
}

func newManualForm(t *task, outputs []*Output) *manualForm {
	f := &manualForm{place: t.place, watch: &t.watch, out: &t.out, loop: &t.loop, tap: t.tap}
	f.tuples = &heldList{place: t.place, watch: &t.watch, outputs: outputs}
	f.gatherer.tuples = f.tuples
	f.onHang = func(int, time.Duration) {
		if h := f.tuples.running.Load(); h != nil && !f.tuples.awaits() {
			h.interrupt(errTimeout)
		}
	}
	return f
}

// open returns the task's end of an output.
func (f *manualForm) open(o *Output) *anchorer {
	sender := flow.NewSender(f.out.open(o, f.block))
	f.gatherer.senders = append(f.gatherer.senders, sender)
	audit := auditOf(f.worker.Alive).recorder(f.bolt, o.Type())
	return &anchorer{place: f.place, sender: sender, block: f.block, copies: codec.IsBytes(o.Type()), audit: audit}
}

// process hands over a run of tuples, and skips those whose trees fail meanwhile. It does not
// leave that to its caller, since a run is timed once.
func (f *manualForm) process(b *batch.Batch, lo, hi int) (next int) {
	f.watch.begin(lo, f.onHang)
	for i := lo; i < hi && !f.aborted(); i++ {
		f.loop.Index = i
		if f.loop.Interrupted.Load() {
			f.watch.end()
			f.watch.begin(i, f.onHang)
		}
		if f.loop.Stale() && hasFailed(f.worker.Trees, b, i) {
			f.out.skip(b, i)
			continue
		}
		if i+1 < b.Len() && !f.gatherer.on.Load() {
			f.gatherer.begin()
		}
		timed := 0
		if i == lo {
			timed = hi - lo
		}
		f.call(f.hold(b, i, timed))
	}
	f.watch.end()
	if hi == b.Len() {
		f.gatherer.end()
	}
	return hi
}

// hold makes a held tuple of tuple i, whose time to a verdict stands for that of some tuples.
func (f *manualForm) hold(b *batch.Batch, i, timed int) *held {
	// The descent is looked up now, since the user may ask after the verdict.
	h := &held{list: f.tuples, descent: f.descents.Of(b, i), edge: b.Anchors[i].Edge}
	h.value = f.handler.Keep(b.Values, i, h)
	step := f.step(b, i)
	if step != nil || timed > 0 {
		h.observed = &observed{step, time.Now(), timed}
	}
	h.parent.ResetTo(b, i, traceOf(step))
	return h
}

func (f *manualForm) call(h *held) {
	f.tuples.add(h)
	if f.aborted() {
		h.interrupt(context.Canceled) // the list may have been aborted without it
	}
	err := core.Protect(func() error {
		if err := f.injectFaults(h); err != nil {
			return err
		}
		return f.handler.Handle(h.Context(), h.value)
	})
	f.tuples.running.Store(nil)
	if err != nil && h.settle(failed, f.failure(err)) == acked {
		f.warn("a handler failed after it had acked its tuple, and the ack stands", "error", err)
	}
}

func (f *manualForm) injectFaults(h *held) error {
	if f.tap == nil {
		return nil
	}
	if err := f.tap.Call(h.Context(), 1, func(int) tuple.Info { return h.info() }); err != nil {
		return err
	}
	h.forgetsAck = f.tap.Loses(core.ForgottenAck)
	h.losesAck = f.tap.Loses(core.LostAck)
	return nil
}

// rest ends a gathering that process has not, since the last tuples of the batch were skipped.
func (f *manualForm) rest(time.Time, bool) time.Time {
	f.gatherer.end()
	return time.Time{}
}

func (f *manualForm) locate(found func(tuple.Root, Spot)) {
	f.tuples.locate(found)
	for _, sender := range f.gatherer.senders {
		sender.Census(func(root tuple.Root) { found(root, Spot{Task: f.index}) })
	}
}

func (f *manualForm) measured(tuples int, busy time.Duration) {
	f.worked(tuples, max(busy-time.Duration(f.blockedFor.Swap(0)), 0))
}

// block is called from any goroutine.
func (f *manualForm) block(wait func()) {
	began := time.Now()
	f.watch.block(wait)
	f.blockedFor.Add(int64(time.Since(began)))
}

// state leaves the tuples that have been handed over to their list.
func (*manualForm) state(index, running int) string {
	if index > running && running != noCall {
		return status.Queued
	}
	return ""
}
