package acker_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/tuple"
)

func TestPoolCompletesEachTreeOnceUnderConcurrentAcks(t *testing.T) {
	const trees, ackers = 10_000, 8
	var completions [trees]atomic.Int32
	pool := acker.NewPool(acker.Config{Shards: 3, Completed: func(tags []uint64) {
		for _, tag := range tags {
			completions[tag].Add(1)
		}
	}})
	anchors := slices.Repeat([]tuple.Anchor{{Edge: 1<<ackers - 1}}, trees)
	for first := 0; first < trees; first += 100 {
		pool.Open(uint64(first), anchors[first:first+100])
	}
	var group sync.WaitGroup
	for bit := range ackers {
		group.Go(func() {
			acks := slices.Clone(anchors)
			for i := range acks {
				acks[i].Edge = 1 << bit
			}
			pool.Ack(acks...)
		})
	}
	group.Wait()
	for tag := range completions {
		if n := completions[tag].Load(); n != 1 || pool.Len() != 0 {
			t.Fatalf("tree %d completed %d times, and %d are left", tag, n, pool.Len())
		}
	}
}

// recorder returns a running pool, and what it has said so far.
func recorder(t *testing.T, census func(found func(tuple.Root))) (*acker.Pool, func() string) {
	var mu sync.Mutex
	var events []string
	say := func(event ...any) {
		mu.Lock()
		defer mu.Unlock()
		events = append(events, fmt.Sprint(event...))
	}
	pool := acker.NewPool(acker.Config{
		Timeout: 10 * time.Second, Census: census,
		Completed: func(tags []uint64) { say("completed ", tags) },
		Failed: func(_ tuple.Root, tag uint64, cause error) {
			say("failed ", tag, " ", errors.Is(cause, acker.ErrTimeout))
		},
		Drained: func(_ tuple.Root, tag uint64) { say("drained ", tag) },
	})
	go pool.Run(t.Context())
	return pool, func() string {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return fmt.Sprintf("%q", events)
	}
}

func want(t *testing.T, got string, events ...string) {
	t.Helper()
	if want := fmt.Sprintf("%q", events); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestPoolTimesOutWithinTenPercent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, events := recorder(t, nil)
		time.Sleep(390 * time.Millisecond)
		pool.Open(7, []tuple.Anchor{{Edge: 1}})
		time.Sleep(10*time.Second - 1)
		want(t, events())
		time.Sleep(time.Second)
		want(t, events(), "failed 7 true", "drained 7")
	})
}

func TestPoolSparesWhatTheCensusFinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trees := []tuple.Anchor{{Edge: 1}, {Edge: 1}}
		var slow atomic.Uint64
		var censuses atomic.Int32
		pool, events := recorder(t, func(found func(tuple.Root)) {
			censuses.Add(1)
			found(tuple.Root(slow.Load()))
		})
		pool.Open(1, trees)
		slow.Store(uint64(trees[0].Root))
		time.Sleep(9 * time.Second)
		if censuses.Load() > 0 {
			t.Error("a census was taken while nothing was overdue")
		}
		time.Sleep(time.Hour)
		pool.Ack(trees...)
		want(t, events(), "failed 2 true", "drained 2", "completed [1]")
	})
}

func TestAFailedTreeIsTrackedUntilItsTuplesAreBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, events := recorder(t, nil)
		trees := []tuple.Anchor{{Edge: 1}}
		pool.Open(1, trees)
		pool.Fail(trees[0].Root, errors.New("first"))
		pool.Fail(trees[0].Root, acker.ErrTimeout)
		want(t, events(), "failed 1 false")
		if !pool.Failing() {
			t.Error("the pool has no failed tree")
		}
		pool.Ack(trees...)
		want(t, events(), "failed 1 false", "drained 1")
		if pool.Failing() || pool.Len() > 0 {
			t.Error("the pool still has the tree")
		}
	})
}

func TestRejectEndsOnlyATreeWhoseLastTupleHasFailed(t *testing.T) {
	var heard []string
	pool := acker.NewPool(acker.Config{
		Failed:  func(_ tuple.Root, tag uint64, _ error) { heard = append(heard, fmt.Sprint("failed ", tag)) },
		Drained: func(_ tuple.Root, tag uint64) { heard = append(heard, fmt.Sprint("drained ", tag)) },
	})
	const edge, sibling = 0b01, 0b10
	trees := []tuple.Anchor{{Edge: edge}, {Edge: edge ^ sibling}, {Edge: edge}}
	pool.Open(0, trees)
	reject := func(tree int) bool { return pool.Reject(tuple.Anchor{Root: trees[tree].Root, Edge: edge}, nil) }
	if !reject(0) || pool.Failing() || pool.Failures() != 0 {
		t.Error("the failure of a tree's only tuple has left something to skip")
	}
	pool.Fail(trees[2].Root, nil)
	if reject(0) || reject(1) || reject(2) {
		t.Error("a tree was rejected that had ended, had another tuple, or had failed")
	}
	if want := []string{"failed 0", "drained 0", "failed 2"}; !slices.Equal(heard, want) || pool.Len() != 2 {
		t.Errorf("heard %q with %d trees left, want %q with 2", heard, pool.Len(), want)
	}
}
