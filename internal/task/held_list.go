package task

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/tuple"
)

// heldList has the unsettled tuples of one task of a manual bolt. It is safe for concurrent use.
type heldList struct {
	place
	watch *watch
	// outputs are the bolt's, for the sake of what its hooks emit.
	outputs []*Output
	// running is the tuple whose handler has not returned.
	running atomic.Pointer[held]

	// mu also guards the tuples. Whoever locks several lists does so in the order of their tasks.
	mu     sync.Mutex
	newest *held
	// serial numbers the tuples in the order in which they were handed over. newestSettled
	// is the highest number that the user's code has settled.
	serial, newestSettled uint64
	// acks has those that have gathered. There are none unless gathering is set.
	gathering bool
	acks      []tuple.Anchor
}

func (l *heldList) add(h *held) {
	l.running.Store(h)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	h.serial = l.serial
	h.left = SamplesPerTimeout + 1 // the first sample may come at once
	h.next = l.newest
	l.newest = h
	if h.next != nil {
		h.next.prev = h
	}
}

func (l *heldList) remove(h *held, v verdict) {
	if h.prev != nil {
		h.prev.next = h.next
	} else {
		l.newest = h.next
	}
	if h.next != nil {
		h.next.prev = h.prev
	}
	h.prev = nil
	h.next = nil
	h.verdict = v
}

// settle gives a tuple its verdict unless it has one, and returns the one before.
// It also reports whether the tuple's ack has gathered, and is no concern of the caller's.
func (l *heldList) settle(h *held, v verdict) (before verdict, gathered bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h.verdict != unsettled {
		return h.verdict, false
	}
	l.remove(h, v)
	l.newestSettled = max(l.newestSettled, h.serial)
	gathered = l.gathering && v == acked && !h.losesAck
	if gathered {
		l.acks = h.appendAcks(l.acks)
	}
	return unsettled, gathered
}

func (l *heldList) gatherAcks() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gathering = true
}

// releaseAcks applies the acks that have gathered, and ends the gathering.
func (l *heldList) releaseAcks() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gathering = false
	if !l.aborted() {
		l.worker.Trees.Ack(l.acks...)
	}
	l.acks = l.acks[:0]
}

// sample ages the tuples, and fails those whose time is up.
func (l *heldList) sample() {
	for _, h := range l.expire() {
		cause := tuple.Held
		if l.isRunning(h) {
			cause = tuple.Hung
		}
		failure := l.timeout(cause, l.worker.Timeout/SamplesPerTimeout*time.Duration(h.age-1))
		h.account(failure)
		h.report(failure)
		h.interrupt(errTimeout)
	}
}

func (l *heldList) expire() (overdue []*held) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A sample may fall between two waits, so one that has ended since the last counts too.
	blocked := l.newest != nil && (l.watch.blocked.Load() > 0 || l.watch.waited.Swap(false))
	for h := l.newest; h != nil; h = h.next {
		h.age++
		if blocked && l.waitsForBoltBelow(h) {
			continue
		}
		h.left--
		if h.left <= 0 {
			overdue = append(overdue, h)
		}
	}
	for _, h := range overdue {
		l.remove(h, expired)
	}
	return overdue
}

// waitsForBoltBelow reports whether a full queue may be what keeps a tuple. While
// an emit of its task is blocked, it may be that emit's anchor, or be in a queue
// of the user's behind it. But if later tuples have overtaken it, it is forgotten.
func (l *heldList) waitsForBoltBelow(h *held) bool {
	return h.blockedEmits > 0 || l.isRunning(h) || h.serial > l.newestSettled
}

func (l *heldList) isRunning(h *held) bool { return l.running.Load() == h }

// awaits reports whether the handler is running with an unsettled tuple,
// whose own deadline then applies instead of the task's.
func (l *heldList) awaits() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.running.Load()
	return h != nil && h.verdict == unsettled
}

// abort cancels the context of every tuple that is held or running.
func (l *heldList) abort() {
	var all []*held
	l.mu.Lock()
	for h := l.newest; h != nil; h = h.next {
		all = append(all, h)
	}
	l.mu.Unlock()
	if h := l.running.Load(); h != nil {
		all = append(all, h)
	}
	for _, h := range all {
		h.interrupt(context.Canceled)
	}
}

func (l *heldList) locate(found func(tuple.Root, Spot)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var anchors []tuple.Anchor
	for h := l.newest; h != nil; h = h.next {
		spot := Spot{Task: l.index, State: status.Held}
		if l.isRunning(h) {
			spot.State = status.Running
		}
		anchors = h.appendAcks(anchors[:0])
		for _, a := range anchors {
			found(a.Root, spot)
		}
	}
	for _, a := range l.acks {
		found(a.Root, Spot{Task: l.index})
	}
}
