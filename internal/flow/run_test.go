package flow_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/tuple"
)

func TestARunIsAnEmitForEachTuple(t *testing.T) {
	large := strings.Repeat("x", pace.MaxBatchBytes/3)
	rapid.Check(t, func(t *rapid.T) {
		each, whole := wire("shuffle"), wire("shuffle")
		values := rapid.SliceOf(rapid.SampledFrom([]string{"", "short", "short", large})).Draw(t, "values")
		var parents, acks []tuple.Anchor
		for i := range values {
			parent := tuple.Anchor{Root: tuple.Root(i + 1), Edge: uint64(i)}
			each.parent.Reset(parent)
			each.outlets.Emit(flow.NoTask, &values[i])
			parents = append(parents, parent)
			acks = append(acks, tuple.Anchor{Root: parent.Root, Edge: parent.Edge ^ each.parent.Children})
		}
		emitInRuns(whole, parents, values)
		if !slices.Equal(parents, acks) {
			t.Fatalf("the acks are %v, want %v", parents, acks)
		}
		if got, want := whole.received(), each.received(); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// emitInRuns emits a value for each parent as a Map would, and leaves their acks in place of the parents.
func emitInRuns(w *wiring, parents []tuple.Anchor, values []string) {
	emit := flow.NewEmitter[string](w.outlets)
	for s := (&loop.State{Batch: &batch.Batch{Anchors: parents}}); s.Index < len(values); s.Index++ {
		s.Last = len(values) - 1
		run := emit.BeginRun(s)
		if run == nil {
			w.parent.Reset(parents[s.Index])
			emit.Emit(flow.NoTask, &values[s.Index])
			parents[s.Index].Edge ^= w.parent.Children
			continue
		}
		for ; ; s.Index++ {
			run.Batch.Values.Add(&values[s.Index])
			if !run.Add(unsafe.Pointer(&values[s.Index])) || s.Index == s.Last {
				break
			}
		}
		run.End()
	}
}
