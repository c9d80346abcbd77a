package task

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// tapped returns a handler with a tap before each of its calls. Without a tap a
// handler is not wrapped at all, so injection costs nothing when it is off.
func tapped[I, O any](t *task[I], h core.Handler[I, O]) core.Handler[I, O] {
	tap, inner := t.tap, h
	switch {
	case h.Batch != nil:
		h.Batch = &core.Batch[I]{Size: h.Batch.Size, Age: h.Batch.Age, Write: func(ctx context.Context, values []I, items core.Items) error {
			if err := tap.Call(ctx, len(values), items.Info); err != nil {
				return err
			}
			return inner.Batch.Write(ctx, values, items)
		}}
	case h.Manual != nil:
		h.Manual = func(out core.Collector[O]) func(context.Context, I, core.Held) error {
			handle := inner.Manual(out)
			return func(ctx context.Context, v I, in core.Held) error {
				h := in.(*held)
				if err := tap.Call(ctx, 1, func(int) tuple.Info { return h.describer.info() }); err != nil {
					return err
				}
				h.forgetsAck, h.losesAck = tap.Loses(core.ForgottenAck), tap.Loses(core.LostAck)
				return handle(ctx, v, in)
			}
		}
	case h.Guarded:
		h.Each = func(out core.Out[O]) func(context.Context, I) error { return t.tapEach(inner.Each(out)) }
	}
	return h
}

// tapEach is apart, since an [eachForm] calls through it only while its own bolt has faults.
func (t *task[I]) tapEach(handle func(context.Context, I) error) func(context.Context, I) error {
	info := func(int) tuple.Info { return t.info() }
	return func(ctx context.Context, v I) error {
		if err := t.tap.Call(ctx, 1, info); err != nil {
			return err
		}
		return handle(ctx, v)
	}
}

func (t *task[I]) losing() bool { return t.tap != nil && t.tap.Losing() }

// processLosing is processSlice, less the tuples that the tap makes vanish.
func (t *task[I]) processLosing(b *batch.Batch[I], lo, hi int) {
	for i := lo; i < hi; i++ {
		if t.tap.Loses(core.LostTuple) {
			t.processSlice(b, lo, i)
			lo = i + 1
		}
	}
	t.processSlice(b, lo, hi)
}

// loseAcks drops some of the gathered acks. Where acks are automatic, one that
// is forgotten is simply lost.
func (t *task[I]) loseAcks() {
	t.acks = slices.DeleteFunc(t.acks, func(tuple.Anchor) bool {
		return t.tap.Loses(core.LostAck) || t.tap.Loses(core.ForgottenAck)
	})
}
