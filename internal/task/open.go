package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/remote"
	"github.com/holdfast/holdfast/internal/state"
	"github.com/holdfast/holdfast/internal/worker"
)

// Open makes each task's handler. A bolt that does not run here has no tasks, unless it
// is stateful, which takes none of the user's code.
func (b *Bolt) Open(ctx context.Context, w *worker.Worker, above core.Circumstances, here bool) (err error) {
	b.worker = w
	switch {
	case b.spec.State != nil:
		err = b.openState(above)
	case here:
		err = b.openHandlers(ctx)
	default:
		b.traits.Files = nil
	}
	for _, o := range b.outputs.all() {
		if o.source != nil {
			b.traits.Sources = append(b.traits.Sources, o.source)
		}
	}
	return err
}

func (b *Bolt) addTask() *task {
	t := newTask(place{b.worker, b.worker.Metrics.Component(b.name), b.worker.NewDescents(), b.name, len(b.tasks)}, b.queue)
	b.tasks = append(b.tasks, t)
	return t
}

func (b *Bolt) openHandlers(ctx context.Context) error {
	hooksEmit := false
	b.oneToOne = true
	for i := range b.count {
		t := b.addTask()
		about := core.Task{Bolt: b.name, Index: i, Count: b.count, InGroup: func() (int, int) { return b.inGroup(i) }}
		var handler core.Handler
		err := core.Protect(func() (err error) {
			handler, err = b.spec.Open(ctx, about)
			return err
		})
		t.hooks.given = handler.Hooks // even after an error, it may have something to close
		if err != nil {
			return fmt.Errorf("%v: %w", t.place, err)
		}
		t.hooks.outputs = b.outputs.ends(func(o *Output) any { return o.hookEnd(t.place, &t.watch) })
		t.form = b.newForm(t, handler)
		b.oneToOne = b.oneToOne && handler.OneToOne
		b.traits.Keeps = b.traits.Keeps || handler.Batch != nil || len(handler.Flush) > 0
		b.traits.Concludes = b.traits.Concludes || len(handler.End) > 0
		hooksEmit = hooksEmit || len(handler.Ticks)+len(handler.Flush)+len(handler.End) > 0
	}
	if !hooksEmit {
		return nil
	}
	for _, o := range b.outputs.all() {
		if err := o.openForHooks(); err != nil {
			return fmt.Errorf("bolt %s: %w", b.name, err)
		}
	}
	return nil
}

func (b *Bolt) newForm(t *task, handler core.Handler) form {
	var g *guard
	if handler.Guarded {
		g = b.addGuard(t)
	}
	switch {
	case handler.Batch != nil:
		return newBatchForm(t, *handler.Batch, g)
	case handler.Guarded:
		return b.bindGuarded(t, handler, g)
	case handler.Manual != nil:
		return b.bindManual(t, handler)
	}
	return newEachForm(t, handler.Each(b.handlerEnds(func(o *Output) (any, emitFunc) {
		outlets := t.out.open(o, t.out.block)
		return o.emitter(outlets), outlets.Emit
	})))
}

func (b *Bolt) addGuard(t *task) *guard {
	if b.circuit == nil {
		b.circuit = newCircuit(b.name, b.worker.Warner(b.name))
		b.guards = map[*task]*guard{}
	}
	switch {
	case b.grouped:
		b.asides = append(b.asides, newAside(1))
	case len(b.asides) == 0:
		b.asides = append(b.asides, newAside(b.count))
	}
	g := &guard{place: t.place, out: &t.out, circuit: b.circuit, waiting: b.asides[len(b.asides)-1]}
	b.guards[t] = g
	t.wake = g.waiting.more
	return g
}

func (b *Bolt) bindGuarded(t *task, handler core.Handler, g *guard) form {
	var stages []*stage
	handle := handler.Each(b.handlerEnds(func(o *Output) (any, emitFunc) {
		s := &stage{to: t.out.open(o, t.out.block), values: o.NewBatch().Values}
		stages = append(stages, s)
		return o.relay(s.emit), s.emit
	}))
	return newGuardedForm(t, handle, stages, g)
}

// handlerEnds returns what a handler emits to. Open returns the same emit twice: as a [flow.Emitter], and for
// pointers. Since that keeps its values for a while, byte slices are copied first, and others may be audited.
func (b *Bolt) handlerEnds(open func(*Output) (any, emitFunc)) core.Outputs {
	var uncopied any
	ends := b.outputs.ends(func(o *Output) any {
		emitter, emit := open(o)
		if codec.IsBytes(o.Type()) {
			if o == b.outputs.main {
				uncopied = emitter
			}
			return o.relay(copying(emit))
		}
		record := auditOf(b.worker.Alive).recorder(b.name, o.Type())
		if record == nil {
			return emitter
		}
		return o.relay(func(task int, v any) {
			record(v)
			emit(task, v)
		})
	})
	ends.Uncopied = uncopied
	return ends
}

func (b *Bolt) bindManual(t *task, handler core.Handler) form {
	f := newManualForm(t, b.outputs.all())
	f.handler = handler.Manual(b.outputs.ends(func(o *Output) any { return f.open(o) }))
	return f
}

func (b *Bolt) openState(above core.Circumstances) (err error) {
	spec := *b.spec.State
	if spec.Blind != nil && !spec.AtLeastOnce {
		const format = "bolt %s could not tell for sure which values are replays, since %w: give it an Identity"
		return fmt.Errorf(format, b.name, spec.Blind)
	}
	kept := state.New(b.name, b.worker, spec.Settings, b.count)
	b.traits.State = kept
	b.traits.Keeps = true
	b.queue.RouteLocally(spec.Partitions)
	b.router.Partition(remote.Partitions{
		Count: spec.Partitions, Hash: spec.Hash, Holds: kept.Holds, Jam: kept.Jam, AwaitAnswer: kept.AwaitAnswer,
	})
	timed := above.Timed != "" && above.Untimed == ""
	for _, o := range b.outputs.all() {
		err = errors.Join(err, o.openOutbox(kept, spec.Partitions, timed))
	}
	for i := 0; err == nil && i < b.count; i++ {
		err = b.openShare(kept.Share(i), spec, above)
	}
	if err != nil {
		return fmt.Errorf("bolt %s: %w", b.name, err)
	}
	return nil
}

func (b *Bolt) openShare(share *state.Share, spec core.State, above core.Circumstances) error {
	t := b.addTask()
	logic, err := spec.Open(spec, above, b.outputs.ends(func(o *Output) any { return o.stateEnd(share) }))
	if err != nil {
		return err
	}
	f := newStateForm(t, share)
	f.reroute = b.router.Reroute
	share.Attach(f, logic, spec.Identity)
	t.form = f
	t.wake = share.Wake
	return nil
}
