package remote

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/tuple"
)

func TestTasksWithNothingToDoTakeThePaceOfAnotherWorker(t *testing.T) {
	input := flow.NewOutput[int]("input")
	bolt := target{queue: input.NewQueue(1)}
	bolt.local.Store(true)
	lane := bolt.queue.Lane(0)
	hear := func(perTuple time.Duration, measured bool) time.Duration {
		for range 20 {
			bolt.notePace(perTuple, measured)
		}
		return lane.Pace()
	}
	if unknown := lane.Pace(); hear(time.Microsecond, false) != unknown {
		t.Error("the pace of a worker that has settled nothing was taken")
	}
	if got := hear(time.Millisecond, true); got != time.Millisecond {
		t.Errorf("idle tasks have the pace %v", got)
	}
	b := input.NewBatch()
	b.Anchors = append(b.Anchors, tuple.Anchor{Root: 1, Edge: 1})
	b.Values.Extend()
	lane.Push(b)
	if got := hear(time.Microsecond, true); got != time.Millisecond {
		t.Errorf("tasks with tuples to measure their own pace by have the pace %v", got)
	}
}
