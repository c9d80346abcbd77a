package state

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state/partition"
	"github.com/holdfast/holdfast/internal/stateful"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/internal/worker"
)

type (
	// Floors is what a worker knows of the source partitions that feed state.
	Floors = partition.Floors
	// Floor is that of one source partition.
	Floor = partition.Floor
)

// Bolt is the state of one bolt on this worker. The engine adds its outputs, attaches its
// shares, and calls Open. It may then acquire and release partitions, with one call at
// a time for each, and pass on marks and floors. At the end it calls Close.
type Bolt struct {
	env     env
	signals signals
	outputs []*source.Source
	shares  []*Share
}

// New returns the state of a bolt with some tasks.
func New(name string, w *worker.Worker, settings core.Settings, tasks int) *Bolt {
	b := &Bolt{env: env{bolt: name, worker: w, settings: settings, tasks: tasks, mainOutput: -1}}
	b.signals.ready = make([]atomic.Bool, settings.Partitions)
	b.signals.answered = wake.NewSignal()
	b.signals.mark.Store(new(source.Mark))
	b.signals.floors.Store(new(Floors))
	for task := range tasks {
		ask := func(q applied.Question) { b.ask(&Question{task, q}) }
		b.shares = append(b.shares, newShare(&b.env, &b.signals, ask))
	}
	return b
}

// Name returns the name under which the state is stored.
func (b *Bolt) Name() string { return b.env.storedName() }

// Parts returns the names of the partitions.
func (b *Bolt) Parts() (parts []string) {
	for i := range b.env.settings.Partitions {
		parts = append(parts, strconv.Itoa(i))
	}
	return parts
}

// indexOf returns the number of a partition, unless the bolt has none with that name.
func (b *Bolt) indexOf(part string) (index int, found bool) {
	index, err := strconv.Atoi(part)
	return index, err == nil && index >= 0 && index < b.env.settings.Partitions
}

// AddOutput adds the source of an output, and returns its number.
func (b *Bolt) AddOutput(s *source.Source) int {
	number := len(b.outputs)
	b.outputs = append(b.outputs, s)
	if s.Name() == b.env.bolt {
		b.env.mainOutput = number
	}
	return number
}

// Share returns a task's part.
func (b *Bolt) Share(task int) *Share { return b.shares[task] }

func (b *Bolt) shareOf(index int) *Share { return b.shares[index%len(b.shares)] }

// Schema describes what is stored.
func (b *Bolt) Schema() map[string]string {
	schema := maps.Clone(b.shares[0].cache.upkeep.Schema)
	schema[stateful.PartitionsEntry] = strconv.Itoa(b.env.settings.Partitions)
	return schema
}

// SetPaths says how the trees of each source reach the bolt, by the source's name. It comes before Open.
func (b *Bolt) SetPaths(paths map[string]Paths) { b.env.paths = paths }

// Open says where the state is stored, and how a question is sent to the other workers. That must not wait.
func (b *Bolt) Open(config source.Config, askOthers func(*Question)) {
	b.env.config = config
	b.env.askOthers = askOthers
}

// Holds reports whether a partition's task is ready for its tuples.
func (b *Bolt) Holds(index int) bool { return b.signals.ready[index].Load() }

// Acquire claims a partition with those of its outputs, loads it, and hands it to its task.
func (b *Bolt) Acquire(ctx context.Context, part string, grant source.Grant) error {
	index, found := b.indexOf(part)
	if grant.Orphan || !found {
		return nil // the partition is left over from when there were more, and is empty
	}
	for i, output := range b.outputs {
		if err := output.Acquire(ctx, part, grant); err != nil {
			return b.abandon(part, b.outputs[:i], err)
		}
	}
	p, err := acquire(ctx, &b.env, index, b.outputs, grant)
	if err != nil {
		return b.abandon(part, b.outputs, err)
	}
	s := b.shareOf(index)
	s.order(func() { s.install(p) })
	b.signals.ready[index].Store(true)
	return nil
}

// abandon releases a partition of some outputs, after an error has cut its acquisition short.
func (b *Bolt) abandon(part string, outputs []*source.Source, cause error) error {
	for _, output := range outputs {
		_, err := output.Release(b.env.worker.Alive, part, false)
		cause = errors.Join(cause, err)
	}
	return b.env.wrap(cause)
}

// Drain lets the results that are in flight from a partition settle, before it is handed over.
func (b *Bolt) Drain(ctx context.Context, part string) {
	if _, found := b.indexOf(part); !found {
		return
	}
	for _, output := range b.outputs {
		output.Drain(ctx, part)
	}
}

// Release gives a partition up, after a last commit if it is orderly. It returns copies of it and of those of its outputs.
func (b *Bolt) Release(ctx context.Context, part string, orderly bool) (copies []journal.Copy, err error) {
	index, found := b.indexOf(part)
	if !found {
		return nil, nil
	}
	s := b.shareOf(index)
	left := make(chan []journal.Copy, 1)
	s.order(func() { left <- s.commits.handOver(index, orderly) })
	select {
	case copies = <-left:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for _, output := range b.outputs {
		more, releaseErr := output.Release(ctx, part, orderly)
		copies = append(copies, more...)
		err = errors.Join(err, releaseErr)
	}
	return copies, err
}

// Confirm returns once each partition has made a write, and has been restored if the store had lost any.
func (b *Bolt) Confirm(ctx context.Context) error {
	done := make(chan struct{}, len(b.shares))
	for _, s := range b.shares {
		s.order(func() {
			s.commits.confirm()
			done <- struct{}{}
		})
	}
	for range b.shares {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// SetMark says how far event time has come above the bolt.
func (b *Bolt) SetMark(m source.Mark) {
	if m.Time == core.Never {
		return // the end of input is not announced by a mark, since dead letters may yet withhold it
	}
	previous := b.signals.mark.Swap(&m)
	if *previous != m {
		b.wake()
	}
}

// SetFloors lets the record of applied tuples be trimmed.
func (b *Bolt) SetFloors(floors *Floors) {
	b.signals.floors.Store(floors)
	b.wake()
}

// Doubt has each partition find out at once whether the store still has it.
func (b *Bolt) Doubt() {
	b.signals.doubts.Add(1)
	b.wake()
}

// Jam keeps the tasks from taking tuples, until it is called again with false.
func (b *Bolt) Jam(jammed bool) {
	wasJammed := b.signals.jammed.Swap(jammed)
	if wasJammed && !jammed {
		b.wake()
	}
}

func (b *Bolt) wake() {
	for _, s := range b.shares {
		s.Wake.Raise()
	}
}

// Close makes a last write, once the tasks and the sources have ended. It removes
// what the latest floors have made needless.
func (b *Bolt) Close(ctx context.Context) error {
	var group errgroup.Group
	for _, s := range b.shares {
		group.Go(func() error { return s.close(ctx) })
	}
	return b.env.wrap(group.Wait())
}

// Remove deletes the state of a run that has finished.
func (b *Bolt) Remove(ctx context.Context) error {
	var group errgroup.Group
	for _, s := range b.shares {
		for _, p := range s.held.list {
			group.Go(func() error { return p.clear(ctx) })
		}
	}
	return b.env.wrap(group.Wait())
}

// Status adds up the shares' figures.
func (b *Bolt) Status() *status.State {
	total := &status.State{Partitions: b.env.settings.Partitions}
	for _, s := range b.shares {
		total.Add(s.figures.load())
	}
	mark := b.signals.mark.Load()
	total.Watermark = mark.Time.Std()
	total.HeldBy = mark.HeldBy
	total.Idle = mark.Idle
	return total
}
