package source

import (
	"context"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// openAtOnce is how many partitions are recovered at a time, sharing the store's syncs.
const openAtOnce = 64

// Open claims the source's partitions and recovers them, or with wipe empties them.
func (s *Source[T]) Open(ctx context.Context, w *worker.Worker, config Config, wipe bool) error {
	s.worker, s.config, s.opened = w, config, time.Now()
	s.stats = w.Metrics.Component(s.Name()) // which only a spout uses
	s.budget.limit = load{config.MaxMessages, config.MaxBytes}
	prefix := config.Run + "/" + s.Name() + "/"
	var stored []string
	for _, name := range s.input.Partitions {
		stored = append(stored, prefix+url.QueryEscape(name)+s.cursorSuffix())
	}
	for _, name := range config.Stored {
		if strings.HasPrefix(name, prefix) && !slices.Contains(stored, name) {
			stored = append(stored, name)
		}
	}
	for i, name := range stored {
		if err := s.addPartition(i, strings.TrimPrefix(name, prefix)); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(openAtOnce)
	for i := 0; i < len(stored) && !s.spout.NoReplay; i++ {
		group.Go(func() error {
			return s.partitions[i].recover(ctx, replay.Partition{Topology: config.Topology, Name: stored[i]}, wipe)
		})
	}
	return group.Wait()
}

// cursorSuffix keeps a cursor from being applied to an input that it is not of.
// The partition of the earlier input stays, and its retries go on.
func (s *Source[T]) cursorSuffix() string {
	if !s.input.Positions {
		return ""
	}
	return journal.CursorMark + journal.Digest(s.input.Identity)
}

func (s *Source[T]) addPartition(i int, name string) (err error) {
	p := &partition[T]{
		source: s, name: name, retired: i >= len(s.input.Partitions), firstDelivery: rand.Uint64(),
		wakePump: worker.NewSignal(), wakeWriter: worker.NewSignal(), wakeNotifier: worker.NewSignal(), closed: make(chan struct{}),
		loose: map[uint64]*segment[T]{}, ghosts: map[tuple.Root]worker.Origin{}, known: map[uint64]uint64{},
		changes: changes[T]{records: map[uint64]*segment[T]{}},
	}
	if !p.retired {
		p.name = s.input.Partitions[i]
	}
	if s.config.FeedsState[s.Name()] {
		p.letters = map[uint64]letter{}
	}
	p.journalled = !s.spout.NoReplay && !strings.Contains(name, journal.CursorMark)
	p.begin(journal.Head{UUID: uuid.New()})
	p.intake.limit = s.segmentMessages()
	s.partitions = append(s.partitions, p)
	p.tags, err = s.worker.Trees.Register(p)
	return err
}
