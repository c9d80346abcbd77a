package task

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/telemetry"
)

// anchorer emits to one output of a manual bolt. It implements [core.Anchorer], and is safe for concurrent use.
type anchorer struct {
	place
	sender *flow.Sender
	block  func(wait func())
	// copies says that the values are byte slices, which the handler may reuse.
	copies bool
	// audit, if set, takes note of each value.
	audit func(v any)
}

// EmitTo fails the anchors if the emit is refused. Otherwise a caller that
// overlooked the error could ack them, and the value would be lost.
func (a *anchorer) EmitTo(task int, v any, first core.Held, more []core.Held) error {
	if a.copies {
		own := bytesAt(v)
		*own = bytes.Clone(*own)
	} else if a.audit != nil {
		a.audit(v)
	}
	h := first.(*held)
	to := anchors{tuples: []*held{h}, parents: []*batch.Parent{&h.parent}, lists: []*heldList{h.list}}
	if len(more) > 0 {
		to = anchorsOf(h, more)
	}
	err := core.Protect(func() error { return a.send(task, v, &to) })
	if err != nil {
		for _, h := range to.tuples {
			h.settle(failed, h.list.failure(err))
		}
	}
	return err
}

func (a *anchorer) send(task int, v any, to *anchors) error {
	var lead *telemetry.Step
	for _, h := range to.tuples {
		if h.list.stats != a.stats {
			return fmt.Errorf("bolt %s: Emit: the anchor is a tuple of bolt %s", a.bolt, h.list.bolt)
		}
		if step := h.step(); step != nil {
			lead = cmp.Or(lead, step)
			step.LeadsTo(lead)
		}
	}
	linked := false
	link := func(b *batch.Batch, destination uint64) error {
		linked = true
		// Each edge is an emit of its own here, as others may emit in between.
		return to.whileUnsettled(func() { flow.AddChild(b, destination, to.parents...) })
	}
	err := a.sender.Send(task, v, link, func(wait func()) {
		to.countBlocked(1)
		defer to.countBlocked(-1)
		a.block(wait)
	})
	if !linked { // the output has no subscriber, which does not make a late emit right
		err = to.whileUnsettled(func() {})
	}
	if err != nil {
		return to.settled().misuse("Emit")
	}
	return nil
}

// anchors is the tuples that one emit is anchored to.
type anchors struct {
	tuples  []*held
	parents []*batch.Parent
	// lists has those of the tuples once each, in the order of their tasks.
	lists []*heldList
}

func anchorsOf(first *held, more []core.Held) (all anchors) {
	all.tuples = append(make([]*held, 0, 1+len(more)), first)
	for _, anchor := range more {
		all.tuples = append(all.tuples, anchor.(*held))
	}
	all.parents = make([]*batch.Parent, len(all.tuples))
	for i, h := range all.tuples {
		all.parents[i] = &h.parent
		if !slices.Contains(all.lists, h.list) {
			all.lists = append(all.lists, h.list)
		}
	}
	slices.SortFunc(all.lists, func(a, b *heldList) int { return a.index - b.index })
	return all
}

func (a *anchors) lock() {
	for _, list := range a.lists {
		list.mu.Lock()
	}
}

func (a *anchors) unlock() {
	for _, list := range a.lists {
		list.mu.Unlock()
	}
}

// whileUnsettled calls do with the tuples locked, unless one of them has its verdict.
func (a *anchors) whileUnsettled(do func()) error {
	a.lock()
	defer a.unlock()
	for _, h := range a.tuples {
		if h.verdict != unsettled {
			return core.ErrSettled
		}
	}
	do()
	return nil
}

// settled returns the first of the tuples that has its verdict. There must be one.
func (a *anchors) settled() *held {
	a.lock()
	defer a.unlock()
	return a.tuples[slices.IndexFunc(a.tuples, func(h *held) bool { return h.verdict != unsettled })]
}

func (a *anchors) countBlocked(change int32) {
	a.lock()
	defer a.unlock()
	for _, h := range a.tuples {
		h.blockedEmits += change
	}
}
