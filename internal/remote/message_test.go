package remote

import (
	"errors"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

func TestAMessageLeavesOutOnlyWhatDoesNotEncodeOrDecode(t *testing.T) {
	text, _ := codec.New[string]()
	picky := text
	picky.Plain = false
	picky.Pack = func(dst []byte, v any) ([]byte, error) {
		if *v.(*string) == "unsendable" {
			panic("it does not encode")
		}
		return text.Append(dst, v)
	}
	picky.Decode = func(src []byte, v any) error {
		if string(src) == "unreadable" {
			return errors.New("it does not decode")
		}
		return text.Decode(src, v)
	}
	sent := new(batch.Column[string]).NewBatch()
	from := worker.Provenances{Runs: []worker.Run{{Hi: 6, Pending: true}, {Lo: 6, Hi: 7}}}
	roots := []tuple.Root{1, 1, 1, 2, 2, 3, 4}
	for i, v := range []string{"a", "unreadable", "b", "c", "unsendable", "d", "ended"} {
		sent.Anchors = append(sent.Anchors, tuple.Anchor{Root: roots[i], Edge: 1 << i})
		sent.Values.Add(&v)
		from.Messages = append(from.Messages, worker.Message{Position: uint64(roots[i] - 1)})
	}
	e := encoder{codec: picky}
	e.encode(7, sent, &from, nil)
	if len(e.unsendable) != 1 || e.unsendable[0].Anchor != (tuple.Anchor{Root: 2, Edge: 24}) {
		t.Fatalf("%v did not encode", e.unsendable)
	}
	if !slices.Equal(e.ended, []tuple.Anchor{{Root: 4, Edge: 64}}) {
		t.Fatalf("%v had ended", e.ended)
	}

	r := field.Reader{Rest: e.message}
	layout := r.Number()
	d := decoder{codec: picky, batch: sent.Values.NewBatch()}
	origins, err := d.decode(&r, nil)
	if err != nil || layout != 7 || len(origins) != 2 || origins[1].Position != 2 {
		t.Fatalf("got layout %d, origins %+v and error %v", layout, origins, err)
	}
	if !slices.Equal(d.trees, []tuple.Anchor{{Edge: 7}, {Edge: 32}}) || len(d.undecodable) != 1 || d.undecodable[0].edge != 2 {
		t.Errorf("got the trees %v, and %v did not decode", d.trees, d.undecodable)
	}
	d.trees[0].Root = 10
	d.trees[1].Root = 11
	d.setRoots()
	values := d.batch.Values.(*batch.Column[string]).Items
	anchors := []tuple.Anchor{{Root: 10, Edge: 1}, {Root: 10, Edge: 4}, {Root: 11, Edge: 32}}
	if !slices.Equal(values, []string{"a", "b", "d"}) || !slices.Equal(d.batch.Anchors, anchors) {
		t.Errorf("got %q with %v", values, d.batch.Anchors)
	}
}

func BenchmarkWords(b *testing.B) { benchmarkLink(b, "word", 12) }

func BenchmarkEvents(b *testing.B) {
	type event struct {
		Kind, Category     int32
		ID, Who, Price, MS int64
		Place              string
	}
	benchmarkLink(b, event{2, 11, 1_234_567, 45_678, 9_000, 1.7e12, "OR"}, 1)
}

// benchmarkLink times both ends of a link for each tuple of a full batch.
func benchmarkLink[T any](b *testing.B, v T, tuplesPerTree int) {
	b.Helper()
	const tuples = pace.MaxBatchTuples
	values, _ := codec.New[T]()
	sent := new(batch.Column[T]).NewBatch()
	from := worker.Provenances{Runs: []worker.Run{{Hi: tuples, Pending: true}}}
	for i := range uint64(tuples) {
		seq := 1 + i/uint64(tuplesPerTree)
		sent.Anchors = append(sent.Anchors, tuple.Anchor{Root: tuple.Root(seq), Edge: codec.Mix(i + 1)})
		sent.Values.Add(&v)
		from.Messages = append(from.Messages, worker.Message{Seq: seq, Position: seq})
	}
	e, d := encoder{codec: values}, decoder{codec: values, batch: sent.Values.NewBatch()}
	e.encode(0, sent, &from, nil)
	b.Run("encode", func(b *testing.B) {
		for i := 0; i < b.N; i += tuples {
			e.encode(0, sent, &from, e.sent[:0])
		}
		b.ReportMetric(float64(len(e.message))/tuples, "bytes/tuple")
	})
	b.Run("decode", func(b *testing.B) {
		var origins []origin
		for i := 0; i < b.N; i += tuples {
			d.batch.Reset()
			origins, _ = d.decode(&field.Reader{Rest: e.message[1:]}, origins[:0])
			d.setRoots()
		}
	})
}
