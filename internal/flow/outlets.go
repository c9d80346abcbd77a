package flow

import (
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/tuple"
)

// Outlets is one task's end of an output. Work is safe from any goroutine,
// and its other methods belong to the task's.
type Outlets struct {
	parent *batch.Parent
	block  func(wait func())
	sizer
	outlets []outlet
	run     Run
	// full has the lanes that Push has filled, until Flush has waited for them.
	full []Lane
	// routed says that the outlets are using their tables, as they do from an emit until the next flush.
	routed bool
	// plain says so too, and that an [Emitter] can carry out each subscriber's grouping.
	plain bool
}

// outlet gathers the tuples for one subscriber.
type outlet struct {
	route
	table   *Table
	shuffle int // the lane that has the turn
	// batches has one for each lane that has had a tuple since the last flush, and used lists those lanes.
	batches []*batch.Batch
	used    []int
	spare   []*batch.Batch
	limit   int          // the tuples in a full batch
	pushed  atomic.Int64 // tuples, since the last call of Work
}

// NewOutlets returns outlets whose emits are anchored to whatever *parent is at
// the time. When a queue is full they call block, which must call wait.
func (o *Output) NewOutlets(parent *batch.Parent, block func(wait func())) *Outlets {
	s := &Outlets{parent: parent, block: block, sizer: o.sizer, outlets: make([]outlet, len(o.routes))}
	for i, r := range o.routes {
		s.outlets[i].route = r
		s.outlets[i].limit = 1
	}
	return s
}

// useTables begins a use of each subscriber's current table.
func (s *Outlets) useTables() {
	s.routed = true
	s.plain = true
	for i := range s.outlets {
		o := &s.outlets[i]
		s.plain = s.plain && !o.grouping.needsPointer()
		table := o.queue.Table()
		if table == o.table {
			continue
		}
		o.table = table
		o.shuffle = table.tasks
		o.batches = make([]*batch.Batch, len(table.lanes))
	}
}

// Emit anchors the value that v points to to the parent, and adds it to the batches of its receivers.
// Only subscribers with a direct grouping heed the task, which may be [NoTask].
// A panic in a grouping passes to the caller, with the parent's children intact.
func (s *Outlets) Emit(task int, v any) {
	if !s.routed {
		s.useTables()
	}
	s.parent.Advance()
	for i := range s.outlets {
		s.emitAlong(&s.outlets[i], task, v)
	}
}

// emitAlong is Emit for one subscriber.
func (s *Outlets) emitAlong(o *outlet, task int, v any) {
	p := s.parent
	lo, hi := o.shuffle, o.shuffle+1
	if o.grouping.spread != anyTask {
		lo, hi = o.lanes(o.table, v, task)
	}
	for lane := lo; lane < hi; lane++ {
		b := o.batch(lane)
		if to := o.destination(lane - lo); p.Root == 0 {
			addLineage(b, batch.Join(to, p))
		} else {
			addEdge(b, p, p.Edge(to))
		}
		s.addValue(b, v)
		if o.filled(b) {
			s.pushAndWait(o, lane)
		}
	}
}

// batch returns the batch that gathers the tuples of a lane.
func (o *outlet) batch(lane int) *batch.Batch {
	if b := o.batches[lane]; b != nil {
		return b
	}
	return o.begin(lane)
}

func (o *outlet) begin(lane int) *batch.Batch {
	if last := len(o.spare) - 1; last >= 0 {
		o.batches[lane] = o.spare[last]
		o.spare = o.spare[:last]
	} else {
		o.batches[lane] = o.queue.NewBatch()
	}
	o.used = append(o.used, lane)
	return o.batches[lane]
}

func (o *outlet) filled(b *batch.Batch) bool {
	return b.Len() >= o.limit || b.Bytes >= pace.MaxBatchBytes
}

func addEdge(b *batch.Batch, p *batch.Parent, edge uint64) {
	p.Children ^= edge
	b.Anchors = append(b.Anchors, tuple.Anchor{Root: p.Root, Edge: edge})
}

func addLineage(b *batch.Batch, lineage batch.Lineage) {
	for i := range lineage.Traces {
		lineage.Traces[i].Sent = time.Now()
	}
	b.AddLineage(lineage)
}

func (s *Outlets) addValue(b *batch.Batch, v any) {
	b.Values.Add(v)
	b.Bytes += s.strings.Bytes(codec.Address(v))
	if s.size != nil {
		b.Bytes += s.size(v)
	}
}

// Flush pushes all that has gathered, and then waits for the lanes that it
// filled, so that a full one does not hold up the others.
func (s *Outlets) Flush() {
	s.Push()
	for _, lane := range s.full {
		s.block(lane.Wait)
	}
	clear(s.full)
	s.full = s.full[:0]
}

// Push is Flush, but leaves the waiting to the next.
func (s *Outlets) Push() {
	if !s.routed {
		return
	}
	s.routed = false
	s.plain = false
	for i := range s.outlets {
		o := &s.outlets[i]
		for _, lane := range o.used {
			if o.batches[lane].Len() > 0 && o.push(lane) {
				s.full = append(s.full, o.table.lanes[lane])
			}
			o.spare = append(o.spare, o.batches[lane])
			o.batches[lane] = nil
		}
		o.used = o.used[:0]
		o.table.Release()
	}
}

// Work returns how many tuples were pushed since the last call, and how long the
// slowest subscriber will need for its share.
func (s *Outlets) Work() (tuples int64, work time.Duration) {
	for i := range s.outlets {
		o := &s.outlets[i]
		pushed := o.pushed.Swap(0)
		tuples += pushed
		tasks := o.queue.routing.current().tasks
		work = max(work, time.Duration(pushed)*o.queue.pace.Get()/time.Duration(tasks))
	}
	return tuples, work
}

func (s *Outlets) pushAndWait(o *outlet, lane int) {
	if o.push(lane) {
		s.block(o.table.lanes[lane].Wait)
	}
}

// push hands the batch of a lane to its queue, and reports whether the lane is then full.
func (o *outlet) push(lane int) (full bool) {
	to := o.table.lanes[lane]
	o.pushed.Add(int64(o.batches[lane].Len()))
	o.batches[lane], full = to.Push(o.batches[lane])
	o.limit = to.queue.pace.BatchTuples()
	if lane == o.shuffle {
		o.shuffle++
		if o.shuffle == len(o.batches) {
			o.shuffle = o.table.tasks
		}
	}
	return full
}
