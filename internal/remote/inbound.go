package remote

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/tuple"
)

// inbound receives the tuples of one link, and owns their trees. It implements
// [transport.Receiver] and [worker.Owner].
type inbound struct {
	bolt  *target
	inlet *transport.Inlet
	lane  flow.Lane
	tags  uint64
	// decoder belongs to the link's goroutine.
	decoder decoder

	mu       sync.Mutex
	trees    numbered[origin]
	verdicts []byte
}

func (in *inbound) Receive(message []byte) error {
	r := field.Reader{Rest: message}
	if !in.bolt.env.Admits(in.inlet, r.Number()) {
		return errors.New("the sender is not a member")
	}
	d, received := &in.decoder, in.trees.blank()
	origins, err := d.decode(&r, received.trees)
	if err != nil {
		return err
	}
	received.trees = origins
	in.mu.Lock()
	first := in.trees.add(received)
	in.mu.Unlock()
	trees := in.bolt.env.Worker.Trees
	trees.Open(in.tags|first, d.trees)
	d.setRoots()
	for _, bad := range d.undecodable {
		err := fmt.Errorf("a tuple from another worker does not decode as %v: %w", in.bolt.valueType, bad.err)
		failure := &tuple.Failure{Cause: tuple.Failed, Component: in.bolt.name, Err: err}
		trees.Lose(failure, tuple.Anchor{Root: d.trees[bad.tree].Root, Edge: bad.edge})
	}
	if d.batch.Len() == 0 {
		return nil
	}
	d.batch.Bytes = len(message)
	empty, full := in.lane.Push(d.batch)
	d.batch = empty
	if full {
		in.lane.Wait()
	}
	return nil
}

func (in *inbound) Reply(dst []byte) ([]byte, time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	dst = append(dst, in.verdicts...)
	in.verdicts = in.verdicts[:0]
	return dst, in.lane.Pace()
}

func (in *inbound) Close() { in.bolt.env.Worker.Trees.Unregister(in.tags) }

func (in *inbound) Completed(tags []acker.Range) {
	defer in.inlet.Notify()
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, r := range tags {
		first := r.First & worker.SeqMask
		in.trees.settle(first, uint64(r.Len), func([]origin) {})
		in.verdicts = appendCompleted(in.verdicts, first, uint64(r.Len))
	}
}

func (in *inbound) Failed(_ tuple.Root, tag uint64, cause error) {
	w := in.bolt.env.Worker
	failure := tuple.Failure{Cause: tuple.Lost, Component: in.bolt.name, Err: cause}
	if reported, ok := cause.(*tuple.Failure); ok && w.Alive.Err() == nil { //nolint:errorlint // tasks pass it bare
		failure = *reported
	}
	failure.Worker = cmp.Or(failure.Worker, w.Name)
	defer in.inlet.Notify()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.verdicts = appendFailed(in.verdicts, tag&worker.SeqMask, failure)
}

func (in *inbound) Drained(_ tuple.Root, tag uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.trees.settle(tag&worker.SeqMask, 1, func([]origin) {})
}

func (in *inbound) Origin(_ tuple.Root, tag uint64) worker.Origin {
	var run worker.Run
	var messages [1]worker.Message
	in.Provenance([]uint64{tag}, &run, messages[:])
	id := tuple.NewID(run.Source)
	id.Seq = messages[0].Seq
	id.Label = run.Label
	if label := in.bolt.env.Labels[run.Component]; id.Label == "" && label != nil {
		id.Label = label(run.Partition, messages[0].Position)
	}
	return worker.Origin{ID: id, Attempt: run.Number, FailedIn: run.FailedIn}
}

func (in *inbound) Provenance(tags []uint64, run *worker.Run, messages []worker.Message) (n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	holding, _ := in.trees.holding(tags[0] & worker.SeqMask)
	first := holding.get(tags[0] & worker.SeqMask)
	if first == nil {
		return 1
	}
	run.Pending = true
	run.Source = first.family.Source
	run.Delivery = first.family.Delivery
	run.Attempt = first.family.Attempt
	for n, tag := range tags {
		o := holding.get(tag ^ in.tags) // the tag of another owner leaves bits that no number has
		if o == nil || o.family != first.family {
			return n
		}
		messages[n] = o.Message
	}
	return len(tags)
}
