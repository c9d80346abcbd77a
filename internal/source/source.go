package source

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/lifecycle"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/internal/worker"
)

// Source is the partitions of one spout, or of one output of a bolt's hooks or state. It is safe for concurrent use.
//
// The engine calls Open and Start, and Read for a spout. It acquires and releases partitions at any time after Open,
// with one call at a time for each. This file has those methods. The ones that bring the source to its end are in
// source_stop.go, and the ones that look at it while it runs are in source_watch.go.
type Source struct {
	shared shared
	opened time.Time
	// writing ends when the store is waited for no longer.
	writing     context.Context
	stopWriting context.CancelFunc
	// draining counts the partitions that are being handed over.
	draining atomic.Int32

	// mu guards the replacing of partitions, and the rest.
	mu         sync.Mutex
	partitions atomic.Pointer[[]*partition]
	// names has the input's partitions, in order. Entries are only added.
	names []string
	// changed is raised when a partition has come or gone, or its spout has returned.
	changed wake.Broadcast
	// former is the counts of the partitions that have been given up.
	former  Counts
	started bool
	// phase and lastRetry are what Stop and Halt have ordered, also for partitions that are still to come.
	phase     lifecycle.Phase
	lastRetry time.Time
}

func newSource(plan spec) *Source {
	s := &Source{names: slices.Clone(plan.input.Partitions)}
	s.partitions.Store(new([]*partition))
	common := &s.shared
	common.spec = plan
	common.guardInput()
	common.stalls = wake.NewSignal()
	common.progress = wake.NewSignal()
	common.callbacks.turn = make(chan struct{}, 1)
	common.callbacks.hasRoom = func() bool { return common.hasRoomFor(pending.Load{Messages: 1}) }
	common.callbacks.wake = s.wakeTakers
	common.budget.onRoom = func() {
		s.wakeTakers()
		common.callbacks.wakeCircle()
	}
	return s
}

// Name returns the name of the source's stream.
func (s *Source) Name() string { return s.shared.name }

// Tasks returns the number of the spout's tasks.
func (s *Source) Tasks() int { return s.shared.tasks }

// Input describes what the source reads. Its partitions are those that it was planned with.
func (s *Source) Input() core.Input { return s.shared.input }

// Schema describes the stored messages. It is nil if none are stored.
func (s *Source) Schema() map[string]string {
	if s.shared.noReplay {
		return nil
	}
	return s.shared.schema
}

// Check reports whether a spout's stream is wired in a way that it can serve.
func (s *Source) Check() error {
	switch {
	case !s.shared.output.Subscribed():
		return fmt.Errorf("no bolt reads spout %s", s.Name())
	case s.shared.output.Direct():
		return fmt.Errorf("spout %s cannot name tasks for a direct grouping: use a custom one", s.Name())
	}
	return nil
}

// Open gives the source its worker. It has no partitions yet.
func (s *Source) Open(w *worker.Worker, config Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shared.worker = w
	s.shared.config = config
	s.shared.stats = w.Metrics.Component(s.Name()) // which only a spout uses
	s.shared.budget.limit = pending.Load{Messages: config.MaxMessages, Bytes: config.MaxBytes}
	s.opened = time.Now()
	s.writing, s.stopWriting = context.WithCancel(w.Process)
}

