package state

import (
	"sync"

	"github.com/holdfast/holdfast/tuple"
)

// heldAcks is the acks that wait for a commit. Any goroutine may call census, and only the task's the rest.
type heldAcks struct {
	mu sync.Mutex
	// next wait for the next commit, and inFlight for the one that is under way.
	next, inFlight []tuple.Anchor
}

// add merges consecutive acks of a tree, as those of a line's words are.
func (h *heldAcks) add(acks []tuple.Anchor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, ack := range acks {
		if last := len(h.next) - 1; last >= 0 && h.next[last].Root == ack.Root {
			h.next[last].Edge ^= ack.Edge
		} else {
			h.next = append(h.next, ack)
		}
	}
}

// beginCommit returns the acks that a commit covers. They are valid until endCommit.
func (h *heldAcks) beginCommit() []tuple.Anchor {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next, h.inFlight = h.inFlight, h.next
	return h.inFlight
}

// endCommit forgets the acks of the commit if it has succeeded, and otherwise leaves them to the next.
func (h *heldAcks) endCommit(succeeded bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !succeeded {
		h.next = append(h.next, h.inFlight...)
	}
	h.inFlight = h.inFlight[:0]
}

// take removes the acks that wait for the next commit.
func (h *heldAcks) take() []tuple.Anchor {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := h.next
	h.next = nil
	return taken
}

func (h *heldAcks) census(found func(tuple.Root)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range h.next {
		found(a.Root)
	}
	for _, a := range h.inFlight {
		found(a.Root)
	}
}
