package flow_test

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/tuple"
)

func (w *wiring) link(b *batch.Batch, destination uint64) error {
	flow.AddChild(b, destination, &w.parent)
	return nil
}

func TestGatheringChangesOnlyWhenASendersTuplesAreQueued(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(groupings))), 1, 3).Draw(t, "groupings")
		prompt, gathering := wire(names...), wire(names...)
		senders := map[*wiring]*flow.Sender{prompt: flow.NewSender(prompt.outlets), gathering: flow.NewSender(gathering.outlets)}
		var tables []*flow.Table
		for step := range rapid.IntRange(1, 40).Draw(t, "steps") {
			switch rapid.IntRange(0, 5).Draw(t, "action") {
			case 0:
				senders[gathering].Gather()
			case 1:
				senders[gathering].Release()
			case 2:
				tables = append(tables, gathering.queues[0].Table())
				tables[len(tables)-1].Release()
				gathering.queues[0].RouteLocally(8)
				prompt.queues[0].RouteLocally(8)
			default:
				v := rapid.StringN(0, 5, -1).Draw(t, "value")
				for w, sender := range senders {
					w.parent.Reset(tuple.Anchor{Root: tuple.Root(step + 1), Edge: 1})
					if err := sender.Send(step, &v, w.link, func(func()) {}); err != nil {
						t.Fatal(err)
					}
				}
			}
			if got, want := census(gathering, senders[gathering]), census(prompt, senders[prompt]); !maps.Equal(got, want) {
				t.Fatalf("a census finds %v, want %v", got, want)
			}
		}
		senders[gathering].Release()
		if slices.ContainsFunc(tables, (*flow.Table).InUse) {
			t.Error("a table that was replaced is still in use")
		}
		if got, want := gathering.received(), prompt.received(); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// census returns the trees that have a tuple in a sender or a queue.
func census(w *wiring, sender *flow.Sender) map[tuple.Root]bool {
	found := map[tuple.Root]bool{}
	sender.Census(func(root tuple.Root) { found[root] = true })
	for _, queue := range w.queues {
		queue.Census(func(root tuple.Root, _, _ int) { found[root] = true })
	}
	return found
}
