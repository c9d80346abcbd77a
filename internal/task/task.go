package task

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/state"
	"github.com/holdfast/holdfast/tuple"
)

const (
	// A task reads the clock once in sliceTuples, and looks up from its batch after sliceWork.
	sliceTuples = 256
	sliceWork   = 10 * time.Millisecond
)

// form is a way of handing tuples to the user's code. The task's goroutine calls it, but for the census.
type form interface {
	// prepare comes before the slices of a batch. Its time does not make batches smaller.
	prepare(b *batch.Batch)
	// process takes on the tuples of b from index lo up to hi, and returns where it stopped. That is
	// before hi only if the run has been given up, or if a tree has failed: see [loop.State.Stale].
	process(b *batch.Batch, lo, hi int) (next int)
	// measured hears how long the task worked on some tuples of its queue.
	measured(tuples int, busy time.Duration)
	// rest is called between batches, and idle says whether the queue is empty.
	// It returns when it must be called again, if ever.
	rest(now time.Time, idle bool) time.Time
	// full reports whether the form can take no more tuples for now.
	full() bool
	// flush settles what is being kept for later.
	flush()

	// state tells a census of a tuple of the batch in hand, given which one's call is running.
	state(index, running int) string
	// locate tells a census of the tuples that the form keeps.
	locate(found func(tuple.Root, Spot))
}

// keepsNothing is a part of the forms that are done with each tuple once they have processed it.
type keepsNothing struct{}

func (keepsNothing) prepare(*batch.Batch)           {}
func (keepsNothing) rest(time.Time, bool) time.Time { return time.Time{} }
func (keepsNothing) full() bool                     { return false }
func (keepsNothing) flush()                         {}
func (keepsNothing) locate(func(tuple.Root, Spot))  {}

// task is one copy of a bolt. Unless a part says otherwise, it belongs to the task's goroutine.
type task struct {
	loop    loop.State
	watch   watch
	out     outgoing
	skipper skipper

	place
	queue *flow.Queue
	form  form
	hooks hooks
	share *state.Share // nil unless the bolt is stateful
	tap   core.Tap     // nil unless faults are injected
	// wake, if set, says that the form has work besides the queue.
	wake <-chan struct{}
	// unflushed is set if a tuple has come since the last flush.
	unflushed bool

	commands chan func() // run between batches
	done     chan struct{}

	_ [64]byte // keeps the next task's loop off this cache line
}

func newTask(p place, queue *flow.Queue) *task {
	t := &task{place: p, queue: queue, commands: make(chan func()), done: make(chan struct{})}
	if p.worker.Tap != nil {
		t.tap = p.worker.Tap(p.bolt, p.index)
	}
	t.loop.Trees = p.worker.Trees.Pool
	t.watch = watch{loop: &t.loop, alive: p.worker.Alive}
	t.watch.renew()
	toAcker := func(acks []tuple.Anchor) { p.worker.Trees.Ack(acks...) }
	t.out = outgoing{loop: &t.loop, deliver: toAcker, watch: &t.watch, stats: p.stats, tap: t.tap}
	t.skipper = skipper{place: p, loop: &t.loop, out: &t.out}
	t.hooks = hooks{place: p, watch: &t.watch}
	p.stats.Skip(0) // so that the metric is there before its first change
	return t
}

// run serves the queue until the run ends.
func (t *task) run() {
	exit := core.ErrGoexit
	defer func() {
		if exit != nil {
			t.worker.Fatal(fmt.Errorf("%v: %w", t.place, exit))
			t.worker.Abort()
		}
		close(t.done)
	}()
	t.serve()
	exit = t.hooks.close()
}

func (t *task) serve() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	t.hooks.startTicks(time.Now())
	for !t.aborted() {
		var b *batch.Batch
		if !t.form.full() {
			b = t.queue.Take(t.index)
		}
		if b == nil {
			t.sleep(timer, t.rest(time.Now(), true))
			continue
		}
		t.form.prepare(b)
		t.rest(t.process(b), false)
		select {
		case command := <-t.commands:
			command()
		default:
		}
	}
}

// rest does what is due between batches, and returns when more will be, if ever.
func (t *task) rest(now time.Time, idle bool) time.Time {
	return earlier(t.form.rest(now, idle), t.hooks.tick(now))
}

// sleep waits for input, a command, or a time, if one is given.
func (t *task) sleep(timer *time.Timer, until time.Time) {
	var alarm <-chan time.Time
	if !until.IsZero() {
		timer.Reset(time.Until(until))
		alarm = timer.C
	}
	var input <-chan struct{}
	if !t.form.full() {
		input = t.queue.Park(t.index)
	}
	select {
	case <-input:
	case <-t.wake:
		t.queue.Unpark(t.index)
	case <-alarm:
		t.queue.Unpark(t.index)
	case command := <-t.commands:
		t.queue.Unpark(t.index)
		command()
	case <-t.worker.Alive.Done():
	}
}

// process works through a batch in slices, and returns the time at which it was done. If the bolt has slowed
// down since the batch was made, what is done is passed on and ticks are served along the way.
func (t *task) process(b *batch.Batch) (now time.Time) {
	t.unflushed = true
	t.descents.Forget()
	measured := 0
	since := time.Now()
	for lo := 0; lo < b.Len(); lo += sliceTuples {
		hi := min(lo+sliceTuples, b.Len())
		t.processSlice(b, lo, hi)
		if hi < b.Len() && time.Since(since) < sliceWork {
			continue
		}
		t.out.send()
		now = time.Now()
		t.measure(hi-measured, now.Sub(since))
		if hi < b.Len() {
			t.hooks.tick(now)
			measured = hi
			since = time.Now()
		}
	}
	return now
}

// processSlice hands tuples to the form, less those that an injected fault makes vanish.
func (t *task) processSlice(b *batch.Batch, lo, hi int) {
	if t.tap != nil && t.tap.Losing() {
		for i := lo; i < hi; i++ {
			if t.tap.Loses(core.LostTuple) {
				t.skipper.feed(t.form, b, lo, i)
				lo = i + 1
			}
		}
	}
	t.skipper.feed(t.form, b, lo, hi)
}

// measure accounts for the tuples of a batch, which have been passed on.
func (t *task) measure(tuples int, took time.Duration) {
	if cost := t.worker.HandlerCost; cost != nil {
		took += time.Duration(tuples) * cost(t.bolt)
	}
	t.queue.Observe(tuples, took, t.out.countEmits())
	t.stats.Executed.Add(int64(tuples))
	busy := max(took-t.out.waited, 0)
	t.out.waited = 0
	t.form.measured(tuples, busy)
}

// flush makes the task settle what it keeps for later.
func (t *task) flush() {
	if t.unflushed {
		t.form.flush()
		t.unflushed = !t.hooks.flush()
	}
}

// finish ends the ticks, and at the end of input calls the end hooks.
func (t *task) finish(endOfInput bool) error {
	t.flush()
	t.hooks.ticks = nil
	if t.share != nil {
		t.share.Quiesce()
	}
	switch {
	case !endOfInput:
		return nil
	case t.share != nil: // which may be ended again, since it may yet be handed more partitions
		return t.share.End()
	}
	return t.hooks.end()
}

// earlier returns the earlier of two times, of which a zero one is never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
