package task

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// maxWriteBytes ends a batch early, whatever its size.
const maxWriteBytes = 16 << 20

// batchForm gathers tuples, and acks them once they have been written together.
type batchForm[I any] struct {
	*task[I]
	core.Batch[I]

	// mu guards changes to kept against the census.
	mu     sync.Mutex
	kept   tuple.Batch[I]
	oldest time.Time
	values []I
}

func (f *batchForm[I]) process(b *tuple.Batch[I], lo, hi int) {
	for lo < hi && !f.aborted() {
		if len(f.kept.Tuples) == 0 {
			f.oldest = time.Now()
		}
		end := min(hi, lo+f.Size-len(f.kept.Tuples))
		f.mu.Lock()
		f.kept.Copy(b, lo, end)
		f.mu.Unlock()
		if lo = end; len(f.kept.Tuples) == f.Size || f.kept.Bytes >= maxWriteBytes {
			f.flush()
		}
	}
}

// rest writes a batch that has reached its age. With no age, a batch is whatever
// has come by the time that the queue is empty.
func (f *batchForm[I]) rest(now time.Time, idle bool) time.Time {
	if len(f.kept.Tuples) == 0 || f.Age == 0 && !idle {
		return time.Time{}
	}
	if due := f.oldest.Add(f.Age); now.Before(due) {
		return due
	}
	f.flush()
	return time.Time{}
}

func (f *batchForm[I]) flush() {
	if len(f.kept.Tuples) == 0 {
		return
	}
	all := make([]int, len(f.kept.Tuples))
	for i := range all {
		all[i] = i
	}
	f.write(all)
	f.applyAcks()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kept.Reset()
	clear(f.values[:cap(f.values)])
}

// write settles some of the kept tuples. If the write fails as a whole, it
// tries each half, so that in the end only a tuple that fails alone is charged.
func (f *batchForm[I]) write(indexes []int) {
	if len(indexes) == 0 || f.aborted() {
		return
	}
	w := &items[I]{form: f, indexes: indexes}
	hung, err := f.call(w)
	whole := hung || err != nil
	if whole && f.aborted() {
		return
	}
	var suspects []int
	for n, i := range indexes {
		switch own := w.errs[n]; {
		case hung && len(indexes) == 1: // the watchdog has failed it
		case own != nil:
			f.fail(f.failure(own), anchorsOf(&f.kept, i)...)
		case whole && len(indexes) == 1:
			f.fail(f.failure(err), anchorsOf(&f.kept, i)...)
		case whole:
			suspects = append(suspects, i)
			continue
		}
		f.ack(&f.kept, i, 0)
	}
	if len(suspects) > 0 {
		f.worker.Warn(f.bolt, "a batch failed, and is being written in halves", "task", f.index, "size", len(suspects), "error", err)
		f.applyAcks()
		f.write(suspects[:len(suspects)/2])
		f.write(suspects[len(suspects)/2:])
	}
}

func (f *batchForm[I]) call(w *items[I]) (hung bool, err error) {
	f.values = f.values[:0]
	for _, i := range w.indexes {
		f.values = append(f.values, f.kept.Tuples[i].Value)
	}
	f.watch.begin(0, func(_ int, age time.Duration) {
		if len(w.indexes) == 1 {
			f.fail(f.timeout(tuple.Hung, age), anchorsOf(&f.kept, w.indexes[0])...)
		}
	})
	err = core.Protect(func() error { return f.Write(f.watch.ctx, f.values, w) })
	hung = f.watch.end() != noCall
	w.mu.Lock()
	defer w.mu.Unlock()
	w.over = true
	return hung, err
}

func (f *batchForm[I]) census(found func(tuple.Root)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for a := range f.kept.Anchors(0, len(f.kept.Tuples)) {
		found(a.Root)
	}
}

// items is the tuples of one write. It implements [core.Items].
type items[I any] struct {
	form    *batchForm[I]
	indexes []int

	mu   sync.Mutex
	errs map[int]error
	over bool
}

func (w *items[I]) Info(n int) tuple.Info {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.late() {
		return tuple.Info{}
	}
	kept, i := &w.form.kept, w.indexes[n]
	root, path := kept.Lead(i)
	return info(w.form.worker, tuple.Anchor{Root: root, Edge: path}, &kept.Tuples[i].Value)
}

func (w *items[I]) Fail(n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.late() {
		return
	}
	if w.errs == nil {
		w.errs = map[int]error{}
	}
	w.errs[n] = orUnexplained(err)
}

func (w *items[I]) late() bool {
	if w.over {
		w.form.worker.Warn(w.form.bolt, "an item was used after its batch had been written", "task", w.form.index)
	}
	return w.over
}
