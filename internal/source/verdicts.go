package source

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/probation"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// verdicts hears how the trees of a partition's messages end. It implements [worker.Owner].
type verdicts struct {
	source   *shared
	state    *state
	notifier *notifier
	tracing  tracing
	// tags is the high bits of the tags of the partition's trees.
	tags uint64
	// firstDelivery is the id of each message's first delivery here, and others count on from it.
	firstDelivery applied.Delivery
	// failedTrees remembers whose the failed trees were, while their tuples are out. The state's lock guards it.
	failedTrees map[tuple.Root]worker.Origin
}

func (v *verdicts) tag(seq uint64) uint64 { return v.tags | seq&worker.SeqMask }

// find returns the message of a tree that has yet to have its verdict.
func (v *verdicts) find(tag uint64) pending.Span {
	next := v.state.set.Next()
	return v.state.set.Find(next - (next-tag)&worker.SeqMask)
}

// Completed implements [worker.Owner].
func (v *verdicts) Completed(tags []acker.Range) {
	trees := 0
	for _, r := range tags {
		trees += r.Len
	}
	v.state.mu.Lock()
	defer v.state.unlock()
	defer v.land(trees)
	if trees == 0 || !v.state.phase.load().Settles() {
		return
	}
	now := time.Now()
	if v.source.isSpout() {
		first := v.find(tags[0].First)
		v.source.stats.Acked.Add(int64(trees))
		v.source.stats.Complete.Observe(now.Sub(v.state.set.Queue.AttemptTime(first.Segment, first.Lo)), trees)
	}
	for _, r := range tags {
		for done := 0; done < r.Len; {
			done += v.complete(v.find(r.First+uint64(done)), r.Len-done, now)
		}
	}
}

// complete settles a message, and those that follow it in its segment, up to a limit. It
// returns how many it has dealt with. The state is locked.
func (v *verdicts) complete(m pending.Span, limit int, now time.Time) int {
	set := v.state.set
	if v.source.config.ReplayAll && set.Repeat(m, now) {
		v.state.counts.replayed.Add(1)
		return 1
	}
	m = m.Extend(limit)
	v.state.counts.completed.Add(int64(m.Len()))
	v.tracing.completed(m)
	v.source.completions.add(v.source, &v.state.names, m, now)
	v.notifier.add(m, nil)
	set.Settle(m)
	return m.Len()
}

// Failed implements [worker.Owner].
func (v *verdicts) Failed(root tuple.Root, tag uint64, cause error) {
	v.state.mu.Lock()
	defer v.state.unlock()
	if !v.state.phase.load().Settles() {
		return
	}
	defer v.land(1)
	m := v.find(tag)
	v.failedTrees[root] = v.origin(m)
	v.judge(m, cause, v.state.set.MoveOut)
}

// Rejected is Failed and then Drained, for a tree whose last tuple has failed.
func (v *verdicts) Rejected(tag uint64, cause error) {
	v.state.mu.Lock()
	defer v.state.unlock()
	if !v.state.phase.load().Settles() {
		v.land(0)
		return
	}
	defer v.land(1)
	v.judge(v.find(tag), cause, v.state.set.MoveOutIdle)
}

// judge fails the message of a tree that has failed. The state is locked.
func (v *verdicts) judge(m pending.Span, cause error, moveOut func(*pending.Segment, int, time.Time) *pending.Segment) {
	if v.source.worker.Alive.Err() != nil {
		return // the stop is to blame, and the message stays pending as it was
	}
	failure := tuple.Failure{Cause: tuple.Lost, Component: v.source.name, Err: cause}
	if reported, ok := cause.(*tuple.Failure); ok { //nolint:errorlint // tasks pass it bare
		failure = *reported
	}
	now := time.Now()
	own := moveOut(m.Segment, m.Lo, now)
	failure.Err = v.source.explainLate(own, failure.Err)
	suspect := v.state.suspects.Judge(own.Seq(0), &failure, v.source.name, v.source.orders().Stage())
	v.failAt(now, own, &failure, suspect)
}

// Drained implements [worker.Owner].
func (v *verdicts) Drained(root tuple.Root, _ uint64) {
	v.state.mu.Lock()
	defer v.state.unlock()
	delete(v.failedTrees, root)
	v.land(0)
}

// Origin implements [worker.Owner].
func (v *verdicts) Origin(root tuple.Root, tag uint64) worker.Origin {
	v.state.mu.Lock()
	defer v.state.mu.Unlock()
	if origin, failed := v.failedTrees[root]; failed || !v.state.phase.load().Settles() {
		return origin
	}
	return v.origin(v.find(tag))
}

