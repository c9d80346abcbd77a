package report

import (
	"strings"
	"testing"

	"github.com/holdfast/holdfast/bench/internal/oracle"
	"github.com/holdfast/holdfast/bench/internal/scenario"
)

func TestLiveDrawsTheTimelineOverItsLastDrawing(t *testing.T) {
	var screen strings.Builder
	live, r := Live{Out: &screen, Width: 31}, scenario.Result{Scenario: "s", Faults: []scenario.Window{{Name: "outage", From: 300}}}
	for _, rate := range []float64{1, 8000, 4000, 0, 8000} {
		r.Points = append(r.Points, oracle.Point{Speed: oracle.Speed{Throughput: rate}})
	}
	live.Draw(r)
	live.Clear()
	for _, want := range []string{"messages/s         8,000  █▄ █\n", "··━━\n", "faults: outage\n\x1b[6F\x1b[J"} {
		if !strings.Contains(screen.String(), want) {
			t.Errorf("no %q in:\n%s", want, screen.String())
		}
	}
}
