package pending

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/probation"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// status is where a message is, in the naive model.
type status int

const (
	admitted status = iota
	ready
	inFlight
	waiting
	dying
	dead
	settled
)

type message struct {
	status  status
	charged int
	failed  bool
	// The next attempt of a message that waits is between these.
	earliest, latest time.Time
}

func (m *message) pending() bool { return m.status < dead }

const attempts = 3

var (
	noon   = time.Date(2000, 1, 1, 12, 0, 0, 0, time.UTC)
	policy = replay.Policy{Attempts: attempts, FirstDelay: time.Second, MaxDelay: time.Second}
)

// The contents of a message follow from its number, so that the input can give it again.
func payloadOf(seq uint64) string    { return fmt.Sprint("value ", seq) }
func horizonOf(seq uint64) core.Time { return core.Time(1 + seq*7%23) }
func positionOf(seq uint64) core.Position {
	return core.Position{Offset: seq * 10, Detail: strings.Repeat("x", int(seq/5%3))}
}

// model runs a set beside a map of messages, with a store that gets every change.
type model struct {
	journalled, lettersReturn bool
	// crashed says that a takeover has not been orderly.
	crashed  bool
	now      time.Time
	set      *Set
	messages map[uint64]*message
	// next is the number of the input's next message, and unready the segments that wait for a write.
	next    uint64
	unready []*Segment
	round   Round

	entries map[string][]byte
	cursor  journal.Cursor
}

func (m *model) open() {
	names := &Names{Base: tuple.NewID(uuid.UUID{1})}
	options := Options{Names: names, Policy: policy, FeedsState: true, Timed: true, LettersReturn: m.lettersReturn}
	m.set = New(options, m.cursor, new(probation.Case), m.now)
	m.round = Round{}
}

func (m *model) with(wanted ...status) (seqs []uint64) {
	for seq, msg := range m.messages {
		if slices.Contains(wanted, msg.status) {
			seqs = append(seqs, seq)
		}
	}
	slices.Sort(seqs)
	return seqs
}

func (m *model) draw(t *rapid.T, wanted status) uint64 {
	seqs := m.with(wanted)
	if len(seqs) == 0 {
		t.Skip()
	}
	return rapid.SampledFrom(seqs).Draw(t, "seq")
}

func (m *model) admit(t *rapid.T) {
	var gathered Messages
	first, added := m.next, 0
	for range rapid.OneOf(rapid.Just(1), rapid.IntRange(1, 9)).Draw(t, "messages") {
		seq := m.next
		m.next++
		gathered.AddPayload([]byte(payloadOf(seq)))
		if !m.journalled {
			gathered.SetDetail(positionOf(seq).Detail)
			gathered.AddOffset(positionOf(seq).Offset)
		}
		gathered.AddStamp(core.Stamp{Time: 100, Horizon: horizonOf(seq)})
		gathered.Commit(len(payloadOf(seq)))
		if m.messages[seq] == nil {
			m.messages[seq] = &message{status: admitted}
			added++
		}
	}
	segment := m.set.Take(&gathered, first)
	if got := m.set.Admit(segment, 0); got != added || segment.Seq(0) != first {
		t.Fatalf("%d messages were added from %d on, want %d from %d", got, segment.Seq(0), added, first)
	}
	if m.journalled {
		segment.MarkStored()
		m.unready = append(m.unready, segment)
	} else {
		m.makeReady(segment)
	}
}

func (m *model) makeReady(segment *Segment) {
	m.set.Queue.MakeReady(segment)
	for i := range segment.Len() {
		if msg := m.messages[segment.Seq(i)]; msg.status == admitted {
			msg.status = ready
		}
	}
}

func (m *model) pick(t *rapid.T) {
	queue := &m.set.Queue
	queue.EndRound(&m.round)
	queue.PickDue(&m.round, 1000, m.now)
	for range rapid.IntRange(1, 3).Draw(t, "picks") {
		if _, ok := queue.NextNew(); ok {
			queue.PickNew(&m.round, rapid.IntRange(1, 9).Draw(t, "limit"), m.now)
		}
	}
	fresh := m.with(ready)
	for _, span := range m.round.Spans {
		for i := span.Lo; i < span.Hi; i++ {
			seq := span.Segment.Seq(i)
			msg := m.messages[seq]
			switch {
			case msg.status == ready && seq == fresh[0]:
				fresh = fresh[1:]
			case msg.status != waiting || m.now.Before(msg.earliest):
				t.Fatalf("message %d was picked out of turn: %+v", seq, msg)
			}
			msg.status = inFlight
		}
	}
	for _, seq := range m.with(waiting) {
		if !m.now.Before(m.messages[seq].latest) {
			t.Fatalf("message %d is due, and was not picked", seq)
		}
	}
}

func (m *model) complete(t *rapid.T) {
	seqs := m.with(inFlight)
	from, _ := slices.BinarySearch(seqs, m.draw(t, inFlight))
	seqs = seqs[from:min(len(seqs), from+rapid.IntRange(1, 5).Draw(t, "messages"))]
	m.set.Queue.Land(len(seqs))
	for _, seq := range seqs {
		m.messages[seq].status = settled
	}
	for len(seqs) > 0 {
		consecutive := 1
		for consecutive < len(seqs) && seqs[consecutive] == seqs[0]+uint64(consecutive) {
			consecutive++
		}
		run := m.set.Find(seqs[0]).Extend(consecutive)
		m.set.Settle(run)
		seqs = seqs[run.Len():]
	}
}

