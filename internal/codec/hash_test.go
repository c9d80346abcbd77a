package codec_test

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/codec"
)

func hash[T any](v T) uint64 { return codec.Hasher(func(v T) T { return v })(v) }

func TestHashesAreEqualForEqualContentOnly(t *testing.T) {
	type value struct {
		A, B  string
		Lists [][]int8
		Map   map[string]*bool
	}
	small := rapid.Custom(func(t *rapid.T) value {
		text := rapid.StringOfN(rapid.Just('x'), 0, 2, -1)
		return value{
			text.Draw(t, "a"), text.Draw(t, "b"),
			rapid.SliceOfN(rapid.SliceOfN(rapid.Int8Range(0, 1), 0, 1), 0, 2).Draw(t, "lists"),
			rapid.MapOfN(text, rapid.Ptr(rapid.Bool(), true), 0, 3).Draw(t, "map"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := small.Draw(t, "one"), small.Draw(t, "other")
		clone := a
		if clone.Map = maps.Clone(a.Map); hash(a) != hash(clone) || hash(a) == hash(b) != reflect.DeepEqual(a, b) {
			t.Fatal("the hashes do not follow the content")
		}
	})
}

func TestHashesOfAwkwardValues(t *testing.T) {
	type ring struct{ Next, Prev *ring }
	r := new(ring)
	r.Next, r.Prev = r, r
	now := time.Now()
	if hash(r) == hash(new(ring)) || hash(now) != hash(now.Round(0).UTC()) || hash(0.0) != hash(math.Copysign(0, -1)) {
		t.Error("a cycle, a time or a zero hashes wrongly")
	}
}

func TestAValueKeepsItsHashWhenItsTypeGainsAField(t *testing.T) {
	type before struct {
		Card  string
		Cents int32
	}
	type Common struct{ Cents int64 }
	type after struct {
		Common
		At     time.Time
		Number string `cbor:"Card"`
		ID     [16]byte
		Tags   []string
		Place  struct{ Country *string }
	}
	grown := after{Common: Common{5}, Number: "4111", Tags: []string{}}
	if hash(before{"4111", 5}) != hash(grown) {
		t.Error("the new fields, which are empty, changed the hash")
	}
	if filled := (after{Common: Common{5}, Number: "4111", Tags: []string{""}}); hash(filled) == hash(grown) {
		t.Error("a new field was overlooked")
	}
}

func distinct[T any](t *testing.T, values ...T) {
	t.Helper()
	seen := map[uint64]T{}
	for _, v := range values {
		if other, ok := seen[hash(v)]; ok {
			t.Errorf("%+v has the hash of %+v", v, other)
		}
		seen[hash(v)] = v
	}
}

type amount struct{ cents *int }

func (a amount) MarshalText() ([]byte, error) { return fmt.Append(nil, *a.cents), nil }

func TestPartsThatChangePlacesChangeTheHash(t *testing.T) {
	type (
		Debit   struct{ Cents, a int }
		Credit  struct{ Cents, b int }
		posting struct {
			Debit
			Credit
		}
		inner  struct{ P *int }
		tagged struct {
			amount
			inner `json:"in"`
		}
	)
	distinct(t, posting{Debit: Debit{5, 0}}, posting{Debit: Debit{0, 5}}, posting{Credit: Credit{5, 0}}, posting{Credit: Credit{0, 5}})
	distinct(t, tagged{amount{new(1)}, inner{new(2)}}, tagged{amount{new(1)}, inner{new(3)}}, tagged{amount{new(2)}, inner{new(2)}})
	var triples [][3]int
	var pairs []map[int]int
	for n := range 7 * 7 * 7 {
		triples, pairs = append(triples, [3]int{n%7 - 3, n/7%7 - 3, n/49 - 3}), append(pairs, map[int]int{n%7 - 3: n/7 - 24})
	}
	distinct(t, triples...)
	distinct(t, pairs...)
}

func TestWhatTheStoreTakesForNilHashesAsNil(t *testing.T) {
	if hash(new(time.Time)) != hash[*time.Time](nil) || hash[any]([]any(nil)) != hash[any](nil) {
		t.Error("a value would have another hash on another worker")
	}
}

// Keys choose tasks in every process of a group, so their hashes may never change.
func TestHashesAreFixed(t *testing.T) {
	got := [...]uint64{hash("holdfast"), hash(42), hash(struct{ A, B int }{1, 2})}
	if want := [...]uint64{0x4ddf46ebd3ad850b, 0xa759ea27d4727622, 0x47efd7f969ba7fc3}; got != want {
		t.Errorf("got %#x, want %#x", got, want)
	}
}

func size[T any](v T) int {
	if sizer := codec.Sizer[T](); sizer != nil {
		return sizer(&v)
	}
	return 0
}

func TestSizesCountWhatAValuePointsTo(t *testing.T) {
	const large = 1 << 20
	type page struct {
		Parts []*struct{ Body []byte }
		Next  *page
		note  string
	}
	body := make([]byte, large)
	loop := &page{}
	loop.Next = loop
	for i, c := range []struct{ got, want int }{
		{size(7), 0},
		{size(string(body)), large},
		{size([]string{string(body), string(body)}), 2 * large},
		{size(page{Parts: []*struct{ Body []byte }{{body}, nil}, note: string(body)}), 2 * large},
		{size(struct {
			At    time.Time
			A     string
			Inner struct{ _, B string }
		}{A: string(body), Inner: struct{ _, B string }{B: string(body)}}), 2 * large},
		{size[any](body), large},
		{size(loop), 0},
	} {
		if c.got < c.want || c.got > c.want+1000 {
			t.Errorf("case %d: got %d bytes, want about %d", i, c.got, c.want)
		}
	}
}

func TestAHashThroughAPointerIsThatOfTheValue(t *testing.T) {
	type pair struct {
		Name  string
		Count int
	}
	agrees(t, "word")
	agrees(t, 7)
	agrees(t, int64(-7))
	agrees(t, uint64(7))
	agrees(t, pair{"word", 7})
}

func agrees[T any](t *testing.T, v T) {
	t.Helper()
	want := codec.Hasher(func(v T) T { return v })(v)
	if got := codec.HasherFor(reflect.TypeFor[T]())(&v); got != want {
		t.Errorf("%#v has the hash %x through a pointer, and %x as a value", v, got, want)
	}
}

func TestHashesOfEveryKindOfPartAreFixed(t *testing.T) {
	type node struct {
		embedded
		Next   *node
		At     time.Time
		Floats [2]float32
		Held   map[string]any
		Amount amount
		hidden []uint16
		flag   bool
	}
	v := &node{
		embedded: embedded{-3},
		At:       time.Unix(1e9, 7),
		Floats:   [2]float32{0, 1.5},
		Held:     map[string]any{"a": []any{"b", 2i}, "c": []byte{1}},
		Amount:   amount{new(5)},
		hidden:   []uint16{0, 9},
		flag:     true,
	}
	v.Next = v
	if got := codec.Hash(v); got != 0x52fb953a3a81e965 {
		t.Errorf("got %#x", got)
	}
}
