package source

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/lifecycle"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/replay"
)

// lazyWait is how long a change that keeps no message safe may wait for a write
// to ride on. A crash within it costs duplicates, and never a message.
const lazyWait = 100 * time.Millisecond

// segmentStore is the part of a writer's work that only a journalled partition has. The state is locked.
type segmentStore interface {
	// nextSegment returns new messages for the next write, or nil. Due says that there will be a write in any case.
	nextSegment(due bool) *pending.Segment
	// describe adds to a head what the store must know of the segments.
	describe(head *journal.Head)
	// stored hears that the store has confirmed the write of a segment.
	stored(segment *pending.Segment, began time.Time)
}

// writer keeps the store up to date, with one write in flight. All that changes
// meanwhile goes into the next. But for outage and the tail's size, its fields belong to its goroutine.
type writer struct {
	name       string
	feedsState bool
	state      *state
	verdicts   *verdicts
	receipts   *receipts
	// segments is nil unless the partition is journalled.
	segments segmentStore

	log *journal.Log
	// history is that of the write in flight, confirmed that of the last one, and cursor the latest that was sent.
	history, confirmed journal.History
	cursor             journal.Cursor
	tail               letterTail
	draft              draft
	// last is set for the write after which the partition is given up.
	last bool
	// outage says that the store has refused the write in flight.
	outage atomic.Bool
}

// takeOver continues the history that the store has of a partition which has just been claimed, and returns the new one.
func (w *writer) takeOver(ctx context.Context, log *journal.Log, stored journal.History, found bool) (journal.History, error) {
	source := w.state.source
	w.log = log
	w.history = stored.ClaimedAt(log.Epoch(), log.Previous())
	// The first head has the UUID. With another one, a state below would take every replay for a new message.
	founds := !found && w.feedsState
	if founds {
		w.history.Revision++
	}
	w.confirmed = w.history
	w.draft = draft{state: w.state, entries: map[string][]byte{}}
	if founds || stored.HasTail { // a last owner with a tail has left it to this one to see its writes synced
		source.config.Revised()
	}
	return w.history, w.tail.inherit(ctx, source, log.Reader, stored.Unsynced)
}

// commitHead makes the owner's first write. So the UUID is stored before any tuple's key is derived from it. And
// the write is refused if the store has gone back in time since the claim, so all that was read is of one history.
func (w *writer) commitHead(ctx context.Context, head journal.Head) error {
	w.cursor = head.Cursor
	if err := w.log.CommitHead(ctx, journal.Heads.Encode(head)); err != nil {
		return err
	}
	w.receipts.confirm(head.Cursor)
	return nil
}

// run writes until the partition is closing, and then once more.
func (w *writer) run(ctx context.Context, segments segmentStore) error {
	w.segments = segments
	defer w.tail.charge(0)
	var lazy <-chan time.Time
	for due := false; w.state.phase.load().Writes(); {
		ready, waiting := w.collect(due)
		due = false
		if ready {
			if err := w.commit(ctx); err != nil {
				return err
			}
			lazy = nil
			continue
		}
		if waiting && lazy == nil {
			lazy = time.After(lazyWait)
		}
		select {
		case <-w.state.wakeWriter:
		case <-lazy:
			due = true
			lazy = nil
		case <-ctx.Done():
			return nil
		}
	}
	return w.finish(ctx)
}

// finish makes the last write, unless the partition is lost.
func (w *writer) finish(ctx context.Context) error {
	w.state.mu.Lock()
	closing := w.state.applyLocked(lifecycle.LastWrite) == lifecycle.Closing
	if closing {
		w.state.set.MoveOutBegun(time.Now())
	}
	w.state.unlock()
	if !closing {
		return nil
	}
	if w.segments != nil && w.state.source.input.Stored != nil {
		// The input hears of the last messages first, so that the last head need not name them.
		w.collect(true)
		if err := w.commit(ctx); err != nil {
			return err
		}
		w.receipts.hurry(ctx)
	}
	w.last = true
	w.collect(true)
	if err := w.commit(ctx); err != nil {
		return err
	}
	w.state.apply(lifecycle.Confirm)
	return nil
}

// collect puts the next write together, if one is due or urgent. If not, it reports whether changes are waiting.
func (w *writer) collect(due bool) (ready, waiting bool) {
	w.state.mu.Lock()
	defer w.state.unlock()
	if w.segments != nil {
		w.draft.segment = w.segments.nextSegment(due)
	}
	urgency := w.state.set.Changes.Urgency()
	if w.draft.segment == nil && urgency != pending.Urgent && !due {
		return false, urgency != pending.Unchanged
	}
	w.collectChanges()
	w.draft.storesSegment = w.draft.segment != nil && w.draft.segment.Open() > 0
	return true, false
}

