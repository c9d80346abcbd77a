package flow

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/tuple"
)

// Queue is the input of one bolt. Each task has a lane of its own, and all
// share one more, so that a slow task hoards nothing of a shuffled stream.
//
// A producer adds its tuples first and waits for room afterwards, and a task's
// batch stays listed until it takes the next. So a census never misses a tuple
// that is changing hands. A Queue is safe for concurrent use.
type Queue struct {
	routing
	pace pace.Estimate

	mu    sync.Mutex
	lanes []queueLane // one for each task, then the shared one
	tasks []receiver
	// parked has the tasks that wait for input, in the order in which they began to.
	parked []int
	spare  spares
	closed bool
}

type queueLane struct {
	backlog
	drained sync.Cond // signalled when tuples are taken
}

// receiver is what a queue knows of one task.
type receiver struct {
	inHand *batch.Batch
	input  wake.Signal
	parked bool
	// sharedTurn says that the shared lane comes before the task's own.
	sharedTurn bool
}

func newQueue(tasks int, column batch.Values) *Queue {
	q := &Queue{
		lanes: make([]queueLane, tasks+1),
		tasks: make([]receiver, tasks),
		spare: spares{column: column, limit: 4 * pace.QueueBatches * tasks},
	}
	for i := range q.lanes {
		q.lanes[i].drained.L = &q.mu
	}
	for i := range q.tasks {
		q.tasks[i].input = wake.NewSignal()
	}
	q.RouteLocally(0)
	return q
}

// NewBatch returns an empty batch for the queue's values.
func (q *Queue) NewBatch() *batch.Batch { return q.spare.column.NewBatch() }

// Lane returns the lane of a task, or for [NoTask] the one that all share.
func (q *Queue) Lane(task int) Lane {
	if task == NoTask {
		task = q.sharedLane()
	}
	return Lane{q, task}
}

func (q *Queue) sharedLane() int { return len(q.tasks) }

// RouteLocally sends all to the queue's own tasks, which share some partitions in turn.
func (q *Queue) RouteLocally(partitions int) {
	lanes := make([]Lane, len(q.tasks))
	for i := range lanes {
		lanes[i] = q.Lane(i)
	}
	owners := make([]int, partitions)
	for i := range owners {
		owners[i] = i % len(lanes)
	}
	q.Route(NewTable(lanes, []Lane{q.Lane(NoTask)}, owners))
}

// Observe records how long a task took over some tuples, and how much work it
// made of them for the bolts below, which all the tasks share.
func (q *Queue) Observe(tuples int, took, below time.Duration) {
	q.pace.Observe(tuples, max(took, below*time.Duration(len(q.tasks))))
}

// SetPace is for a queue whose tuples are worked off elsewhere.
func (q *Queue) SetPace(perTuple time.Duration) { q.pace.Set(perTuple) }

func (q *Queue) push(lane int, b *batch.Batch) (empty *batch.Batch, full bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		b.Reset() // its edges stay in their trees, which therefore never complete
		return b, false
	}
	empty = q.lanes[lane].push(b, q.pace.BatchTuples(), &q.spare)
	q.wakeFor(lane)
	return empty, q.full(lane)
}

func (q *Queue) full(lane int) bool {
	maxTuples := q.pace.QueueTuples()
	maxBytes := pace.MaxQueueBytes
	if lane == q.sharedLane() {
		maxTuples *= len(q.tasks)
	} else {
		maxBytes /= len(q.tasks)
	}
	l := &q.lanes[lane]
	return !q.closed && (l.tuples() >= maxTuples || l.bytes >= maxBytes)
}

func (q *Queue) wait(lane int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.full(lane) {
		q.lanes[lane].drained.Wait()
	}
}

