package fold

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/stateful"
)

// An accumulator is the set of its values, each of which is a bit.

type value struct {
	at  core.Time
	bit uint64
}

type result struct {
	start, end core.Time
	bits       uint64
}

// bench runs the logic for one key, as package state would.
type bench struct {
	logic   core.Logic
	cells   map[string]core.Cell
	results []result
	// early has the latest result of each window that was not final, by its start.
	early map[core.Time]uint64
	// fuse, if above zero, counts down the calls of the user's functions to the one that panics.
	fuse int
}

func (b *bench) burn() {
	b.fuse--
	if b.fuse == 0 {
		panic("the user's code fails")
	}
}

// functions returns an aggregator whose accumulator is plain, or else one that changes its maps before it panics.
func (b *bench) functions(plain bool) (_ *Untyped, bits func(acc any) uint64) {
	if plain {
		merge := func(x, y uint64) uint64 {
			b.burn()
			return x + y
		}
		return Functions(nil, func(x uint64, v value) uint64 { return merge(x, v.bit) }, merge),
			func(acc any) uint64 { return *acc.(*uint64) }
	}
	type box = map[string]uint64
	merge := func(x, y box) box {
		x["bits"] += y["bits"]
		clear(y)
		b.burn()
		return x
	}
	return Functions(func() box { return box{} }, func(x box, v value) box { return merge(x, box{"bits": v.bit}) }, merge),
		func(acc any) uint64 { return (*acc.(*box))["bits"] }
}

func newBench(t *rapid.T, windows *core.Windows, plain bool) *bench {
	b := &bench{cells: map[string]core.Cell{}, early: map[core.Time]uint64{}}
	functions, bits := b.functions(plain)
	emit := func(_, acc any, about Result) {
		b.burn()
		start, _ := core.TimeOf(about.Start) // which is zero for a window that is not in time
		end, _ := core.TimeOf(about.End)
		if about.Final {
			b.results = append(b.results, result{start, end, bits(acc)})
		} else {
			b.early[start] = bits(acc)
		}
	}
	d := Definition{
		Kind:      stateful.Aggregate,
		KeyType:   reflect.TypeFor[string](),
		Key:       stateful.KeyOf(func(value) string { return "key" }),
		Functions: functions,
		Bind:      func(core.Outputs) Emit { return emit },
	}
	spec := core.State{Settings: core.Settings{Windows: windows, Early: new(time.Duration)}}
	logic, err := d.Open(spec, core.Circumstances{Timed: "in"}, core.Outputs{})
	if err != nil {
		t.Fatal(err)
	}
	b.logic = logic
	return b
}

func (b *bench) add(v value) error {
	call := &core.Call{Now: 1, Stamp: core.Stamp{Time: v.at}}
	var cells []core.Cell
	for i := range b.logic.Locate(call, &v).Cells {
		name := b.logic.Name(i)
		if b.cells[name] == nil {
			b.cells[strings.Clone(name)], _ = b.logic.Open(call, name, core.Stored{})
		}
		cells = append(cells, b.cells[name])
	}
	return core.Protect(func() error { return b.logic.Apply(call, &v, cells) })
}

// fire does all that is due by a time. What fails is tried again.
func (b *bench) fire(clock core.Clock, until core.Time) {
	for _, name := range slices.Sorted(maps.Keys(b.cells)) {
		cell := b.cells[name]
		for due := cell.Due()[clock]; due != 0 && due <= until; due = cell.Due()[clock] {
			_ = core.Protect(func() error { return cell.Fire(&core.Call{Key: name, Now: 1}, clock) })
		}
	}
}

// reload replaces each cell with one that has been through the store.
func (b *bench) reload(t *rapid.T) {
	for name, cell := range b.cells {
		stored, err := cell.Append(nil)
		cell.Recycle()
		if err == nil {
			b.cells[name], err = b.logic.Open(new(core.Call), name, core.Stored{Shape: b.logic.Upkeep().Shape, Body: stored})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// naive works out the results from the list of all values.
func naive(w core.Windows, values []value) (results []result) {
	if w.Count > 0 {
		for window := range slices.Chunk(values[:len(values)/w.Count*w.Count], w.Count) {
			results = append(results, result{bits: union(window, 0, core.Never)})
		}
		return results
	}
	size, gap := core.Time(w.Size), core.Time(w.Gap)
	for start := core.Epoch - 100*core.Time(w.Slide); size > 0 && start < core.Epoch+1000; start += core.Time(w.Slide) {
		if bits := union(values, start, start+size); bits != 0 {
			results = append(results, result{start, start + size, bits})
		}
	}
	if gap == 0 {
		return results
	}
	for _, v := range slices.SortedFunc(slices.Values(values), func(a, b value) int { return cmp.Compare(a.at, b.at) }) {
		if len(results) == 0 || results[len(results)-1].end <= v.at {
			results = append(results, result{start: v.at})
		}
		session := &results[len(results)-1]
		session.end = v.at + gap
		session.bits |= v.bit
	}
	return results
}

func union(values []value, start, end core.Time) (bits uint64) {
	for _, v := range values {
		if start <= v.at && v.at < end {
			bits |= v.bit
		}
	}
	return bits
}

func TestResultsAgreeWithANaiveListThroughPanicsAndReloads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		windows := rapid.SampledFrom([]core.Windows{
			{Size: 4, Slide: 4}, {Size: 6, Slide: 2}, {Size: 7, Slide: 3}, {Gap: 3}, {Count: 1}, {Count: 3},
		}).Draw(t, "windows")
		b := newBench(t, &windows, rapid.Bool().Draw(t, "plain"))
		var values []value
		watermark := core.Epoch - 10
		add := func(t *rapid.T) {
			v := value{at: watermark + core.Time(rapid.IntRange(0, 12).Draw(t, "ahead")), bit: 1 << len(values)}
			if v.bit != 0 && b.add(v) == nil {
				values = append(values, v)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add, "add again": add, "and again": add, "reload": b.reload,
			"light the fuse": func(t *rapid.T) { b.fuse = rapid.IntRange(1, 4).Draw(t, "calls") },
			"advance": func(t *rapid.T) {
				watermark = min(watermark+core.Time(rapid.IntRange(1, 5).Draw(t, "by")), core.Epoch+900)
				b.fire(core.EventClock, watermark)
			},
			"early results": func(t *rapid.T) {
				b.fire(core.ProcessingClock, 1)
				for _, open := range naive(windows, values) {
					if open.end > watermark && b.early[open.start] != open.bits {
						t.Fatalf("the early result of %v is %b", open, b.early[open.start])
					}
				}
			},
		})
		b.fire(core.EventClock, core.Never)
		slices.SortStableFunc(b.results, func(x, y result) int { return cmp.Compare(x.start, y.start) })
		if want := naive(windows, values); !slices.Equal(b.results, want) {
			t.Fatalf("got %v, want %v", b.results, want)
		}
	})
}
