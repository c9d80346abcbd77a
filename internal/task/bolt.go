package task

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/remote"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// minGrace is the least time that a handler has to heed its context.
const minGrace = 30 * time.Second

// ErrStuck reports a handler that went on long after its context was cancelled.
var ErrStuck = errors.New("the handler ignores the cancellation of its context")

// Runner is what the engine needs of a [Bolt]. The engine calls Open, Prepare and Start, then
// Finish, and at last Abort and Wait. It calls Sample from one goroutine.
type Runner interface {
	Name() string
	Open(ctx context.Context, w *worker.Worker, above core.Circumstances, here bool) error
	Trace(known Paths)
	Traits() Traits
	Tasks() int
	Number(first, count int)
	Router() *remote.Router
	Prepare(start core.Start) error
	Start()
	Flush(ctx context.Context) error
	DropFailed(ctx context.Context) error
	Finish(ctx context.Context, endOfInput bool) error
	Abort()
	Wait(ctx context.Context) error

	Sample()
	Locate(found func(tuple.Root, Spot))
	Fill(*status.Component)
}

// Traits is what the engine learns of a bolt once its tasks are open.
type Traits struct {
	// Sources take what the bolt's hooks or its state emit.
	Sources []*source.Source
	// State is nil unless the bolt is stateful.
	State *state.Bolt
	// Keeps is set if the bolt may keep tuples until it is flushed.
	Keeps bool
	// Concludes is set if the bolt makes a result from memory at the end of input.
	Concludes bool
	// Files are the paths that it writes.
	Files []string
}

// Bolt is the tasks of one bolt.
type Bolt struct {
	name    string
	spec    core.Bolt
	count   int
	queue   *flow.Queue
	router  *remote.Router
	outputs outputs
	traits  Traits

	subscriptions []subscription
	// oneToOne says that each tuple leads to at most one emit.
	oneToOne bool
	// grouped says that some tuples are meant for a certain task.
	grouped bool

	worker  *worker.Worker
	tasks   []*task
	circuit *circuit         // nil unless the bolt is guarded
	guards  map[*task]*guard // of the tasks that are guarded
	asides  []*aside         // of those guards
	started bool
	// numbers is nil until the worker has joined a group.
	numbers atomic.Pointer[groupNumbers]
}

type groupNumbers struct{ first, count int }

// Input is an output that a bolt reads, and how.
type Input struct {
	Output   *flow.Output
	Grouping flow.Grouping
}

// New returns a bolt, and subscribes it to its inputs, of which there is at least one.
// A stateful bolt groups them by its own key.
func New(name string, spec core.Bolt, tasks int, inputs []Input, main *Output, sides []Side) *Bolt {
	queue := inputs[0].Output.NewQueue(tasks)
	grouped := false
	var subscriptions []subscription
	for _, in := range inputs {
		if spec.State != nil {
			in.Grouping = flow.ByPartition(spec.State.Key, spec.State.Hash)
		}
		id := in.Output.Subscribe(name, queue, in.Grouping)
		subscriptions = append(subscriptions, subscription{in.Output.Name(), id, in.Grouping.Copies()})
		grouped = grouped || !in.Grouping.Shuffled()
	}
	return &Bolt{
		name:    name,
		spec:    spec,
		count:   tasks,
		queue:   queue,
		router:  remote.New(name, queue, inputs[0].Output, grouped),
		outputs: outputs{main, sides},
		traits:  Traits{Files: spec.Files},

		subscriptions: subscriptions,
		oneToOne:      spec.OneToOne,
		grouped:       grouped,
	}
}

// Name returns the bolt's name.
func (b *Bolt) Name() string { return b.name }

// Tasks returns how many tasks the bolt has on a worker that runs it.
func (b *Bolt) Tasks() int { return b.count }

// Number says which of the group's tasks is this worker's first, or -1 if it has none of them,
// and how many the group has.
func (b *Bolt) Number(first, count int) { b.numbers.Store(&groupNumbers{first, count}) }

