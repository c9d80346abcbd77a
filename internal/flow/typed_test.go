package flow_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/tuple"
)

const tasks = 3

var groupings = map[string]flow.Grouping{
	"shuffle":     {},
	"text key":    flow.ByKey(strings.ToLower, codec.Hasher(strings.ToLower)),
	"number key":  flow.ByKey(length, codec.Hasher(length)),
	"int64 key":   flow.ByKey(length64, codec.Hasher(length64)),
	"partition":   flow.ByPartition(strings.ToLower, codec.Hasher(strings.ToLower)),
	"partial key": flow.ByPartialKey(codec.Hasher(length)),
	"all":         flow.All(),
	"global":      flow.Global(),
	"direct":      flow.Direct(),
	"custom":      flow.Custom(func(v any, tasks int) int { return len(*v.(*string)) % tasks }),
}

func length(v string) int { return len(v) }

func length64(v string) int64 { return int64(len(v)) }

// wiring is one sender, and a bolt for each of some groupings.
type wiring struct {
	parent  batch.Parent
	outlets *flow.Outlets
	queues  []*flow.Queue
}

func wire(names ...string) *wiring {
	w := new(wiring)
	output := flow.NewOutput[string]("output")
	for i, name := range names {
		queue := output.NewQueue(tasks)
		queue.RouteLocally(8)
		queue.SetPace(1)
		output.Subscribe(fmt.Sprint("bolt", i), queue, groupings[name])
		w.queues = append(w.queues, queue)
	}
	w.outlets = output.NewOutlets(&w.parent, func(func()) {})
	return w
}

// received lists each task's tuples, and then the bytes of its batches.
func (w *wiring) received() (all []string) {
	w.outlets.Flush()
	for i, queue := range w.queues {
		for task := range tasks {
			for b := queue.Take(task); b != nil; b = queue.Take(task) {
				for n := range b.Len() {
					v := *b.Values.At(n).(*string)
					all = append(all, fmt.Sprintf("bolt %d, task %d: %.8s %v", i, task, v, b.AnchorsOf(n)))
				}
				all = append(all, fmt.Sprint(b.Bytes, " bytes"))
			}
		}
	}
	return all
}

func TestTheTypedEmitDoesWhatThePlainOneDoes(t *testing.T) {
	names := []string{"shuffle", "text key", "number key", "int64 key", "partition", "partial key", "all", "global", "direct", "custom"}
	rapid.Check(t, func(t *rapid.T) {
		subscribers := rapid.SliceOfN(rapid.SampledFrom(names), 1, 3).Draw(t, "groupings")
		plain, typed := wire(subscribers...), wire(subscribers...)
		emit := flow.NewEmitter[string](typed.outlets)
		for i, v := range rapid.SliceOf(rapid.StringN(0, 8, 8)).Draw(t, "values") {
			anchor := tuple.Anchor{Root: tuple.Root(i + 1), Edge: uint64(i)}
			plain.parent.Reset(anchor)
			if rapid.Bool().Draw(t, "has two trees") {
				plain.parent.ResetLineage(&batch.Lineage{Anchors: []tuple.Anchor{anchor, {Root: 1 << 40, Edge: 1}}})
			}
			typed.parent = plain.parent
			var tree [1]tuple.Anchor
			plain.outlets.FirstEdges(tree[:], anchor.Edge)
			foreseen := tree[0].Edge
			plain.outlets.Emit(i, &v)
			emit.Emit(i, &v)
			if typed.parent != plain.parent || plain.parent.Root != 0 && plain.parent.Children != foreseen {
				t.Fatalf("the parents are %+v and %+v, and the edges %x were foreseen", typed.parent, plain.parent, foreseen)
			}
		}
		if got, want := typed.received(), plain.received(); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestEmittingWholeTreesIsEmittingEach(t *testing.T) {
	large := strings.Repeat("x", pace.MaxBatchBytes/3)
	rapid.Check(t, func(t *rapid.T) {
		subscribers := slices.Repeat([]string{"shuffle"}, rapid.IntRange(1, 3).Draw(t, "subscribers"))
		each, whole := wire(subscribers...), wire(subscribers...)
		value := rapid.SampledFrom([]string{"", "short", large}).Draw(t, "value")
		values := slices.Repeat([]string{value}, rapid.IntRange(0, 20).Draw(t, "values"))
		trees := make([]tuple.Anchor, len(values))
		whole.outlets.FirstEdges(trees, 7)
		for i := range values {
			trees[i].Root = tuple.Root(i + 1)
			each.parent.Reset(tuple.Anchor{Root: trees[i].Root, Edge: uint64(7 + i)})
			each.outlets.Emit(flow.NoTask, &values[i])
			if each.parent.Children != trees[i].Edge {
				t.Fatalf("tree %d has the edges %x, and %x were foreseen", i, each.parent.Children, trees[i].Edge)
			}
		}
		if !flow.EmitTrees(whole.outlets, values, trees, 7, len(value)) {
			t.Fatal("shuffled subscribers were refused")
		}
		if got, want := whole.received(), each.received(); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
	for _, w := range []*wiring{wire("all"), wire("shuffle", "text key")} {
		if flow.EmitTrees(w.outlets, []string{"v"}, []tuple.Anchor{{Root: 1, Edge: 1}}, 0, 1) || w.received() != nil {
			t.Error("a tuple whose grouping chooses its task was shuffled")
		}
	}
}
