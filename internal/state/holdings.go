package state

import (
	"slices"

	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/wake"
)

// holdings is the partitions that one task has.
type holdings struct {
	// byIndex has a place for each of the bolt's partitions. List is replaced when one is
	// removed, so a pass over it may go on meanwhile.
	byIndex, list []*owned
	// tasks is how many the bolt has, which share its limits.
	tasks int
	// wake is raised as the outboxes drain.
	wake wake.Signal
	// onChange hears that a partition has come or gone.
	onChange func()
}

// of returns the partition of a key with a hash, or nil if the task does not have it.
func (h *holdings) of(hash uint64) *owned { return h.byIndex[flow.Partition(hash, len(h.byIndex))] }

func (h *holdings) add(p *owned) {
	h.byIndex[p.Index] = p
	h.list = append(h.list, p)
	h.onChange()
}

func (h *holdings) remove(p *owned) {
	h.byIndex[p.Index] = nil
	h.list = slices.DeleteFunc(slices.Clone(h.list), func(other *owned) bool { return other == p })
	h.onChange()
}

// whole reports whether all cells are in memory.
func (h *holdings) whole() bool {
	return !slices.ContainsFunc(h.list, func(p *owned) bool { return !p.Cells.Pages.Whole() })
}

// congested reports whether too much of what has been emitted still waits to be sent.
func (h *holdings) congested() bool {
	var emits, bytes int64
	for _, p := range h.list {
		for _, feed := range p.feeds {
			moreEmits, moreBytes := feed.Backlog(h.wake)
			emits += moreEmits
			bytes += moreBytes
		}
	}
	return emits*int64(h.tasks) >= maxEmits || bytes*int64(h.tasks) >= maxEmitBytes
}

// tailsAreFull reports whether the task must wait for the store to sync what has left memory.
func (h *holdings) tailsAreFull() bool {
	bytes := 0
	for _, p := range h.list {
		bytes += p.Tail().UnsyncedBytes()
	}
	return bytes*h.tasks >= maxTailBytes
}

// probe makes each partition that has anything to lose write, which finds out whether the store still has it.
func (h *holdings) probe() {
	for _, p := range h.list {
		if p.HasAnythingToLose() {
			p.Probe()
		}
	}
}
