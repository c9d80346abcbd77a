package task

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/tuple"
)

// SamplesPerTimeout is how often the watchdog looks at the tasks. A tuple that
// hangs or is held fails at most two samples late, which is 8% of the timeout.
const SamplesPerTimeout = 25

// noCall is the culprit when no call has hung.
const noCall = -1

var errTimeout = errors.New("the handler ran for longer than the timeout")

// watch lets the watchdog find and interrupt a call that has hung. A task makes
// its calls in runs, and takes the lock only to begin and end a run.
type watch struct {
	// loop has the index of the running call (see peek), and the flag that interrupts the run.
	loop *loop.State
	// ctx is for the calls. Only the task replaces it, between runs.
	ctx context.Context

	// blocked counts the emits that wait for a full queue, which is not hanging.
	blocked atomic.Int32
	// waited is set when such a wait ends, and taken by a held list's sample.
	waited atomic.Bool

	alive context.Context
	// describe, if set, is what tuple.From gives for the call that is running. It belongs to the task.
	describe func() tuple.Info

	mu      sync.Mutex
	cancel  context.CancelCauseFunc
	run     uint64
	onHang  func(index int, age time.Duration) // nil between runs
	culprit int
	seen    callID
	samples int
}

type callID struct {
	run   uint64
	index int
}

// peek reads the index while the task may be writing it. An atomic store would
// be the proper way, but it is a full fence for every tuple, which costs a word
// count a fifth of its speed. Go's memory model lets this read of one word see
// only values that were written, and a stale one is harmless: the watchdog acts
// on an index that has stood still for a whole timeout, and end reports which.
//
//go:norace
func (w *watch) peek() int { return w.loop.Index }

// current returns the index of the call that is running, or noCall.
func (w *watch) current() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.onHang == nil {
		return noCall
	}
	return w.peek()
}

func (w *watch) renew() {
	ctx, cancel := context.WithCancelCause(w.alive)
	w.ctx = tuple.NewContext(ctx, w.info)
	w.cancel = cancel
	w.culprit = noCall
}

func (w *watch) info() tuple.Info {
	if w.describe == nil {
		return tuple.Info{}
	}
	return w.describe()
}

// call runs some of the user's code that has no tuple to fail, under the timeout.
func (w *watch) call(call func(context.Context) error) error {
	w.begin(0, func(int, time.Duration) {})
	defer w.end()
	return core.Protect(func() error { return call(w.ctx) })
}

// begin starts a run of calls, at an index. If one of them hangs, onHang is
// called on the watchdog's goroutine, before the run can end.
func (w *watch) begin(index int, onHang func(index int, age time.Duration)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.run++
	w.loop.Index = index
	w.onHang = onHang
}

// end ends a run, and returns the index of the call that hung, or noCall. That
// is the last call, unless it returned just as the watchdog struck.
func (w *watch) end() (culprit int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onHang = nil
	culprit = w.culprit
	if culprit != noCall {
		w.loop.Interrupted.Store(false)
		w.renew()
	}
	return culprit
}

// block runs a wait that does not count toward the timeout.
func (w *watch) block(wait func()) {
	w.blocked.Add(1)
	defer w.blocked.Add(-1)
	wait()
	w.waited.Store(true)
}

// sample interrupts the current call if it has run for the timeout. It returns
// how long a call has gone on since it was interrupted.
func (w *watch) sample(timeout time.Duration) (ignored time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch now := (callID{w.run, w.peek()}); {
	case now != w.seen || w.onHang == nil:
		w.seen = now
		w.samples = 0
		return 0
	case w.blocked.Load() > 0:
		return 0
	}
	w.samples++
	age := timeout / SamplesPerTimeout * time.Duration(w.samples)
	if w.culprit != noCall {
		return age
	}
	if w.samples >= SamplesPerTimeout {
		w.culprit = w.seen.index
		w.samples = 0
		w.loop.Interrupted.Store(true)
		w.onHang(w.culprit, age)
		w.cancel(errTimeout)
	}
	return 0
}
