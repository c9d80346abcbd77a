package source

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// tidyAfter is how long a change that only forgets things may wait for a write
// to ride on. A crash within it costs duplicates, and never a message.
const tidyAfter = 100 * time.Millisecond

// changes is what the store has yet to hear. The partition's lock guards it.
type changes[T any] struct {
	cursor  journal.Cursor
	dropped []uint64               // segments
	records map[uint64]*segment[T] // to be brought up to date
	// any and urgent say whether there is a change, and one that must not wait.
	any, urgent bool
	written     chan struct{}
}

func (p *partition[T]) changed(urgent bool) {
	c := &p.changes
	if p.log != nil && (!c.any || urgent && !c.urgent) {
		c.any, c.urgent = true, c.urgent || urgent
		p.wakeWriter.Raise()
	}
}

// touch notes that a record has changed.
func (p *partition[T]) touch(s *segment[T]) {
	if p.log != nil {
		p.changes.records[s.first] = s
		p.changed(s.open > 0)
	}
}

// writer keeps the store up to date, with one write in flight. All that changes
// meanwhile goes into the next. Its fields belong to its goroutine.
type writer[T any] struct {
	*partition[T]
	buffer []byte

	// These describe the write in flight.
	write   replay.Write
	segment *segment[T]
	records []snapshot[T]
	written chan struct{}
}

// snapshot is a record as it was when a write was put together.
type snapshot[T any] struct {
	segment *segment[T]
	record  record
}

// runWriter writes until closing is closed, and then once more.
func (p *partition[T]) runWriter(ctx context.Context, closing <-chan struct{}) error {
	w := &writer[T]{partition: p}
	var tidy <-chan time.Time
	for force := false; ; {
		select {
		case <-closing:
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
		case <-closing:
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
	head := journal.Head{UUID: w.start.UUID, Cursor: c.cursor}
	if w.journalled {
		head.Seq = w.next
	}
	w.write.Puts = append(w.write.Puts, replay.Entry{Key: journal.HeadKey, Value: journal.Heads.Encode(head)})
	for _, first := range c.dropped {
		w.write.Deletes = append(w.write.Deletes, journal.SegmentKind.Key(first))
	}
	for _, s := range c.records {
		w.collectRecord(s)
	}
	clear(c.records)
	w.written = c.written
	*c = changes[T]{cursor: c.cursor, dropped: c.dropped[:0], records: c.records}
	return true, false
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
		w.write.Deletes = append(w.write.Deletes, r.stored.Key(s.first))
	}
	if r.stored = kind; kind != "" {
		w.records = append(w.records, snapshot[T]{s, *r})
	}
}

// commit encodes and sends the write, with no lock held.
func (w *writer[T]) commit(ctx context.Context) error {
	if s := w.segment; s != nil {
		w.buffer = journal.EncodeSegment(w.buffer, s.n, s.label, func(dst []byte, i int) []byte { return w.appendPayload(dst, s, i) })
		w.write.Puts = append(w.write.Puts, replay.Entry{Key: journal.SegmentKind.Key(s.first), Value: w.buffer})
	}
	for _, snap := range w.records {
		s, r := snap.segment, snap.record
		w.write.Puts = append(w.write.Puts, replay.Entry{Key: r.stored.Key(s.first), Value: journal.Records.Encode(journal.Record{
			Label: w.id(s, 0).Label, Position: s.position(0), Payload: w.appendPayload(nil, s, 0),
			Charged: r.charged, Wait: r.wait, Failures: r.failures,
		})})
	}
	if err := w.log.Commit(ctx, w.write); err != nil {
		return err
	}
	w.committed()
	if cap(w.buffer) > 2*maxSegmentBytes {
		w.buffer = nil
	}
	*w = writer[T]{partition: w.partition, buffer: w.buffer}
	return nil
}

func (p *partition[T]) appendPayload(dst []byte, s *segment[T], i int) []byte {
	if s.encoded() {
		return append(dst, s.payload(i)...)
	}
	dst, _ = p.source.codec.Append(dst, &s.values[i]) // a plain value always encodes
	return dst
}

// committed acts on what the store has confirmed.
func (w *writer[T]) committed() {
	source := w.source
	for _, snap := range w.records {
		if final := snap.record.final; final != nil {
			source.worker.Warn(source.Name(), "a message became a dead letter", "id", w.id(snap.segment, 0).String(), "failure", *final)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.segment; s != nil {
		source.counts.accepted.Add(int64(s.n))
		w.enqueue(s)
		w.intake.written()
		w.wakePump.Raise()
	}
	for _, snap := range w.records {
		if s, final := snap.segment, snap.record.final; final != nil {
			w.dead++
			source.counts.dead.Add(1)
			s.record.stored = "" // the entry is no longer this record's to delete
			w.notify(span[T]{s, 0, 1}, final)
			w.settle(span[T]{s, 0, 1})
			source.progress.Raise()
		}
	}
	announce(&w.written)
}

// abandon stands in for the writer when replay is off. Nothing is stored, so the
// spout must hear of each message that the run leaves unsettled.
func (p *partition[T]) abandon() {
	p.intake.close(shut)
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.take(); s != nil {
		p.source.counts.accepted.Add(int64(s.n))
	}
	p.empty(func(*segment[T]) bool { return true })
	p.sealed = true
	for _, s := range p.loose {
		p.fail(s, tuple.Failure{Cause: tuple.Lost, Component: p.source.Name(), Err: core.ErrStopped})
	}
}
