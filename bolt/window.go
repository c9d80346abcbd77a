package bolt

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

// maxOverlap is how many sliding windows a value may be in.
const maxOverlap = 100_000

// Windows is a way of dividing each key's values.
//
// Windows in time go by event time if the spouts above have it, and close when the
// watermark passes their end. Otherwise they go by the worker's clock. They are
// counted from the start of 1970 in UTC, and last from a microsecond to ten years.
type Windows struct{ spec core.Windows }

// Tumbling returns windows of one size, back to back.
func Tumbling(size time.Duration) Windows { return Sliding(size, size) }

// Sliding returns windows of one size, of which one starts at each slide. The
// slide is at most the size, and at least a 100,000th of it.
func Sliding(size, slide time.Duration) Windows {
	return Windows{core.Windows{Size: size, Slide: slide}}
}

// Sessions returns windows that end once their key has had no value for a gap.
func Sessions(gap time.Duration) Windows { return Windows{core.Windows{Gap: gap}} }

// Counting returns windows of n values each, in the order in which they come.
func Counting(n int) Windows { return Windows{core.Windows{Count: n}} }

// ProcessingTime makes the windows go by the worker's clock, even if there is event time.
func (w Windows) ProcessingTime() Windows {
	w.spec.Processing = true
	return w
}

func (w Windows) valid() bool {
	span := func(d time.Duration) bool { return d >= time.Microsecond && d <= core.MaxSpan }
	s := w.spec
	return s.Count > 0 || span(s.Gap) || span(s.Size) && span(s.Slide) && s.Slide <= s.Size && s.Size/s.Slide <= maxOverlap
}

// Window makes an aggregate fold each window of a key apart, and emit a final result
// when the window closes. A window with no values has no result. The end of a bounded
// input closes all windows, and a stop closes none.
//
//	bolt.Window(bolt.Tumbling(time.Minute), bolt.Sum(customer, cents))
func Window[I any, K comparable, R any](windows Windows, aggregate Bolt[I, Result[K, R]]) Bolt[I, Result[K, R]] {
	return windowed(windows, aggregate)
}

func windowed[I, O any](w Windows, b Bolt[I, O]) Bolt[I, O] {
	const needs = "windows of 1 value or more, or from a microsecond to ten years long, that slide by at most their size and at least a 100,000th of it"
	if s := core.Sealed[core.Bolt[I, O]](b).Open().State; s != nil && s.Windows != nil {
		return refused[I, O]("it has been given windows twice")
	}
	return b.withState(needs, w.valid(), func(s *core.State[I, O]) { s.Windows = &w.spec })
}

func describeWindows(w *core.Windows, clock core.Clock) string {
	by := map[core.Clock]string{core.EventClock: " in event time", core.ProcessingClock: " in processing time"}[clock]
	switch {
	case w == nil:
		return "none"
	case w.Count > 0:
		return fmt.Sprintf("%d values", w.Count)
	case w.Gap > 0:
		return fmt.Sprintf("sessions with a gap of %v%s", w.Gap, by)
	}
	return fmt.Sprintf("%v every %v%s", w.Size, w.Slide, by)
}
