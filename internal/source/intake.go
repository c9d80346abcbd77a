package source

import (
	"context"
	"fmt"
	"sync"
	"unsafe"

	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/lifecycle"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/internal/wake"
)

// intake gathers emitted messages until the pump or the writer takes them. It
// has a lock of its own, so that spouts do not contend with verdicts.
type intake struct {
	source *shared
	phase  *atomicPhase
	// wakeTaker wakes whoever takes the messages.
	wakeTaker wake.Signal
	// readContext is the one that the spout is run with. It is set before that.
	readContext context.Context

	mu       sync.Mutex
	gathered pending.Messages
	first    uint64
	// limit is how many messages may gather before an emit looks closer. It is zero
	// once the phase refuses some senders, and while callbacks have overdrawn the budget.
	limit      int
	rejections []rejection
	position   position
	clock      eventClock
	// room is raised when more may gather, or the phase has changed.
	room  wake.Broadcast
	syncs syncs

	_ [64]byte // keeps other data off these cache lines
}

// position is how far an input with positions has come.
type position struct {
	// offset is the latest, if ran is set. detail is the one that gathered gives the next message.
	offset uint64
	ran    bool
	detail string
	// earlier is the latest position, unless more than after messages have gathered. advanced says that it is no message's.
	earlier  core.Position
	after    int
	advanced bool
}

// syncs is what those who wait in Sync need.
type syncs struct {
	// gathered is raised when the messages that have gathered are safe, and taken when those of the last segment are.
	gathered, taken wake.Broadcast
	// unconfirmed says that the last segment is not safe yet.
	unconfirmed bool
	// forced lets the next segment past the budget, for a callback that could never return otherwise.
	forced bool
}

// arrival is a message on its way into the intake, all but its value.
type arrival struct {
	label  string
	offset uint64
	detail string
	time   core.Time
	trace  *telemetry.TraceContext
}

// begin waits for room for a message. Unless it fails, the intake stays locked: the
// caller adds the value and calls commit, or else abort. It returns the column of a plain type.
func (in *intake) begin(ctx context.Context, m *arrival) (_ pending.Column, err error) {
	if len(m.label) > core.MaxLabelBytes {
		const format = "a message id of %d bytes is longer than the limit of %d"
		return nil, core.Refuse(fmt.Errorf(format, len(m.label), core.MaxLabelBytes))
	}
	if !in.isReadContext(ctx) {
		if caller := trace.SpanContextFromContext(ctx); caller.IsValid() {
			m.trace = &telemetry.TraceContext{Context: caller}
		}
	}
	in.mu.Lock()
	if in.gathered.Len() >= in.limit || in.gathered.Bytes() >= pending.MaxSegmentBytes {
		err = in.awaitRoom(ctx)
	}
	if err == nil && in.source.input.Positions {
		err = in.checkNext(m)
	}
	if err != nil {
		in.mu.Unlock()
		return nil, err
	}
	if in.gathered.Values == nil && in.source.plain {
		in.gathered.Values = in.source.newColumn()
	}
	return in.gathered.Values, nil
}

// isReadContext reports whether a context is the spout's own, which has no span. It compares the words of
// the interfaces, since == would call the runtime.
func (in *intake) isReadContext(ctx context.Context) bool {
	type words struct{ methods, value unsafe.Pointer }
	return *(*words)(unsafe.Pointer(&ctx)) == *(*words)(unsafe.Pointer(&in.readContext))
}

// takesAtOnce reports whether begin would have nothing to do for a message
// with no label, detail or trace, as for most. The intake is locked.
func (in *intake) takesAtOnce(offset uint64, bytes int) bool {
	n := in.gathered.Len()
	return n > 0 && n < in.limit && in.gathered.Bytes()+bytes < pending.MaxSegmentBytes &&
		(offset > in.position.offset || !in.position.ran) && in.position.detail == ""
}

func (in *intake) abort() { in.mu.Unlock() }

// commit returns the number of a message whose value has been added, and points to so many bytes.
func (in *intake) commit(m *arrival, bytes int) (seq uint64) {
	in.gathered.AddTrace(m.trace)
	in.gathered.AddLabel(m.label)
	first := in.gathered.Len() == 0
	seq = in.commitBare(m.offset, m.time, bytes)
	if first {
		in.wakeTaker.Raise()
	}
	return seq
}

