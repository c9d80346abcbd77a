package worker

import (
	"sync"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/tuple"
)

// A lookup is for up to maxLookAhead tuples. It is for four times as many as the one before if it
// comes within nearTuples of that one's end, and otherwise for one.
const (
	maxLookAhead = 256
	nearTuples   = 4
)

// Labels has the sources that name their messages by position.
type Labels map[string]func(partition string, position uint64) string

// Descent is what the [Origin] of a tuple is made from. It is small, and stays valid after the verdict.
type Descent struct {
	family        *family
	seq, position uint64
}

// family is what the origins of a [Run] have in common.
type family struct {
	origin Origin
	// label, if set, names the messages of the partition by position.
	label     func(partition string, position uint64) string
	partition string
}

// Message returns the id of the tuple's message, and the number of the attempt.
func (d Descent) Message() (id tuple.ID, attempt int) {
	f := d.family
	id = f.origin.ID
	id.Seq = d.seq
	if f.label != nil && d.position != 0 {
		id.Label = f.label(f.partition, d.position)
	}
	return id, f.origin.Attempt
}

// Descents finds the origins of one task's tuples. A handler that asks about one tuple tends to ask about
// the next, so a lookup may be for those after it too. It is safe for concurrent use.
type Descents struct {
	worker *Worker

	mu sync.Mutex
	// ahead is nil until the first lookup.
	ahead *lookup
}

// lookup is what is known of some tuples of a batch, from an index on.
type lookup struct {
	first, reach int
	tuples       batch.Batch // with no values
	from         Provenances
	// run is the index of the run that was asked about last, and family is that run's, if it has been made.
	run    int
	family *family
	// base is the id of message zero of the latest partition, which is slow to make.
	base tuple.ID
}

// NewDescents returns the descents of a task that has no tuples yet.
func (w *Worker) NewDescents() *Descents { return &Descents{worker: w} }

// Forget must come before the task works on new tuples, since roots are used again in the long run.
func (d *Descents) Forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ahead != nil {
		d.ahead.tuples.Anchors = d.ahead.tuples.Anchors[:0]
	}
}

// Of returns the descent of tuple i, which has not been acked. For a tuple of several trees it is that of the first.
func (d *Descents) Of(b *batch.Batch, i int) Descent {
	if descent, pending := d.ofPending(b, i); pending {
		return descent
	}
	origin := d.worker.Trees.Origin(b.Lead(i).Root)
	return Descent{family: &family{origin: origin}, seq: origin.ID.Seq}
}

func (d *Descents) ofPending(b *batch.Batch, i int) (_ Descent, pending bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ahead == nil {
		d.ahead = new(lookup)
	}
	l := d.ahead
	n := i - l.first
	if n < 0 || n >= l.tuples.Len() || l.tuples.Anchors[n].Root != b.Lead(i).Root {
		l.look(d.worker.Trees, b, i)
		n = 0
	}
	run := l.runOf(n)
	if !run.Pending {
		return Descent{}, false
	}
	if l.family == nil {
		l.family = l.familyOf(run, d.worker.Labels)
	}
	m := &l.from.Messages[n]
	return Descent{l.family, m.Seq, m.Position}, true
}

func (l *lookup) look(trees *Trees, b *batch.Batch, first int) {
	if first > l.first+l.reach+nearTuples {
		l.reach = 0
	}
	l.reach = min(max(4*l.reach, 1), maxLookAhead)
	l.first = first
	l.run = 0
	l.family = nil
	l.tuples.Anchors = l.tuples.Anchors[:0]
	for i := first; i < min(first+l.reach, b.Len()); i++ {
		l.tuples.Anchors = append(l.tuples.Anchors, b.Lead(i))
	}
	trees.Look(&l.tuples, &l.from)
}

func (l *lookup) runOf(n int) *Run {
	for n < l.from.Runs[l.run].Lo {
		l.run--
		l.family = nil
	}
	for n >= l.from.Runs[l.run].Hi {
		l.run++
		l.family = nil
	}
	return &l.from.Runs[l.run]
}

func (l *lookup) familyOf(run *Run, labels Labels) *family {
	if l.base.Partition() != run.Source {
		l.base = tuple.NewID(run.Source)
	}
	f := &family{origin: Origin{ID: l.base, Attempt: run.Number}, partition: run.Partition}
	f.origin.ID.Label = run.Label
	if run.Label == "" {
		f.label = labels[run.Component]
	}
	return f
}