// Parts returns the stored spellings of the input's partitions.
func (s *Source) Parts() (parts []string) {
	var part journal.Part
	if input := &s.shared.input; input.Positions && !input.Fed {
		part.Input = journal.Digest(input.Identity)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, part.Name = range s.names {
		parts = append(parts, part.String())
	}
	return parts
}

// AddPartitions adds those of the names that are new to the input's partitions. It may be called at any time.
func (s *Source) AddPartitions(names ...string) {
	s.mu.Lock()
	known := make(map[string]bool, len(s.names))
	for _, name := range s.names {
		known[name] = true
	}
	before := len(s.names)
	for _, name := range names {
		if !known[name] {
			known[name] = true
			s.names = append(s.names, name)
		}
	}
	grown, notify := len(s.names) > before, s.shared.config.PartsChanged
	s.mu.Unlock()
	if grown && notify != nil {
		notify()
	}
}

// held returns the partitions that this worker has, in the order of the input. The slice does not change.
func (s *Source) held() []*partition { return *s.partitions.Load() }

// partition returns one that this worker has.
func (s *Source) partition(part string) *partition {
	held := s.held()
	return held[slices.IndexFunc(held, func(p *partition) bool { return p.part == part })]
}

// Feed returns the way into a partition of a source from [NewFed].
func (s *Source) Feed(part string) Feed { return s.partition(part).state.inlet.(*feed) }

// Acquire claims a partition, fencing its last owner, and recovers it.
func (s *Source) Acquire(ctx context.Context, part string, grant Grant) error {
	p, err := openPartition(ctx, &s.shared, s.identify(part, grant.Orphan), grant)
	if err != nil {
		return s.shared.wrap(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase.Stopping() {
		p.state.stop(s.lastRetry)
	}
	if !s.phase.Delivers(false) {
		p.state.apply(lifecycle.Halt)
	}
	byRank := func(other *partition, rank int) int { return cmp.Compare(other.rank, rank) }
	at, _ := slices.BinarySearchFunc(s.held(), p.rank, byRank)
	s.partitions.Store(new(slices.Insert(slices.Clone(s.held()), at, p)))
	if s.started {
		p.start(s.writing)
	}
	s.noteChange()
	return nil
}

func (s *Source) identify(part string, orphan bool) identity {
	id := identity{part: part, name: part, orphan: orphan, rank: math.MaxInt, acquired: time.Now()}
	if !orphan {
		s.mu.Lock()
		defer s.mu.Unlock()
		id.name = journal.ParsePart(part).Name
		id.rank = slices.Index(s.names, id.name)
	}
	return id
}

// noteChange is called with the source locked.
func (s *Source) noteChange() {
	s.changed.Raise()
	s.shared.progress.Raise()
}

// nextChange returns a channel that is closed when a partition has come or gone.
func (s *Source) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed.Next()
}

// Start starts the goroutines of each partition, now and as it is acquired.
func (s *Source) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started = true
	for _, p := range s.held() {
		p.start(s.writing)
	}
}

// Drain readies a partition to be handed over. It returns once nothing of it is in flight, or ctx has ended.
func (s *Source) Drain(ctx context.Context, part string) {
	s.draining.Add(1)
	defer s.draining.Add(-1)
	s.partition(part).drain(ctx)
}

// Release gives a partition up. In good order it first stores what is pending, and waits for that until ctx ends,
// even if the source has yet to start: only a partition that has had its last write can be written again after
// a rollback. Otherwise another worker may have the partition already.
// It returns a copy of the partition, if that is stored.
func (s *Source) Release(ctx context.Context, part string, orderly bool) (copies []journal.Copy, _ error) {
	p := s.partition(part)
	p.reader.stop()
	if orderly {
		p.close()
	} else {
		p.lose()
	}
	s.mu.Lock()
	runs := s.started || orderly
	s.mu.Unlock()
	if runs && !awaitAll(ctx, p.state.writerEnded) {
		return nil, ctx.Err()
	}
	if orderly {
		// The input hears from this owner before it does from the next, unless it does not answer.
		briefly, cancel := context.WithTimeout(ctx, receiptTimeout)
		defer cancel()
		awaitAll(briefly, p.goroutines.reported)
	}
	if p.writer != nil {
		copies = append(copies, p.writer.copy())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partitions.Store(new(slices.DeleteFunc(slices.Clone(s.held()), func(other *partition) bool { return other == p })))
	s.former.add(p.state.counts.read())
	s.former.Pending = 0
	p.discard(runs)
	s.noteChange()
	return copies, nil
}

// Read runs the spout on each partition that the source has or gets, until ctx ends or a
// run fails. An endless input's partitions all run at once, and a bounded input's run
// in order, one for each task.
func (s *Source) Read(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var readers sync.WaitGroup
	for ctx.Err() == nil {
		changed := s.startReaders(ctx, &readers, fail)
		s.wakeAll()
		awaitAll(ctx, changed)
	}
	readers.Wait()
	return context.Cause(ctx)
}

// startReaders begins the partitions whose turn it is, and returns a channel for the next change.
func (s *Source) startReaders(ctx context.Context, readers *sync.WaitGroup, fail func(error)) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	bounded, running := s.shared.input.Bounded, s.count(lifecycle.Running)
	for _, p := range s.held() {
		if bounded && running >= s.Tasks() {
			break
		}
		if reading := p.reader.begin(ctx); reading != nil {
			running++
			s.shared.reading.Add(1)
			readers.Go(func() { s.runReader(reading, p.reader, fail) })
		}
	}
	if bounded && !s.phase.Stopping() {
		s.shared.ended.Store(running == 0)
	}
	return s.changed.Next()
}

func (s *Source) runReader(ctx context.Context, r *reader, fail func(error)) {
	defer func() {
		s.shared.reading.Add(-1)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.noteChange()
	}()
	r.run(ctx, func() bool { return s.count(lifecycle.Waiting) > 0 }, fail)
}

// count returns with how many partitions the spout is at some point.
func (s *Source) count(reading lifecycle.Reading) (n int) {
	for _, p := range s.held() {
		if p.reader.progress() == reading {
			n++
		}
	}
	return n
}

// wakeTakers is for a budget that has room again.
func (s *Source) wakeTakers() {
	for _, p := range s.held() {
		p.state.wakePump.Raise()
		p.reader.intake.wakeTaker.Raise()
	}
}

func (s *Source) wakeAll() {
	for _, p := range s.held() {
		p.state.wake()
	}
	s.shared.progress.Raise()
}