// commitBare is commit for a message that the intake takes at once.
func (in *intake) commitBare(offset uint64, at core.Time, bytes int) (seq uint64) {
	seq = in.first + uint64(in.gathered.Len())
	if in.source.input.Positions {
		in.gathered.AddOffset(offset)
		in.position.offset = offset
		in.position.ran = true
	}
	if in.source.hasTime {
		if in.clock.sections != nil {
			in.clock.moveTo(offset)
		}
		in.gathered.AddStamp(core.Stamp{Time: at, Horizon: in.clock.horizon})
		if at > in.clock.now {
			at = in.catchUp(at)
		}
		in.clock.horizon = max(in.clock.horizon, at-core.Time(in.source.input.Lateness))
	}
	in.gathered.Commit(bytes)
	in.mu.Unlock()
	return seq
}

// catchUp reads the worker's clock for an event time that may be ahead of it. It returns how far that time may move
// the horizon: only as far as the clock would, and not at all if the time is not plausible.
func (in *intake) catchUp(at core.Time) core.Time {
	in.clock.now = core.Now()
	if at > in.clock.now+core.MaxSkew {
		in.source.warn("an event time is in the future, and does not move the watermark", "time", at.Std())
		return 0
	}
	return min(at, in.clock.now)
}

// addEncoded accepts a message of a type that is not plain.
func (in *intake) addEncoded(ctx context.Context, m *arrival, payload []byte) (seq uint64, err error) {
	if len(payload) > core.MaxMessageBytes {
		return 0, core.Refuse(tooLarge(len(payload)))
	}
	if _, err := in.begin(ctx, m); err != nil {
		return 0, err
	}
	in.gathered.Shape = in.source.shape
	in.gathered.AddPayload(payload)
	return in.commit(m, len(payload)), nil
}

// addRejected accepts a message that has no value.
func (in *intake) addRejected(ctx context.Context, m *arrival, cause error) error {
	values, err := in.begin(ctx, m)
	if err != nil {
		return err
	}
	if values != nil {
		values.AppendZero()
	} else {
		in.gathered.AddPayload(nil)
	}
	in.rejections = append(in.rejections, rejection{in.gathered.Len(), cause})
	in.commit(m, 0)
	return nil
}

func tooLarge(bytes int) error {
	return fmt.Errorf("a value of %d bytes is %w", bytes, core.ErrTooLarge)
}

// awaitRoom is called, and returns, with the intake locked.
func (in *intake) awaitRoom(ctx context.Context) error {
	sender, caller := lifecycle.Anyone, callerOf(ctx)
	if ctx == core.LastResort {
		sender = lifecycle.LastResort
	} else if caller != nil {
		sender = lifecycle.Callback
	}
	for {
		limit := in.limit
		if caller != nil {
			limit = in.source.segmentMessages()
		}
		switch {
		case !in.phase.load().Accepts(sender):
			return core.ErrStopped
		case sender == lifecycle.LastResort, in.gathered.Len() < limit && in.gathered.Bytes() < pending.MaxSegmentBytes:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case caller != nil && !caller.beginWait(&in.source.callbacks):
			return nil
		}
		room := in.room.Next()
		in.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
		}
		if caller != nil {
			caller.endWait(&in.source.callbacks)
		}
		in.mu.Lock()
	}
}

// checkNext refuses a message's position, or else takes its detail. The intake is locked.
func (in *intake) checkNext(m *arrival) error {
	if in.position.ran && m.offset <= in.position.offset {
		const format = "the position after a message is %d, and must be above the one before it, %d"
		return core.Refuse(fmt.Errorf(format, m.offset, in.position.offset))
	}
	if m.detail == in.position.detail {
		return nil
	}
	if len(m.detail) > core.MaxLabelBytes {
		return longDetail(m.detail)
	}
	in.position.detail = m.detail
	in.gathered.SetDetail(m.detail)
	return nil
}

func longDetail(detail string) error {
	const format = "a position's Detail of %d bytes is longer than the limit of %d"
	return core.Refuse(fmt.Errorf(format, len(detail), core.MaxLabelBytes))
}

// latestPosition is called with the intake locked.
func (in *intake) latestPosition() core.Position {
	if n := in.gathered.Len(); n > in.position.after {
		return in.gathered.Position(n - 1)
	}
	return in.position.earlier
}

