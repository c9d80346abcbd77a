package remote

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// A message is the sender's layout, the shape of its values, and then trees. A tree is consecutive tuples with one root.
// It begins with a byte that has these flags, and above them the step from the last tree's sequence number. The parts that
// the flags announce follow in this order, and then each tuple's edge, and its packed value as a text.
const (
	// newFamily announces a family. Without it, the last tree's repeats.
	newFamily = 1 << iota
	// oddPosition announces the difference between the position and [expectedPosition].
	oddPosition
	// newStamp announces the steps from the last tree's event time and horizon.
	newStamp
	hasTraces
	// manyTuples announces the number of tuples, which is otherwise one.
	manyTuples
	treeFlagBits = iota

	// longStep stands in the first byte for a step that comes right after it.
	longStep = 1<<(8-treeFlagBits) - 1
)

// The flags of a family.
const (
	replayable = 1 << iota
	several
)

// A tuple that crosses takes one in spanShare of the spans that its trace has left.
const spanShare = 8

var errMalformed = errors.New("the frame is malformed")

// origin is a tree's provenance, as its receiver keeps it.
type origin struct {
	// family is what consecutive trees tend to have in common. It is pending, and has no bounds.
	family *worker.Run
	worker.Message
}

func sameFamily(run, last *worker.Run) bool {
	return last != nil && run.Source == last.Source && run.Delivery == last.Delivery && run.Attempt == last.Attempt
}

// expectedPosition is right for an input with no positions, and for one whose positions count its messages.
func expectedPosition(last, seqStep uint64) uint64 {
	if last == 0 {
		return 0
	}
	return last + seqStep
}

// appendTree adds all of a tree but its tuples. Family is nil if it repeats, and last is zero for the first tree.
func appendTree(dst []byte, family *worker.Run, m, last *worker.Message, traces []batch.Trace, tuples int) []byte {
	step := m.Seq - last.Seq
	surprise := m.Position - expectedPosition(last.Position, step)
	flags := bit(family != nil, newFamily) | bit(surprise != 0, oddPosition) | bit(m.Stamp != last.Stamp, newStamp) |
		bit(traces != nil, hasTraces) | bit(tuples > 1, manyTuples)
	dst = append(dst, byte(min(step, longStep))<<treeFlagBits|flags)
	if step >= longStep {
		dst = binary.AppendVarint(dst, int64(step))
	}
	if family != nil {
		dst = appendFamily(dst, family)
	}
	if surprise != 0 {
		dst = binary.AppendVarint(dst, int64(surprise))
	}
	if flags&newStamp != 0 {
		dst = field.AppendStamp(dst, m.Stamp, last.Stamp)
	}
	if traces != nil {
		dst = appendTraces(dst, traces)
	}
	if tuples > 1 {
		dst = binary.AppendUvarint(dst, uint64(tuples))
	}
	return dst
}

// readTree is the reverse of appendTree. It turns the origin of the last tree into that of the next.
func readTree(r *field.Reader, o *origin) (traces []batch.Trace, tuples uint64) {
	flags := r.Byte()
	step := uint64(flags >> treeFlagBits)
	if step == longStep {
		step = uint64(r.Signed())
	}
	o.Seq += step
	o.Position = expectedPosition(o.Position, step)
	if flags&newFamily != 0 {
		o.family = readFamily(r)
	}
	if flags&oddPosition != 0 {
		o.Position += uint64(r.Signed())
	}
	if flags&newStamp != 0 {
		o.Stamp = r.StampAfter(o.Stamp)
	}
	if flags&hasTraces != 0 {
		traces = readTraces(r)
	}
	if flags&manyTuples != 0 {
		return traces, r.Number()
	}
	return traces, 1
}

func appendFamily(dst []byte, run *worker.Run) []byte {
	dst = append(dst, bit(run.Replayable, replayable)|bit(run.Several, several))
	dst = append(dst, run.Source[:]...)
	dst = binary.LittleEndian.AppendUint64(dst, run.Delivery)
	for _, text := range [...]string{run.Component, run.Label, run.Partition, run.FailedIn} {
		dst = field.AppendText(dst, text)
	}
	return binary.AppendUvarint(dst, uint64(run.Number))
}

func readFamily(r *field.Reader) *worker.Run {
	flags := r.Byte()
	run := &worker.Run{Pending: true}
	run.Replayable = flags&replayable != 0
	run.Several = flags&several != 0
	copy(run.Source[:], r.Bytes(uint64(len(run.Source))))
	run.Delivery = r.Word()
	for _, text := range [...]*string{&run.Component, &run.Label, &run.Partition, &run.FailedIn} {
		*text = string(r.Text())
	}
	run.Number = int(r.Number())
	return run
}

func bit(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func appendTraces(dst []byte, traces []batch.Trace) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(traces)))
	for _, t := range traces {
		spans := (max(t.Attempt.Budget.Load(), 0) + spanShare - 1) / spanShare
		t.Attempt.Budget.Add(-spans)
		if spans == 0 {
			t.Attempt.Budget.Add(-1) // it counts as left out
		}
		dst = field.AppendText(dst, (&telemetry.TraceContext{Context: t.Span}).Append(nil))
		dst = field.AppendText(dst, t.Attempt.MessageID)
		// The wait so far stands in for the time, since the workers' clocks may differ.
		for _, n := range []int64{int64(t.Attempt.Number), spans, int64(max(time.Since(t.Sent), 0))} {
			dst = binary.AppendUvarint(dst, uint64(n))
		}
	}
	return dst
}

func readTraces(r *field.Reader) (traces []batch.Trace) {
	for n := r.Number(); n > 0 && r.Err == nil; n-- {
		sender := telemetry.ReadTraceContext(r.Text())
		attempt := &batch.TracedAttempt{MessageID: string(r.Text()), Number: int(r.Number())}
		attempt.Budget.Store(int64(r.Number()))
		sent := time.Now().Add(-time.Duration(r.Number()))
		if sender != nil {
			traces = append(traces, batch.Trace{Span: sender.Context, Sent: sent, Attempt: attempt})
		}
	}
	return traces
}

// A reply is verdicts. Each is the number of a tree, and how many from there on have
// completed, or else zero and how that one has failed.
var failures = journal.NewFormat[journal.Failure]()

func appendCompleted(dst []byte, first, count uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, first), count)
}

func appendFailed(dst []byte, number uint64, failure tuple.Failure) []byte {
	return field.AppendText(appendCompleted(dst, number, 0), failures.Encode(journal.NewFailure(failure)))
}

func readVerdict(r *field.Reader) (first, count uint64, failure *tuple.Failure, err error) {
	first = r.Number()
	count = r.Number()
	if count > 0 || r.Err != nil {
		return first, count, nil, r.Err
	}
	stored, err := failures.Decode(r.Text())
	return first, 1, new(stored.Restore()), err
}
