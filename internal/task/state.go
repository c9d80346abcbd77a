package task

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/state"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

var errSeveralRoots = core.Permanent(errors.New(
	"the tuple is anchored to several messages, and a replay of one of them could not be recognised: " +
		"declare the bolt AtLeastOnce, or join with a stateful bolt"))

// stateForm is an [eachForm] whose handler applies tuples to durable state, and
// whose acks wait for the commit. It implements [state.Host].
type stateForm struct {
	*eachForm
	share       *state.Share
	atLeastOnce bool
	// provenances are those of the batch in hand.
	provenances worker.Provenances
	// run is the index of the run at hand.
	run int
}

// newStateForm makes a task that of a share of a bolt's state.
func newStateForm(t *task, share *state.Share, atLeastOnce bool) *stateForm {
	f := &stateForm{share: share, atLeastOnce: atLeastOnce}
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
	p := &f.provenances
	f.worker.Trees.Look(b, p)
	f.run = 0
	if f.share.Begin(b, p) {
		f.share.Prefetch(b.Len(), func(i int) (any, core.Stamp) { return b.Values.At(i), p.Messages[i].Stamp })
	}
}

// applyAll is a [loop.Func].
func (f *stateForm) applyAll(s *loop.State) (err error) {
	for {
		for f.provenances.Runs[f.run].Hi <= s.Index {
			f.run++
		}
		from := &f.provenances.Runs[f.run]
		switch {
		case !from.Pending: // a stray, whose message may have settled and left the record
		case from.Several && !f.atLeastOnce:
			err = errSeveralRoots
		default:
			err = f.share.Apply(s.Context, from, s.Index, traceOf(f.current))
		}
		if err != nil || !s.More() {
			return err
		}
		s.Ack()
		s.Next()
	}
}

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
