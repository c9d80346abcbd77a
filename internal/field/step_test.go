package field

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestAStepComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		step := rapid.Int64().Draw(t, "step")
		for _, step := range []int64{step, step - step%millisecond, math.MinInt64, math.MaxInt64} {
			r := Reader{Rest: AppendStep(nil, step)}
			if got := r.Step(); got != step || r.Err != nil || len(r.Rest) > 0 {
				t.Fatalf("%d came back as %d, %v", step, got, r.Err)
			}
		}
	})
}
