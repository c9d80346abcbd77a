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
			n.add(runs)
			next, count := n.next-rapid.Uint64Range(1, n.next).Draw(t, "back"), rapid.Uint64Range(1, 12).Draw(t, "count")
			end := next + count
			whole := n.settle(next, count, func(run *uint64) {
				if *run != next || !open[next] {
					t.Fatalf("got run %d for %d", *run, next)
				}
				delete(open, next)
				next++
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

func TestRunsComeBackWithTheirProvenance(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var message []byte
		sent, families := []worker.Provenance{{}}, rapid.SliceOfN(rapid.Make[worker.Attempt](), 2, 2).Draw(t, "families")
		for range 10 {
			from := worker.Provenance{
				Pending: true, Attempt: rapid.SampledFrom(families).Draw(t, "family"), Position: rapid.Uint64().Draw(t, "position"),
				Seq: rapid.Uint64().Draw(t, "seq"), ID: rapid.Uint64Max(1).Draw(t, "delivery"),
				Stamp: core.Stamp{Time: core.Time(rapid.Int64Min(0).Draw(t, "time"))},
			}
			message, sent = appendRun(message, &from, &sent[len(sent)-1], nil, 3), append(sent, from)
		}
		r, o := field.Reader{Rest: message}, origin{}
		for _, want := range sent[1:] {
			var tuples uint64
			if o, _, tuples = readRun(&r, o); tuples != 3 || o.Attempt != want.Attempt || o.delivery != want.ID || o.seq != want.Seq || o.position != want.Position || o.stamp != want.Stamp {
				t.Fatalf("got %+v %+v, want %+v", o, o.family, want)
			}
		}
	})
}

func FuzzDecodeMessage(f *testing.F) {
	run := appendRun(nil, &worker.Provenance{Pending: true}, new(worker.Provenance), []batch.Trace{{Attempt: new(batch.TracedAttempt)}}, 1)
	f.Add(append(run, "an edge!\x01\x00\x00\x00x"...))
	f.Add(appendFailed(appendCompleted(nil, 1, 2), 3, tuple.Failure{Cause: tuple.Hung}))
	f.Fuzz(func(t *testing.T, message []byte) {
		values, _ := codec.New[string]()
		d := decoder{codec: values, batch: new(batch.Column[string]).NewBatch()}
		origins, err := d.decode(&field.Reader{Rest: message})
		tuples := d.batch.Len()
		if err == nil && (len(origins) != len(d.trees) || d.ends[len(origins)-1] != tuples || 12*tuples > len(message)) {
			t.Fatalf("%d bytes gave %d runs and %d tuples", len(message), len(origins), tuples)
		}
		for r := (field.Reader{Rest: message}); len(r.Rest) > 0; {
			if _, count, _, err := readVerdict(&r); err == nil && count == 0 {
				t.Fatal("a verdict is on no run")
			}
		}
	})
}