// Provenance implements [worker.Owner].
func (v *verdicts) Provenance(tags []uint64, run *worker.Run, messages []worker.Message) (n int) {
	v.state.mu.Lock()
	defer v.state.mu.Unlock()
	if !v.state.phase.load().Settles() {
		return 1
	}
	m := v.find(tags[0])
	segment := m.Segment
	v.describeRun(m, run)
	labelled := len(segment.Labels()) > 0
	firstTag := tags[0] - uint64(m.Lo)
	for n, tag := range tags {
		i := int(tag - firstTag)
		if i < 0 || i >= segment.Len() || !segment.IsOpen(i) || labelled && segment.Label(i) != run.Label {
			return n
		}
		message := &messages[n]
		message.Seq = segment.Seq(i)
		message.Position = segment.Offset(i)
		message.Stamp = segment.Stamp(i)
	}
	return len(tags)
}

// The methods below are called with the state locked.

func (v *verdicts) describeRun(first pending.Span, run *worker.Run) {
	segment := first.Segment
	run.Pending = true
	run.Source = v.state.names.Base.Partition()
	run.Delivery = uint64(v.firstDelivery)
	run.Attempt = worker.Attempt{
		Component:  v.source.name,
		Label:      segment.Label(first.Lo),
		Partition:  v.state.names.Partition,
		Number:     segment.Attempt(),
		FailedIn:   segment.FailedIn(),
		Replayable: !v.source.noReplay,
	}
	if record := segment.Record(); record != nil && record.Delivery() > 0 {
		run.Delivery = uint64(v.firstDelivery.Again(record.Delivery(), record.Repeated()))
	}
}

func (v *verdicts) origin(m pending.Span) worker.Origin {
	return worker.Origin{ID: v.state.names.In(m.Segment, m.Lo), Attempt: m.Segment.Attempt(), FailedIn: m.Segment.FailedIn()}
}

func (v *verdicts) land(trees int) {
	queue := &v.state.set.Queue
	queue.Land(trees)
	if queue.InFlight() == 0 && v.source.ended.Load() {
		v.source.progress.Raise()
	}
}

// noTupleOut reports whether every tuple of the partition's trees is back.
func (v *verdicts) noTupleOut() bool {
	return v.state.set.Queue.InFlight() == 0 && len(v.failedTrees) == 0
}

// fail fails a message that has a record. On entry, Final marks a permanent failure.
func (v *verdicts) fail(own *pending.Segment, failure tuple.Failure, suspect bool) {
	v.failAt(time.Now(), own, &failure, suspect)
}

func (v *verdicts) failAt(now time.Time, own *pending.Segment, failure *tuple.Failure, suspect bool) {
	failure.Worker = cmp.Or(failure.Worker, v.source.worker.Name)
	failure.Time = now
	failure.Final = failure.Final || v.source.noReplay
	attempt := v.tracing.describe(own, 0)
	v.state.set.Fail(own, failure, pending.Circumstances{
		Suspect:     suspect,
		BriefErrors: v.source.budget.wantsBriefErrors(),
		Jitter:      rand.Float64(),
	})
	v.tracing.failed(own, attempt, failure)
	switch {
	case !failure.Final:
		v.state.counts.replayed.Add(1)
		v.notifier.add(own.All(), failure)
	case v.source.noReplay:
		v.state.counts.dropped.Add(1)
		v.notifier.add(own.All(), failure)
		v.state.set.Settle(own.All())
	}
}

// bury settles a message whose dead letter the store has confirmed. Only then does the spout hear of its last failure.
func (v *verdicts) bury(own *pending.Segment) {
	v.state.counts.dead.Add(1)
	v.notifier.add(own.All(), own.Record().Final())
	v.state.set.Bury(own)
	v.source.progress.Raise()
}

// carryOut does what the probation has ruled for a message that has a record, and does not wait in the queue.
func (v *verdicts) carryOut(ruling probation.Ruling, own *pending.Segment) {
	switch ruling {
	case probation.Convicted:
		v.fail(own, tuple.Failure{Cause: tuple.Crashed, Component: v.source.name}, true)
	case probation.Suspected:
		v.state.set.Queue.AddSuspect(own)
	case probation.Cleared:
		v.state.set.Queue.AddRetry(own)
	}
}

// accuseFailedTrees is for a crash of another worker. A tree that had failed before
// it gets no verdict from it, so those that still have tuples out are suspects.
func (v *verdicts) accuseFailedTrees() {
	accused := map[uint64]bool{}
	for _, origin := range v.failedTrees {
		if seq := origin.ID.Seq; v.state.set.HasRecord(seq) && v.state.suspects.AccuseOutstanding(seq) {
			accused[seq] = true
		}
	}
	if len(accused) > 0 {
		v.state.set.Accuse(accused)
	}
}
