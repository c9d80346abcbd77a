package source

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/probation"
	"github.com/holdfast/holdfast/tuple"
)

// ErrCannotResume refuses an input that would be counted twice.
var ErrCannotResume = errors.New("it was interrupted, and has no positions to go on from, " +
	"so the state below it could count its input twice: " +
	"start over with --fresh (holdfast.Fresh), and make it a Slice or Seekable so that it can resume. " +
	"If it never gives a value twice, as a queue does not, declare that with Continues")

// recovery takes a partition over. Nobody else knows of the partition yet, so it takes no lock.
type recovery struct {
	id       journal.PartitionID
	grant    Grant
	options  pending.Options
	rereads  bool
	state    *state
	verdicts *verdicts
	receipts *receipts

	// These are what it has found out. The head is the one to write first.
	head              journal.Head
	found, afterCrash bool
	// exhausted says that the input has been read to its end, and must not be read again.
	exhausted bool
	// toRedrive has the dead letters that this run is to retry, and for which there is no room yet.
	toRedrive []uint64
}

// begin gives the partition an empty set that goes on from a head.
func (r *recovery) begin(head journal.Head) {
	r.head = head
	r.state.names = pending.Names{Base: tuple.NewID(head.UUID)}
	if label := r.state.source.input.Label; label != nil {
		name := r.id.Part.Name
		r.state.names.Partition = name
		r.state.names.Label = func(offset uint64) string { return label(name, offset) }
	}
	r.options.Names = &r.state.names
	r.state.set = pending.New(r.options, head.Cursor, &r.state.suspects, time.Now())
}

// load claims the partition for a writer, and makes pending what the store has.
func (r *recovery) load(ctx context.Context, w *writer) error {
	source := r.state.source
	log, err := journal.Claim(ctx, source.config.Store, r.id.In(source.config.Topology), source.warn)
	if err != nil {
		return err
	}
	head, found, err := journal.Load(ctx, log.Reader, journal.HeadKey, journal.Heads)
	if err != nil {
		return err
	}
	if err := r.grant.Revisions.Check(log.Partition.Name, head.History); err != nil {
		return err
	}
	r.found = found
	r.afterCrash = found && !head.History.HasTail
	if !found {
		head.UUID = uuid.New()
	}
	head.History, err = w.takeOver(ctx, log, head.History, found)
	if err != nil {
		return err
	}
	head.Latest = r.receipts.inherit(ctx, head.Latest)
	r.begin(head)
	if !found {
		return nil
	}
	if err := r.checkResumable(); err != nil {
		return err
	}
	return r.loadMessages(ctx, log.Reader)
}

// checkResumable keeps a spout that starts over from giving a state the same input again, as new messages.
func (r *recovery) checkResumable() error {
	source := r.state.source
	wouldRead := source.isSpout() && !r.grant.Orphan && !r.grant.Ended
	if !wouldRead || !source.input.Bounded || !source.input.Restarts || !r.options.FeedsState {
		return nil
	}
	r.exhausted = r.head.Exhausted
	if !r.exhausted && r.head.Seq > 0 {
		return ErrCannotResume
	}
	return nil
}

func (r *recovery) loadMessages(ctx context.Context, store journal.Reader) error {
	if err := r.loadSegments(ctx, store); err != nil {
		return err
	}
	if err := r.loadLetters(ctx, store); err != nil {
		return err
	}
	records, err := r.loadRecords(ctx, store)
	if err != nil {
		return err
	}
	for segment := range r.state.set.Segments() {
		r.state.counts.recovered.Add(int64(segment.Open()))
	}
	r.reopenCase(records)
	return nil
}

func (r *recovery) loadSegments(ctx context.Context, store journal.Reader) error {
	segments := map[uint64]pending.Messages{}
	keep := func(first uint64, stored journal.Segment) bool {
		messages := stored.Messages
		for i := range messages {
			r.state.source.restamp(&messages[i].Stamp, stored.Shape, messages[i].Payload)
		}
		segments[first] = pending.FromStore(stored)
		return true
	}
	err := journal.Scan(ctx, store, journal.SegmentKind, journal.DecodeSegment, keep)
	for _, first := range slices.Sorted(maps.Keys(segments)) {
		r.state.set.RecoverSegment(first, segments[first])
	}
	return err
}

func (r *recovery) loadLetters(ctx context.Context, store journal.Reader) error {
	source, set := r.state.source, r.state.set
	return journal.Scan(ctx, store, journal.DeadKind, journal.Records.Decode, func(seq uint64, letter journal.Record) bool {
		set.RecoverLetter(seq, letter)
		n := len(letter.Failures)
		switch {
		case n == 0 || letter.Failures[n-1].Time.After(r.grant.RedriveBefore):
		case source.budget.roomForRedrives():
			source.restamp(&letter.Stamp, "", letter.Payload)
			set.Redrive(seq, letter, time.Now())
			r.state.weigh()
		default:
			r.toRedrive = append(r.toRedrive, seq)
		}
		return true
	})
}

// loadRecords returns the records, which are yet to be queued.
func (r *recovery) loadRecords(ctx context.Context, store journal.Reader) (records []*pending.Segment, err error) {
	err = journal.Scan(ctx, store, journal.RecordKind, journal.Records.Decode, func(seq uint64, stored journal.Record) bool {
		r.state.source.restamp(&stored.Stamp, "", stored.Payload)
		if own := r.state.set.RecoverRecord(seq, stored, time.Now()); own != nil {
			records = append(records, own)
		}
		return true
	})
	return records, err
}

// reopenCase takes over what the last owner knew of the probation, and queues the records.
func (r *recovery) reopenCase(records []*pending.Segment) {
	source, queue := r.state.source, &r.state.set.Queue
	found := probation.Pending{Next: r.state.set.Next(), Rereads: r.rereads}
	var crashed probation.Trial
	r.state.suspects, crashed = probation.Reopen(r.head.Suspects, found, source.orders().Crashes)
	now := time.Now()
	for _, own := range records {
		due := !queue.AttemptTime(own, 0).After(now)
		r.verdicts.carryOut(r.state.suspects.AtTakeover(crashed, own.Seq(0), due), own)
	}
	r.head.Suspects = r.state.suspects.Notes()
}
