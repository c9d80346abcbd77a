package task

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/state"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// stateForm is an [eachForm] whose handler applies tuples to durable state, and
// whose acks wait for the commit. It implements [state.Host].
type stateForm struct {
	*eachForm
	share *state.Share
	// provenances are those of the batch in hand.
	provenances worker.Provenances
}

// newStateForm makes a task that of a share of a bolt's state.
func newStateForm(t *task, share *state.Share) *stateForm {
	f := &stateForm{share: share}
	f.eachForm = newEachForm(t, f.applyAll)
	t.share = share
	t.out.deliver = share.Hold
	t.hooks.given.Close = append(t.hooks.given.Close, func() error {
		share.PassivateAll()
		return nil
	})
	return f
}

// prepare looks up where the tuples of a batch come from, and fetches their cells.
func (f *stateForm) prepare(b *batch.Batch) {
	f.worker.Trees.Look(b, &f.provenances)
	f.share.Begin(b, &f.provenances)
}

// applyAll is a [loop.Func].
func (f *stateForm) applyAll(s *loop.State) error { return f.share.Apply(s, traceOf(f.current)) }

func (f *stateForm) rest(time.Time, bool) time.Time { return f.share.Rest() }

func (f *stateForm) full() bool { return f.share.Full() }

func (f *stateForm) flush() { f.share.Hurry() }

func (f *stateForm) locate(found func(tuple.Root, Spot)) {
	f.share.Census(func(root tuple.Root) { found(root, Spot{f.index, status.Held, "for a commit"}) })
}

// Call implements [state.Host].
func (f *stateForm) Call(call func(context.Context) error) error { return f.watch.call(call) }

// Block implements [state.Host].
func (f *stateForm) Block(wait func()) { f.watch.block(wait) }

// Failed implements [state.Host].
func (f *stateForm) Failed(warning string, err error) {
	if !f.aborted() {
		failure := f.failure(err)
		f.stats.Failed(failure)
		f.warn(warning, "error", failure.Err)
	}
}
