package task

import (
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/tuple"
)

// guardedForm calls a handler for each tuple, sends its emits once it has succeeded, and leaves the
// tuples that fail to a guard.
//
// It makes its calls in runs. The breaker admits the first call of a run, and hears the outcome of the
// last. Those between are successes while the circuit is calm, which would tell it nothing.
type guardedForm struct {
	keepsNothing
	place
	watch  *watch
	out    *outgoing
	loop   *loop.State
	tap    core.Tap
	handle loop.Func
	stages []*stage
	guard  *guard
	relief relief

	running guardedCall
	// retrying is the tuple that has been taken back from the guard, if any. A census reads it.
	retrying atomic.Pointer[batch.Batch]

	// These are made once, so that no run allocates.
	onHang func(int, time.Duration)
	onFrom func() tuple.Info
	onTap  func(int) tuple.Info
}

// guardedCall is what is known of the latest call.
type guardedCall struct {
	step *telemetry.Step // if its tuple is traced
	// succeeded is set once its emits are being sent. It cannot be made again then.
	succeeded bool
}

func newGuardedForm(t *task, handle loop.Func, stages []*stage, g *guard) *guardedForm {
	f := &guardedForm{place: t.place, watch: &t.watch, out: &t.out, loop: &t.loop, tap: t.tap}
	f.handle = handle
	f.stages = stages
	f.guard = g
	f.relief.out = f.out
	f.onHang = func(int, time.Duration) {} // the tuple is set aside when the call returns
	f.onFrom = func() tuple.Info { return f.describe(f.loop.Batch, f.loop.Index) }
	f.onTap = func(int) tuple.Info { return f.onFrom() }
	return f
}

func (f *guardedForm) process(b *batch.Batch, lo, hi int) (next int) {
	f.loop.Batch = b
	f.guard.kept = b
	for lo < hi && !f.aborted() {
		spell := f.guard.circuit.calm.Load()
		if f.guard.begin(lo) {
			lo = f.run(lo, hi, spell)
		} else {
			lo++
		}
		if lo < hi {
			f.out.send() // in an outage, each of the next calls may take a whole timeout
		}
		if f.loop.Stale() {
			break
		}
	}
	return lo
}

// run makes a run of calls from index lo on, within a spell of calm, and returns where to go on.
func (f *guardedForm) run(lo, hi int, spell uint64) (next int) {
	began, waited := time.Now(), f.out.waited
	f.watch.describe = f.onFrom
	f.watch.begin(lo, f.onHang)
	err := core.Protect(func() error { return f.calls(hi, spell) })
	culprit := f.watch.end()
	f.watch.describe = nil
	f.dropStages()

	last := f.loop.Index
	calls, took := last-lo+1, time.Since(began)
	f.worked(calls, took-(f.out.waited-waited))
	f.stats.Process.Observe(took/time.Duration(calls), calls)
	f.stats.Acked.Add(int64(last - lo))
	f.conclude(last, err, culprit)
	return last + 1
}

// calls goes on for as long as all goes well. It settles each tuple but the last, whose error it returns.
func (f *guardedForm) calls(hi int, spell uint64) error {
	for s := f.loop; ; s.Index++ {
		if err := f.call(); err != nil {
			return err
		}
		if s.Index+1 == hi || s.Interrupted.Load() || s.Stale() || !f.guard.circuit.calmSince(spell) {
			return nil
		}
		f.out.ack(s.Batch, s.Index, s.Parent.Children)
		f.running.step.End(nil)
	}
}

// call calls the handler for the loop's tuple alone, and sends its emits if it succeeds.
func (f *guardedForm) call() error {
	s := f.loop
	f.running = guardedCall{step: f.step(s.Batch, s.Index)}
	s.Last = s.Index
	s.Context = f.running.step.Context(f.watch.ctx)
	s.Parent.ResetTo(s.Batch, s.Index, traceOf(f.running.step))
	if err := f.callHandler(); err != nil {
		return err
	}
	f.running.succeeded = true
	for _, stage := range f.stages {
		stage.send()
		stage.drop()
	}
	return nil
}

func (f *guardedForm) callHandler() error {
	f.relief.beginCall()
	defer f.relief.endCall()
	if f.tap != nil {
		if err := f.tap.Call(f.loop.Context, 1, f.onTap); err != nil {
			return err
		}
	}
	return f.handle(f.loop)
}

func (f *guardedForm) dropStages() {
	for _, stage := range f.stages {
		stage.drop()
	}
}

// conclude settles the last tuple of a run, or sets it aside. The culprit is the call that hung, if any.
func (f *guardedForm) conclude(i int, err error, culprit int) {
	var failure *tuple.Failure
	switch {
	case culprit == i:
		failure = f.timeout(tuple.Hung, f.worker.Timeout)
	case err != nil:
		failure = f.failure(err)
	}
	b := f.loop.Batch
	switch {
	case failure == nil:
		f.guard.end(nil, i)
		f.stats.Acked.Add(1)
		f.out.ack(b, i, f.loop.Parent.Children)
	case f.aborted():
		return // the tuple stays unacked, and its message pending
	case f.running.succeeded: // too late, or a grouping has panicked
		f.guard.end(nil, i)
		f.fail(failure, b.AnchorsOf(i))
		f.out.ack(b, i, f.loop.Parent.Children)
	case culprit != noCall && culprit != i: // the cancellation was meant for the call before
		f.guard.withdraw(i)
	default:
		f.guard.end(failure, i)
		f.guard.reject(i, failure)
	}
	f.running.step.End(failure)
	if failure != nil {
		f.out.sendAcks() // while a failed tree is open, every task has to look for its tuples
	}
}

func (f *guardedForm) rest(now time.Time, _ bool) time.Time { return f.guard.retry(now, f.callAgain) }

// callAgain makes the call for one of the guard's tuples that is due.
func (f *guardedForm) callAgain(now time.Time, probe bool) {
	if retried := f.guard.take(now, probe); retried != nil {
		f.retrying.Store(retried)
		defer f.retrying.Store(nil)
		f.process(retried, 0, 1)
	}
	f.out.send()
}

// measured has nothing to add, since each run is timed.
func (*guardedForm) measured(int, time.Duration) {}

func (f *guardedForm) full() bool { return f.guard.waiting.full() }

func (f *guardedForm) state(index, running int) string {
	if index == running && f.retrying.Load() == nil {
		return status.Running
	}
	return ""
}

func (f *guardedForm) locate(found func(tuple.Root, Spot)) {
	if retried := f.retrying.Load(); retried != nil {
		for _, a := range retried.AnchorsOf(0) {
			found(a.Root, Spot{Task: f.index, State: status.Running})
		}
	}
}
