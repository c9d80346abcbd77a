package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/bench/internal/oracle"
	"github.com/holdfast/holdfast/bench/internal/scenario"
)

const liveLabelWidth = 26

var bars = []rune(" ▁▂▃▄▅▆▇█")

// Live draws a running scenario on a terminal, over its last drawing.
type Live struct {
	Out   io.Writer
	Width int
	lines int
}

// Draw shows the latest points of the timeline.
func (l *Live) Draw(r scenario.Result) {
	if len(r.Points) == 0 {
		return
	}
	first := max(len(r.Points)-max(l.Width-liveLabelWidth-1, 1), 0)
	row := func(label string, value func(oracle.Point) float64) string {
		var values []float64
		for _, p := range r.Points[first:] {
			values = append(values, value(p))
		}
		line, top := []rune(fmt.Sprintf("%-13s%11s  ", label, count(values[len(values)-1]))), max(slices.Max(values), 1)
		for _, v := range values {
			line = append(line, bars[int((v/top*float64(len(bars)-1))+0.999)])
		}
		return string(line)
	}
	marks, on := []rune(strings.Repeat(" ", liveLabelWidth)), []string{}
	for i := first; i < len(r.Points); i++ {
		at, mark := int64(i+1)*oracle.Step.Milliseconds(), '·'
		if slices.ContainsFunc(r.Faults, func(w scenario.Window) bool { return at > w.From && (w.Until == 0 || at <= w.Until) }) {
			mark = '━'
		}
		marks = append(marks, mark)
	}
	for _, w := range r.Faults {
		if w.Until == 0 {
			on = append(on, w.Name)
		}
	}
	l.show(
		fmt.Sprintf("%s, seed %d, %.1f s, %d restarts", r.Scenario, r.Seed, float64(len(r.Points))*oracle.Step.Seconds(), r.Restarts),
		row("messages/s", func(p oracle.Point) float64 { return p.Throughput }),
		row("p99 ms", func(p oracle.Point) float64 { return p.P99 }),
		row("pending", func(p oracle.Point) float64 { return float64(p.Gauges[oracle.Pending]) }),
		string(marks),
		"faults: "+strings.Join(on, ", "),
	)
}

// Clear removes the drawing.
func (l *Live) Clear() { l.show() }

func (l *Live) show(lines ...string) {
	var screen strings.Builder
	if l.lines > 0 {
		fmt.Fprintf(&screen, "\x1b[%dF\x1b[J", l.lines)
	}
	for _, line := range lines {
		runes := []rune(line)
		screen.WriteString(string(runes[:min(len(runes), max(l.Width-1, 0))]) + "\n")
	}
	l.lines = len(lines)
	fmt.Fprint(l.Out, screen.String())
}
