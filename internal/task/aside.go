package task

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/tuple"
)

// aside holds the tuples that guards have set aside. It is safe for concurrent use, and a tuple belongs to
// the task that takes it.
//
// If any task of a bolt may have any tuple, all share one aside. An open breaker refuses tuples in no time, so one
// task gets nearly all that come in an outage, and it would otherwise have to work them off alone.
type aside struct {
	// tasks is how many share it.
	tasks int
	// more wakes one of them when another has taken a tuple and left some.
	more wake.Signal

	mu    sync.Mutex
	queue retryQueue
}

func newAside(tasks int) *aside { return &aside{tasks: tasks, more: wake.NewSignal()} }

func (a *aside) full() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.queue.full(a.tasks)
}

// due returns when the next call is due, if any tuple is waiting.
func (a *aside) due() (_ time.Time, waiting bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queue.len() == 0 {
		return time.Time{}, false
	}
	return a.queue.due(), true
}

func (a *aside) put(r *retry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue.put(r)
}

// take returns a tuple that is due, or one for a probe, or nil.
func (a *aside) take(now time.Time, probe bool) *retry {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.queue.take(now, probe)
	if r != nil && !probe && a.queue.len() > 0 {
		a.more.Raise()
	}
	return r
}

// takeAll returns the tuples that match.
func (a *aside) takeAll(matches func(*retry) bool) map[*retry]bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	taken := map[*retry]bool{}
	for _, r := range a.queue.all() {
		if matches(r) {
			taken[r] = true
		}
	}
	a.queue.remove(taken)
	return taken
}

func (a *aside) locate(found func(tuple.Root, Spot)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.queue.all() {
		for _, anchor := range r.tuple.AnchorsOf(0) {
			found(anchor.Root, Spot{r.task, status.Held, byGuard})
		}
	}
}
