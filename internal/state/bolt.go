package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"strconv"
	"sync/atomic"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// Floors is the floor of every source partition that feeds any state.
type Floors map[uuid.UUID]applied.Floor

// of takes a partition that no longer exists to have settled.
func (f Floors) of(source uuid.UUID) (applied.Floor, bool) {
	if floor, ok := f[source]; ok {
		return floor, true
	}
	return applied.Floor{Below: math.MaxUint64}, true
}

// Bolt is the state of one bolt. The engine adds its outputs and shares, and calls
// Open. While the tasks run, it may call SetMark, SetFloors and Status. Then it calls Close.
type Bolt struct {
	name     string
	worker   *worker.Worker
	settings core.Settings
	outputs  []source.Runner
	shares   []*Share
	// partitions each belong to the task of their share.
	partitions []*partition

	mark   atomic.Pointer[source.Mark]
	floors atomic.Pointer[Floors]
}

// New returns the state of a bolt with some tasks.
func New(name string, w *worker.Worker, settings core.Settings, tasks int) *Bolt {
	b := &Bolt{name: name, worker: w, settings: settings, partitions: make([]*partition, settings.Partitions)}
	b.mark.Store(new(source.Mark))
	for range tasks {
		b.shares = append(b.shares, &Share{bolt: b, Wake: worker.NewSignal(), traces: map[*entry][]tuple.Trace{}})
	}
	return b
}

// Partition returns which of n partitions has the key with a hash.
func Partition(hash uint64, n int) int {
	high, _ := bits.Mul64(hash, uint64(n))
	return int(high)
}

// Routing turns the hash of a key into one that is the same for all the keys of a
// partition, so that a grouping by it sends each to the task that has its partition.
func Routing[T any](hash func(T) uint64, partitions int) func(T) uint64 {
	step := math.MaxUint64/uint64(partitions) + 1
	return func(v T) uint64 { return uint64(Partition(hash(v), partitions)) * step }
}

// Name returns the name under which the state is stored.
func (b *Bolt) Name() string { return b.name + journal.StateMark }

// AddOutput adds the source of an output, and returns its number.
func (b *Bolt) AddOutput(s source.Runner) int {
	b.outputs = append(b.outputs, s)
	return len(b.outputs) - 1
}

// Share returns a task's part.
func (b *Bolt) Share(task int) *Share { return b.shares[task] }

// Schema describes what is stored.
func (b *Bolt) Schema() map[string]string {
	schema := maps.Clone(b.shares[0].cells.Schema)
	schema["number of partitions"] = strconv.Itoa(b.settings.Partitions)
	return schema
}

// Open claims the partitions and loads them, or with wipe empties them. The outputs must be open.
func (b *Bolt) Open(ctx context.Context, config source.Config, wipe bool) error {
	const atOnce = 16
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range b.partitions {
		group.Go(func() (err error) {
			stored := replay.Partition{Topology: config.Topology, Name: fmt.Sprintf("%s/%s/%d", config.Run, b.Name(), i)}
			b.partitions[i], err = b.recover(ctx, config.Store, stored, i, wipe)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return b.wrap(err)
	}
	for i, p := range b.partitions {
		b.shares[i*len(b.shares)/len(b.partitions)].install(p)
	}
	return nil
}

// SetMark says how far event time has come above the bolt.
func (b *Bolt) SetMark(m source.Mark) {
	// The end of input is not announced by a mark, since dead letters may yet withhold it.
	if m.Time != core.Never && *b.mark.Swap(&m) != m {
		b.wake()
	}
}

// SetFloors lets the record of applied tuples be trimmed.
func (b *Bolt) SetFloors(floors Floors) {
	b.floors.Store(&floors)
	b.wake()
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
	return b.wrap(group.Wait())
}

// Remove deletes the state of a run that has finished.
func (b *Bolt) Remove(ctx context.Context) error {
	var group errgroup.Group
	for _, p := range b.partitions {
		group.Go(func() error { return p.log.Clear(ctx) })
	}
	return b.wrap(group.Wait())
}

// Status adds up the shares' figures.
func (b *Bolt) Status() *status.State {
	total := &status.State{Partitions: b.settings.Partitions}
	for _, s := range b.shares {
		s.mu.Lock()
		total.Add(s.figures)
		s.mu.Unlock()
	}
	m := b.mark.Load()
	total.Watermark, total.HeldBy, total.Idle = m.Time.Std(), m.HeldBy, m.Idle
	return total
}

func (b *Bolt) wrap(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, replay.ErrRolledBack) {
		err = fmt.Errorf("%w, among them the state of keys that this worker does not have in memory", err)
	}
	return fmt.Errorf("the state of bolt %s: %w", b.name, err)
}
