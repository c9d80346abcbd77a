package limits

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/replay"
)

// countKeys starts a worker that counts the numbers below n, each under a key of its own with some digits.
// It returns when all are counted.
func countKeys(t *testing.T, store replay.Store, n, digits, memory int) {
	key := func(v int) string { return fmt.Sprintf("%0*d", digits, v) }
	topology := holdfast.New("test")
	counts := holdfast.Bolt(holdfast.Spout(topology, "in", counting(n)), "count", bolt.CountBy(key).Memory(memory))
	var counted atomic.Int64
	holdfast.Bolt(counts, "sink", bolt.Sink(func(_ context.Context, r bolt.Result[string, int64]) error {
		counted.Add(r.Value)
		return nil
	}))
	holdfasttest.Start(t, topology, store, silent)
	for counted.Load() < int64(n) {
		time.Sleep(10 * time.Millisecond)
	}
}

func fileStore(t *testing.T) replay.Store {
	store, err := replay.Open(t.Context(), t.TempDir())
	e2e.Must(t, err)
	t.Cleanup(func() { e2e.Must(t, store.Close()) })
	return store
}

// The collector lets the heap grow to twice what is live, so state that is live within the setting is resident within twice that.
func TestStateStaysWithinItsMemory(t *testing.T) {
	// engineBytes is for the messages and the results that are in flight, and for the buffers of a commit.
	const engineBytes = 40 << 20
	for name, c := range map[string]struct{ keys, digits, memory int }{
		"many small keys":           {300_000, 7, 16 << 20},
		"ten times as much as fits": {10_000, 8000, 8 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			store := fileStore(t)
			before := liveHeap()
			countKeys(t, store, c.keys, c.digits, c.memory)
			grown := liveHeap() - before
			t.Logf("the heap has grown by %d MiB", grown>>20)
			if grown > c.memory+engineBytes {
				t.Error("that is too much")
			}
		})
	}
}
