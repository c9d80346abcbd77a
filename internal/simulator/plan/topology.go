package plan

import (
	"fmt"
	"slices"
	"time"
)

const (
	// SlowSink is the latency of the slowest bolts.
	SlowSink = time.Second
	// leastCost is that of the fastest.
	leastCost = 100 * time.Nanosecond
)

// drawTopology draws the spouts, then bolts that read any earlier nodes, and then an end for each stream that is unread.
func (p *Plan) drawTopology(d dice) {
	if p.Theme == Floods {
		p.drawFloodedChain(d)
		return
	}
	forms := p.spoutForms(d)
	for range pick(d, 1, 1, 2, 2, 3) {
		spout := p.add(pick(d, forms...))
		p.drawInput(d, spout)
	}
	for range d.between(0, 6) {
		p.drawBolt(d)
	}
	for node := range len(p.Nodes) {
		if p.Nodes[node].Form == Divert {
			p.drawEnd(d, Input{Node: node, Side: true})
		}
		if p.isReadable(node) && !p.isRead(node) {
			p.drawEnd(d, Input{Node: node})
		}
	}
	p.addBoltsOfTheme(d)
}

// drawFloodedChain draws one spout and a chain of shuffled bolts, which are all fast enough for large batches.
func (p *Plan) drawFloodedChain(d dice) {
	form := pick(d, Func, Seekable)
	if p.Bounded {
		form = pick(d, form, Slice)
	}
	p.drawInput(d, p.add(form))
	last := 0
	for range d.between(1, 3) {
		last = p.addBolt(d, pick(d, Map, Map, Filter), Input{Node: last})
		p.Nodes[last].Inputs[0].Grouping = Shuffle
	}
	p.drawEnd(d, Input{Node: last})
	for i := range p.Nodes {
		p.Nodes[i].Cost = leastCost
		p.Nodes[i].Latency = 0
	}
}

// addBoltsOfTheme gives the first spout the bolts without which the plan's faults would seldom matter.
func (p *Plan) addBoltsOfTheme(d dice) {
	switch {
	case p.Theme == Retries && p.Nodes[0].Form != Unreplayed:
		if d.chance(0.5) {
			sum := p.addBolt(d, Sum, p.addLookup(d, Input{Node: 0}))
			p.addBolt(d, Sink, Input{Node: sum})
		}
		// A retry is then on its way to a state for most of the time.
		slow := p.addSlowBolt(d, Map, SlowSink/3)
		p.addBolt(d, Sink, Input{Node: p.addBolt(d, Keyed, Input{Node: slow})})
	case p.Theme.leadsToProbation() && p.Settings.MaxPending > 32:
		// A slow sink keeps messages in flight at a crash, and makes trials take time.
		p.addSlowBolt(d, Sink, SlowSink)
	}
}

// addSlowBolt adds a bolt that reads the first spout.
func (p *Plan) addSlowBolt(d dice, form Form, latency time.Duration) (index int) {
	bolt := &p.Nodes[p.addBolt(d, form, Input{Node: 0})]
	bolt.Inputs[0].Grouping = Shuffle
	bolt.slowDown(latency)
	return bolt.Index
}

// slowDown makes a bolt take long for each tuple, and gives it the tasks to keep up.
func (n *Node) slowDown(latency time.Duration) {
	n.Latency = latency
	n.Tasks = 40
}

// spoutForms returns the forms from which the spouts are chosen.
func (p *Plan) spoutForms(d dice) []Form {
	switch {
	case p.Theme == Trials && !p.Bounded:
		return []Form{Func, Seekable} // These have all their partitions from the start.
	case p.Bounded && d.chance(0.25):
		// A worker that starts after the end begins a new run. That must get all of the input, or none.
		return []Form{Func}
	case p.Bounded:
		return []Form{Slice, Seekable, Reader}
	case p.Timed:
		// The partition of a worker that gets no input would hold the watermark for a minute.
		return []Form{Seekable, Reader, Func, Func}
	}
	return []Form{Seekable, Reader, Reader, Func, Func, Inbox, Inbox, Inbox, Chan, Unreplayed}
}

func (p *Plan) add(form Form) *Node {
	index := len(p.Nodes)
	p.Nodes = append(p.Nodes, Node{Index: index, Name: fmt.Sprintf("%s%d", form, index), Form: form, Tasks: 1})
	return &p.Nodes[index]
}

func (p *Plan) drawBolt(d dice) {
	var readable []int
	for node := range p.Nodes {
		if p.isReadable(node) {
			readable = append(readable, node)
		}
	}
	// The latest node is the likeliest input, which makes chains. A second input makes a merge or a diamond.
	inputs := []Input{{Node: pick(d, pick(d, readable...), readable[len(readable)-1])}}
	if second := pick(d, readable...); second != inputs[0].Node && d.chance(0.45) {
		inputs = append(inputs, Input{Node: second})
	}
	bolt := p.addBolt(d, pick(d, p.boltForms(inputs)...), inputs...)
	if !p.isReadable(bolt) {
		p.addBolt(d, Sink, Input{Node: bolt})
	}
}

