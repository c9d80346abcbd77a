package state

import (
	"fmt"
	"math"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/worker"
)

// What becomes of a tuple.
const (
	toApply = applied.Apply
	toSkip  = applied.Skip
	toWait  = applied.Wait
)

const replayDiffers = "a replay brought other values than an earlier attempt, and so its message was counted again: " +
	"make the bolts above emit the same values each time, or give the bolt an Identity that leaves out what changes"

// replays recognises the tuples that a task must not apply, and records those that it has applied.
//
// For each batch the task calls begin, and for each pending run open. If the run is fresh, the task
// applies its tuples, and then calls add. If not, it calls check before each tuple, and add after it.
type replays struct {
	env     *env
	signals *signals
	held    *holdings
	talks   *talks
	// identity is nil if a value is recognised by the hash of its key.
	identity func(value any) uint64

	batch    *batch.Batch
	messages []worker.Message
	// These are of the open run. byValue says that its tuples need their identities.
	routes            routes
	floor             applied.Floor
	recorded, byValue bool

	// repeats counts the tuples that had been applied before, and differing the messages whose replays differed.
	repeats, differing int64
}

// begin comes before a batch. If that has the first tuples of a source partition's owner, it waits until
// the other partitions have told which of those may be replays, so that the others keep their order.
func (r *replays) begin(b *batch.Batch, from *worker.Provenances) {
	r.batch = b
	r.messages = from.Messages
	surveyed := true
	for n := range from.Runs {
		run := &from.Runs[n]
		if !run.Pending || !r.records(run) || !applied.Delivery(run.Delivery).First() {
			continue
		}
		r.route(run)
		for o := range r.routes.each {
			surveyed = r.talks.gate.Expect(*o) && surveyed
		}
	}
	if !surveyed {
		r.talks.awaitSurveys()
	}
}

func (r *replays) records(run *worker.Run) bool { return run.Replayable && !r.env.settings.AtLeastOnce }

func (r *replays) route(run *worker.Run) {
	delivery := applied.Delivery(run.Delivery)
	if known := r.routes.values; known == nil || known.Source != run.Source || known.Delivery != delivery {
		r.routes = newRoutes(r.env.paths[run.Component], run.Source, delivery)
	}
}

// open comes before the tuples of a pending run. It reports whether none of them needs a check.
func (r *replays) open(run *worker.Run) (fresh bool) {
	r.route(run)
	r.recorded = r.records(run)
	r.byValue = r.recorded && r.identity != nil && r.routes.byValue()
	r.floor = r.signals.floors.Load().Of[run.Source].Floor
	if r.allFresh(run) {
		return true
	}
	if r.recorded && r.routes.byValue() {
		for _, p := range r.held.list {
			p.Record.Unpack() // an earlier attempt with other keys may have gone to any of them
		}
	}
	return false
}

func (r *replays) allFresh(run *worker.Run) bool {
	from := r.floor.Below
	if r.recorded {
		for o := range r.routes.each {
			seq, ok := r.talks.gate.FreshFrom(*o)
			if !ok {
				return false
			}
			from = max(from, seq)
		}
	}
	lowest := uint64(math.MaxUint64)
	for i := run.Lo; i < run.Hi; i++ {
		lowest = min(lowest, r.messages[i].Seq)
	}
	return lowest >= from
}

// identify returns the hash that check and add take for tuple i. It may run the user's code.
func (r *replays) identify(i int, keyHash uint64) uint64 {
	if r.byValue {
		return r.hashValue(i)
	}
	return keyHash
}

func (r *replays) hashValue(i int) uint64 { return r.identity(r.batch.Values.At(i)) }

func (r *replays) message(i int) applied.Message {
	return applied.Message{Seq: r.messages[i].Seq, Position: r.messages[i].Position}
}

// check decides on tuple i, whose key is in a partition. It may run the user's code.
func (r *replays) check(p *owned, i int, hash uint64) applied.Verdict {
	m, values := r.message(i), r.routes.values
	switch {
	case r.floor.Settled(m.Seq): // the tuple is left over from an attempt that was given up elsewhere
		return toSkip
	case !r.recorded:
		return toApply
	case p.Record.MayHaveDropped(values.Source, m.Seq):
		return toWait
	}
	o := r.routes.of(r.batch, i, m.Seq)
	verdict := toSkip
	if !p.Record.HasNumber(o.Stream, m) {
		verdict = r.talks.gate.Rule(*o, m)
	}
	if verdict == toApply && r.repeatsValue(p, i, hash) {
		verdict = toSkip
	}
	switch {
	case verdict == toSkip:
		r.repeats++
	case verdict == toApply && o.Delivery.FollowsCompletion() && o == values:
		r.env.worker.Fatal(fmt.Errorf("bolt %s: %s", r.env.bolt, replayDiffers))
	}
	return verdict
}

// repeatsValue reports whether tuple i is on record by value, and if so records it again. That may
// also be true of a tuple that goes by number, if an earlier release or deploy has recorded it.
func (r *replays) repeatsValue(p *owned, i int, hash uint64) bool {
	m, values := r.message(i), r.routes.values
	if !p.Record.MayRepeat(values, m.Seq) {
		return false
	}
	if !r.byValue && r.identity != nil {
		hash = r.hashValue(i)
	}
	if !p.Record.Repeats(values, m, hash) {
		return false
	}
	p.Record.AddValue(values, m, hash)
	return true
}

// add records that the tuples of the open run from index lo on have been applied, given the partition and the hash of each.
func (r *replays) add(lo int, parts []*owned, hashes []uint64) {
	if !r.recorded {
		return
	}
	messages := r.messages[lo:][:len(parts)]
	if only := r.routes.only; only != nil {
		for n, p := range parts {
			p.Record.AddNumber(only, applied.Message{Seq: messages[n].Seq, Position: messages[n].Position})
		}
		return
	}
	values := r.routes.values
	for n, p := range parts {
		m := applied.Message{Seq: messages[n].Seq, Position: messages[n].Position}
		o := values
		if len(r.routes.numbers) > 0 {
			o = r.routes.of(r.batch, lo+n, m.Seq)
		}
		if o == values {
			p.Record.AddValue(o, m, hashes[n])
		} else {
			p.Record.AddNumber(o, m)
		}
	}
}

// trimmed comes after the records have been trimmed or swept by some floors.
func (r *replays) trimmed(floors *Floors) {
	r.talks.gate.Trim(floors.Get, floors.Complete)
	records := make([]*applied.Record, len(r.held.list))
	for i, p := range r.held.list {
		records[i] = &p.Record.Record
	}
	if n := applied.Differing(records); n > 0 {
		r.differing += int64(n)
		r.env.warn(replayDiffers)
	}
}
