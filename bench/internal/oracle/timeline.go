package oracle

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	// Step is the width of a point of the timeline.
	Step = 100 * time.Millisecond

	// Throughput has recovered once a window has this share of the steady rate.
	recoveredShare = 0.9
	recoveryWindow = 200 * time.Millisecond
	recoveryGrain  = 10 * time.Millisecond
)

// Speed is the throughput over some time, and the latency of the messages that
// completed in it, counted from when each was due.
type Speed struct {
	Throughput float64 `json:"throughput"`
	P50        float64 `json:"p50_ms"`
	P99        float64 `json:"p99_ms"`
	P999       float64 `json:"p999_ms"`
}

// Point is one step of the timeline.
type Point struct {
	Speed
	Gauges [Gauges]uint64
}

// Timeline is a run's speed over time, from the start of its load. It is not
// safe for concurrent use.
type Timeline struct {
	Points []Point
	Gauges [Gauges]uint64

	step      *hdrhistogram.Histogram
	phase     *hdrhistogram.Histogram
	phaseFrom time.Duration
	grains    []int32 // completions in each recoveryGrain
}

// NewTimeline returns a timeline in its first phase.
func NewTimeline() *Timeline {
	return &Timeline{step: newHistogram(), phase: newHistogram()}
}

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, time.Hour.Microseconds(), 2) }

func speedOf(h *hdrhistogram.Histogram, over time.Duration) Speed {
	ms := func(percent float64) float64 { return float64(h.ValueAtQuantile(percent)/10) / 100 }
	return Speed{float64(int64(float64(h.TotalCount()) / max(over, 1).Seconds())), ms(50), ms(99), ms(99.9)}
}

// Advance closes the points that have ended.
func (t *Timeline) Advance(now time.Duration) {
	for time.Duration(len(t.Points)+1)*Step <= now {
		t.Points = append(t.Points, Point{speedOf(t.step, Step), t.Gauges})
		t.step.Reset()
	}
	for time.Duration(len(t.grains))*recoveryGrain <= max(now, 0) {
		t.grains = append(t.grains, 0)
	}
}

// Complete records a message, at the time of the last Advance.
func (t *Timeline) Complete(latency time.Duration) {
	micros := min(max(latency, 0), time.Hour).Microseconds()
	_, _ = t.step.RecordValue(micros), t.phase.RecordValue(micros) // it is within their range
	t.grains[len(t.grains)-1]++
}

// EndPhase returns the speed since the last phase ended.
func (t *Timeline) EndPhase(now time.Duration) Speed {
	speed := speedOf(t.phase, now-t.phaseFrom)
	t.phase.Reset()
	t.phaseFrom = now
	return speed
}

// Recovery returns how long after a time the first window began that was back
// at the steady rate, and whether there was one.
func (t *Timeline) Recovery(healed time.Duration, rate float64) (time.Duration, bool) {
	const width = int(recoveryWindow / recoveryGrain)
	for first := int((healed + recoveryGrain - 1) / recoveryGrain); first+width <= len(t.grains); first++ {
		var early, late int32
		for i := range width / 2 {
			early, late = early+t.grains[first+i], late+t.grains[first+width/2+i]
		}
		// Each half, so that the burst after a stall does not make up for the stall.
		if float64(min(early, late)) >= recoveredShare*rate*recoveryWindow.Seconds()/2 {
			return time.Duration(first)*recoveryGrain - healed, true
		}
	}
	return 0, false
}