func (b *Bolt) inGroup(task int) (index, count int) {
	switch numbers := b.numbers.Load(); {
	case numbers == nil:
		return task, b.count
	case numbers.first < 0:
		return -1, numbers.count
	default:
		return numbers.first + task, numbers.count
	}
}

// Router returns the ways between the bolt's tasks and other workers.
func (b *Bolt) Router() *remote.Router { return b.router }

// Traits describes the open bolt.
func (b *Bolt) Traits() Traits { return b.traits }

// Prepare calls the start hooks.
func (b *Bolt) Prepare(start core.Start) error {
	for _, t := range b.tasks {
		for _, hook := range t.hooks.given.Start {
			if err := hook(start); err != nil {
				return fmt.Errorf("bolt %s: %w", b.name, err)
			}
		}
	}
	return nil
}

// Start starts the tasks.
func (b *Bolt) Start() {
	b.started = true
	b.router.Start(b.worker.Alive)
	for _, t := range b.tasks {
		go t.run()
	}
}

// Flush makes each task settle what it keeps, once all that is queued now has been processed.
func (b *Bolt) Flush(ctx context.Context) error {
	return b.barrier(ctx, func(t *task) error {
		t.flush()
		return nil
	})
}

// DropFailed makes a guarded bolt let go of the tuples that it has set aside, if their trees have failed.
func (b *Bolt) DropFailed(ctx context.Context) error {
	if b.circuit == nil {
		return nil
	}
	return b.barrier(ctx, func(t *task) error {
		if g := b.guards[t]; g != nil {
			g.dropFailed()
		}
		return nil
	})
}

// Finish is a last Flush, which also ends the ticks. At the end of input it
// then calls the end hooks.
func (b *Bolt) Finish(ctx context.Context, endOfInput bool) error {
	return b.barrier(ctx, func(t *task) error { return t.finish(endOfInput) })
}

// barrier runs do on each task, behind the tuples that are queued now.
func (b *Bolt) barrier(ctx context.Context, do func(*task) error) error {
	b.queue.AwaitTaken(ctx)
	results := make(chan error, len(b.tasks))
	for _, t := range b.tasks {
		command := func() {
			var err error
			if ctx.Err() == nil {
				err = do(t)
			}
			if err != nil {
				err = fmt.Errorf("%v: %w", t.place, err)
			}
			results <- err
		}
		select {
		case t.commands <- command:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var err error
	for range b.tasks {
		select {
		case result := <-results:
			err = errors.Join(err, result)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errors.Join(err, ctx.Err())
}

// Abort releases the tasks, once the worker's Alive has ended.
func (b *Bolt) Abort() {
	b.queue.Close()
	for _, t := range b.tasks {
		t.loop.Interrupted.Store(true)
		if f, manual := t.form.(*manualForm); manual {
			f.tuples.abort()
		}
	}
}

// Wait returns when each task has been closed, or names one that is still running when ctx ends.
func (b *Bolt) Wait(ctx context.Context) (err error) {
	for _, t := range b.tasks {
		if !b.started {
			err = errors.Join(err, t.hooks.close())
			continue
		}
		select {
		case <-t.done:
		case <-ctx.Done():
		}
		select {
		case <-t.done:
		default:
			err = errors.Join(err, fmt.Errorf("%v is still running at the end of the stop: %w", t.place, ErrStuck))
		}
	}
	return err
}

// Sample is the watchdog's look at the tasks, [SamplesPerTimeout] times a timeout.
func (b *Bolt) Sample() {
	grace := max(b.worker.Timeout, minGrace)
	for _, t := range b.tasks {
		if f, manual := t.form.(*manualForm); manual {
			f.tuples.sample()
			if f.tuples.awaits() {
				continue
			}
		}
		if ignored := t.watch.sample(b.worker.Timeout); ignored >= grace {
			b.worker.Fatal(fmt.Errorf("%v is still running %v after its timeout: %w", t.place, grace, ErrStuck))
			b.worker.Abort()
		}
	}
}
