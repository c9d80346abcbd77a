package fold

import (
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/window"
)

// cell implements [core.Cell].
type cell struct {
	logic *logic
	panes panes
	// early is when the next early results are due, or zero if none are.
	early core.Time
	// log is set while an [undoer] can bring the cell back from it. Any other change to the cell drops it.
	log *undoLog
}

// plan works out the edit that adds a value with a range. The new accumulator goes to scratch.
func (c *cell) plan(e *edit, r window.Range, value, scratch any) {
	accs := &c.logic.accs
	if c.logic.windows.sessions() {
		e.lo, e.hi = c.panes.overlapping(r)
	} else {
		e.lo, e.hi = c.panes.equal(r)
	}
	e.pane = pane{acc: scratch, Range: r, tally: tally(0).plus(1)}
	if e.lo == e.hi {
		accs.first(scratch, value)
		accs.check(scratch)
	}
	for i := e.lo; i < e.hi; i++ {
		old := &c.panes.list[i]
		if i == e.lo {
			accs.add(scratch, old.acc, value)
		} else {
			accs.merge(scratch, scratch, old.acc) // the value bridges two sessions
		}
		accs.check(scratch)
		e.pane.tally = e.pane.plus(old.values())
		e.pane.First = min(e.pane.First, old.First)
		e.pane.Last = max(e.pane.Last, old.Last)
	}
}

// lastPaneFor returns the last pane, if a value with a range goes to that alone and does not close it.
func (c *cell) lastPaneFor(r window.Range) *pane {
	if len(c.panes.list) == 0 {
		return nil
	}
	last, w := &c.panes.list[len(c.panes.list)-1], &c.logic.windows
	if last.Range == r && last.values()+1 != w.count || w.sessions() && last.First <= r.First && r.First < last.Last {
		return last
	}
	return nil
}

// grown notes that the accumulator of a pane has taken a value with a range.
func (c *cell) grown(call *core.Call, p *pane, r window.Range) {
	p.Last = max(p.Last, r.Last)
	p.tally = p.plus(1)
	c.changed(call)
}

// changed schedules early results, if the bolt has them.
func (c *cell) changed(call *core.Call) {
	if every := c.logic.early; every != nil && c.early == 0 {
		c.early = call.Now + core.Time(*every)
	}
}

func (c *cell) empty() {
	c.panes.dropAll(&c.logic.accs)
	c.log = nil
}

func (c *cell) Peek() uint64 { return uint64(len(c.panes.list)) + uint64(c.early) }

func (c *cell) Recycle() {
	c.empty()
	c.panes.list = nil
	c.early = 0
	c.logic.spare.Put(c)
}

// closes returns the end of the first window in time, or zero if there is none.
func (c *cell) closes() core.Time {
	switch w := &c.logic.windows; {
	case len(c.panes.list) == 0:
		return 0
	case w.onGrid():
		return w.grid.End(c.panes.list[0].First)
	case w.sessions():
		return core.Time(c.panes.list[0].Last)
	}
	return 0
}

func (c *cell) Due() (due core.Timers) {
	due[c.logic.windows.clock] = c.closes()
	if len(c.panes.list) > 0 && c.early != 0 {
		due.Lower(core.ProcessingClock, c.early)
	}
	return due
}

func (c *cell) Fire(call *core.Call, clock core.Clock) error {
	if err := c.parseKey(call); err != nil || len(c.panes.list) == 0 {
		return err
	}
	closes := c.closes()
	if clock == c.logic.windows.clock && closes != 0 && (clock == core.EventClock || closes <= call.Now) {
		c.closeFirstWindow(call)
	} else {
		c.emitEarly(call)
	}
	return nil
}

func (c *cell) End(call *core.Call) error {
	if err := c.parseKey(call); err != nil || len(c.panes.list) == 0 {
		return err
	}
	c.closeFirstWindow(call)
	return nil
}

func (c *cell) Discard(_ *core.Call, clock core.Clock) {
	if clock == core.ProcessingClock && c.early != 0 && c.early == c.Due()[core.ProcessingClock] {
		c.early = 0
		c.log = nil
	} else if len(c.panes.list) > 0 {
		c.dropFirstWindow()
	}
}

func (*cell) Create(*core.Call) error { return nil }
func (*cell) Visit(*core.Call) error  { return nil }
func (*cell) Passivate(*core.Call)    {}

// parseKey makes the cell's key the current one.
func (c *cell) parseKey(call *core.Call) error {
	return c.logic.keys.Parse(c.logic.windows.keyName(call.Key))
}

func (c *cell) closeFirstWindow(call *core.Call) {
	first := &c.panes.list[0]
	if c.logic.windows.onGrid() {
		c.emitOfGrid(call, first, first.First, true)
	} else {
		c.logic.emitPane(call, first, true)
	}
	c.dropFirstWindow()
}

func (c *cell) dropFirstWindow() {
	c.log = nil
	if c.logic.windows.onGrid() {
		c.panes.dropFirstOfGrid(&c.logic.accs)
	} else {
		c.panes.dropFirst(&c.logic.accs)
	}
}

// emitEarly emits each window that has changed since the last call.
func (c *cell) emitEarly(call *core.Call) {
	list := c.panes.list
	next := list[0].First // the first window of a grid that has not been emitted
	for i := range list {
		p := &list[i]
		if !p.fresh() {
			continue
		}
		if !c.logic.windows.onGrid() {
			c.logic.emitPane(call, p, false)
			continue
		}
		for next = max(next, p.First); next <= p.Last; next++ {
			c.emitOfGrid(call, p, next, false)
		}
	}
	for i := range list {
		list[i].tally = list[i].stale()
	}
	c.early = 0
	c.log = nil
}

// emitOfGrid emits window k, given one of its panes. A tumbling window has no other.
func (c *cell) emitOfGrid(call *core.Call, p *pane, k int64, final bool) {
	l := c.logic
	acc, values := p.acc, p.values()
	if l.windows.sliding() {
		acc, values = c.panes.merged(k, &l.accs)
	}
	l.emitResult(call, acc, values, l.windows.grid.Start(k), l.windows.grid.End(k), final)
}
