package task

import (
	"sync"

	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/tuple"
)

// items is the tuples of one write. It implements [core.Items].
type items[I any] struct {
	form    *batchForm[I]
	indexes []int
	steps   map[int]*telemetry.Step // of the items that are traced
	// succeeded is set once a guarded handler's emits are being sent, and
	// children is the XOR of their edges.
	succeeded bool
	children  uint64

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
	return info(w.form.worker, tuple.Anchor{Root: root, Edge: path}, kept.Tuples[i].Value)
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