// advance moves the position on with no message, and reports whether it is the first. The state is locked.
func (in *intake) advance(set *pending.Set, to core.Position) (first bool, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case !in.phase.load().Accepts(lifecycle.Anyone):
		return false, core.ErrStopped
	case to.Offset < in.position.offset:
		return false, core.Refuse(fmt.Errorf("the position cannot go back from %d to %d", in.position.offset, to.Offset))
	case len(to.Detail) > core.MaxLabelBytes:
		return false, longDetail(to.Detail)
	}
	first = !in.position.ran
	in.position = position{
		offset:   to.Offset,
		ran:      true,
		detail:   to.Detail,
		earlier:  to,
		after:    in.gathered.Len(),
		advanced: true,
	}
	in.gathered.SetDetail(to.Detail)
	in.clock.moveTo(to.Offset)
	if in.gathered.Len() == 0 {
		set.Advance(to, in.clock.horizon)
	}
	return first, nil
}

// whenSafe returns a channel that is closed once all that was emitted is safe, or nil if it is.
// The caller must call done when it has stopped waiting.
func (in *intake) whenSafe(ctx context.Context) (safe <-chan struct{}, done func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	done = func() {}
	switch caller := callerOf(ctx); {
	case in.gathered.Len() == 0 && in.syncs.unconfirmed:
		return in.syncs.taken.Next(), done
	case in.gathered.Len() == 0:
		return nil, done
	case caller == nil:
	case caller.beginWait(&in.source.callbacks):
		done = func() { caller.endWait(&in.source.callbacks) }
	default:
		in.syncs.forced = true
		in.wakeTaker.Raise()
	}
	return in.syncs.gathered.Next(), done
}

// confirm tells those who wait in Sync that the last segment is safe.
func (in *intake) confirm() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.syncs.unconfirmed = false
	in.syncs.taken.Raise()
}

// hasUnconfirmed reports whether a message that has been emitted may not be safe.
func (in *intake) hasUnconfirmed() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.gathered.Len() > 0 || in.syncs.unconfirmed
}

// exhaust notes the end of a bounded input.
func (in *intake) exhaust() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.clock.exhausted = true
}

// usedUp reports whether a bounded input has all been taken.
func (in *intake) usedUp() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.clock.exhausted && in.gathered.Len() == 0
}

// The methods below implement [inlet].

func (in *intake) startAt(cursor journal.Cursor, first uint64) {
	in.first = first
	in.limit = in.source.segmentMessages()
	if resume, ran := cursor.Resume(); ran && in.source.input.Positions {
		in.position = position{offset: resume.Offset, ran: true, detail: resume.Detail, earlier: resume}
		in.gathered.SetDetail(resume.Detail)
	}
	in.clock.startAt(cursor)
}

func (in *intake) empty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.gathered.Len() == 0
}

func (in *intake) nextSeq() uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.first
}

func (in *intake) take(s *state, force bool) (t taken, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.gathered.Len() == 0 {
		if in.limit == 0 {
			in.renewLimit()
		}
		return taken{}, false
	}
	if !force && !in.syncs.forced && !in.source.hasRoomFor(in.gathered.Load()) {
		return taken{}, false
	}
	t = taken{rejections: in.rejections, horizon: in.clock.horizon}
	if in.position.advanced && in.position.after == in.gathered.Len() {
		t.advanced = new(in.position.earlier)
	}
	in.position.earlier = in.latestPosition()
	in.position.after = 0
	in.position.advanced = false

	t.segment = s.set.Take(&in.gathered, in.first)
	s.weigh()
	in.first = t.segment.Seq(t.segment.Len())
	in.gathered.SetDetail(in.position.detail)
	in.rejections = nil
	in.syncs = syncs{taken: in.syncs.gathered, unconfirmed: true}
	in.renewLimit()
	return t, true
}

// renewLimit lets the next messages gather. While callbacks go past the budget, only theirs
// may, or each segment that they force would take a full load of others along. The intake is locked.
func (in *intake) renewLimit() {
	in.limit = 0
	if in.phase.load().Accepts(lifecycle.Anyone) && in.source.callbacks.circleHasRoom() {
		in.limit = in.source.segmentMessages()
	}
	in.room.Raise()
}

func (in *intake) mark() Mark {
	in.mu.Lock()
	defer in.mu.Unlock()
	return Mark{Time: min(in.clock.lowestToCome(in.position.offset), in.gathered.LowestHorizon())}
}

func (in *intake) notePhase() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.phase.load().Accepts(lifecycle.Anyone) {
		in.renewLimit()
	}
}
