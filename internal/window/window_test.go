package window

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/core"
)

func TestATimeIsInExactlyTheWindowsOfItsRangeAndEachOfThoseInOneBlock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := Grid{Size: rapid.Int64Range(1, 30).Draw(t, "size")}
		g.Slide = rapid.Int64Range(1, g.Size).Draw(t, "slide")
		blocks := map[int64]int64{}
		for at := core.Epoch - 50; at < core.Epoch+50; at++ {
			block, first, second := g.Split(g.Containing(at))
			for k := int64(-100); k < 100; k++ {
				inFirst, inSecond := first.First <= k && k <= first.Last, second.First <= k && k <= second.Last
				if want := g.Start(k) <= at && at < g.End(k); want != (inFirst != inSecond) {
					t.Fatalf("window %d at %d: got %v and %v", k, at-core.Epoch, first, second)
				} else if !want {
					continue
				}
				own := block + map[bool]int64{true: 1}[inSecond]
				if earlier, ok := blocks[k]; ok && earlier != own {
					t.Fatalf("window %d is in blocks %d and %d", k, earlier, own)
				}
				blocks[k] = own
			}
		}
	})
}
