package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/replay"
)

// tidyAfter is how long a change that keeps no message safe may wait for a write
// to ride on. A crash within it costs duplicates, and never a message.
const tidyAfter = 100 * time.Millisecond

// writer keeps the store up to date, with one write in flight. All that changes
// meanwhile goes into the next. Its fields belong to its goroutine.
type writer[T any] struct {
	*partition[T]
	buffer []byte
	recent recentDead

	// These describe the write in flight. An entry with no value is a delete.
	entries map[string][]byte
	segment *segment[T]
	records []snapshot[T]
	encoded int // how many of the records are among the entries
	written []chan struct{}
	lost    int // dead letters that a restore could not bring back
}

// snapshot is a record as it was when a write was put together.
type snapshot[T any] struct {
	segment *segment[T]
	record  record
}

// runWriter writes until the partition is closed, and then once more.
func (p *partition[T]) runWriter(ctx context.Context) error {
	w := &writer[T]{partition: p, entries: map[string][]byte{}}
	var tidy <-chan time.Time
	for force := false; ; {
		select {
		case <-p.closing:
			if p.lost.Load() {
				return nil
			}
			p.wrapUp()
			w.collect(true)
			return w.commit(ctx)
		default:
		}
		ready, waiting := w.collect(force)
		if force = false; ready {
			if err := w.commit(ctx); err != nil {
				return err
			}
			tidy = nil
			continue
		}
		if waiting && tidy == nil {
			tidy = time.After(tidyAfter)
		}
		select {
		case <-p.wakeWriter:
		case <-tidy:
			force, tidy = true, nil
		case <-p.closing:
		}
	}
}

// wrapUp moves what is still open out of the segments that have been begun, so
// that the next run repeats nothing that has settled.
func (p *partition[T]) wrapUp() {
	p.intake.close(shut)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.empty(func(s *segment[T]) bool { return s.sent > 0 })
	p.sealed = true
}

// collect puts the next write together, if one is due. If not, it reports
// whether changes are waiting.
func (w *writer[T]) collect(force bool) (ready, waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := &w.changes
	if w.journalled && (force || w.source.input.Eager || w.backlog < w.source.segmentMessages()) {
		w.segment = w.take()
	}
	if w.segment == nil && !c.urgent && !force {
		return false, c.any
	}
	if w.segment != nil && w.source.input.Acknowledge != nil {
		w.latest = append(w.latest, w.segment.labels...)
	}
	w.collectChanges()
	return true, false
}

// collectChanges moves the changes into the write. The partition is locked.
func (w *writer[T]) collectChanges() {
	c := &w.changes
	head := journal.Head{UUID: w.head.UUID, Cursor: c.cursor, Trial: c.trial, Latest: w.latest}
	if w.journalled {
		head.Seq, head.Horizon, head.Exhausted = w.next, w.horizon, w.intake.usedUp()
	}
	w.entries[journal.HeadKey] = journal.Heads.Encode(head)
	for _, first := range c.dropped {
		w.entries[journal.SegmentKind.Key(first)] = nil
	}
	for _, s := range c.records {
		w.collectRecord(s)
	}
	clear(c.records)
	w.written = append(w.written, c.written)
	*c = changes[T]{cursor: c.cursor, trial: c.trial, dropped: c.dropped[:0], records: c.records}
}

func (w *writer[T]) collectRecord(s *segment[T]) {
	r, kind := s.record, journal.RecordKind
	if r.final != nil {
		kind = journal.DeadKind
	}
	if s.open == 0 {
		kind = ""
	}
	if r.stored != "" && r.stored != kind {
		w.entries[r.stored.Key(s.first)] = nil
	}
	if r.stored = kind; kind != "" {
		w.records = append(w.records, snapshot[T]{s, *r})
	}
}

// commit encodes and sends the write, with no lock held.
func (w *writer[T]) commit(ctx context.Context) error {
	began := time.Now()
	if w.segment != nil {
		w.buffer = w.encodeSegment(w.buffer, w.segment)
	}
	if err := w.log.Revise(ctx, w.assemble(), func(cause error) (replay.Write, bool) { return w.revise(ctx, cause) }); err != nil {
		return err
	}
	w.committed(began)
	if cap(w.buffer) > 2*maxSegmentBytes {
		w.buffer = nil
	}
	w.recent.note(w.entries)
	if len(w.entries) > smallMap {
		w.entries = map[string][]byte{}
	}
	clear(w.entries)
	*w = writer[T]{partition: w.partition, buffer: w.buffer, recent: w.recent, entries: w.entries}
	return nil
}