// boltForms returns the forms that can read some inputs, and give results that the model can foresee.
func (p *Plan) boltForms(inputs []Input) []Form {
	forms := []Form{Map, Filter, Split, Split, Divert, Manual, Pair}
	if p.anyAbove(inputs, Unreplayed) {
		return forms
	}
	forms = append(forms, Keyed, Keyed, Delay, Gather, Sum)
	if p.Bounded && p.Nodes[0].Form.Rereads() && !p.anyAbove(inputs, Collect) {
		forms = append(forms, Collect)
	}
	if !p.Timed || p.anyAbove(inputs, Delay, Gather, Sum, Collect) {
		return forms
	}
	forms = append(forms, Sliding, Sliding, Sliding, Sessions, Sessions)
	if len(inputs) == 2 && p.Keys >= 8 && !p.Has(InnerJoin) && !p.Has(LeftJoin) {
		forms = append(forms, InnerJoin, InnerJoin, InnerJoin, InnerJoin, LeftJoin, LeftJoin, LeftJoin, LeftJoin)
	}
	return forms
}

// drawEnd leads a stream to a sink. Most go through a sum, which shows a tuple that is counted twice.
func (p *Plan) drawEnd(d dice, in Input) {
	switch {
	case p.anyAbove([]Input{in}, Unreplayed):
	case p.countsByNumber(in) && d.chance(0.4):
		in = Input{Node: p.addBolt(d, Sum, p.addLookup(d, in))}
	case d.chance(0.6):
		in = Input{Node: p.addBolt(d, Sum, in)}
	}
	p.addBolt(d, pick(d, Sink, Batch), in)
}

// addLookup leads a stream through a lookup into a state, and at times also round it. It returns what the state emits.
func (p *Plan) addLookup(d dice, in Input) Input {
	inputs := []Input{{Node: p.addBolt(d, Lookup, in)}}
	if d.chance(0.3) {
		inputs = append(inputs, in)
	}
	return Input{Node: p.addBolt(d, Keyed, inputs...)}
}

// countsByNumber reports whether only Maps and Filters lie between a stream and the messages that it comes from.
func (p *Plan) countsByNumber(in Input) bool {
	n := p.Nodes[in.Node]
	if n.Form.is(Map, Filter) {
		return !slices.ContainsFunc(n.Inputs, func(in Input) bool { return !p.countsByNumber(in) })
	}
	return n.Form.IsSpout() || n.Form.is(Keyed, Delay)
}

func (p *Plan) addBolt(d dice, form Form, inputs ...Input) (index int) {
	for i := range inputs {
		inputs[i].Grouping = pick(d, p.groupings(form, inputs[i])...)
	}
	bolt := p.add(form)
	bolt.Inputs = inputs
	bolt.Tasks = pick(d, 1, 2, 3)
	bolt.Guarded = form.is(Map, Lookup, Split, Sink, Batch) && p.HasHandler(bolt.Index) && d.chance(0.25)
	bolt.Cost = pick(d, leastCost, 100*time.Microsecond, 10*time.Millisecond)
	if p.HasHandler(bolt.Index) {
		bolt.Latency = pick(d, 0, 0, 0, time.Millisecond, 10*time.Millisecond)
	}
	// A backlog at a slow sink could rightly make the hand-over of retries time out.
	mayBeSlow := form == Sink && inputs[0].Grouping == Shuffle && p.Settings.MaxPending > 32 && p.Theme != Retries
	if mayBeSlow && d.chance(0.25) {
		bolt.slowDown(SlowSink)
	}
	if form == Collect {
		bolt.Tasks = 1
	}
	if form.IsStateful() {
		bolt.State = p.drawState(d, bolt)
	}
	return bolt.Index
}

func (p *Plan) groupings(form Form, in Input) []Grouping {
	if form.EndsTrees() {
		return []Grouping{Shuffle}
	}
	groupings := []Grouping{Shuffle, Shuffle, Shuffle, ByKey, ByKey, ByPartialKey, Global, Custom}
	if p.Nodes[in.Node].Form == Split {
		groupings = append(groupings, Direct, Direct)
	}
	if form.IsSink() {
		groupings = append(groupings, All)
	}
	return groupings
}

func (p *Plan) drawState(d dice, bolt *Node) State {
	state := State{
		Partitions:  pick(d, 1, 2, 3, 7),
		MemoryBytes: pick(d, 0, 256, 1024, 8192),
		Early:       d.chance(0.2),
		Size:        pick(d, 200*time.Millisecond, time.Second, 2*time.Second),
	}
	state.Slide = state.Size
	switch {
	case bolt.Form == Sliding && d.chance(0.4):
		state.Size *= 2
	case bolt.Form == Sessions:
		// With this gap no two tuples are ever exactly a gap apart, not even the results of other sessions.
		state.Size += time.Microsecond << bolt.Index
	case bolt.Form == Gather && p.Bounded && d.chance(0.5):
		state.Count = d.between(2, 5)
	}
	return state
}

// isReadable reports whether any bolt may read a node. Running totals and tuples with two anchors go only to a sink.
func (p *Plan) isReadable(node int) bool {
	form := p.Nodes[node].Form
	return !form.IsSink() && form != Pair && (form != Sum || p.Bounded)
}

func (p *Plan) isRead(node int) bool {
	return slices.ContainsFunc(p.Nodes, func(n Node) bool {
		return slices.ContainsFunc(n.Inputs, func(in Input) bool { return in.Node == node && !in.Side })
	})
}

func (p *Plan) anyAbove(inputs []Input, forms ...Form) bool {
	return slices.ContainsFunc(inputs, func(in Input) bool {
		return p.Above(in.Node, func(n Node) bool { return n.Form.is(forms...) })
	})
}

func (p *Plan) spouts() int {
	return slices.IndexFunc(p.Nodes, func(n Node) bool { return !n.Form.IsSpout() })
}
