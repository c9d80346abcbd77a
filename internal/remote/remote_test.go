package remote

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

func TestNumberedRunsAgreeWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var n numbered[uint64]
		open := map[uint64]bool{}
		for range rapid.IntRange(1, 3*thinAfter).Draw(t, "parcels") {
			runs := make([]uint64, rapid.IntRange(1, 9).Draw(t, "runs"))
			for i := range runs {
				runs[i], open[n.next+uint64(i)] = n.next+uint64(i), true
			}
			n.add(&parcel[uint64]{trees: runs})
			next, count := n.next-rapid.Uint64Range(1, n.next).Draw(t, "back"), rapid.Uint64Range(1, 12).Draw(t, "count")
			end := next + count
			whole := n.settle(next, count, func(settled []uint64) {
				for _, run := range settled {
					if run != next || !open[next] {
						t.Fatalf("got run %d for %d", run, next)
					}
					delete(open, next)
					next++
				}
			})
			if whole != (next == end) || !whole && (open[next] || n.get(next) != nil) {
				t.Fatalf("it stopped at %d of %d", next, end)
			}
		}
		var left []uint64
		n.each(func(run *uint64) { left = append(left, *n.get(*run)) })
		if slices.Sort(left); !slices.Equal(left, slices.Sorted(maps.Keys(open))) || n.open != len(open) {
			t.Fatalf("got %v, want %v", left, open)
		}
	})
}

// drawBatch draws tuples in runs, of which some have the same family, and some of whose tuples share a tree.
func drawBatch(t *rapid.T) (*batch.Batch, *worker.Provenances) {
	b, from := new(batch.Column[point]).NewBatch(), new(worker.Provenances)
	families := rapid.SliceOfN(rapid.Make[worker.Run](), 2, 2).Draw(t, "families")
	step := rapid.OneOf(rapid.Uint64Max(longStep+1), rapid.Uint64())
	var m worker.Message
	for root := range tuple.Root(rapid.IntRange(1, 20).Draw(t, "trees")) {
		if root == 0 || rapid.Bool().Draw(t, "new run") {
			run := rapid.SampledFrom(families).Draw(t, "family")
			run.Pending = true
			run.Lo = b.Len()
			from.Runs = append(from.Runs, run)
		}
		m.Seq += step.Draw(t, "seq")
		m.Position += step.Draw(t, "position")
		if rapid.Bool().Draw(t, "new stamp") {
			m.Time = core.Time(rapid.Int64Min(0).Draw(t, "time"))
			m.Horizon = core.Time(rapid.Int64Min(0).Draw(t, "horizon"))
		}
		for range rapid.IntRange(1, 3).Draw(t, "tuples") {
			b.Anchors = append(b.Anchors, tuple.Anchor{Root: root + 1, Edge: codec.Mix(uint64(b.Len() + 1))})
			b.Values.Add(new(rapid.Make[point]().Draw(t, "value")))
			from.Messages = append(from.Messages, m)
		}
		from.Runs[len(from.Runs)-1].Hi = b.Len()
	}
	return b, from
}

type point struct {
	X    int
	Name string
}

// laterPoint is a point after a deploy.
type laterPoint struct {
	Name string
	Y, X int
}

func TestTuplesComeBackWithTheirProvenance(t *testing.T) {
	points, _ := codec.New[point]()
	laterPoints, _ := codec.New[laterPoint]()
	e := encoder{codec: points}
	rapid.Check(t, func(t *rapid.T) {
		sent, from := drawBatch(t)
		e.encode(0, sent, from, nil)
		d := decoder{codec: laterPoints, batch: new(batch.Column[laterPoint]).NewBatch()}
		origins, err := d.decode(&field.Reader{Rest: e.message[1:]}, nil)
		if err != nil || len(origins) != len(e.sent) || e.tuples != sent.Len() {
			t.Fatalf("%d trees came back as %d, %v", len(e.sent), len(origins), err)
		}
		for i, tree := range e.sent {
			d.trees[i].Root = tree.Root
			if d.trees[i] != tree.Anchor {
				t.Fatalf("got the tree %v, want %v", d.trees[i], tree.Anchor)
			}
		}
		d.setRoots()
		for _, run := range from.Runs {
			for i := run.Lo; i < run.Hi; i++ {
				o, v := origins[sent.Anchors[i].Root-1], sent.Values.At(i).(*point)
				if !sameFamily(&run, o.family) || o.Message != from.Messages[i] {
					t.Fatalf("got %+v %+v, want %+v %+v", o, o.family, from.Messages[i], run)
				}
				got := *d.batch.Values.At(i).(*laterPoint)
				if got != (laterPoint{Name: v.Name, X: v.X}) || d.batch.Anchors[i] != sent.Anchors[i] {
					t.Fatalf("got %v with %v, want %v with %v", got, d.batch.Anchors[i], v, sent.Anchors[i])
				}
			}
		}
	})
}

func FuzzDecodeMessage(f *testing.F) {
	traces := []batch.Trace{{Attempt: new(batch.TracedAttempt)}}
	tree := appendTree([]byte{0}, new(worker.Run), &worker.Message{Seq: 99}, new(worker.Message), traces, 1)
	f.Add(append(tree, "an edge!\x01x"...))
	f.Add(appendFailed(appendCompleted(nil, 1, 2), 3, tuple.Failure{Cause: tuple.Hung}))
	f.Fuzz(func(t *testing.T, message []byte) {
		values, _ := codec.New[string]()
		d := decoder{codec: values, batch: new(batch.Column[string]).NewBatch()}
		origins, err := d.decode(&field.Reader{Rest: message}, nil)
		tuples := d.batch.Len()
		if err == nil && (len(origins) != len(d.trees) || d.ends[len(origins)-1] != tuples || 9*tuples > len(message)) {
			t.Fatalf("%d bytes gave %d runs and %d tuples", len(message), len(origins), tuples)
		}
		for r := (field.Reader{Rest: message}); len(r.Rest) > 0; {
			if _, count, _, err := readVerdict(&r); err == nil && count == 0 {
				t.Fatal("a verdict is on no run")
			}
		}
	})
}
