package report

import (
	"bytes"
	"encoding/base64"
	"html/template"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/holdfast/holdfast/bench/internal/oracle"
	"github.com/holdfast/holdfast/bench/internal/scenario"
)

// The size of a chart, and the room for the labels on its left, which is fixed
// so that the time axes of all charts line up.
const chartWidth, chartHeight, chartGutter = 720, 130, 52

var (
	blue  = color.NRGBA{0x1f, 0x5f, 0xbf, 0xff}
	teal  = color.NRGBA{0x0f, 0x8a, 0x7a, 0xff}
	shade = color.NRGBA{0xe8, 0x59, 0x3c, 0x24}
	faint = color.NRGBA{0xe3, 0xe6, 0xea, 0xff}
)

// chart is one picture of the page.
type chart struct {
	Title string
	Image template.URL

	log    bool
	series []series
}

type series struct {
	color color.Color
	value func(oracle.Point) float64
}

func gauge(g int, scale float64) []series {
	return []series{{blue, func(p oracle.Point) float64 { return float64(p.Gauges[g]) / scale }}}
}

func charts(r scenario.Result) ([]chart, error) {
	all := []chart{
		{Title: "Messages completed per second", series: []series{{blue, func(p oracle.Point) float64 { return p.Throughput }}}},
		{Title: "Latency from when a message was due, in ms: p99 in blue, p50 in green", log: true, series: []series{
			{teal, func(p oracle.Point) float64 { return p.P50 }}, {blue, func(p oracle.Point) float64 { return p.P99 }},
		}},
		{Title: "Pending messages", series: gauge(oracle.Pending, 1)},
	}
	if len(r.Usage) > 0 {
		all = append(all,
			chart{Title: "Live heap, in MiB", series: gauge(oracle.HeapBytes, 1<<20)},
			chart{Title: "Goroutines", series: gauge(oracle.Goroutines, 1)},
			chart{Title: "Redis keys and fields", series: gauge(oracle.StoredEntries, 1)})
	}
	for i := range all {
		if err := all[i].draw(r); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c *chart) draw(r scenario.Result) error {
	p, grid := plot.New(), plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = faint, faint
	p.Add(grid, windows(r.Faults))
	for _, s := range c.series {
		for _, points := range c.stretches(r.Points, s.value) {
			line, err := plotter.NewLine(points)
			if err != nil {
				return err
			}
			line.Color, line.Width = s.color, 1.2
			p.Add(line)
		}
	}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, seconds(r), 0, max(p.Y.Max*1.05, 1)
	p.X.Tick.Marker, p.Y.Tick.Marker = labelled{" s"}, labelled{}
	if c.log {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
		p.Y.Min, p.Y.Max = 0.1, math.Pow(10, math.Ceil(math.Log10(p.Y.Max)))
	}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Tick.Label.Font = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 8.5}
		axis.Color, axis.Tick.Color, axis.Padding, axis.Tick.Length = faint, faint, 0, 3
	}

	image := vgsvg.New(chartWidth, chartHeight)
	canvas := draw.Crop(draw.New(image), 0, 0, 0, -4)
	p.Draw(draw.Crop(canvas, chartGutter-p.DataCanvas(canvas).Min.X, 0, 0, 0))
	var svg bytes.Buffer
	if _, err := image.WriteTo(&svg); err != nil {
		return err
	}
	c.Image = template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg.Bytes()))
	return nil
}

// stretches returns the lines of a series. A latency has a gap where nothing completed.
func (c *chart) stretches(points []oracle.Point, value func(oracle.Point) float64) (lines []plotter.XYs) {
	gap := true
	for i, point := range points {
		if c.log && point.Throughput == 0 {
			gap = true
			continue
		}
		if gap {
			lines, gap = append(lines, nil), false
		}
		xy := plotter.XY{X: (float64(i) + 0.5) * oracle.Step.Seconds(), Y: value(point)}
		if c.log {
			xy.Y = max(xy.Y, 0.1)
		}
		lines[len(lines)-1] = append(lines[len(lines)-1], xy)
	}
	return lines
}

func seconds(r scenario.Result) float64 {
	return float64(max(len(r.Points), 1)) * oracle.Step.Seconds()
}

// windows shades the times of the faults.
type windows []scenario.Window

func (all windows) Plot(c draw.Canvas, p *plot.Plot) {
	x, _ := p.Transforms(&c)
	for _, w := range all {
		from, until := x(float64(w.From)/1000), x(float64(w.Until)/1000)
		c.FillPolygon(shade, c.ClipPolygonX([]vg.Point{{X: from, Y: c.Min.Y}, {X: until, Y: c.Min.Y}, {X: until, Y: c.Max.Y}, {X: from, Y: c.Max.Y}}))
	}
}

// labelled is the default ticks, with separators and a unit.
type labelled struct{ unit string }

func (l labelled) Ticks(lo, hi float64) []plot.Tick {
	ticks := plot.DefaultTicks{}.Ticks(lo, hi)
	for i, tick := range ticks {
		if tick.Label != "" {
			ticks[i].Label = english.Sprint(math.Round(tick.Value*100)/100) + l.unit
		}
		if tick.Label != "" && tick.Value >= 1000 {
			ticks[i].Label = count(tick.Value) + l.unit
		}
	}
	return ticks
}
