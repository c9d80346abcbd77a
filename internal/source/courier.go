package source

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/tuple"
)

// courier opens the trees of a round's messages, and emits their first tuples. It belongs to the pump's goroutine.
type courier struct {
	source   *shared
	state    *state
	verdicts *verdicts

	outlets *flow.Outlets
	emitter emitter
	parent  batch.Parent
	run     run
	// seed makes this partition's edge ids differ from every other's.
	seed uint64
	// trees has an entry for each message of the round, and traced for those that carry a trace.
	trees  []tuple.Anchor
	traced []tracedTree
	// inHand has the trees whose first tuples may not be in a queue yet. The state's lock guards it.
	inHand []tuple.Anchor
}

// FirstEdge returns the id from which the edges of a partition's message 0 are derived. Those of the others count on from it.
func FirstEdge(partition uuid.UUID) uint64 { return binary.BigEndian.Uint64(partition[:]) }

func (c *courier) open() {
	c.seed = FirstEdge(c.state.names.Base.Partition())
	// A pump has no handler whose timeout would have to be paused while a queue is full.
	c.outlets = c.source.output.NewOutlets(&c.parent, func(wait func()) { wait() })
	c.emitter = c.source.newEmitter(c.outlets)
}

func (c *courier) deliver(round *pending.Round) {
	c.openTrees(round)
	done, traced := 0, c.traced
	for _, m := range round.Spans {
		for m.Len() > 0 {
			// A run ends before a traced message, which is a run of its own.
			n := m.Len()
			var trace *batch.Trace
			switch {
			case len(traced) == 0:
			case traced[0].index == done:
				n = 1
				trace = traced[0].trace
				traced = traced[1:]
			default:
				n = min(n, traced[0].index-done)
			}
			n = c.emit(m.Segment.Span(m.Lo, m.Lo+n), c.trees[done:], trace)
			m.Lo += n
			done += n
		}
	}
	c.run = run{}
	c.outlets.Flush()
}

// openTrees opens a tree for each message, before any of its tuples can be acked.
func (c *courier) openTrees(round *pending.Round) {
	c.trees = slices.Grow(c.trees[:0], round.Len)[:round.Len]
	rest := c.trees
	for _, m := range round.Spans {
		trees := rest[:m.Len()]
		rest = rest[m.Len():]
		c.outlets.FirstEdges(trees, c.seed+m.First())
		c.source.worker.Trees.Open(c.verdicts.tag(m.First()), trees)
	}
	c.state.mu.Lock()
	c.inHand = c.trees
	c.state.mu.Unlock()
}

// emit sends messages up to the first that fails, and returns how many it dealt with.
func (c *courier) emit(m pending.Span, trees []tuple.Anchor, trace *batch.Trace) (n int) {
	fit := c.countFit(m)
	if fit == 0 {
		c.refuse(trees[0], 0, c.whyUnfit(m), true)
		return 1
	}
	c.run = run{
		parent:   &c.parent,
		messages: &m.Segment.Messages,
		lo:       m.Lo,
		trees:    trees[:fit],
		edge:     c.seed + m.First(),
		trace:    trace,
	}
	defer func() {
		if r := recover(); r != nil {
			c.refuse(trees[c.run.sent], c.parent.Children, core.Panic(r), false)
			n = c.run.sent + 1
		}
	}()
	if err := c.emitter(&c.run); err != nil {
		c.refuse(trees[c.run.sent], 0, err, true)
		return c.run.sent + 1
	}
	return fit
}

// countFit returns how many messages come before the first that has no value, or lacks its event time.
func (c *courier) countFit(m pending.Span) int {
	segment := m.Segment
	if record := segment.Record(); record != nil && record.Unreadable() {
		return 0
	}
	end := m.Hi
	if c.source.hasTime {
		end = segment.FirstUntimed(m.Lo, end)
	}
	// The label of a stateful bolt's result is the error that kept that from being made.
	for i := m.Lo; c.source.input.Fed && i < min(end, len(segment.Labels())); i++ {
		if segment.Label(i) != "" {
			end = i
		}
	}
	return end - m.Lo
}

// whyUnfit returns the error of a span's first message.
func (c *courier) whyUnfit(m pending.Span) (err error) {
	switch record := m.Segment.Record(); {
	case record != nil && record.Unreadable():
		return errors.New(record.Failures()[0].Error)
	case c.source.input.Fed:
		return errors.New(m.Segment.Label(m.Lo))
	}
	return core.Protect(func() error { return c.source.whyUntimed(&m.Segment.Messages, m.Lo) })
}

// refuse fails a message that could not be emitted, and takes back its first edges but for those that were made.
func (c *courier) refuse(tree tuple.Anchor, made uint64, err error, permanent bool) {
	trees := c.source.worker.Trees
	trees.Fail(tree.Root, &tuple.Failure{Cause: tuple.Failed, Component: c.source.name, Err: err, Final: permanent})
	trees.Ack(tuple.Anchor{Root: tree.Root, Edge: tree.Edge ^ made})
}
