package field

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAStepComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		step := rapid.Int64().Draw(t, "step")
		for _, step := range []int64{step, step - step%millisecond, math.MinInt64, math.MaxInt64} {
			r := Reader{Rest: appendStep(nil, step)}
			if got := r.step(); got != step || r.Err != nil || len(r.Rest) > 0 {
				t.Fatalf("%d came back as %d, %v", step, got, r.Err)
			}
		}
	})
}

func TestATextCanBeWrittenInPlace(t *testing.T) {
	for _, length := range []int{0, 127, 128, 1 << 14} {
		text := strings.Repeat("x", length)
		begun := BeginText([]byte("before"))
		got := EndText(append(begun, text...), len(begun))
		if !bytes.Equal(got, AppendText([]byte("before"), text)) {
			t.Errorf("a text of %d bytes begins %q", length, got[:min(len(got), 12)])
		}
	}
}
