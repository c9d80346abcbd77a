package pending

import (
	"slices"
	"sort"
	"time"
)

// Queue decides which pending messages are delivered next: first the suspects of a probation, then the retries
// that are due, and then new messages in the order of their numbers.
type Queue struct {
	clock  clock
	memory *memory

	// ready has the segments whose new messages may be delivered.
	ready []*Segment
	// backlog counts the new messages that the queue has yet to pass, whether they are ready or not.
	backlog int
	retries schedule
	// lastRetry, if set, is the latest that a retry may be due and still be made.
	lastRetry time.Time
	// suspects are all due at once, so they run in the order of their numbers.
	suspects schedule
	// suspectRecords counts the suspects that have records, whether they wait or run.
	suspectRecords int

	inFlight     int
	redeliveries uint64
	// hasNews is set when a message has become the first to wait.
	hasNews bool
}

// Round is the messages that have been picked to be delivered together. Their segments are retained until its end.
type Round struct {
	Spans []Span
	// Len is the number of messages.
	Len int
	// Reached is above the number of every message of this round, and of those before it.
	Reached uint64
}

// MakeReady lets the messages of the oldest admitted segment that is not yet ready be delivered.
func (q *Queue) MakeReady(s *Segment) { q.ready = append(q.ready, s) }

// NextNew returns the number of the next new message, if one is ready.
func (q *Queue) NextNew() (seq uint64, ready bool) {
	if len(q.ready) == 0 {
		return 0, false
	}
	return q.ready[0].Seq(q.ready[0].inWindow.passed), true
}

// FirstSuspect returns the lowest number of a suspect that waits to run again.
func (q *Queue) FirstSuspect() (seq uint64, found bool) {
	if s := q.suspects.first(); s != nil {
		return s.first, true
	}
	return 0, false
}

// NextRetry returns when the first retry is due, or the zero time if none will be made.
func (q *Queue) NextRetry() time.Time {
	s := q.retries.first()
	if s == nil {
		return time.Time{}
	}
	due := q.clock.timeAt(s.record.due)
	if !q.lastRetry.IsZero() && due.After(q.lastRetry) {
		return time.Time{}
	}
	return due
}

// LimitRetries leaves the retries that are due after a time to the next owner. The zero time is no limit.
func (q *Queue) LimitRetries(last time.Time) { q.lastRetry = last }

// Backlog returns how many admitted messages have yet to have their first delivery.
func (q *Queue) Backlog() int { return q.backlog }

// InFlight returns how many deliveries await their verdict.
func (q *Queue) InFlight() int { return q.inFlight }

// Land notes that some deliveries have had their verdict.
func (q *Queue) Land(deliveries int) { q.inFlight -= deliveries }

// TakeNews reports whether a message has become the first to wait since the last call.
func (q *Queue) TakeNews() bool {
	news := q.hasNews
	q.hasNews = false
	return news
}

// PickSuspect adds the first suspect to a round. There must be one.
func (q *Queue) PickSuspect(r *Round, now time.Time) { q.pick(r, q.suspects.take().All(), now) }

// PickDue adds the suspects and the retries that are due to a round, until that has so many messages.
func (q *Queue) PickDue(r *Round, limit int, now time.Time) {
	for r.Len < limit && len(q.suspects) > 0 {
		q.PickSuspect(r, now)
	}
	latest := q.clock.instantOf(now)
	if !q.lastRetry.IsZero() {
		latest = min(latest, q.clock.instantOf(q.lastRetry))
	}
	for r.Len < limit && len(q.retries) > 0 && q.retries[0].due <= latest {
		q.pick(r, q.retries.take().All(), now)
	}
}

// PickNew passes up to so many messages of the oldest ready segment, and adds the open ones to a round.
func (q *Queue) PickNew(r *Round, limit int, now time.Time) {
	s := q.ready[0]
	lo := s.inWindow.passed
	end := min(s.n, lo+limit)
	q.backlog -= end - lo
	for i := lo; i < end && int(s.open) < s.n; i++ {
		if !s.IsOpen(i) {
			q.pick(r, Span{s, lo, i}, now)
			lo = i + 1
		}
	}
	q.pick(r, Span{s, lo, end}, now)
	s.inWindow.passed = end
	if end == s.n {
		q.ready[0] = nil
		q.ready = q.ready[1:]
		q.memory.release(s)
	}
}

func (q *Queue) pick(r *Round, m Span, now time.Time) {
	if m.Len() == 0 {
		return
	}
	s, at := m.Segment, q.clock.instantOf(now)
	if s.record != nil {
		q.redeliveries++
		s.record.delivery = q.redeliveries
		s.record.due = at
	} else {
		s.inWindow.picks = append(s.inWindow.picks, pick{m.Hi, at})
	}
	s.Retain()
	q.inFlight += m.Len()
	r.Spans = append(r.Spans, m)
	r.Len += m.Len()
	r.Reached = max(r.Reached, s.Seq(m.Hi))
}

// EndRound lets go of a round's segments, and empties it for the next.
func (q *Queue) EndRound(r *Round) {
	for _, m := range r.Spans {
		q.memory.release(m.Segment)
	}
	clear(r.Spans)
	r.Spans = r.Spans[:0]
	r.Len = 0
}

// AttemptTime returns when the latest attempt at message i began, or when the next is due if the message waits for
// that. It returns the zero time for a new message that has not been picked.
func (q *Queue) AttemptTime(s *Segment, i int) time.Time {
	if s.record != nil {
		return q.clock.timeAt(s.record.due)
	}
	picks := s.inWindow.picks
	n := sort.Search(len(picks), func(n int) bool { return picks[n].below > i })
	if n == len(picks) {
		return time.Time{}
	}
	return q.clock.timeAt(picks[n].at)
}

// AddRetry schedules a message that has a record, for when that says it is due.
func (q *Queue) AddRetry(s *Segment) {
	q.retries.add(s)
	q.hasNews = q.hasNews || q.retries.first() == s
}

func (q *Queue) retryAfter(s *Segment, wait time.Duration, now time.Time) {
	s.record.wait = wait
	s.record.due = q.clock.instantOf(now.Add(wait))
	q.AddRetry(s)
}

// AddSuspect makes a message that has a record one of the next to run.
func (q *Queue) AddSuspect(s *Segment) {
	q.markSuspect(s.record, true)
	s.record.accused = false
	s.record.wait = 0
	s.record.due = 0
	q.suspects.add(s)
	q.hasNews = true
}

// Withdraw takes the chosen messages out of those that wait. The caller must add each again, or fail it.
func (q *Queue) Withdraw(chosen func(seq uint64) bool) []*Segment {
	return slices.Concat(q.retries.remove(chosen), q.suspects.remove(chosen))
}

func (q *Queue) markSuspect(r *Record, suspect bool) {
	if r.suspect {
		q.suspectRecords--
	}
	r.suspect = suspect
	if r.suspect {
		q.suspectRecords++
	}
}
