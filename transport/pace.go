package transport

import (
	"sync/atomic"
	"time"
)

const (
	// batchWork is how long a batch should keep its receiver busy: long enough
	// to hide the cost of moving it, short enough not to delay acks.
	batchWork      = time.Millisecond
	maxBatchTuples = 4096
	maxBatchBytes  = 1 << 20

	// A lane holds queueBatches batches. A slow task's lane holds up to
	// slowQueueTuples instead, which evens out the bursts of a keyed stream,
	// as long as that is no more than slowQueueWork to drain at a stop.
	queueBatches    = 4
	slowQueueTuples = 32
	slowQueueWork   = 200 * time.Millisecond
	maxQueueBytes   = 16 << 20

	// firstPace is assumed until a bolt has shown itself to be faster.
	firstPace = 100 * time.Millisecond
)

// pace estimates the time that a task needs for one tuple, and sizes batches
// and queues by it. The time is no less than the bolts below need, so a slow
// bolt shrinks the queues all the way up to the spout.
type pace struct{ perTuple atomic.Int64 }

// observe follows a slowdown at once, and a speed-up by at most four times a batch.
func (p *pace) observe(tuples int, took time.Duration) {
	p.perTuple.Store(max(int64(took)/int64(tuples), int64(p.get())/4, 1))
}

func (p *pace) get() time.Duration {
	if perTuple := p.perTuple.Load(); perTuple > 0 {
		return time.Duration(perTuple)
	}
	return firstPace
}

// tuplesIn returns how many tuples one task does in d, from 1 up to limit.
func (p *pace) tuplesIn(d time.Duration, limit int) int {
	return int(min(max(d/p.get(), 1), time.Duration(limit)))
}

func (p *pace) batchTuples() int { return p.tuplesIn(batchWork, maxBatchTuples) }

func (p *pace) queueTuples() int {
	return max(queueBatches*p.batchTuples(), p.tuplesIn(slowQueueWork, slowQueueTuples))
}
