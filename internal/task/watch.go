package task

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/tuple"
)

// SamplesPerTimeout is how often the watchdog looks at the tasks. A tuple that
// hangs or is held fails at most two samples late, which is 8% of the timeout.
const SamplesPerTimeout = 25

// The published call is zero between runs of calls. Otherwise it holds, from its
// lowest bit, the interrupted flag, an index in the run, and the run's number.
const (
	interrupted = 1
	indexBits   = 23
	runStep     = 1 << (1 + indexBits)
)

var errTimeout = errors.New("the handler ran for longer than the timeout")

// watch lets the watchdog interrupt exactly the call that has hung, at the cost
// of one atomic swap per call.
type watch struct {
	call atomic.Uint64
	// blocked counts the emits that wait for a full queue, which is not hanging.
	blocked atomic.Int32
	// unblocked counts the waits that have ended.
	unblocked atomic.Uint32

	// These belong to the task. The watchdog reads them only after it has set
	// the flag, and the task then leaves them alone until it gets mu.
	run    uint64
	onHang func(index int, age time.Duration)
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu       sync.Mutex
	alive    context.Context
	describe func() tuple.Info

	// These belong to the watchdog.
	seen    uint64
	samples int
}

func (w *watch) renew() {
	w.ctx, w.cancel = context.WithCancelCause(w.alive)
	w.ctx = tuple.NewContext(w.ctx, w.describe)
}

// begin starts a run of calls, at an index. If one of them hangs, onHang is
// called on the watchdog's goroutine.
func (w *watch) begin(index int, onHang func(index int, age time.Duration)) {
	w.run += runStep
	w.onHang = onHang
	w.next(index)
}

// next ends a call and starts the next. It reports whether the call that ended
// had been interrupted.
func (w *watch) next(index int) bool { return w.publish(w.run | uint64(index)<<1) }

// end is next for the last call of a run.
func (w *watch) end() bool { return w.publish(0) }

func (w *watch) publish(call uint64) bool {
	return w.call.Swap(call)&interrupted != 0 && w.resume()
}

func (w *watch) resume() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.renew()
	return true
}

// block runs a wait that does not count toward the timeout.
func (w *watch) block(wait func()) {
	w.blocked.Add(1)
	defer w.blocked.Add(-1)
	defer w.unblocked.Add(1)
	wait()
}

// sample interrupts the current call if it has run for the timeout. It returns
// how long a call has gone on since it was interrupted.
func (w *watch) sample(timeout time.Duration) (ignored time.Duration) {
	call := w.call.Load()
	switch {
	case call != w.seen || call&^interrupted == 0:
		w.seen, w.samples = call, 0
		return 0
	case w.blocked.Load() > 0:
		return 0
	}
	w.samples++
	age := timeout * time.Duration(w.samples) / SamplesPerTimeout
	if call&interrupted != 0 {
		return age
	}
	if w.samples >= SamplesPerTimeout {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.call.CompareAndSwap(call, call|interrupted) {
			w.onHang(int(call%runStep>>1), age)
			w.cancel(errTimeout)
		}
	}
	return 0
}

// abort makes the task look up from its batch, to find that the run has given up.
func (w *watch) abort() { w.call.Or(interrupted) }
