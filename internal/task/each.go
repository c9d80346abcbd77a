package task

import (
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/state"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/tuple"
)

// eachForm calls a handler for each tuple, anchors its emits to that tuple, and
// takes its return for the verdict.
type eachForm struct {
	keepsNothing
	place
	watch  *watch
	out    *outgoing
	loop   *loop.State
	tap    core.Tap
	handle loop.Func
	// reroute, if set, takes the tuples whose partitions are elsewhere.
	reroute func(b *batch.Batch, i int)

	current *telemetry.Step // if the running tuple is traced

	// These are made once, so that no call allocates.
	onHang func(int, time.Duration)
	onFrom func() tuple.Info
	onTap  func(int) tuple.Info
}

func newEachForm(t *task, handle loop.Func) *eachForm {
	f := &eachForm{place: t.place, watch: &t.watch, out: &t.out, loop: &t.loop, tap: t.tap, handle: handle}
	f.onHang = f.hung
	f.onFrom = f.info
	f.onTap = func(int) tuple.Info { return f.info() }
	return f
}

func (f *eachForm) process(b *batch.Batch, lo, hi int) (next int) {
	f.loop.Batch = b
	f.watch.describe = f.onFrom
	tapped := f.tap != nil && f.tap.Active()
	for lo < hi && !f.aborted() {
		f.watch.begin(lo, f.onHang)
		lo = f.calls(lo, hi, tapped)
		if f.loop.Stale() {
			break
		}
	}
	f.watch.describe = nil
	return lo
}

// calls runs the handler up to the first tuple that does not go well, or until any tree fails, and
// returns where to go on. One recover serves the whole run.
func (f *eachForm) calls(lo, hi int, tapped bool) (next int) {
	defer func() {
		if r := recover(); r != nil {
			next = f.conclude(core.Panic(r), lo, hi)
		}
	}()
	s := f.loop
	for i := lo; i < hi; i = s.Index + 1 {
		f.begin(i)
		var err error
		if tapped {
			err = f.handleTapped(hi)
		} else {
			s.Last = lastPlain(s.Batch, i, hi)
			err = f.handle(s)
		}
		if err != nil || s.Interrupted.Load() || s.Stale() {
			return f.conclude(err, lo, hi)
		}
		f.out.ack(s.Batch, s.Index, s.Parent.Children)
		f.endStep(nil)
	}
	f.watch.end()
	f.stats.Acked.Add(int64(hi - lo))
	return hi
}

// handleTapped makes the calls that no injected fault strikes, or else one that a fault may strike.
func (f *eachForm) handleTapped(hi int) error {
	s := f.loop
	lo := s.Index
	if spared := f.tap.Spared(hi - lo); spared > 0 {
		defer func() { f.tap.Made(s.Index + 1 - lo) }()
		s.Last = lastPlain(s.Batch, lo, lo+spared)
	} else if err := f.tap.Call(s.Context, 1, f.onTap); err != nil {
		return err
	}
	return f.handle(s)
}

// begin readies the loop for tuple i alone.
func (f *eachForm) begin(i int) {
	s := f.loop
	s.Index = i
	s.Last = i
	f.current = f.step(s.Batch, i)
	s.Parent.ResetTo(s.Batch, i, traceOf(f.current))
	s.Context = f.current.Context(f.watch.ctx)
}

// lastPlain returns how far one loop may go from index lo, and before hi. A tuple with a lineage goes alone.
func lastPlain(b *batch.Batch, lo, hi int) int {
	if len(b.Lineages) == 0 {
		return hi - 1
	}
	end := lo
	for end < hi && b.Anchors[end].Root != 0 {
		end++
	}
	return max(end-1, lo)
}

func (f *eachForm) endStep(failure *tuple.Failure) {
	f.current.End(failure)
	f.current = nil
}

// conclude ends a run after an error or an interruption, settles its last tuple,
// and returns where to go on.
func (f *eachForm) conclude(err error, lo, hi int) (next int) {
	b, i := f.loop.Batch, f.loop.Index
	var failure *tuple.Failure
	defer func() { f.endStep(failure) }()
	f.stats.Acked.Add(int64(i - lo))
	culprit := f.watch.end()
	switch {
	case f.reroute != nil && err == state.ErrElsewhere: //nolint:errorlint // the state returns it bare
		f.reroute(b, i)
		return i + 1
	case culprit == i: // the watchdog has failed it
		failure = f.timeout(tuple.Hung, f.worker.Timeout)
	case err == nil:
		f.stats.Acked.Add(1)
	case culprit != noCall || f.aborted():
		// The cancellation was meant for the call before, or for all, so this one is not charged.
		failure = &tuple.Failure{Cause: tuple.Lost, Component: f.bolt, Task: f.index, Err: err}
		if f.aborted() {
			return hi // the tuple stays unacked, and its message pending
		}
		f.fail(failure, b.AnchorsOf(i))
	case f.reroute == nil && b.LineageOf(i) == nil: // the acks of a state wait for its commit
		failure = f.failure(err)
		f.count(failure)
		own := b.Anchors[i]
		if f.worker.Trees.Reject(tuple.Anchor{Root: own.Root, Edge: own.Edge ^ f.loop.Parent.Children}, failure) {
			return i + 1
		}
		f.worker.Trees.Fail(own.Root, failure)
	default:
		failure = f.failure(err)
		f.fail(failure, b.AnchorsOf(i))
	}
	f.out.ack(b, i, f.loop.Parent.Children)
	f.out.sendAcks() // while a failed tree is open, every task has to look for its tuples
	return i + 1
}

func (f *eachForm) hung(i int, age time.Duration) {
	f.fail(f.timeout(tuple.Hung, age), f.loop.Batch.AnchorsOf(i))
}

func (f *eachForm) info() tuple.Info { return f.describe(f.loop.Batch, f.loop.Index) }

func (f *eachForm) measured(tuples int, busy time.Duration) {
	f.worked(tuples, busy)
	f.stats.Process.Observe(busy/time.Duration(tuples), tuples)
}

func (*eachForm) state(index, running int) string {
	switch {
	case index == running:
		return status.Running
	case index > running && running != noCall:
		return status.Queued
	}
	return ""
}
