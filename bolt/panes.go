package bolt

import (
	"cmp"
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/window"
)

// panes is the cell of a [fold]: a block of a grid's windows, or all the sessions
// of a key, or else the one pane of a key. It implements [core.Cell].
type panes[I any, K comparable, A, O any] struct {
	fold *fold[I, K, A, O]
	// list is in order. Its first element is inline, since most cells have no other.
	list   []pane[A]
	inline [1]pane[A]
	// early is when the next early results are due, if any are.
	early core.Time

	// base is the stored form at some time since the last commit, and redo what has
	// been absorbed since. They undo a call that panics, without a copy for each call.
	base []byte
	redo []absorbed[I]
}

type pane[A any] struct {
	acc    A
	values int64
	window.Range
	// fresh says that it has changed since the last early results.
	fresh bool
}

type absorbed[I any] struct {
	window.Range
	value I
}

// absorb adds a value. Nothing is assigned until the user's functions have returned.
func (p *panes[I, K, A, O]) absorb(r window.Range, v I) {
	f := p.fold
	if f.gap > 0 {
		p.absorbInSession(r, v)
		return
	}
	i := len(p.list) - 1
	found := i >= 0 && p.list[i].Range == r
	if !found {
		i, found = slices.BinarySearchFunc(p.list, r, func(p pane[A], r window.Range) int {
			return cmp.Or(cmp.Compare(p.First, r.First), cmp.Compare(p.Last, r.Last))
		})
	}
	if !found {
		p.insert(i, i, pane[A]{f.add(f.create(), v), 1, r, true})
		return
	}
	to := &p.list[i]
	to.acc, to.values, to.fresh = f.add(to.acc, v), to.values+1, true
}

// absorbInSession merges the sessions that a value bridges.
func (p *panes[I, K, A, O]) absorbInSession(r window.Range, v I) {
	f := p.fold
	lo := sort.Search(len(p.list), func(i int) bool { return p.list[i].Last > r.First })
	hi, merged := lo, pane[A]{values: 1, Range: r, fresh: true}
	for ; hi < len(p.list) && p.list[hi].First < r.Last; hi++ {
		s := &p.list[hi]
		merged.values, merged.First, merged.Last = merged.values+s.values, min(merged.First, s.First), max(merged.Last, s.Last)
	}
	if hi == lo {
		merged.acc = f.add(f.create(), v)
	} else {
		merged.acc = f.add(p.list[lo].acc, v)
	}
	for i := lo + 1; i < hi; i++ {
		merged.acc = f.merge(merged.acc, p.list[i].acc)
	}
	p.insert(lo, hi, merged)
}

func (p *panes[I, K, A, O]) insert(lo, hi int, in pane[A]) {
	if p.list == nil {
		p.list = p.inline[:0]
	}
	if p.list = slices.Replace(p.list, lo, hi, in); cap(p.list) > 1 {
		p.inline[0] = pane[A]{}
	}
}

func (p *panes[I, K, A, O]) changed(c *core.Call) {
	if every := p.fold.spec.Early; every != nil && p.early == 0 {
		p.early = c.Now + core.Time(*every)
	}
}

func (p *panes[I, K, A, O]) checkpoint() (err error) {
	if p.base == nil {
		p.base, err = p.encode([]byte{})
	}
	return err
}

func (p *panes[I, K, A, O]) undo() {
	early := p.early
	_ = p.decode(p.base) // it has just been encoded
	for _, a := range p.redo {
		p.absorb(a.Range, a.value)
	}
	p.early = early
}

// closes returns the end of the first window, if it has one.
func (p *panes[I, K, A, O]) closes() core.Time {
	switch f := p.fold; {
	case len(p.list) == 0:
	case f.grid.Size > 0:
		return f.grid.End(p.list[0].First)
	case f.gap > 0:
		return core.Time(p.list[0].Last)
	}
	return 0
}

func (p *panes[I, K, A, O]) Due() (due core.Timers) {
	if due[p.fold.clock] = p.closes(); len(p.list) > 0 && p.early != 0 {
		due[core.ProcessingClock] = min(p.early, cmp.Or(due[core.ProcessingClock], core.Never))
	}
	return due
}

func (p *panes[I, K, A, O]) Fire(c *core.Call, clock core.Clock) error {
	key, err := p.fold.keyOf(c.Key)
	switch closes := p.closes(); {
	case err != nil || len(p.list) == 0:
		return err
	case clock == p.fold.clock && closes != 0 && (clock == core.EventClock || closes <= c.Now):
		p.emitWindow(c, key, p.firstWindow(), true)
		p.dropFirstWindow()
	default:
		p.emitEarly(c, key)
	}
	return nil
}

