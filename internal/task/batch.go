package task

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/tuple"
)

// maxWriteBytes ends a batch early, whatever its size.
const maxWriteBytes = 16 << 20

// batchForm gathers tuples, and acks them once they have been written together.
type batchForm struct {
	place
	watch *watch
	out   *outgoing
	size  int
	age   time.Duration

	bisector bisector
	// guard, if set, takes the tuples that fail, instead of their being failed.
	guard *guard

	// mu guards changes to kept against the census.
	mu     sync.Mutex
	kept   *batch.Batch
	oldest time.Time
	// indexes counts up from zero.
	indexes []int
}

// newBatchForm returns a form that is guarded unless the guard is nil.
func newBatchForm(t *task, spec core.Batch, guard *guard) *batchForm {
	f := &batchForm{place: t.place, watch: &t.watch, out: &t.out, size: spec.Size, age: spec.Age, guard: guard}
	f.kept = t.queue.NewBatch()
	if guard != nil {
		guard.kept = f.kept
	}
	w := &writer{place: t.place, watch: f.watch, out: f.out, tap: t.tap, kept: f.kept, guard: f.guard, write: spec.Write}
	f.bisector = bisector{writes: w, guarded: guard != nil}
	return f
}

func (*batchForm) prepare(*batch.Batch) {}

// process takes on all the tuples, since each write looks for those whose trees have failed.
func (f *batchForm) process(b *batch.Batch, lo, hi int) (next int) {
	for lo < hi && !f.aborted() {
		end := min(hi, lo+f.size-f.kept.Len())
		f.keep(b, lo, end)
		lo = end
		if f.filled() {
			f.flush()
		}
	}
	return lo
}

func (f *batchForm) keep(b *batch.Batch, lo, hi int) {
	if f.kept.Len() == 0 {
		f.oldest = time.Now()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kept.Copy(b, lo, hi)
}

func (f *batchForm) filled() bool { return f.kept.Len() == f.size || f.kept.Bytes >= maxWriteBytes }

// rest writes a batch that has reached its age. With no age, a batch is whatever
// has come by the time that the queue is empty.
func (f *batchForm) rest(now time.Time, idle bool) (due time.Time) {
	switch ripe := f.oldest.Add(f.age); {
	case f.kept.Len() == 0:
	case f.age == 0 && idle, f.age > 0 && !now.Before(ripe):
		f.flush()
	case f.age > 0:
		due = ripe
	}
	if f.guard != nil {
		due = earlier(due, f.guard.retry(now, f.rewrite))
	}
	return due
}

// measured has nothing to add, since each write is timed.
func (*batchForm) measured(int, time.Duration) {}

func (f *batchForm) full() bool { return f.guard != nil && f.guard.waiting.full() }

func (f *batchForm) flush() {
	n := f.kept.Len()
	if n == 0 {
		return
	}
	for len(f.indexes) < n {
		f.indexes = append(f.indexes, len(f.indexes))
	}
	f.bisector.settle(f.indexes[:n])
	f.out.send()
	f.stats.Process.Observe(time.Since(f.oldest), n)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kept.Reset()
}

// rewrite writes a batch of the guard's tuples that are due, or a single one as a probe.
func (f *batchForm) rewrite(now time.Time, probe bool) {
	f.flush()
	for !f.filled() && (!probe || f.kept.Len() == 0) {
		retried := f.guard.take(now, probe)
		if retried == nil {
			break
		}
		f.keep(retried, 0, 1)
	}
	f.out.sendAcks()
	f.flush()
}

func (*batchForm) state(int, int) string { return "" }

func (f *batchForm) locate(found func(tuple.Root, Spot)) {
	spot := Spot{f.index, status.Held, "in a batch"}
	if f.watch.current() != noCall {
		spot = Spot{Task: f.index, State: status.Running}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for a := range f.kept.Edges(0, f.kept.Len()) {
		found(a.Root, spot)
	}
}
