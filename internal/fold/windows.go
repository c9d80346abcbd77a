package fold

import (
	"encoding/binary"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/stateful"
	"github.com/holdfast/holdfast/internal/window"
)

// blockBytes is the length of the block number that follows the key, in the name of a grid's cell.
const blockBytes = 8

// windows is how a key's values are divided. At most one of grid, gap and count is set.
type windows struct {
	grid       window.Grid
	gap, count int64
	clock      core.Clock
}

func windowsOf(spec *core.Windows, run core.Circumstances) windows {
	w := windows{clock: core.ProcessingClock}
	if spec == nil {
		return w
	}
	w.grid = window.Grid{Size: int64(spec.Size), Slide: int64(spec.Slide)}
	w.gap = int64(spec.Gap)
	w.count = int64(spec.Count)
	if !spec.Processing && spec.Count == 0 && run.Timed != "" {
		w.clock = core.EventClock
	}
	return w
}

func (w *windows) onGrid() bool   { return w.grid.Size > 0 }
func (w *windows) sliding() bool  { return w.grid.Slide < w.grid.Size }
func (w *windows) sessions() bool { return w.gap > 0 }
func (w *windows) counting() bool { return w.count > 0 }

// keyName returns the name of a cell's key, given that of the cell.
func (w *windows) keyName(cellName string) string {
	if w.onGrid() {
		return cellName[:max(len(cellName)-blockBytes, 0)]
	}
	return cellName
}

// place is where one value goes: its cells, and its range in each.
type place struct {
	core.Place
	at     core.Time
	ranges [2]window.Range
	// lateFrom is the lowest horizon at which the value is late.
	lateFrom core.Time
	// All the times from spanFrom up to spanTo have the same cells and ranges.
	spanFrom, spanTo core.Time
	// buffer holds the name of a grid's cell.
	buffer []byte
}

// move gives the place the time of a call.
func (p *place) move(w *windows, call *core.Call) {
	p.at = call.Time
	if w.clock != core.EventClock {
		p.at = call.Now
	}
	if p.at < p.spanFrom || p.at >= p.spanTo {
		p.leaveSpan(w)
	}
}

func (p *place) leaveSpan(w *windows) {
	switch {
	case w.sessions():
		p.ranges[0] = window.Range{First: int64(p.at), Last: int64(p.at) + w.gap}
		p.lateFrom = p.at + 1 // a session could take any value, so one is late as soon as it is behind the horizon
		p.spanFrom, p.spanTo = p.at, p.at+1
	case w.onGrid():
		p.moveOnGrid(w.grid)
		if w.clock == core.EventClock {
			p.From, p.To = p.spanFrom, p.spanTo
		}
	default:
		p.spanTo = core.Never
	}
}

func (p *place) moveOnGrid(grid window.Grid) {
	all := grid.Containing(p.at)
	p.spanFrom, p.spanTo = grid.Span(all)
	p.lateFrom = grid.End(all.First)
	p.Block, p.ranges[0], p.ranges[1] = grid.Split(all)
	p.Cells = 2
	if p.ranges[1].Empty() {
		p.Cells = 1
	}
}

// name returns the name of one of the place's cells, given that of its key.
func (p *place) name(w *windows, key string, cell int) string {
	if !w.onGrid() {
		return key
	}
	p.buffer = binary.BigEndian.AppendUint64(append(p.buffer[:0], key...), uint64(p.Block+int64(cell)))
	return stateful.Borrow(p.buffer)
}
