package source

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// ErrCannotResume refuses an input that would be counted twice.
var ErrCannotResume = errors.New("it was interrupted, and has no positions to go on from, so the state below it could count its input twice: " +
	"make it Seekable, or start over with --fresh (holdfast.Fresh)")

// recover claims the partition and loads what an earlier run left pending.
func (p *partition[T]) recover(ctx context.Context, stored replay.Partition) (err error) {
	source := p.source
	if p.log, err = journal.Claim(ctx, source.config.Store, stored, source.worker.Warner(source.Name())); err != nil {
		return err
	}
	head, found, err := journal.Load(ctx, p.log.Reader, journal.HeadKey, journal.Heads)
	if err != nil {
		return err
	}
	if !found {
		// The UUID is stored before any tuple's key is derived from it.
		p.begin(journal.Head{UUID: uuid.New()})
		return p.log.Commit(ctx, p.headWrite())
	}
	p.begin(head)
	if err := p.acknowledgeLatest(ctx); err != nil {
		return err
	}
	if p.unread && source.input.Bounded && source.input.Restarts && p.letters.bySeq != nil {
		// What it emitted again would be new messages, and counted again.
		if p.unread, p.intake.exhausted = !head.Exhausted, head.Exhausted; p.unread && head.Seq > 0 {
			return ErrCannotResume
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.loadSegments(ctx); err != nil {
		return err
	}
	if err := p.loadRecords(ctx); err != nil {
		return err
	}
	pending := len(p.loose)
	for _, s := range p.window {
		pending += s.open
	}
	p.counts.recovered.Add(int64(pending))
	if pending > 0 || head.Trial.Size > 0 {
		p.suspectBelow = max(p.next, head.Trial.Last+1)
	}
	if !p.journalled {
		p.suspectBelow = max(p.suspectBelow, head.Seq+1)
	}
	if source.input.Once && !p.journalled {
		// The input is another now. Its numbers start above any that the last run can have used.
		p.begin(journal.Head{UUID: head.UUID, Cursor: journal.Cursor{Seq: p.next + 1<<32}})
		clear(p.known)
		return p.log.Commit(ctx, p.headWrite())
	}
	return nil
}

// acknowledgeLatest keeps the input from giving again what the last owner stored just before it went.
func (p *partition[T]) acknowledgeLatest(ctx context.Context) error {
	acknowledge := p.source.input.Acknowledge
	if acknowledge == nil || len(p.head.Latest) == 0 {
		return nil
	}
	// The pending messages must not wait for an input that is down.
	if err := acknowledge(ctx, p.head.Latest); err != nil {
		p.source.worker.Warn(p.source.Name(), "the last messages before a takeover cannot be acknowledged, and may come again", "error", err)
	}
	p.head.Latest = nil
	return p.log.Commit(ctx, p.headWrite())
}

func (p *partition[T]) headWrite() replay.Write {
	return replay.Write{Puts: []replay.Entry{{Key: journal.HeadKey, Value: journal.Heads.Encode(p.head)}}}
}

func (p *partition[T]) begin(head journal.Head) {
	p.zero, p.intake.position = tuple.NewID(head.UUID), head.Position
	p.intake.horizon, p.horizon = head.Horizon, head.Horizon
	p.passed.Store(head.Position)
	p.crashed = head.Trial
	p.head, p.changes.cursor, p.next, p.intake.first = head, head.Cursor, head.Seq, head.Seq
}

func (p *partition[T]) loadSegments(ctx context.Context) error {
	var segments []*segment[T]
	err := journal.Scan(ctx, p.log.Reader, journal.SegmentKind, journal.DecodeSegment, func(first uint64, messages []journal.Message) bool {
		s := &segment[T]{first: first}
		for _, m := range messages {
			m.Stamp = p.source.restamp(m.Stamp, m.Payload)
			s.addStored(m)
		}
		segments = append(segments, s)
		return true
	})
	slices.SortFunc(segments, func(a, b *segment[T]) int { return cmp.Compare(a.first, b.first) })
	for _, s := range segments {
		p.source.budget.fresh.add(s.load(), +1)
		p.admit(s)
		p.enqueue(s)
	}
	return err
}

// loadRecords takes in the dead letters and the records. Either overrides the copy
// of its message that a segment or the input still has.
func (p *partition[T]) loadRecords(ctx context.Context) error {
	dead := map[uint64]bool{}
	err := journal.Scan(ctx, p.log.Reader, journal.DeadKind, journal.Records.Decode, func(seq uint64, stored journal.Record) bool {
		dead[seq] = true
		p.override(seq, stored)
		if n := len(stored.Failures); n > 0 && !stored.Failures[n-1].Time.After(p.terms.RedriveBefore) {
			p.redrive(seq, stored)
		} else {
			p.dead++
			p.letters.add(seq, stored.Label, stored.Stamp)
		}
		return true
	})
	if err != nil {
		return err
	}
	return journal.Scan(ctx, p.log.Reader, journal.RecordKind, journal.Records.Decode, func(seq uint64, stored journal.Record) bool {
		if dead[seq] { // a store that rolled back twice can have both
			if p.loose[seq] == nil {
				p.touch(&segment[T]{first: seq, record: &record{stored: journal.RecordKind}})
			}
		} else {
			p.override(seq, stored)
			p.loadRecord(seq, stored)
		}
		return true
	})
}

func (p *partition[T]) override(seq uint64, stored journal.Record) {
	if seq >= p.head.Seq {
		p.known[seq] = stored.Position
		p.next = max(p.next, seq+1)
	} else if len(p.window) > 0 {
		if s := p.window[p.place(seq)]; seq-s.first < uint64(s.n) {
			p.settle(span[T]{s, int(seq - s.first), int(seq-s.first) + 1})
		}
	}
}

func (p *partition[T]) loadRecord(seq uint64, stored journal.Record) {
	r := &record{charged: stored.Charged, failures: stored.Failures, wait: stored.Wait, stored: journal.RecordKind, due: p.acquired}
	if n := len(r.failures); n > 0 {
		// The clamp keeps a clock that is off from stretching the wait.
		r.due = r.due.Add(min(max(time.Until(r.failures[n-1].Time.Add(r.wait)), 0), r.wait))
	}
	s := p.revive(seq, stored, r)
	if trial := p.head.Trial; trial.Size == 1 && trial.First == seq && p.source.config.Probation.Active() {
		p.fail(s, tuple.Failure{Cause: tuple.Crashed, Component: p.source.Name()})
	} else {
		p.retries.add(s)
	}
}

// revive makes a stored message pending.
func (p *partition[T]) revive(seq uint64, stored journal.Record, r *record) *segment[T] {
	c := contents[T]{data: stored.Payload, ends: []int{len(stored.Payload)}, positions: []uint64{stored.Position}}
	c.addStamp(p.source.restamp(stored.Stamp, stored.Payload))
	c.commit(stored.Label, len(stored.Payload))
	r.story = telemetry.ReadStory(stored.Trace)
	return p.adopt(seq, c, r)
}
