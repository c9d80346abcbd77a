package state_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/replay"
)

// appendTo runs a bolt that appends each value to a list in the state of its last digit, and refuses negative ones.
// It returns the sum of the list after each value.
func appendTo[S any](t *testing.T, store replay.Store, list func(*S) *[]int, values ...int) []int {
	var sums e2e.Seen[int]
	handle := func(_ context.Context, v int, s *bolt.State[int, S], out *bolt.Out[int]) error {
		if v < 0 {
			return bolt.Permanent(e2e.ErrBoom)
		}
		items, sum := list(&s.Value), 0
		*items = append(*items, v)
		for _, item := range *items {
			sum += item
		}
		out.Emit(sum)
		return nil
	}
	keyed := bolt.Keyed(func(v int) int { return max(v, -v) % 10 }, handle, nil).Partitions(1)
	_, w := e2e.Start(t, store, e2e.Emitting(values...), e2e.Feeding(keyed, &sums))
	synctest.Wait()
	e2e.Must(t, w.Stop())
	return sums.All()
}

func TestKeysThatWereStoredWithDifferentFieldsShareAPage(t *testing.T) {
	type first struct{ Items []int }
	type second struct {
		Name  string
		Items []int
	}
	type third struct {
		Items []int
		Count int
		Name  string
	}
	e2e.Bubble(t, func(t *testing.T) {
		store := replay.Memory()
		appendTo(t, store, func(s *first) *[]int { return &s.Items }, 1, 2, 3)
		appendTo(t, store, func(s *second) *[]int { return &s.Items }, 12, -3) // a call that fails saves its key too
		sums := appendTo(t, store, func(s *third) *[]int { return &s.Items }, 21, 22, 23)
		e2e.EqualSlices(t, "sums", sums, []int{1 + 21, 2 + 12 + 22, 3 + 23})
	})
}
