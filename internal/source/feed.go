package source

import (
	"sync"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/wake"
)

// Feed is the way from an outbox into a partition of its source. It is safe for
// concurrent use, and never waits.
type Feed interface {
	// Blank returns empty messages in which an outbox can gather values for Push.
	Blank() *pending.Messages
	// Push hands over a stored segment whose values count on from a position, and returns how many it has.
	// Those that the cursor has passed are skipped. Gathered is nil, or has the same values, and is then the feed's.
	Push(first uint64, stored []byte, gathered *pending.Messages) (messages int, err error)
	// Advance says that no value still to be pushed has a lower horizon.
	Advance(Mark)
	// Backlog returns how much has been pushed and not taken. Each take raises the signal.
	Backlog(taken wake.Signal) (messages, bytes int64)
	// Passed returns the position of the stored cursor, as of the last call of Floors.
	Passed() uint64
}

// feed implements [Feed] and [inlet].
type feed struct {
	state *state
	floor *storedFloor
	// recovered is the position of the cursor at the takeover.
	recovered uint64
	backlog   gauge

	mu     sync.Mutex
	pushed []*pending.Messages
	first  uint64
	// toCome is the mark of the values that are still to be pushed.
	toCome Mark
	// feeder wakes the stateful bolt, which may be waiting for the backlog to go down.
	feeder wake.Signal
}

func (f *feed) Blank() *pending.Messages {
	source := f.state.source
	m, ok := source.blanks.Get().(*pending.Messages)
	if !ok {
		m = new(pending.Messages)
	}
	if m.Values == nil && source.plain {
		m.Values = source.newColumn()
	}
	return m
}

func (f *feed) Push(first uint64, stored []byte, gathered *pending.Messages) (messages int, err error) {
	if gathered != nil && first > f.recovered {
		messages = gathered.Len()
		f.add(first, gathered)
		return messages, nil
	}
	segment, err := journal.DecodeSegment(stored)
	messages = len(segment.Messages)
	if first <= f.recovered {
		passed := min(f.recovered+1-first, uint64(messages))
		segment.Messages = segment.Messages[passed:]
		first += passed
	}
	if len(segment.Messages) > 0 {
		f.add(first, new(pending.FromStore(segment)))
	}
	return messages, err
}

func (f *feed) add(first uint64, values *pending.Messages) {
	values.Number(first)
	f.mu.Lock()
	f.pushed = append(f.pushed, values)
	f.backlog.add(values.Load())
	f.mu.Unlock()
	f.state.wakePump.Raise()
}

func (f *feed) Advance(m Mark) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.toCome = Mark{Time: max(f.toCome.Time, m.Time), Idle: m.Idle}
}

func (f *feed) Backlog(taken wake.Signal) (messages, bytes int64) {
	if f.backlog.messages.Load() == 0 {
		return 0, 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.feeder = taken
	if !f.state.delivers() || f.state.source.isolating() {
		return 0, 0 // it will not be taken, and must not keep the bolt from draining
	}
	return f.backlog.messages.Load(), f.backlog.bytes.Load()
}

func (f *feed) Passed() uint64 { return f.floor.position.Load() }

func (f *feed) startAt(cursor journal.Cursor, first uint64) {
	f.recovered = cursor.Position
	f.floor.position.Store(cursor.Position)
	f.first = first
	f.toCome.Time = cursor.Horizon
}

func (f *feed) empty() bool { return f.backlog.messages.Load() == 0 }

func (f *feed) nextSeq() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.first
}

func (f *feed) take(s *state, force bool) (_ taken, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.pushed) == 0 {
		return taken{}, false
	}
	load := f.pushed[0].Load()
	if !force && !s.source.hasRoomFor(load) {
		return taken{}, false
	}
	segment := s.set.Take(f.pushed[0], f.first)
	s.weigh()
	f.first = segment.Seq(segment.Len())
	s.source.blanks.Put(f.pushed[0])
	f.pushed[0] = nil
	f.pushed = f.pushed[1:]
	f.backlog.add(pending.Load{}.Minus(load))
	f.feeder.Raise()
	return taken{segment: segment, horizon: f.toCome.Time}, true
}

func (f *feed) mark() Mark {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := Mark{Time: f.toCome.Time, Idle: f.toCome.Idle && len(f.pushed) == 0}
	for i := range f.pushed {
		m.Time = min(m.Time, f.pushed[i].LowestHorizon())
	}
	return m
}

func (f *feed) notePhase() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.feeder.Raise()
}
