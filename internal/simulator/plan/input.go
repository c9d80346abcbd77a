package plan

import (
	"slices"
	"time"
)

const (
	// Lateness is how far out of order the messages of a partition can be, so none is late.
	Lateness = 500 * time.Millisecond
	// eventTick divides every event time.
	eventTick = 10 * time.Millisecond
	// mostMessages is about the most that a spout has, unless its input is long.
	mostMessages = 150
	// floodMessages is how many a flood has, in two bursts. The numbers of a partition allow fewer than a thousand.
	floodMessages = 900
	// steadyEvery is the time between two messages of a long input, which never lets a partition be idle.
	steadyEvery = 500 * time.Millisecond
	// closingTime is far beyond the windows of all other messages.
	closingTime = time.Hour
)

// Message is one value of a spout's input.
type Message struct {
	Tuple
	// Due is when the message can be read, counted from the start of the simulation.
	Due time.Duration
	// BreaksRead makes the first read of a [Reader] that comes to the message return an error.
	BreaksRead bool
}

// drawInput gives a spout its messages. Their numbers are unique in the plan.
func (p *Plan) drawInput(d dice, spout *Node) {
	partitions := 1
	if spout.Form.is(Seekable, Reader, Func, Unreplayed) {
		partitions = pick(d, 1, 2, 3, 6)
		if p.Theme == Retries {
			partitions = 6
		}
		if p.Theme == Trials {
			partitions = d.between(2, 4)
		}
		if p.Theme == Floods {
			partitions = 1
		}
	}
	spout.Grows = spout.Form == Reader && !p.Bounded && !p.Timed
	size := pick(d, 12, 60, mostMessages)/partitions + 1
	if p.Theme == Crashes || p.Theme == Retries {
		size = mostMessages/partitions + 1
	}
	if p.Theme == Trials {
		size = d.between(5, 8) // A trial of so few is run again one by one, each for as long as the slow sink takes.
	}
	if p.Theme == Floods {
		size = floodMessages
	}
	if p.InputLasts == longInput {
		size = int(longInput / steadyEvery)
	}
	for partition := range partitions {
		firstNumber := (10*(spout.Index+1) + partition) * 1000
		messages := p.drawMessages(d, firstNumber, size)
		if spout.Grows {
			postpone(messages, 0, d.upTo(faultsWithin))
		}
		if p.Timed && !p.Bounded {
			closing := Tuple{Message: firstNumber + size, Key: ClosingKey, At: closingTime}
			messages = append(messages, Message{Tuple: closing, Due: p.InputLasts})
		}
		spout.Partitions = append(spout.Partitions, messages)
	}
}

// drawMessages returns a partition's messages. They come in bursts, or evenly.
func (p *Plan) drawMessages(d dice, firstNumber, count int) []Message {
	burstEvery := pick(d, time.Millisecond, time.Second, 3*time.Second)
	if p.Theme == Floods {
		burstEvery = p.InputLasts / 2
	}
	times := make([]time.Duration, count)
	for i := range times {
		times[i] = d.upTo(p.InputLasts)
	}
	slices.Sort(times)
	if p.InputLasts == longInput {
		burstEvery = steadyEvery
		for i := range times {
			times[i] = time.Duration(i) * steadyEvery
		}
	}
	messages := make([]Message, count)
	for i, at := range times {
		messages[i].Due = at.Truncate(burstEvery)
		messages[i].BreaksRead = d.chance(0.05)
		messages[i].Tuple = Tuple{
			Message: firstNumber + i,
			Path:    d.Uint64(),
			Key:     d.IntN(p.Keys),
			Value:   1 + d.Int64N(maxValue),
			At:      (at + d.upTo(Lateness-2*eventTick)).Truncate(eventTick),
		}
	}
	return messages
}

// pauseInput lets no spout have a new message between two times.
func (p *Plan) pauseInput(from, until time.Duration) {
	for _, n := range p.Nodes {
		for _, messages := range n.Partitions {
			postpone(messages, from, until)
		}
	}
}

// postpone makes the messages that are due between two times due at the second.
func postpone(messages []Message, from, until time.Duration) {
	for i, m := range messages {
		if m.Due >= from {
			messages[i].Due = max(m.Due, until)
		}
	}
}

// PoisonKind is what a poison message does to its bolt.
type PoisonKind string

// The kinds of poison.
const (
	Fails        PoisonKind = "fails"
	FailsForGood PoisonKind = "fails for good"
	Kills        PoisonKind = "kills"
)

// Poison is a message that one bolt cannot handle.
type Poison struct {
	Message, Bolt int
	Kind          PoisonKind
}

func (p *Plan) drawPoison(d dice, kind PoisonKind) {
	spout := p.Nodes[d.IntN(p.spouts())]
	partition := spout.Partitions[d.IntN(len(spout.Partitions))]
	p.addPoison(d, spout, &partition[d.IntN(len(partition))], kind, p.reachedByPoison(spout.Index))
}

// addPoison turns a message into poison for one of some bolts, if there are any.
func (p *Plan) addPoison(d dice, spout Node, message *Message, kind PoisonKind, bolts []int) {
	if spout.Form == Unreplayed || !message.Ordinary() || len(bolts) == 0 {
		return
	}
	bolt := pick(d, bolts...)
	if kind == Fails && p.Nodes[bolt].Guarded {
		kind = FailsForGood // A guard cannot tell the last message's failure from an outage.
	}
	message.Key = PoisonKey
	p.Poisons = append(p.Poisons, Poison{message.Message, bolt, kind})
}

// reachedByPoison returns the bolts with handlers that get a spout's poison only as a message of its own.
func (p *Plan) reachedByPoison(spout int) (bolts []int) {
	blends := func(n Node) bool {
		// A run with a Collect starts over after a crash, and so forgets what its states have emitted.
		return n.Form.EndsTrees() && (!n.Form.is(Keyed, Delay) || p.Has(Collect))
	}
	reached := map[int]bool{spout: true}
	for _, n := range p.Nodes {
		gets := slices.ContainsFunc(n.Inputs, func(in Input) bool { return reached[in.Node] && !in.Side })
		if !gets || p.Above(n.Index, blends) {
			continue
		}
		reached[n.Index] = true
		if p.HasHandler(n.Index) {
			bolts = append(bolts, n.Index)
		}
	}
	return bolts
}
