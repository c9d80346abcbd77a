package task

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/tuple"
)

// writer makes the writes of a [batchForm], and settles their tuples. It
// implements [writes], and belongs to the task's goroutine.
type writer struct {
	place
	watch *watch
	out   *outgoing
	tap   core.Tap
	kept  *batch.Batch
	guard *guard // nil unless the bolt is guarded
	write core.Write
}

func (w *writer) try(indexes []int) writeResult {
	indexes = w.skipFailed(indexes)
	if len(indexes) == 0 || w.aborted() || w.guard != nil && !w.guard.begin(indexes...) {
		return writeResult{}
	}
	items := &items{writer: w, indexes: indexes}
	whole := w.call(items)
	if whole != nil && w.aborted() {
		return writeResult{}
	}
	if w.guard != nil {
		if whole == nil && len(items.errs) == len(indexes) {
			// With every item failed, it is the dependency that is in doubt.
			whole = w.failure(items.errs[0])
			items.errs = nil
		}
		w.guard.end(whole, indexes...)
	}
	return w.settle(items, whole)
}

// settle settles the tuples of a write whose outcome is their own.
func (w *writer) settle(items *items, whole *tuple.Failure) writeResult {
	if whole == nil && items.errs == nil && items.steps == nil {
		w.stats.Acked.Add(int64(len(items.indexes)))
		for _, i := range items.indexes {
			w.out.ack(w.kept, i, 0)
		}
		return writeResult{written: len(items.indexes)}
	}
	result := writeResult{written: len(items.indexes), failure: whole}
	for n, i := range items.indexes {
		failure := whole
		switch own := items.errs[n]; {
		case own != nil && (whole == nil || whole.Cause != tuple.Hung):
			failure = w.failure(own)
			w.reject(i, failure)
		case whole == nil:
			w.stats.Acked.Add(1)
			w.out.ack(w.kept, i, 0)
		default:
			result.suspects = append(result.suspects, i)
		}
		items.steps[n].End(failure)
	}
	return result
}

// skipFailed skips those of some kept tuples whose attempts have failed while they were kept, and returns the rest.
func (w *writer) skipFailed(indexes []int) []int {
	if !w.worker.Trees.Failing() {
		return indexes
	}
	pending := make([]int, 0, len(indexes))
	for _, i := range indexes {
		if hasFailed(w.worker.Trees, w.kept, i) {
			w.out.skip(w.kept, i)
		} else {
			pending = append(pending, i)
		}
	}
	return pending
}

// call makes one write, and returns how it failed as a whole, if it did.
func (w *writer) call(items *items) (failure *tuple.Failure) {
	lead := items.beginSteps()
	began := time.Now()
	waited := w.out.waited
	w.watch.begin(0, func(_ int, age time.Duration) {
		failure = w.timeout(tuple.Hung, age)
		// The write may be slow to return, and a lone tuple need not wait for that.
		if len(items.indexes) == 1 && w.guard == nil {
			w.fail(failure, w.kept.AnchorsOf(items.indexes[0]))
		}
	})
	err := core.Protect(func() error { return w.tappedWrite(lead.Context(w.watch.ctx), items) })
	if w.watch.end() == noCall && err != nil {
		failure = w.failure(err)
	}
	items.close()
	w.worked(len(items.indexes), time.Since(began)-(w.out.waited-waited))
	return failure
}

func (w *writer) tappedWrite(ctx context.Context, items *items) error {
	if w.tap != nil {
		if err := w.tap.Call(ctx, len(items.indexes), items.Info); err != nil {
			return err
		}
	}
	return w.write(ctx, w.kept.Values, items.indexes, items)
}

func (w *writer) reject(i int, failure *tuple.Failure) {
	if w.guard != nil {
		w.guard.reject(i, failure)
		return
	}
	w.fail(failure, w.kept.AnchorsOf(i))
	w.out.ack(w.kept, i, 0)
}

func (w *writer) halving(tuples int, failure *tuple.Failure) {
	w.warn("a batch failed, and is being written in halves", "size", tuples, "cause", failure.Cause, "error", failure.Err)
	w.out.sendAcks()
}

func (w *writer) onLastAttempt(i int) bool {
	return slices.ContainsFunc(w.kept.AnchorsOf(i), func(a tuple.Anchor) bool {
		return w.worker.Trees.Origin(a.Root).Attempt >= w.worker.Attempts
	})
}

func (w *writer) pause(d time.Duration) { w.out.block(func() { core.Sleep(w.worker.Alive, d) }) }

// items is the tuples of one write. It implements [core.Items].
type items struct {
	writer  *writer
	indexes []int
	steps   map[int]*telemetry.Step // of the items that are traced

	mu     sync.Mutex
	errs   map[int]error
	closed bool
}

// beginSteps begins the spans of the traced items, and returns the one that the write's own spans nest under.
func (it *items) beginSteps() (lead *telemetry.Step) {
	if len(it.writer.kept.Lineages) == 0 {
		return nil
	}
	for n, i := range it.indexes {
		step := it.writer.step(it.writer.kept, i)
		if step == nil {
			continue
		}
		if lead == nil {
			lead = step
			it.steps = map[int]*telemetry.Step{}
		}
		it.steps[n] = step
		step.LeadsTo(lead)
	}
	return lead
}

func (it *items) Info(n int) tuple.Info {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.late() {
		return tuple.Info{}
	}
	return it.writer.describe(it.writer.kept, it.indexes[n])
}

func (it *items) Fail(n int, err error) {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.late() {
		return
	}
	if it.errs == nil {
		it.errs = map[int]error{}
	}
	it.errs[n] = orUnexplained(err)
}

// close makes later calls of the user's code harmless.
func (it *items) close() {
	it.mu.Lock()
	defer it.mu.Unlock()
	it.closed = true
}

func (it *items) late() bool {
	if it.closed {
		it.writer.warn("an item was used after its batch had been written")
	}
	return it.closed
}