// revise adds what has changed during an outage to the write that waits for its end.
func (w *writer[T]) revise(ctx context.Context, cause error) (_ replay.Write, changed bool) {
	if errors.Is(cause, replay.ErrRolledBack) {
		return w.restore(ctx), true
	}
	w.outage.Store(true)
	w.mu.Lock()
	if changed = w.changes.any; changed {
		w.collectChanges()
	}
	w.mu.Unlock()
	return w.assemble(), changed
}

func (w *writer[T]) encodeSegment(buffer []byte, s *segment[T]) []byte {
	stories := s.stories
	about := func(i int, a *journal.About) {
		a.Label, a.Trace, a.Stamp = s.label(i), a.Trace[:0], s.stamp(i)
		if len(stories) > 0 && stories[0].index == i {
			a.Trace, stories = stories[0].Append(a.Trace), stories[1:]
		}
	}
	value := journal.EncodeSegment(buffer, s.n, about, func(dst []byte, i int) []byte { return w.appendPayload(dst, s, i) })
	w.entries[journal.SegmentKind.Key(s.first)] = value
	return value
}

func (w *writer[T]) encodeRecords() {
	for _, snap := range w.records[w.encoded:] {
		s, r := snap.segment, snap.record
		w.entries[r.stored.Key(s.first)] = journal.Records.Encode(journal.Record{
			Label: w.id(s, 0).Label, Position: s.position(0), Payload: w.appendPayload(nil, s, 0),
			Trace: r.story.Append(nil), Stamp: s.stamp(0), Charged: r.charged, Wait: r.wait, Failures: r.failures,
		})
	}
	w.encoded = len(w.records)
}

func (w *writer[T]) assemble() (write replay.Write) {
	w.encodeRecords()
	for key, value := range w.entries {
		if value == nil {
			write.Deletes = append(write.Deletes, key)
		} else {
			write.Puts = append(write.Puts, replay.Entry{Key: key, Value: value})
		}
	}
	return write
}

func (p *partition[T]) appendPayload(dst []byte, s *segment[T], i int) []byte {
	if s.encoded() {
		return append(dst, s.payload(i)...)
	}
	dst, _ = p.source.codec.Append(dst, &s.values[i]) // a plain value always encodes
	return dst
}

// committed acts on what the store has confirmed.
func (w *writer[T]) committed(began time.Time) {
	source := w.source
	if w.outage.Load() && w.outage.Swap(false) {
		source.worker.Log.Info("the store is taking writes again", "component", source.Name())
	}
	if w.lost > 0 {
		source.worker.Fatal(fmt.Errorf("%s: partition %s: %w, among them %d dead letters that this worker no longer holds",
			source.Name(), w.name, replay.ErrRolledBack, w.lost))
	}
	for _, snap := range w.records {
		if final := snap.record.final; final != nil {
			source.worker.Warn(source.Name(), "a message became a dead letter", "id", w.id(snap.segment, 0).String(), "failure", *final)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.segment; s != nil {
		w.counts.accepted.Add(int64(s.n))
		w.traced(span[T]{s, 0, s.n}, func(t told, about telemetry.Message) { source.worker.Tracer.Stored(t.Story, about, began) })
		w.enqueue(s)
		w.intake.written()
		w.wakePump.Raise()
	}
	for _, snap := range w.records {
		if s, final := snap.segment, snap.record.final; final != nil && s.open > 0 {
			w.dead++
			w.letters.add(s.first, w.id(s, 0).Label, s.stamp(0))
			w.counts.dead.Add(1)
			s.record.stored = "" // the entry is no longer this record's to delete
			w.notify(span[T]{s, 0, 1}, final)
			w.settle(span[T]{s, 0, 1})
			source.progress.Raise()
		}
	}
	for i := range w.written {
		announce(&w.written[i])
	}
}
