package flow

import (
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/pace"
)

// backlog is the batches that wait in one lane, oldest first. It is pure.
type backlog struct {
	batches []*batch.Batch
	// offset counts the tuples of batches[0] that have been taken already.
	offset int
	bytes  int
	// pushed and taken count tuples since the start.
	pushed, taken uint64
}

func (l *backlog) empty() bool { return len(l.batches) == 0 }

func (l *backlog) tuples() int { return int(l.pushed - l.taken) }

// push adds a batch, and returns an empty one. Limit is how many tuples a batch should hold.
// A batch that is much smaller is merged into the one before it.
func (l *backlog) push(b *batch.Batch, limit int, spare *spares) *batch.Batch {
	l.pushed += uint64(b.Len())
	l.bytes += b.Bytes
	if !l.empty() && b.Len() <= limit/4 {
		tail := l.batches[len(l.batches)-1]
		if tail.Len()+b.Len() <= limit && tail.Bytes+b.Bytes <= pace.MaxBatchBytes {
			tail.Copy(b, 0, b.Len())
			b.Reset()
			return b
		}
	}
	l.batches = append(l.batches, b)
	return spare.get()
}

// pop removes the oldest batch, or a part of it if the bolt has slowed down since the batch was made.
func (l *backlog) pop(limit int, spare *spares) *batch.Batch {
	head := l.batches[0]
	b := head
	if l.offset > 0 || head.Len() > 2*limit {
		b = spare.get()
		b.Copy(head, l.offset, min(head.Len(), l.offset+limit))
	}
	l.offset += b.Len()
	l.taken += uint64(b.Len())
	l.bytes -= b.Bytes
	if l.offset == head.Len() {
		l.dropHead()
		l.offset = 0
		if b != head {
			spare.put(head)
		}
	}
	if l.empty() {
		l.bytes = 0 // the shares of a split batch are rounded
	}
	return b
}

// dropHead shifts a short list, which so needs no allocation, and advances in a long one.
func (l *backlog) dropHead() {
	if len(l.batches) <= 2*pace.QueueBatches {
		l.batches = slices.Delete(l.batches, 0, 1)
		return
	}
	l.batches[0] = nil
	l.batches = l.batches[1:]
}

// spares keeps a bounded number of empty batches for reuse.
type spares struct {
	column  batch.Values
	limit   int
	batches []*batch.Batch
}

func (s *spares) get() *batch.Batch {
	last := len(s.batches) - 1
	if last < 0 {
		return s.column.NewBatch()
	}
	b := s.batches[last]
	s.batches = s.batches[:last]
	return b
}

func (s *spares) put(b *batch.Batch) {
	if len(s.batches) < s.limit {
		b.Reset()
		s.batches = append(s.batches, b)
	}
}
