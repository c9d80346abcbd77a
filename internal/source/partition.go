package source

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/lifecycle"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// Grant says how a partition is taken on.
type Grant struct {
	// Orphan says that this worker does not read the partition, and only sees its pending messages through.
	Orphan bool
	// Slot is the worker's.
	Slot int
	// Layout is the group's, if the partition may have been another member's just now.
	Layout uint64
	// Ended says that the input has been read to its end: for a state, that of all the sources above it.
	Ended bool
	// RedriveBefore, if set, makes the dead letters from before then pending again.
	RedriveBefore time.Time
	// Revisions has what the store is known to have had of the partition.
	Revisions journal.Revisions
}

// identity is which partition of its source one is.
type identity struct {
	// part is its stored spelling, and name what logs call it.
	part, name string
	orphan     bool
	// rank is its place in the input. Orphans come last.
	rank     int
	acquired time.Time
}

// partition is the parts that see one share of a source's input through. This file puts them together and runs them.
type partition struct {
	identity
	state      *state
	durability durability
	pump       *pump
	verdicts   *verdicts
	notifier   *notifier
	receipts   *receipts
	reader     *reader
	// writer and letters are nil with replay off.
	writer  *writer
	letters *deadLetters

	floor    storedFloor
	activity activity
	// tidied counts the calls of tidy. The state's lock guards it.
	tidied     int
	goroutines goroutines
}

// goroutines follows those of a partition.
type goroutines struct {
	// life ends when the partition has been given up.
	life context.Context
	end  context.CancelFunc
	// These are closed when the pump, the notifier and the receipts have ended.
	pumped, notified, reported chan struct{}
}

// openPartition claims a partition, fencing its last owner, and recovers it.
func openPartition(ctx context.Context, source *shared, id identity, grant Grant) (*partition, error) {
	part := journal.ParsePart(id.part)
	p := newPartition(source, id, part, grant.Slot)
	r := &recovery{
		id:       journal.PartitionID{Run: source.config.Run, Set: source.name, Part: part},
		grant:    grant,
		options:  p.setOptions(),
		rereads:  p.durability.rereads(),
		state:    p.state,
		verdicts: p.verdicts,
		receipts: p.receipts,
	}
	err := p.durability.open(ctx, r)
	if err == nil {
		p.verdicts.tags, err = source.worker.Trees.Register(p.verdicts)
	}
	if err != nil {
		p.state.refund()
		return nil, err
	}
	p.state.weigh()
	if p.writer != nil {
		slices.Sort(r.toRedrive)
		p.letters = &deadLetters{
			state:     p.state,
			store:     p.writer.log.Reader,
			turn:      make(chan struct{}, 1),
			toRedrive: r.toRedrive,
		}
	}
	if grant.Ended || r.exhausted {
		p.reader.intake.exhaust()
	} else if source.isSpout() && !grant.Orphan {
		p.reader.reading = lifecycle.Waiting
	}
	p.goroutines = goroutines{pumped: make(chan struct{}), notified: make(chan struct{}), reported: make(chan struct{})}
	p.goroutines.life, p.goroutines.end = context.WithCancel(source.worker.Alive)
	return p, nil
}

func newPartition(source *shared, id identity, part journal.Part, slot int) *partition {
	s := newState(source)
	p := &partition{identity: id, state: s}
	traces := tracing{source, s}
	p.notifier = &notifier{source: source, state: s, wake: wake.NewSignal()}
	p.verdicts = &verdicts{
		source:        source,
		state:         s,
		notifier:      p.notifier,
		tracing:       traces,
		firstDelivery: applied.FirstDelivery(rand.Uint64()),
		failedTrees:   map[tuple.Root]worker.Origin{},
	}
	p.receipts = &receipts{
		state:         s,
		partition:     part.Name,
		reportsCursor: part.HasCursor() && part.Input == journal.Digest(source.input.Identity),
		due:           wake.NewSignal(),
		retry:         wake.NewSignal(),
	}
	in := &intake{source: source, phase: &s.phase, wakeTaker: s.wakePump}
	if source.input.Sections != nil && !id.orphan {
		in.clock.sections = source.input.Sections(part.Name)
	}
	p.chooseDurability(part, in, admission{s, p.verdicts, traces})
	p.pump = &pump{source: source, state: s, durability: p.durability, verdicts: p.verdicts, tracing: traces}
	p.pump.courier = courier{source: source, state: s, verdicts: p.verdicts}

	port := &port{slot: slot, state: s, intake: in, durability: p.durability, receipts: p.receipts, writer: p.writer}
	p.reader = &reader{state: s, partition: id.name, intake: in, port: port, pump: p.pump, reading: lifecycle.Finished}
	return p
}

