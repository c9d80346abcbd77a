package flow

import (
	"sync"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/pace"
	"github.com/holdfast/holdfast/tuple"
)

// Sender is one task's end of an output, for emits that may come from any goroutine. It queues each
// tuple at once, except from a call of Gather until the next of Release. It is safe for concurrent use.
type Sender struct {
	// outlets has the routes, and counts the work.
	outlets *Outlets

	mu        sync.Mutex
	gathering bool
	gathered  []gathered // by subscriber
	// full has the lanes that Release has filled.
	full []Lane
}

// gathered is the tuples that a sender has for one subscriber.
type gathered struct {
	table   *Table
	batches []*batch.Batch // by lane, and nil until the first use
	// begun has the lanes whose batches may have tuples. The table is in use for as long as there are any.
	begun []int
}

// NewSender returns a sender that takes the place of the emits of some outlets.
func NewSender(outlets *Outlets) *Sender {
	return &Sender{outlets: outlets, gathered: make([]gathered, len(outlets.outlets))}
}

// Link begins a tuple for one receiver with [AddChild], or returns an error that ends the send.
// It is called with the sender locked.
type Link func(b *batch.Batch, destination uint64) error

// AddChild begins a tuple that is anchored to some parents. It counts as an emit of each.
func AddChild(b *batch.Batch, destination uint64, parents ...*batch.Parent) {
	for _, p := range parents {
		p.Advance()
	}
	if p := parents[0]; len(parents) == 1 && p.Root != 0 {
		addEdge(b, p, p.Edge(destination))
	} else {
		addLineage(b, batch.Join(destination, parents...))
	}
}

// Send sends the value that v points to. When a queue is full it calls block, which must call wait.
// A panic in a grouping passes to the caller.
func (s *Sender) Send(task int, v any, link Link, block func(wait func())) error {
	for subscriber := range s.gathered {
		if err := s.sendAlong(subscriber, task, v, link, block); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sender) sendAlong(subscriber, task int, v any, link Link, block func(wait func())) error {
	o := &s.outlets.outlets[subscriber]
	table := o.queue.Table()
	defer table.Release()
	lo, hi := o.lanes(table, v, task)
	for lane := lo; lane < hi; lane++ {
		full, err := s.add(subscriber, table, lane, func(b *batch.Batch) error {
			err := link(b, o.destination(lane-lo))
			if err == nil {
				s.outlets.addValue(b, v)
			}
			return err
		})
		if err != nil {
			return err
		}
		if full {
			block(table.lanes[lane].Wait)
		}
	}
	return nil
}

// add has a tuple appended to the batch of a lane, and reports whether the caller must wait for the lane.
func (s *Sender) add(subscriber int, table *Table, lane int, appendTo func(*batch.Batch) error) (full bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, queue := &s.gathered[subscriber], table.lanes[lane].queue
	if g.table != table {
		s.release(subscriber)
		g.table = table
		g.batches = make([]*batch.Batch, len(table.lanes))
	}
	if g.batches[lane] == nil {
		g.batches[lane] = queue.NewBatch()
	}
	b := g.batches[lane]
	if err := appendTo(b); err != nil {
		return false, err
	}
	if !s.gathering || b.Len() >= queue.pace.BatchTuples() || b.Bytes >= pace.MaxBatchBytes {
		return s.push(subscriber, lane), nil
	}
	if b.Len() == 1 {
		if len(g.begun) == 0 {
			table.users.Add(1)
		}
		g.begun = append(g.begun, lane)
	}
	return false, nil
}

func (s *Sender) push(subscriber, lane int) (full bool) {
	g := &s.gathered[subscriber]
	s.outlets.outlets[subscriber].pushed.Add(int64(g.batches[lane].Len()))
	g.batches[lane], full = g.table.lanes[lane].Push(g.batches[lane])
	return full
}

// Gather makes the sender keep its tuples until they fill a batch.
func (s *Sender) Gather() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathering = true
}

// Release queues all that has gathered, and ends the gathering. It does not wait.
func (s *Sender) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathering = false
	for subscriber := range s.gathered {
		s.release(subscriber)
	}
}

func (s *Sender) release(subscriber int) {
	g := &s.gathered[subscriber]
	if len(g.begun) == 0 {
		return
	}
	for _, lane := range g.begun {
		if g.batches[lane].Len() > 0 && s.push(subscriber, lane) {
			s.full = append(s.full, g.table.lanes[lane])
		}
	}
	g.begun = g.begun[:0]
	g.table.Release()
}

// Wait returns once the lanes that Release has filled have room.
func (s *Sender) Wait() {
	s.mu.Lock()
	full := s.full
	s.full = nil
	s.mu.Unlock()
	for _, lane := range full {
		s.outlets.block(lane.Wait)
	}
}

// Census calls found for the trees of the tuples that have gathered.
func (s *Sender) Census(found func(tuple.Root)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.gathered {
		for _, lane := range g.begun {
			for a := range g.batches[lane].Edges(0, g.batches[lane].Len()) {
				found(a.Root)
			}
		}
	}
}
