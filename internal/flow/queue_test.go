package flow_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/tuple"
)

// Whatever the pace does to the batches, each tuple arrives once, in order, with
// its own lineage, and the census sees it until its task has moved on.
func TestQueueKeepsEveryTupleThroughMergesAndSplits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parent batch.Parent
		stream := flow.NewOutput[int]("stream")
		queue := stream.NewQueue(1)
		stream.Subscribe("bolt", queue, flow.Grouping{})
		sender := stream.NewOutlets(&parent, func(func()) {})
		emit := flow.NewEmitter[int](sender)
		rootsOf := func(v int) []tuple.Root { return []tuple.Root{tuple.Root(2*v + 1), tuple.Root(2*v + 2)}[:1+v%2] }
		emitted, taken, released := 0, 0, 0
		take := func(t *rapid.T) {
			released = taken
			b := queue.Take(0)
			if (b == nil) != (taken == emitted) {
				t.Fatalf("got batch %v with %d of %d taken", b, taken, emitted)
			}
			for i := 0; b != nil && i < b.Len(); i, taken = i+1, taken+1 {
				var roots []tuple.Root
				for a := range b.Edges(i, i+1) {
					roots = append(roots, a.Root)
				}
				if *b.Values.At(i).(*int) != taken || !slices.Equal(roots, rootsOf(taken)) {
					t.Fatalf("got %d with roots %v, want %d", *b.Values.At(i).(*int), roots, taken)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"emit": func(t *rapid.T) {
				for range rapid.IntRange(1, 40).Draw(t, "tuples") {
					var lineage batch.Lineage
					for _, root := range rootsOf(emitted) {
						lineage.Anchors = append(lineage.Anchors, tuple.Anchor{Root: root, Edge: 1})
					}
					parent.Reset(lineage.Anchors[0])
					if len(lineage.Anchors) > 1 {
						parent.ResetLineage(&lineage)
					}
					emit.Emit(flow.NoTask, &emitted)
					emitted++
				}
				sender.Flush()
			},
			"take": take,
			"change pace": func(t *rapid.T) {
				perTuple := time.Millisecond / time.Duration(rapid.IntRange(1, 64).Draw(t, "tuples in a batch"))
				for range 8 {
					queue.Observe(1, perTuple, 0)
				}
			},
			"": func(t *rapid.T) {
				var got, want []tuple.Root
				queue.Census(func(root tuple.Root, _, _ int) { got = append(got, root) })
				for v := released; v < emitted; v++ {
					want = append(want, rootsOf(v)...)
				}
				if slices.Sort(got); !slices.Equal(got, want) {
					t.Fatalf("the census found %v, want %v", got, want)
				}
			},
		})
	})
}

func TestATupleCostsNoAllocation(t *testing.T) {
	var parent batch.Parent
	stream := flow.NewOutput[string]("stream")
	queue := stream.NewQueue(2)
	key := func(v string) string { return v }
	stream.Subscribe("bolt", queue, flow.ByKey(key, codec.Hasher(key)))
	sender := stream.NewOutlets(&parent, func(func()) {})
	emit := flow.NewEmitter[string](sender)
	parent.Reset(tuple.Anchor{Root: 1, Edge: 1})
	round := func() {
		for range 500 {
			emit.Emit(flow.NoTask, new("hold"))
			emit.Emit(flow.NoTask, new("fast"))
		}
		sender.Flush()
		for queue.Take(0) != nil || queue.Take(1) != nil {
			queue.Observe(1, 1, 0)
		}
	}
	for range 20 {
		round()
	}
	if allocations := testing.AllocsPerRun(20, round); allocations > 0 {
		t.Errorf("1,000 tuples cost %v allocations", allocations)
	}
}