func (m *model) fail(t *rapid.T) {
	seq := m.draw(t, inFlight)
	cause := rapid.SampledFrom([]tuple.Cause{tuple.Failed, tuple.Lost}).Draw(t, "cause")
	permanent := rapid.IntRange(0, 3).Draw(t, "permanent") == 0
	found := m.set.Find(seq)
	failure := tuple.Failure{Cause: cause, Final: permanent, Time: m.now}
	m.set.Fail(m.set.MoveOut(found.Segment, found.Lo, m.now), &failure, Circumstances{Jitter: 0.5})
	m.set.Queue.Land(1)

	msg := m.messages[seq]
	attempt := msg.charged + 1
	if cause != tuple.Lost {
		msg.charged++
	}
	*msg = message{waiting, msg.charged, true, m.now.Add(policy.MaxDelay / 2), m.now.Add(policy.MaxDelay)}
	if permanent || msg.charged == attempts {
		msg.status = dying
	}
	if failure.Final != (msg.status == dying) || failure.Attempt != attempt {
		t.Fatalf("the failure %+v does not suit %+v", failure, msg)
	}
}

func (m *model) write(t *rapid.T) {
	if len(m.with(dying)) > 0 && m.set.Changes.Urgency() != Urgent {
		t.Fatal("a dead letter is left to wait for its write")
	}
	for _, segment := range m.unready {
		m.entries[journal.SegmentKind.Key(segment.Seq(0))] = segment.Encode(nil)
		m.makeReady(segment)
	}
	m.unready = nil
	dropped, records := m.set.Changes.Take(nil)
	for _, first := range dropped {
		delete(m.entries, journal.SegmentKind.Key(first))
	}
	m.cursor = m.set.Cursor()
	if m.journalled {
		m.cursor.Seq = m.set.Next()
	}
	for _, own := range records {
		u, seq := own.TakeUpdate(), own.Seq(0)
		if u.Delete != "" {
			delete(m.entries, u.Delete.Key(seq))
		}
		if u.Put != "" {
			m.entries[u.Put.Key(seq)] = journal.Records.Encode(u.Stored(m.set.options.Names))
		}
		if u.Put == journal.DeadKind {
			m.set.Bury(own)
			m.messages[seq].status = dead
		}
	}
	if left := m.with(dying); len(left) > 0 {
		t.Fatalf("the write lacks the dead letters %v", left)
	}
}

// scan yields the store's entries of a kind in order.
func scan[T any](t *rapid.T, m *model, kind journal.Kind, decode func([]byte) (T, error), visit func(uint64, T)) {
	for _, key := range slices.Sorted(maps.Keys(m.entries)) {
		if seq, ok := kind.Seq(key); ok {
			v, err := decode(m.entries[key])
			if err != nil {
				t.Fatal(err)
			}
			visit(seq, v)
		}
	}
}

// takeOver gives the store to a new set after a write. With orderly set, nothing that has settled comes back.
func (m *model) takeOver(t *rapid.T) {
	orderly := rapid.Bool().Draw(t, "orderly")
	if orderly {
		m.set.MoveOutBegun(m.now)
	}
	m.write(t)
	before := m.messages
	m.crashed = m.crashed || !orderly
	m.messages = map[uint64]*message{}
	m.recover(t)
	for seq, was := range before {
		is := m.messages[seq]
		comesAgain := is == nil && seq >= m.next
		switch {
		case was.status == dead && (is == nil || is.status != dead):
			t.Fatalf("the dead letter %d is lost", seq)
		case was.pending() && !comesAgain && (is == nil || !is.pending()):
			t.Fatalf("message %d is lost", seq)
		case was.pending() && was.failed && (is == nil || is.charged != was.charged):
			t.Fatalf("message %d was %+v, and is %+v", seq, was, is)
		case was.status == settled && orderly && is != nil && !m.crashed:
			t.Fatalf("message %d is repeated", seq)
		}
	}
}

func (m *model) recover(t *rapid.T) {
	m.open()
	scan(t, m, journal.SegmentKind, journal.DecodeSegment, func(first uint64, stored journal.Segment) {
		m.set.RecoverSegment(first, FromStore(stored))
		for i := range stored.Messages {
			m.messages[first+uint64(i)] = &message{status: ready}
		}
	})
	scan(t, m, journal.DeadKind, journal.Records.Decode, func(seq uint64, stored journal.Record) {
		m.set.RecoverLetter(seq, stored)
		m.messages[seq] = &message{status: dead}
	})
	scan(t, m, journal.RecordKind, journal.Records.Decode, func(seq uint64, stored journal.Record) {
		m.set.Queue.AddRetry(m.set.RecoverRecord(seq, stored, m.now))
		m.messages[seq] = &message{waiting, stored.Charged, len(stored.Failures) > 0, m.now, m.now.Add(policy.MaxDelay)}
	})
	m.next = m.cursor.Seq
	if m.journalled {
		m.next = m.set.SkipNumbers(0)
	}
}

func (m *model) resolve(t *rapid.T) {
	seq := m.draw(t, dead)
	letter, err := journal.Records.Decode(m.entries[journal.DeadKind.Key(seq)])
	if err != nil {
		t.Fatal(err)
	}
	var done bool
	if rapid.Bool().Draw(t, "redrive") {
		done = m.set.Redrive(seq, letter, m.now)
		m.messages[seq] = &message{waiting, 0, true, m.now, m.now}
	} else {
		done = m.set.Discard(seq)
		m.messages[seq].status = settled
	}
	if !done {
		t.Fatalf("the dead letter %d was refused", seq)
	}
	m.write(t)
}
