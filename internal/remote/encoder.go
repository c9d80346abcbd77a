package remote

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// maxKeptMessageBytes is the largest buffer that an encoder keeps for its next message.
const maxKeptMessageBytes = 4 << 20

var errTupleTooLarge = errors.New("it is larger than the limit of 64 MiB")

// heldTree is the edges of some consecutive tuples in their one tree, or else a tuple's lineage.
type heldTree struct {
	tuple.Anchor
	lineage *batch.Lineage
}

func (t *heldTree) appendTo(anchors []tuple.Anchor) []tuple.Anchor {
	if t.lineage != nil {
		return append(anchors, t.lineage.Anchors...)
	}
	return append(anchors, t.Anchor)
}

// encoder turns batches into messages. It is pure.
type encoder struct {
	codec codec.Codec

	// These describe the last batch. Its message has so many tuples, of the trees that are sent.
	message []byte
	tuples  int
	sent    []heldTree
	// ended has the edges of the tuples that are left out because their trees have had their verdicts.
	ended      []tuple.Anchor
	unsendable []unsendable

	// family and last are those of the message's last tree.
	family *worker.Run
	last   worker.Message
}

// unsendable is a tree that is left out, because one of its tuples does not encode.
type unsendable struct {
	heldTree
	err error
}

// encode makes the message of a batch. It appends the trees that the message has to sent.
func (e *encoder) encode(layout uint64, b *batch.Batch, from *worker.Provenances, sent []heldTree) {
	*e = encoder{codec: e.codec, message: e.message[:0], sent: sent, ended: e.ended[:0]}
	e.message = binary.AppendUvarint(e.message, layout)
	e.message = field.AppendText(e.message, string(e.codec.Shape))
	for i := range from.Runs {
		if run := &from.Runs[i]; run.Pending {
			e.addRun(b, run, from.Messages)
		} else {
			e.ended = slices.AppendSeq(e.ended, b.Edges(run.Lo, run.Hi))
		}
	}
}

func (e *encoder) addRun(b *batch.Batch, run *worker.Run, messages []worker.Message) {
	var family *worker.Run // unless the message has it already
	if !sameFamily(run, e.family) {
		family = run
	}
	for hi := run.Lo; hi < run.Hi; {
		lo := hi
		tree := heldTree{Anchor: b.Anchors[lo], lineage: b.LineageOf(lo)}
		for hi = lo + 1; hi < run.Hi && tree.lineage == nil && b.Anchors[hi].Root == tree.Root; hi++ {
			tree.Edge ^= b.Anchors[hi].Edge
		}
		var traces []batch.Trace
		if tree.lineage != nil {
			traces = tree.lineage.Traces
		}
		message, err := e.appendTuples(appendTree(e.message, family, &messages[lo], &e.last, traces, hi-lo), b, lo, hi)
		if err != nil {
			e.unsendable = append(e.unsendable, unsendable{tree, err})
			continue
		}
		e.message = message
		e.tuples += hi - lo
		e.sent = append(e.sent, tree)
		e.last = messages[lo]
		if family != nil {
			e.family = family
			family = nil
		}
	}
}

func (e *encoder) appendTuples(dst []byte, b *batch.Batch, lo, hi int) (_ []byte, err error) {
	for i := lo; i < hi; i++ {
		// The edge goes along, so that a tuple has the same idempotency key on any worker.
		lead := b.Anchors[i]
		if lead.Root == 0 {
			lead = b.Lead(i)
		}
		dst = field.BeginText(binary.LittleEndian.AppendUint64(dst, lead.Edge))
		start := len(dst)
		if e.codec.Plain {
			dst, err = e.codec.Pack(dst, b.Values.At(i))
		} else {
			dst, err = e.packProtected(dst, b.Values.At(i))
		}
		switch {
		case err != nil:
			return nil, err
		case len(dst)-start > 2*core.MaxMessageBytes:
			return nil, errTupleTooLarge
		}
		dst = field.EndText(dst, start)
	}
	return dst, nil
}

// packProtected is for a value that may have methods of its own, which may panic.
func (e *encoder) packProtected(dst []byte, v any) (packed []byte, err error) {
	err = core.Protect(func() (err error) {
		packed, err = e.codec.Pack(dst, v)
		return err
	})
	return packed, err
}

// end lets go of the message if it is large.
func (e *encoder) end() {
	if cap(e.message) > maxKeptMessageBytes {
		e.message = nil
	}
}
