package plan

import (
	"slices"
	"time"
)

// Form is a kind of spout or bolt.
type Form string

// The spouts.
const (
	Slice    Form = "slice"
	Seekable Form = "seekable"
	Func     Form = "func"
	Inbox    Form = "inbox"
	Chan     Form = "chan"
	// Reader is a Seekable that is written on the contract of a source, and is restarted after an error.
	Reader Form = "reader"
	// Unreplayed is a Func without replay.
	Unreplayed Form = "unreplayed"
)

// The bolts that keep no state in the store.
const (
	Map    Form = "map"
	Filter Form = "filter"
	// Lookup is a Map that gives a tuple another key at each call. Only a [Keyed] reads it, which takes the change back.
	Lookup Form = "lookup"
	// Split emits from none to three tuples, of which two are equal.
	Split Form = "split"
	// Divert sends some tuples to a side output.
	Divert Form = "divert"
	// Manual emits and acks on another goroutine.
	Manual Form = "manual"
	// Pair waits for a second tuple, and anchors its emits to both.
	Pair Form = "pair"
	// Collect gathers tuples in memory, and emits each different one at the end of input.
	Collect Form = "collect"
	Sink    Form = "sink"
	Batch   Form = "batch"
)

// The stateful bolts.
const (
	// Keyed passes each tuple on at once, and Delay keeps it in its state until a timer fires.
	Keyed Form = "keyed"
	Delay Form = "delay"
	// Gather keeps tuples in windows that go by the clock or by count, and passes them on when those close.
	Gather Form = "gather"
	// Sum gives each key's total: at the end of a bounded run, and as it changes in an endless one.
	Sum Form = "sum"
	// Sliding and Sessions give each key's total in each window of event time.
	Sliding  Form = "sliding"
	Sessions Form = "sessions"
	// InnerJoin and LeftJoin pair the tuples of two inputs in tumbling windows of event time.
	InnerJoin Form = "innerjoin"
	LeftJoin  Form = "leftjoin"
)

// IsSpout reports whether the form is that of a spout.
func (f Form) IsSpout() bool { return f.is(Slice, Seekable, Reader, Func, Inbox, Chan, Unreplayed) }

// Rereads reports whether a spout of this form can read its input again.
func (f Form) Rereads() bool { return f.is(Slice, Seekable, Reader) }

// IsSink reports whether the form emits nothing.
func (f Form) IsSink() bool { return f.is(Sink, Batch) }

// IsStateful reports whether the form keeps state in the store.
func (f Form) IsStateful() bool {
	return f.is(Keyed, Delay, Gather, Sum, Sliding, Sessions, InnerJoin, LeftJoin)
}

// EndsTrees reports whether what the form emits are messages of their own.
func (f Form) EndsTrees() bool { return f.IsStateful() || f == Collect }

func (f Form) is(forms ...Form) bool { return slices.Contains(forms, f) }

// Grouping says which tasks of a bolt get a tuple.
type Grouping string

// The groupings.
const (
	Shuffle      Grouping = "shuffle"
	ByKey        Grouping = "key"
	ByPartialKey Grouping = "partial key"
	Global       Grouping = "global"
	Custom       Grouping = "custom"
	Direct       Grouping = "direct"
	All          Grouping = "all"
)

// Input is one stream that a bolt reads.
type Input struct {
	Node int
	// Side chooses the side output of a [Divert].
	Side     bool
	Grouping Grouping
}

// Node is a spout or a bolt.
type Node struct {
	// Index is the node's place in [Plan.Nodes].
	Index int
	Name  string
	Form  Form
	Tasks int
	// Partitions is the input of a spout.
	Partitions [][]Message
	// Grows says that a partition can be discovered only once its first message is due.
	Grows bool

	// Inputs are merged, except that a join has a left and a right one.
	Inputs  []Input
	Guarded bool
	// Latency is the virtual time that a call of the handler takes. Cost is what the engine is told that it takes.
	Latency, Cost time.Duration
	State         State
}

// State has the settings of a stateful bolt.
type State struct {
	Partitions int
	// MemoryBytes, if set, is so low that pages are swept, cut up and evicted.
	MemoryBytes int
	// Early says that the bolt also gives results that are not final.
	Early bool
	// Size is that of a window, the gap of a session, or the wait of a [Delay].
	Size, Slide time.Duration
	// Count, if set, is how many tuples a [Gather] puts in a window.
	Count int
}

// Has reports whether any node has the form.
func (p *Plan) Has(form Form) bool {
	return slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Form == form })
}

// Above reports whether a test holds for a node, or for any node from which tuples reach it.
func (p *Plan) Above(node int, test func(Node) bool) bool {
	n := p.Nodes[node]
	return test(n) || slices.ContainsFunc(n.Inputs, func(in Input) bool { return p.Above(in.Node, test) })
}

// HasHandler reports whether a node calls a handler into which faults can be injected.
// A tuple with two anchors would fail an innocent message, so a [Pair] and its sink have none.
func (p *Plan) HasHandler(node int) bool {
	isPair := func(n Node) bool { return n.Form == Pair }
	return p.Nodes[node].Form.is(Map, Filter, Lookup, Split, Divert, Manual, Sink, Batch, Keyed, Delay) && !p.Above(node, isPair)
}