// Take returns a task's next batch, or nil if there is none. The task must be
// done with its last batch: its emits pushed, and its acks applied.
func (q *Queue) Take(task int) *batch.Batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unpark(task) // a signal left over from an earlier wait may have woken it
	r := &q.tasks[task]
	if r.inHand != nil {
		q.spare.put(r.inHand)
		r.inHand = nil
	}
	r.sharedTurn = !r.sharedTurn
	from, shared := &q.lanes[task], &q.lanes[q.sharedLane()]
	if !shared.empty() && (r.sharedTurn || from.empty()) {
		from = shared
	}
	if !from.empty() {
		r.inHand = from.pop(q.pace.BatchTuples(), &q.spare)
		from.drained.Broadcast()
	}
	if !shared.empty() {
		q.wakeFor(q.sharedLane())
	}
	return r.inHand
}

// Park returns a channel that is signalled when the task has input. If the task
// turns to something else first, it must call [Queue.Unpark].
func (q *Queue) Park(task int) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := &q.tasks[task]
	if !r.parked {
		r.parked = true
		q.parked = append(q.parked, task)
	}
	if !q.lanes[task].empty() || !q.lanes[q.sharedLane()].empty() {
		q.wakeFor(task)
	}
	return r.input
}

// Unpark withdraws a parked task, and hands any signal meant for it to another.
func (q *Queue) Unpark(task int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unpark(task)
	if !q.lanes[q.sharedLane()].empty() {
		q.wakeFor(q.sharedLane())
	}
}

func (q *Queue) unpark(task int) (wasParked bool) {
	if !q.tasks[task].parked {
		return false
	}
	q.tasks[task].parked = false
	i := len(q.parked) - 1
	for q.parked[i] != task {
		i--
	}
	q.parked = slices.Delete(q.parked, i, i+1)
	return true
}

// wakeFor wakes a task that reads a lane. For the shared lane that is the one
// that parked last, whose caches are warm.
func (q *Queue) wakeFor(lane int) {
	task := lane
	if lane == q.sharedLane() {
		if len(q.parked) == 0 {
			return
		}
		task = q.parked[len(q.parked)-1]
	}
	if q.unpark(task) {
		q.tasks[task].input.Raise()
	}
}

// AwaitTaken returns once the tasks have taken all that is queued now, or ctx has ended.
func (q *Queue) AwaitTaken(ctx context.Context) {
	defer context.AfterFunc(ctx, q.wakeWaiters)()
	q.mu.Lock()
	defer q.mu.Unlock()
	marks := make([]uint64, len(q.lanes))
	for i := range q.lanes {
		marks[i] = q.lanes[i].pushed
	}
	for i, mark := range marks {
		for q.lanes[i].taken < mark && !q.closed && ctx.Err() == nil {
			q.lanes[i].drained.Wait()
		}
	}
}

// Waiting is the index that a census gives a tuple which no task has taken.
const Waiting = -1

// Census calls found for the trees of all tuples that are queued or in a task's
// hands, with the task, or [NoTask] for the shared lane, and the tuple's index in
// that task's batch.
func (q *Queue) Census(found func(root tuple.Root, task, index int)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.lanes {
		task := i
		if i == q.sharedLane() {
			task = NoTask
		}
		offset := q.lanes[i].offset
		for _, b := range q.lanes[i].batches {
			for a := range b.Edges(offset, b.Len()) {
				found(a.Root, task, Waiting)
			}
			offset = 0
		}
	}
	for task, r := range q.tasks {
		for i := 0; r.inHand != nil && i < r.inHand.Len(); i++ {
			anchors := r.inHand.AnchorsOf(i)
			for n := range anchors { // the task may be writing their edges
				found(anchors[n].Root, task, i)
			}
		}
	}
}

// Size returns the number and the estimated bytes of the tuples that no task has taken.
func (q *Queue) Size() (tuples, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.lanes {
		tuples += q.lanes[i].tuples()
		bytes += q.lanes[i].bytes
	}
	return tuples, bytes
}

// Close releases all who wait on the queue. Tuples that come later are dropped.
func (q *Queue) Close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.wakeWaiters()
}

func (q *Queue) wakeWaiters() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.lanes {
		q.lanes[i].drained.Broadcast()
	}
}
