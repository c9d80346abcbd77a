package replay_test

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/replay"
)

func TestDelaysDoubleUpToTheirLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		duration := rapid.Int64Range(1, math.MaxInt64)
		p := replay.Policy{FirstDelay: time.Duration(duration.Draw(t, "first")), MaxDelay: time.Duration(duration.Draw(t, "max"))}
		failures := rapid.IntRange(1, 200).Draw(t, "failures")
		longest, next := p.Delay(failures, 0), p.Delay(failures+1, 0)
		if longest <= 0 || longest > p.MaxDelay || next != p.MaxDelay && next != 2*longest {
			t.Fatalf("%v is followed by %v", longest, next)
		}
		if d := p.Delay(failures, rapid.Float64Range(0, 0.999).Draw(t, "jitter")); d > longest || d < longest/2 {
			t.Fatalf("jitter made %v of %v", d, longest)
		}
	})
}

func TestTheDefaultsTakeAboutAMinuteOrAnHour(t *testing.T) {
	for bounded, want := range map[bool]time.Duration{true: time.Minute, false: time.Hour} {
		p, total := replay.Policy{}.WithDefaults(bounded), time.Duration(0)
		for failures := 1; failures < p.Attempts; failures++ {
			total += p.Delay(failures, 0.5)
		}
		if (total-want).Abs() > want/10 || p.Attempts < 12 {
			t.Errorf("%+v takes %v, want about %v", p, total, want)
		}
	}
}
