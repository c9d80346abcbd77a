package task

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// eachForm calls a handler for each tuple, anchors its emits to that tuple, and
// takes its return for the verdict.
type eachForm[I any] struct {
	*task[I]
	handle func(context.Context, I) error

	batch   *tuple.Batch[I]
	current int
	// Method values, made once.
	onHang func(int, time.Duration)
	onFrom func() tuple.Info
}

func newEachForm[I any](t *task[I], handle func(context.Context, I) error) *eachForm[I] {
	f := &eachForm[I]{task: t, handle: handle}
	f.onHang, f.onFrom = f.hung, f.info
	return f
}

func (f *eachForm[I]) process(b *tuple.Batch[I], lo, hi int) {
	f.batch, f.describe = b, f.onFrom
	for lo < hi && !f.aborted() {
		f.watch.begin(lo, f.onHang)
		lo = f.calls(lo, hi)
	}
	f.describe = nil
}

// calls runs the handler up to the first tuple that does not go well, and
// returns where to go on. One recover serves the whole run.
func (f *eachForm[I]) calls(lo, hi int) (next int) {
	t, tuples := f.task, f.batch.Tuples[:hi]
	defer func() {
		if r := recover(); r != nil {
			err := core.Panic(r)
			next = f.reject(t.watch.end(), err, hi)
		}
	}()
	for i := lo; i < hi; i++ {
		in := &tuples[i]
		if f.current = i; in.Root != 0 {
			t.parent.Reset(in.Anchor)
		} else {
			t.parent.ResetJoint(f.batch.Joints[in.Edge])
		}
		if err := f.handle(t.watch.ctx, in.Value); err != nil {
			return f.reject(t.watch.end(), err, hi)
		}
		var hung bool
		if i+1 < hi {
			hung = t.watch.next(i + 1)
		} else {
			hung = t.watch.end()
		}
		if hung {
			t.watch.end()
			return f.reject(true, nil, hi)
		}
		if in.Root != 0 {
			t.fold(in.Root, in.Edge^t.parent.Children)
		} else {
			t.ack(f.batch, i, t.parent.Children)
		}
	}
	return hi
}

// reject settles the current tuple after an error or an interruption, skips the
// tuples of its tree that come right after it, and returns where to go on.
func (f *eachForm[I]) reject(interrupted bool, err error, hi int) (next int) {
	b, i := f.batch, f.current
	switch {
	case f.aborted():
		return hi // the tuple stays unacked, and its message pending
	case !interrupted:
		f.fail(f.failure(err), anchorsOf(b, i)...)
	}
	f.ack(b, i, f.parent.Children)
	root := b.Tuples[i].Root
	for i++; i < hi && root != 0 && b.Tuples[i].Root == root; i++ {
		f.ack(b, i, 0)
	}
	return i
}

func (f *eachForm[I]) hung(i int, age time.Duration) {
	f.fail(f.timeout(tuple.Hung, age), anchorsOf(f.batch, i)...)
}

func (f *eachForm[I]) info() tuple.Info {
	root, path := f.batch.Lead(f.current)
	return info(f.worker, tuple.Anchor{Root: root, Edge: path}, &f.batch.Tuples[f.current].Value)
}

func (*eachForm[I]) rest(time.Time, bool) time.Time { return time.Time{} }

func (*eachForm[I]) flush() {}
