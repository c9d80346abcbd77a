package simulator

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/simulator/model"
	"github.com/holdfast/holdfast/internal/simulator/plan"
	"github.com/holdfast/holdfast/tuple"
)

const (
	batchSize = 4
	// batchAge is how long a batch, or the first tuple of a pair, waits for more.
	batchAge = 200 * time.Millisecond
	// manualDelay is how long a manual bolt keeps each tuple.
	manualDelay = 20 * time.Millisecond
	// maxDrift is enough for a replay to go to any partition.
	maxDrift = 16
)

// step is a bolt between two nodes.
type step = bolt.Bolt[plan.Tuple, plan.Tuple]

// wire adds a bolt that keeps no state in the store.
func (h handler) wire(in stream) stream {
	tasks := holdfast.Tasks(h.node.Tasks)
	switch h.node.Form {
	case plan.Sink:
		holdfast.Bolt(in, h.node.Name, guardedIf(h.node.Guarded, bolt.Sink(h.sink)), tasks)
		return stream{}
	case plan.Batch:
		holdfast.Bolt(in, h.node.Name, guardedIf(h.node.Guarded, bolt.Batch(batchSize, batchAge, h.writeBatch)), tasks)
		return stream{}
	}
	return holdfast.Bolt(in, h.node.Name, guardedIf(h.node.Guarded, h.step()), tasks)
}

func guardedIf[O any](guarded bool, b bolt.Bolt[plan.Tuple, O]) bolt.Bolt[plan.Tuple, O] {
	if guarded {
		return bolt.Guarded(b)
	}
	return b
}

func (h handler) step() step {
	switch h.node.Form {
	case plan.Map:
		return bolt.Map(h.convert)
	case plan.Lookup:
		return bolt.Map(h.lookUp)
	case plan.Filter:
		return h.filter()
	case plan.Manual:
		return bolt.Manual(h.settleLater)
	case plan.Pair:
		return bolt.PerTask(h.openPair)
	case plan.Collect:
		return bolt.PerTask(h.openCollect)
	}
	return bolt.Func(h.emit)
}

func (h handler) convert(ctx context.Context, t plan.Tuple) (plan.Tuple, error) {
	main, _ := h.plan.Step(h.node, t)
	return main[0], h.work(ctx, t, tuple.From(ctx))
}

func (h handler) lookUp(ctx context.Context, t plan.Tuple) (plan.Tuple, error) {
	t, err := h.convert(ctx, t)
	if t.Ordinary() {
		t.Drift = rand.IntN(maxDrift)
		t.Key += t.Drift
	}
	return t, err
}

func (h handler) filter() step {
	return bolt.Filter(func(ctx context.Context, t plan.Tuple) (bool, error) {
		main, _ := h.plan.Step(h.node, t)
		return len(main) > 0, h.work(ctx, t, tuple.From(ctx))
	})
}

// emit sends its tuples before it works, so that a call which fails has had an effect.
func (h handler) emit(ctx context.Context, t plan.Tuple, out *bolt.Out[plan.Tuple]) error {
	main, side := h.plan.Step(h.node, t)
	for _, v := range main {
		out.EmitTo(int(uint8(v.Path)), v)
	}
	for _, v := range side {
		diverted.Emit(out, v)
	}
	return h.work(ctx, t, tuple.From(ctx))
}

func (h handler) sink(ctx context.Context, t plan.Tuple) error {
	if err := h.work(ctx, t, tuple.From(ctx)); err != nil {
		return err
	}
	h.process.record(model.Arrived, h.node, t)
	return nil
}

// writeBatch fails as a whole, which leaves it to the engine to find the culprit.
func (h handler) writeBatch(ctx context.Context, items []bolt.Item[plan.Tuple]) error {
	for _, item := range items {
		if err := h.work(ctx, item.Value, item.Info()); err != nil {
			return err
		}
	}
	for _, item := range items {
		h.process.record(model.Arrived, h.node, item.Value)
	}
	return nil
}

func (h handler) settleLater(ctx context.Context, in *bolt.Tuple[plan.Tuple], out *bolt.Collector[plan.Tuple]) error {
	switch err := h.work(ctx, in.Value, tuple.From(ctx)); {
	case errors.Is(err, errForgotten):
		return nil
	case err != nil:
		return err
	}
	go func() {
		if core.Sleep(ctx, manualDelay) {
			h.settle(out, in)
		}
	}()
	return nil
}

// settle emits what each of some tuples leads to, anchored to them all, and acks them.
// An error means that a tuple has timed out, and the engine has then failed its message.
func (h handler) settle(out *bolt.Collector[plan.Tuple], tuples ...*bolt.Tuple[plan.Tuple]) {
	if h.process.awake() != nil {
		return
	}
	var anchors []bolt.Anchor
	for _, in := range tuples {
		anchors = append(anchors, in)
	}
	for _, in := range tuples {
		main, _ := h.plan.Step(h.node, in.Value)
		_ = out.Emit(main[0], anchors[0], anchors[1:]...)
	}
	for _, in := range tuples {
		_ = in.Ack()
	}
}

// openPair makes a task that keeps a tuple until the next one, a tick or a flush comes.
func (h handler) openPair(_ context.Context, task *bolt.Task[plan.Tuple]) (step, error) {
	var held []*bolt.Tuple[plan.Tuple]
	var collector *bolt.Collector[plan.Tuple]
	//nolint:unparam // the hooks need this signature
	flush := func(context.Context, *bolt.Out[plan.Tuple]) error {
		h.settle(collector, held...)
		held = nil
		return nil
	}
	task.OnTick(batchAge, flush)
	task.OnFlush(flush)
	return bolt.Manual(func(ctx context.Context, in *bolt.Tuple[plan.Tuple], out *bolt.Collector[plan.Tuple]) error {
		if err := h.work(ctx, in.Value, tuple.From(ctx)); err != nil {
			return err
		}
		collector = out
		held = append(held, in)
		if len(held) < 2 {
			return nil
		}
		return flush(ctx, nil)
	}), nil
}

// openCollect makes a task that gathers its tuples in a set, which replays do not change.
func (h handler) openCollect(_ context.Context, task *bolt.Task[plan.Tuple]) (step, error) {
	gathered := map[plan.Tuple]bool{}
	task.OnEnd(func(_ context.Context, out *bolt.Out[plan.Tuple]) error {
		for t := range gathered {
			main, _ := h.plan.Step(h.node, t)
			out.Emit(main[0])
		}
		return nil
	})
	return bolt.Func(func(ctx context.Context, t plan.Tuple, _ *bolt.Out[plan.Tuple]) error {
		gathered[t] = true
		return h.work(ctx, t, tuple.From(ctx))
	}), nil
}