// collectChanges moves the changes into the draft. The state is locked.
func (w *writer) collectChanges() {
	cursor := w.state.set.Cursor()
	// A state below trusts what has settled to stay so. Without one, a lost delete or cursor only repeats a message.
	settles := w.draft.takeChanges() || cursor != w.cursor
	_, ran := w.cursor.Resume()
	_, runs := cursor.Resume()
	// A start that is lost could be chosen anew, and further on.
	starts := runs && !ran && cursor.Seq == w.cursor.Seq
	if w.draft.segment != nil || settles && w.feedsState || starts {
		w.history.Revision++
	}
	w.cursor = cursor
	w.draft.entries[journal.HeadKey] = journal.Heads.Encode(w.nextHead())
}

// nextHead is called with the state locked.
func (w *writer) nextHead() journal.Head {
	config := &w.state.source.config
	head := journal.Head{
		UUID:    w.state.names.Base.Partition(),
		Cursor:  w.cursor,
		History: w.history,
		Latest:  w.receipts.unreported(),
	}
	if w.segments != nil {
		w.segments.describe(&head)
	}
	switch {
	case !config.Probation.Active():
	case w.last:
		head.Suspects = w.state.suspects.HandOver(time.Now())
	default:
		head.Suspects = w.state.suspects.Notes()
	}
	if w.last && config.AtRisk > 0 {
		head.History.HasTail = true
		head.History.Unsynced = append(w.tail.changes.UnsyncedKeys(), w.draft.letterKeys()...)
	}
	return head
}

// commit encodes and sends the draft, with no lock held.
func (w *writer) commit(ctx context.Context) error {
	began := time.Now()
	w.draft.encodeSegment()
	if err := w.sendRecordsAhead(ctx); err != nil {
		return err
	}
	write := w.draft.assemble()
	err := w.log.Revise(ctx, write, func(cause error) (_ replay.Write, changed bool) {
		write, changed = w.revise(ctx, cause)
		return write, changed
	})
	if err != nil {
		return err
	}
	if w.history.Revision != w.confirmed.Revision || write.Restore {
		w.state.source.config.Revised()
	}
	w.confirmed = w.history
	w.tail.keep(write)
	w.tail.confirm(began)
	w.receipts.confirm(w.cursor)
	w.committed(began)
	w.draft.reset()
	return nil
}

// sendRecordsAhead writes records in parts of their own, until the rest fit in one write. A record
// overrides the other copies of its message, so it is safe to store before the cursor and the deletes.
func (w *writer) sendRecordsAhead(ctx context.Context) error {
	for {
		puts := w.draft.encodeRecords(maxRecordBytes)
		if len(w.draft.changed) == 0 {
			w.draft.include(puts)
			return nil
		}
		part := replay.Write{Deletes: []string{journal.AbsentKey}, Puts: puts}
		err := w.log.Revise(ctx, part, func(error) (replay.Write, bool) {
			w.outage.Store(true)
			return part, false
		})
		if errors.Is(err, replay.ErrRolledBack) {
			return nil // the main write is refused too, and then restores everything
		}
		if err != nil {
			return err
		}
		w.tail.keep(part)
	}
}

// revise adds what has changed during an outage to the write that waits for its end.
func (w *writer) revise(ctx context.Context, cause error) (_ replay.Write, changed bool) {
	if errors.Is(cause, replay.ErrRolledBack) {
		write, _ := w.restore(ctx) // after an error it is refused again, and leads back here
		return write, true
	}
	w.outage.Store(true)
	w.state.mu.Lock()
	changes := &w.state.set.Changes
	changed = changes.Urgency() != pending.Unchanged
	switch {
	case !changed:
	case w.draft.recordBytes < maxRecordBytes && changes.Records() <= smallMap:
		w.collectChanges()
	default:
		// The changes are too many for this write, and their deletes must not wait for room.
		w.draft.entries[journal.AbsentKey] = nil
	}
	w.state.unlock()
	return w.draft.assemble(), changed
}

// committed acts on what the store has confirmed.
func (w *writer) committed(began time.Time) {
	source := w.state.source
	if w.outage.Load() && w.outage.Swap(false) {
		source.worker.Inform(source.name, "the store is taking writes again")
	}
	for _, own := range w.draft.dying {
		source.warn("a message became a dead letter", "id", w.state.names.In(own, 0).String(), "failure", *own.Record().Final())
	}
	w.state.mu.Lock()
	defer w.state.unlock()
	if w.draft.segment != nil {
		w.segments.stored(w.draft.segment, began)
	}
	for _, own := range w.draft.dying {
		if own.Open() > 0 { // a write that was revised may have it twice
			w.verdicts.bury(own)
		}
	}
	for i := range w.draft.written {
		w.draft.written[i].Raise()
	}
}
