package task

import (
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/tuple"
)

// retryWork is how long a guard's retries may keep a task from its queue.
const retryWork = 10 * time.Millisecond

// guard keeps the tuples that a guarded task could not process, for its form to try again.
//
// The breaker must tell an outage from bad payloads. So only a new tuple counts against it: one at its
// first call, with no success since it came, whose message this bolt has not just failed. Bad payloads
// then open it at most until a probe finds a good tuple.
//
// A guard belongs to its task's goroutine. An index is that of a tuple in kept.
type guard struct {
	place
	out     *outgoing
	circuit *circuit
	waiting *aside
	// kept has the tuples for which the form is making calls.
	kept *batch.Batch

	// retried has an entry for each kept tuple, if those are tuples that were set aside.
	retried []*retry
	probing bool
	// report tells the breaker the outcome of the call that is running.
	report func(error)
	// outage says whether the breaker was open for the last call, or was opened by it.
	outage bool
	trials trialPass
}

// trialPass lets the tuples of a probation's trials past an open breaker. A killer that only waited there would be cleared
// without having run. Calls to a dependency that is down may be slow, so the pass lasts for a limited time after each crash.
type trialPass struct {
	crashes int64
	until   time.Time
}

// admits reports whether a first call may be made, given the count of crashes of the isolation, if there is one.
func (p *trialPass) admits(crashes int64, now time.Time, limit time.Duration) bool {
	if crashes != p.crashes {
		p.crashes = crashes
		p.until = now.Add(limit)
	}
	return crashes > 0 && now.Before(p.until)
}

// begin asks the breaker for a call. If that is refused, it sets the tuples aside.
func (g *guard) begin(indexes ...int) (allowed bool) {
	g.report = g.circuit.allow(g.probing)
	if g.report != nil {
		return true
	}
	if g.retried == nil && g.trials.admits(g.worker.Isolation.Load(), time.Now(), g.worker.Timeout) {
		g.report = func(error) {} // the probes decide when the breaker closes
		return true
	}
	for _, i := range indexes {
		g.put(g.retryOf(i))
	}
	return false
}

// end tells the breaker how the call for some tuples has failed as a whole. The failure is nil if it has not.
func (g *guard) end(whole *tuple.Failure, indexes ...int) {
	switch {
	case whole == nil:
		g.report(nil)
	case len(indexes) == 1 && !whole.Final && (g.probing || g.isNew(indexes[0])):
		g.report(whole)
	default:
		g.report(errNoEvidence)
	}
	g.outage = whole != nil && (g.probing || !g.circuit.closed())
}

// withdraw ends a call that was cancelled through no fault of its own, and sets its tuple aside as untried.
func (g *guard) withdraw(i int) {
	g.report(errNoEvidence)
	g.put(g.retryOf(i))
}

func (g *guard) isNew(i int) bool {
	if g.retried != nil && (g.retried[i].calls > 0 || g.retried[i].successes != g.circuit.succeeded()) {
		return false
	}
	return !g.failedHere(i)
}

// failedHere reports whether the last attempt at a tuple's message failed in this bolt.
func (g *guard) failedHere(i int) bool {
	return g.worker.Trees.Origin(g.kept.Lead(i).Root).FailedIn == g.bolt
}

// reject settles a tuple whose call has failed, or sets it aside.
func (g *guard) reject(i int, failure *tuple.Failure) {
	if !g.spare(i, failure) {
		g.fail(failure, g.kept.AnchorsOf(i))
		g.out.ack(g.kept, i, 0)
	}
}

// spare sets a failed tuple aside, unless the time has come to charge it.
func (g *guard) spare(i int, failure *tuple.Failure) bool {
	if failure.Final {
		return false
	}
	r := g.retryOf(i)
	r.failed(time.Now(), g.outage)
	if r.strikes >= maxStrikes && !g.outage && !g.mayBeOutage(i, r) {
		return false
	}
	g.stats.Failed(failure)
	g.warn("a call failed, and will be made again", "cause", failure.Cause, "error", failure.Err)
	g.put(r)
	return true
}

// mayBeOutage is for a tuple that keeps failing with the breaker closed. With too little traffic to open
// the breaker, an outage looks like a bad payload, until another call succeeds. A bounded run may have
// no other call to wait for, and waits no longer than the timeout.
func (g *guard) mayBeOutage(i int, r *retry) bool {
	othersSucceeded := r.successes != g.circuit.succeeded()
	waitedEnough := g.worker.Bounded && time.Since(r.since) >= g.worker.Timeout
	return !othersSucceeded && !waitedEnough && !g.failedHere(i)
}

func (g *guard) retryOf(i int) *retry {
	if g.retried != nil {
		return g.retried[i]
	}
	return newRetry(g.kept.Single(i), time.Now(), g.circuit.awaitSuccess())
}

func (g *guard) put(r *retry) {
	r.task = g.index
	g.waiting.put(r)
}

// retry has the form make the calls that are due, and returns when the next is. Each time, again
// must take tuples and make their call. A probe is for a single tuple.
func (g *guard) retry(now time.Time, again func(now time.Time, probe bool)) time.Time {
	for began := now; !g.aborted(); now = time.Now() {
		due, waiting := g.waiting.due()
		if !waiting {
			break
		}
		probe := !g.circuit.closed()
		if probe {
			if turn, next := g.circuit.probe(now); !turn {
				return next
			}
		} else if due.After(now) {
			return due
		}
		again(now, probe)
		g.retried = nil
		g.probing = false
		if time.Since(began) > retryWork {
			return began
		}
	}
	return time.Time{}
}

// take returns a tuple that is due, which the form must keep next, or nil. It skips those whose trees have failed.
func (g *guard) take(now time.Time, probe bool) *batch.Batch {
	g.probing = probe
	for {
		r := g.waiting.take(now, probe)
		if r == nil {
			return nil
		}
		if !hasFailed(g.worker.Trees, r.tuple, 0) {
			g.retried = append(g.retried, r)
			return r.tuple
		}
		g.out.skip(r.tuple, 0)
	}
}

// dropFailed lets go of the tuples whose trees have failed. Otherwise that waits for their next call, or for a probe.
func (g *guard) dropFailed() {
	failed := func(r *retry) bool { return hasFailed(g.worker.Trees, r.tuple, 0) }
	for r := range g.waiting.takeAll(failed) {
		g.out.skip(r.tuple, 0)
	}
	g.out.sendAcks()
}
