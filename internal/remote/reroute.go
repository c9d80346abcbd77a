package remote

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
)

const (
	// The pauses between looks at a partition that is being loaded.
	firstReroutePause = 2 * time.Millisecond
	lastReroutePause  = 16 * time.Millisecond

	// Once this many tuples wait for such a partition, the bolt's tasks take no more.
	// Their queues then fill, and hold back the senders on every worker.
	maxReroutedTuples = 16384
	maxReroutedBytes  = 16 << 20
)

// rerouter keeps the tuples that have reached a task which does not hold their partition, or which must first ask
// whether they are replays. Its goroutine sends each on, once the partition is ready here or is another worker's.
type rerouter struct {
	bolt       *target
	partitions Partitions
	hash       func(v any) uint64
	waiting    *flow.Queue
}

func (r *rerouter) run(alive context.Context) {
	for alive.Err() == nil {
		if b := r.waiting.Take(0); b != nil {
			r.forward(alive, b)
			continue
		}
		select {
		case <-r.waiting.Park(0):
		case <-alive.Done():
		}
	}
}

func (r *rerouter) forward(alive context.Context, b *batch.Batch) {
	r.waiting.SetPace(time.Nanosecond)
	core.Sleep(alive, firstReroutePause) // the tuples may come straight back
	r.partitions.AwaitAnswer(alive)
	for i := 0; i < b.Len() && alive.Err() == nil; i++ {
		pause := backoff.Doubling{First: firstReroutePause, Max: lastReroutePause}
		for !r.pass(b, i) {
			tuples, bytes := r.waiting.Size()
			r.partitions.Jam(tuples >= maxReroutedTuples || bytes >= maxReroutedBytes)
			if !pause.Sleep(alive) {
				return
			}
		}
	}
}

// pass sends a tuple on, unless its partition is this worker's and is not ready.
func (r *rerouter) pass(b *batch.Batch, i int) bool {
	partition := r.partitionOf(b.Values.At(i))
	table := r.bolt.queue.Table()
	defer table.Release()
	lane := table.OfPartition(partition)
	if lane.Of(r.bolt.queue) && !r.partitions.Holds(partition) {
		return false
	}
	r.partitions.Jam(false) // the lane may have no room until the tasks take tuples again
	if _, full := lane.Push(b.Single(i)); full {
		lane.Wait()
	}
	return true
}

// partitionOf returns the partition of a value's key. If the user's function panics, any partition will do: its task
// calls the function again, and either fails the tuple or gives it back.
func (r *rerouter) partitionOf(value any) (partition int) {
	defer func() { _ = recover() }()
	return flow.Partition(r.hash(value), r.partitions.Count)
}
