package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state"
)

// emitFunc takes a pointer to a value, which is valid only during the call.
type emitFunc func(task int, v any)

// Output is one of a bolt's outputs.
type Output struct {
	*flow.Output
	// Each of these returns a [flow.Emitter] for the output's type. That of relay belongs to one goroutine.
	emitter func(*flow.Outlets) any
	relay   func(to emitFunc) any

	// source takes what the bolt's hooks or its state emit. It is nil if they emit nothing, or nobody reads it.
	source *source.Source
	// hooks is the way into the source, if that is for hooks.
	hooks *source.Hooks
	// outbox is the output's number in its bolt's state, or negative if it has none.
	outbox int
}

// Side is a side output with its tag.
type Side struct {
	Tag    any
	Output *Output
}

// outputs is all the outputs of a bolt.
type outputs struct {
	main  *Output
	sides []Side
}

func (o outputs) all() (all []*Output) {
	for _, side := range o.sides {
		all = append(all, side.Output)
	}
	return append(all, o.main)
}

// ends makes one task's end of each output.
func (o outputs) ends(end func(*Output) any) core.Outputs {
	ends := core.Outputs{Main: end(o.main), Sides: map[any]any{}}
	for _, side := range o.sides {
		ends.Sides[side.Tag] = end(side.Output)
	}
	return ends
}

// openOutbox gives the output a source for what a state emits.
func (o *Output) openOutbox(kept *state.Bolt, partitions int, timed bool) (err error) {
	o.outbox = -1
	switch {
	case !o.Subscribed():
		return nil
	case o.Direct():
		return errors.New("a stateful bolt cannot name tasks for a direct grouping: use a custom one")
	}
	o.source, err = source.NewFed(o.Output, partitions, timed)
	if err != nil {
		return fmt.Errorf("what it emits is stored until it is acked, but %w", err)
	}
	o.outbox = kept.AddOutput(o.source)
	return nil
}

// stateEnd returns the emitter that puts a task's values in its outboxes.
func (o *Output) stateEnd(share *state.Share) any {
	return o.relay(state.NewEmitter(share, o.outbox, o.Type()).EmitTo)
}

// openForHooks gives the output a source for what hooks emit.
func (o *Output) openForHooks() (err error) {
	if !o.Subscribed() {
		return nil
	}
	o.source, o.hooks, err = source.NewForHooks(o.Output)
	if err != nil {
		return fmt.Errorf("what its hooks emit is stored until it is acked, but %w", err)
	}
	return nil
}

// hookEnd returns the emitter that makes a message of each value that a hook emits. A hook has no
// tuple to anchor to, and this way its values are replayed all the same.
//
// The emitter panics out of the hook if a value is refused. The value exists nowhere
// else, so neither the hook nor the run may go on as if it had been sent.
func (o *Output) hookEnd(p place, w *watch) any {
	return o.relay(func(_ int, v any) {
		if o.source == nil {
			return
		}
		var err error
		if o.Direct() {
			err = errors.New("only a handler can emit to a direct grouping")
		} else {
			w.block(func() { err = o.hooks.Emit(p.worker.Alive, v) })
		}
		if err == nil {
			return
		}
		if !p.aborted() {
			p.worker.Fatal(fmt.Errorf("%v: a hook's emit was refused: %w", p, err))
		}
		panic(err)
	})
}

// syncHooks returns once all that hooks have emitted is in the store.
func (o *Output) syncHooks(ctx context.Context) error {
	if o.hooks == nil {
		return nil
	}
	return o.hooks.Sync(ctx)
}
