package task

import (
	"slices"
	"sort"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/batch"
)

const (
	// A tuple is charged after maxStrikes failures with the breaker closed. The pause between them doubles.
	maxStrikes      = 6
	firstRetryPause = 5 * time.Millisecond
	lastRetryPause  = time.Second

	// A task takes no more input once it has set aside this much. It is a lot,
	// since a probe must be able to reach the good tuples behind a run of bad ones.
	maxRetryTuples = 1 << 16
	maxRetryBytes  = 256 << 20
)

// retry is a tuple that a guard has set aside for another call.
type retry struct {
	tuple *batch.Batch
	// task is the one that has set it aside last.
	task  int
	since time.Time
	// successes is the circuit's count when the tuple was set aside.
	successes uint64
	// calls counts its failures, and strikes those with the breaker closed.
	calls, strikes int
	pauses         backoff.Doubling
	pause          time.Duration
	due            time.Time
}

func newRetry(tuple *batch.Batch, now time.Time, successes uint64) *retry {
	pauses := backoff.Doubling{First: firstRetryPause, Max: lastRetryPause}
	return &retry{tuple: tuple, since: now, successes: successes, pauses: pauses, pause: firstRetryPause}
}

// failed counts a failed call, and sets the time of the next. A failure in an outage is no strike.
func (r *retry) failed(now time.Time, outage bool) {
	r.calls++
	if !outage {
		r.strikes++
		r.pause = r.pauses.Next()
	}
	r.due = now.Add(r.pause)
}

// retryQueue orders the tuples that a guard has set aside. It is pure.
type retryQueue struct {
	untried []*retry // oldest first
	tried   []*retry // soonest due first
	bytes   int
}

func (q *retryQueue) len() int { return len(q.untried) + len(q.tried) }

// full reports whether the queue has all that some tasks may set aside.
func (q *retryQueue) full(tasks int) bool {
	return q.len()/tasks >= maxRetryTuples || q.bytes/tasks >= maxRetryBytes
}

func (q *retryQueue) all() []*retry { return slices.Concat(q.untried, q.tried) }

// due returns when the next call is due, which is zero for a tuple that has had none. The queue must not be empty.
func (q *retryQueue) due() time.Time {
	if len(q.untried) > 0 {
		return time.Time{}
	}
	return q.tried[0].due
}

func (q *retryQueue) put(r *retry) {
	q.bytes += r.tuple.Bytes
	if r.calls == 0 {
		q.untried = append(q.untried, r)
		return
	}
	at := sort.Search(len(q.tried), func(i int) bool { return q.tried[i].due.After(r.due) })
	q.tried = slices.Insert(q.tried, at, r)
}

// take returns a tuple that is due, or nil. A probe takes the newest that has not been
// tried, as the least likely to belong to a run of bad payloads, or else each in turn.
func (q *retryQueue) take(now time.Time, probe bool) (r *retry) {
	switch last := len(q.untried) - 1; {
	case last >= 0 && probe:
		r = q.untried[last]
		q.untried = slices.Delete(q.untried, last, last+1)
	case last >= 0:
		r, q.untried = shift(q.untried)
	case len(q.tried) > 0 && (probe || !q.tried[0].due.After(now)):
		r, q.tried = shift(q.tried)
	default:
		return nil
	}
	q.bytes -= r.tuple.Bytes
	return r
}

func shift(list []*retry) (first *retry, rest []*retry) {
	first = list[0]
	list[0] = nil
	return first, list[1:]
}

func (q *retryQueue) remove(gone map[*retry]bool) {
	for r := range gone {
		q.bytes -= r.tuple.Bytes
	}
	isGone := func(r *retry) bool { return gone[r] }
	q.untried = slices.DeleteFunc(q.untried, isGone)
	q.tried = slices.DeleteFunc(q.tried, isGone)
}