// chooseDurability also gives the partition the inlet and the writer that go with it.
func (p *partition) chooseDurability(part journal.Part, in *intake, admits admission) {
	source := p.state.source
	p.state.inlet = in
	if source.noReplay {
		p.durability = &unstored{admission: admits, intake: in, receipts: p.receipts}
		return
	}
	p.writer = &writer{
		name:       p.name,
		feedsState: source.config.FeedsState(source.name),
		state:      p.state,
		verdicts:   p.verdicts,
		receipts:   p.receipts,
	}
	switch {
	case source.input.Fed:
		p.state.inlet = &feed{state: p.state, floor: &p.floor}
		p.durability = &outbox{cursored{admits, p.writer}}
	case part.HasCursor():
		p.durability = &cursored{admits, p.writer}
	default:
		in.wakeTaker = p.state.wakeWriter
		p.durability = &journalled{admission: admits, name: p.name, intake: in, receipts: p.receipts, writer: p.writer}
	}
}

func (p *partition) setOptions() pending.Options {
	source := p.state.source
	options := pending.Options{
		Policy:        source.config.Policy,
		SpareSegments: source.spareSegments(),
		Unstored:      source.noReplay,
		FeedsState:    source.config.FeedsState(source.name),
		Timed:         source.input.Timed,
		LettersReturn: source.worker.Bounded,
	}
	if clock := &p.reader.intake.clock; source.hasTime {
		options.Section = func(offset uint64) int {
			number, _ := clock.sectionOf(offset)
			return number
		}
	}
	return options
}

// start starts the partition's goroutines. The end of writing cuts off its dealings with the store and the input.
func (p *partition) start(writing context.Context) {
	g := &p.goroutines
	spawn := func(done chan struct{}, run func()) {
		go func() {
			defer close(done)
			run()
		}()
	}
	spawn(g.pumped, func() { p.pump.run(g.life) })
	spawn(g.notified, p.notifier.run)
	spawn(g.reported, func() { p.receipts.run(writing) })
	spawn(p.state.writerEnded, func() { p.write(writing) })
	if p.letters != nil && len(p.letters.toRedrive) > 0 {
		go p.letters.redriveRest(g.life)
	}
}

func (p *partition) write(ctx context.Context) {
	source := p.state.source
	switch err := p.durability.run(ctx); {
	case err == nil:
	case errors.Is(err, replay.ErrFenced) && source.config.Fenced != nil:
		p.lose()
		source.config.Fenced(source.name, p.part)
	default:
		source.worker.Fatal(source.wrap(err))
		source.worker.Abort()
	}
}

// drain is the first step of a hand-over. It returns once nothing is in flight, or ctx has ended.
func (p *partition) drain(ctx context.Context) {
	if returned := p.reader.stop(); returned != nil {
		awaitAll(ctx, returned)
	}
	p.state.stop(time.Now())
	p.durability.handOver()
	p.state.source.stalls.Raise()
	p.state.await(ctx, func() bool { return p.state.phase.load() == lifecycle.Lost || p.idle() })
}

// close is the second step of a hand-over. It has the writer make its last write.
func (p *partition) close() { p.state.apply(lifecycle.Close) }

// lose ends all dealings with a partition that is another's, or may be.
func (p *partition) lose() {
	if before := p.state.apply(lifecycle.Lose); before.Settles() {
		p.durability.lost()
	}
}

// discard is the last step of a hand-over or a loss. The budget is refunded once nothing uses the messages.
func (p *partition) discard(started bool) {
	p.state.source.worker.Trees.Unregister(p.verdicts.tags)
	p.goroutines.end()
	go func() {
		if started {
			<-p.goroutines.pumped
			<-p.goroutines.notified
		}
		p.state.refund()
	}()
}

// awaitAll reports whether some channels were all closed before ctx ended.
func awaitAll(ctx context.Context, events ...<-chan struct{}) bool {
	for _, event := range events {
		select {
		case <-event:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