func (p *panes[I, K, A, O]) End(c *core.Call) error {
	key, err := p.fold.keyOf(c.Key)
	if err == nil && len(p.list) > 0 {
		p.emitWindow(c, key, p.firstWindow(), true)
		p.dropFirstWindow()
	}
	return err
}

func (p *panes[I, K, A, O]) Discard(_ *core.Call, clock core.Clock) {
	if p.early != 0 && p.early == p.Due()[core.ProcessingClock] && clock == core.ProcessingClock {
		p.early, p.base, p.redo = 0, nil, nil
	} else if len(p.list) > 0 {
		p.dropFirstWindow()
	}
}

// firstWindow returns a window's number in a grid, or else its pane's index.
func (p *panes[I, K, A, O]) firstWindow() int64 {
	if p.fold.grid.Size > 0 {
		return p.list[0].First
	}
	return 0
}

func (p *panes[I, K, A, O]) dropFirstWindow() {
	if p.base, p.redo = nil, nil; p.fold.grid.Size == 0 {
		p.list[0], p.list = pane[A]{}, p.list[1:]
		return
	}
	k := p.list[0].First
	for i := 0; i < len(p.list) && p.list[i].First == k; i++ {
		p.list[i].First++
	}
	for len(p.list) > 0 && p.list[0].Empty() {
		p.list[0], p.list = pane[A]{}, p.list[1:]
	}
}

func (p *panes[I, K, A, O]) emitEarly(c *core.Call, key K) {
	next := p.list[0].First
	for i, changed := range p.list {
		switch {
		case !changed.fresh:
		case p.fold.grid.Size == 0:
			p.emitWindow(c, key, int64(i), false)
		default:
			for next = max(next, changed.First); next <= changed.Last; next++ {
				p.emitWindow(c, key, next, false)
			}
		}
	}
	for i := range p.list {
		p.list[i].fresh = false
	}
	p.early, p.base, p.redo = 0, nil, nil
}

// emitWindow emits the result of a window, which is named as by firstWindow.
func (p *panes[I, K, A, O]) emitWindow(c *core.Call, key K, k int64, final bool) {
	f, r := p.fold, Result[K, A]{Key: key, Final: final}
	var start, end core.Time
	if f.grid.Size > 0 {
		start, end = f.grid.Start(k), f.grid.End(k)
		r.Value, r.Version = p.merged(k)
	} else {
		only := &p.list[k]
		start, end, r.Value, r.Version = core.Time(only.First), core.Time(only.Last), only.acc, only.values
	}
	if r.Start, r.End = start.Std(), end.Std(); f.count > 0 {
		// Nothing else tells a key's windows apart.
		f.version = max(f.version+1, int64(c.Now))
		r.Version = f.version
	} else if final {
		r.Version++
	}
	if f.clock == core.EventClock {
		c.Stamp = core.Stamp{Time: end - 1, Horizon: end - 1}
	}
	f.emit(f.out.Main, r)
}

// merged returns the accumulator of a grid's window, and the number of its values.
func (p *panes[I, K, A, O]) merged(k int64) (acc A, values int64) {
	f := p.fold
	for i := 0; i < len(p.list) && p.list[i].First <= k; i++ {
		switch part := &p.list[i]; {
		case part.Last < k:
		case f.grid.Slide == f.grid.Size:
			return part.acc, part.values
		case values == 0:
			acc, values = f.copyOf(&part.acc), part.values
		default:
			acc, values = f.merge(acc, f.copyOf(&part.acc)), values+part.values
		}
	}
	return acc, values
}

// copyOf returns an accumulator that Merge may do as it likes with.
func (f *fold[I, K, A, O]) copyOf(acc *A) A {
	if f.codec.Plain {
		return *acc
	}
	own := new(A)
	encoded, err := f.codec.Append(nil, acc)
	if err == nil {
		err = f.codec.Decode(encoded, own)
	}
	if err != nil {
		panic(err)
	}
	return *own
}

func (*panes[I, K, A, O]) Create(*core.Call) error { return nil }
func (*panes[I, K, A, O]) Visit(*core.Call) error  { return nil }
func (*panes[I, K, A, O]) Passivate(*core.Call)    {}
