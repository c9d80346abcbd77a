package task

import (
	"strings"

	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/remote"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/tuple"
)

// Spot is where a bolt has a tuple.
type Spot struct {
	// Task is negative for the queue that all tasks share.
	Task          int
	State, Detail string
}

const byGuard = "by the guard, for another call"

// Guarded reports whether the tuple has been set aside by a guard.
func (s Spot) Guarded() bool { return s.Detail == byGuard }

// Linked reports whether the tuple is at another worker, or on its way there.
func (s Spot) Linked() bool { return strings.HasPrefix(s.Detail, remote.ByLink) }

// Locate calls found for each tuple that the bolt has. Some that it has only
// just dealt with come with no state: their acks or emits have yet to leave.
func (b *Bolt) Locate(found func(tuple.Root, Spot)) {
	running := make([]int, len(b.tasks))
	for i, t := range b.tasks {
		running[i] = t.watch.current()
	}
	b.queue.Census(func(root tuple.Root, task, index int) {
		spot := Spot{Task: task, State: status.Queued}
		if index != flow.Waiting {
			spot.State = b.tasks[task].form.state(index, running[task])
		}
		found(root, spot)
	})
	for _, t := range b.tasks {
		t.form.locate(found)
	}
	for _, a := range b.asides {
		a.locate(found)
	}
	b.router.Locate(func(root tuple.Root, where string) { found(root, Spot{flow.NoTask, status.Held, where}) })
}

// Fill adds the bolt's own figures to its status.
func (b *Bolt) Fill(s *status.Component) {
	queued, _ := b.queue.Size()
	s.Queued = int64(queued)
	s.Tasks = len(b.tasks)
	for _, t := range b.tasks {
		if _, each := t.form.(*eachForm); !each {
			t.out.countEmits() // those that were made since its last batch
		}
	}
	if b.traits.State != nil {
		s.State = b.traits.State.Status()
	}
	if b.circuit != nil {
		s.Breaker = b.circuit.breaker.State().String()
	}
}
