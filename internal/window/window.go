// Package window is the arithmetic of windows in time. It is pure.
//
// Window k of a [Grid] starts k slides after the start of 1970. A value belongs to
// a range of consecutive windows, and all values with the same range share a pane.
// So a value is added once however many windows it is in, and a window's result is
// a merge of panes.
package window

import "github.com/holdfast/holdfast/internal/core"

// Range is the windows from First to Last, or for a session the times from First up to Last.
type Range struct{ First, Last int64 }

// Grid is tumbling or sliding windows.
type Grid struct{ Size, Slide int64 }

// Containing returns the windows that have a time.
func (g Grid) Containing(t core.Time) Range {
	since := int64(t - core.Epoch)
	return Range{floorDiv(since-g.Size, g.Slide) + 1, floorDiv(since, g.Slide)}
}

// Start returns the first instant of a window.
func (g Grid) Start(k int64) core.Time { return core.Epoch + core.Time(k*g.Slide) }

// End returns the first instant after a window.
func (g Grid) End(k int64) core.Time { return g.Start(k) + core.Time(g.Size) }

// Span returns the times that are in just the windows of a range, which some time is: those from one up to another.
func (g Grid) Span(r Range) (from, to core.Time) {
	return max(g.Start(r.Last), g.End(r.First-1)), min(g.Start(r.Last+1), g.End(r.First))
}

// Split divides a range among blocks of windows, which are stored apart so that what
// is written of a key does not grow with how far behind the watermark is. It returns
// the block of the first part. The second part, which may be empty, is in the next.
func (g Grid) Split(r Range) (block int64, first, second Range) {
	perBlock := (g.Size + g.Slide - 1) / g.Slide
	block = floorDiv(r.First, perBlock)
	edge := (block + 1) * perBlock
	return block, Range{r.First, min(r.Last, edge-1)}, Range{edge, r.Last}
}

// Empty reports whether the range has no window.
func (r Range) Empty() bool { return r.Last < r.First }

// Before orders ranges by their first windows, and then by their last.
func (r Range) Before(other Range) bool {
	return r.First < other.First || r.First == other.First && r.Last < other.Last
}

func floorDiv(a, b int64) int64 {
	if a < 0 {
		return (a - b + 1) / b
	}
	return a / b
}
