package applied

import (
	"maps"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// maxInquestMessages is about the most that one question asks about.
const maxInquestMessages = 32 << 10

// Gate decides for one task which tuples by number may be applied, so that
// no message is counted in two partitions of a bolt, and none in neither.
//
// A task needs leave to apply such a tuple, and gets it by asking all the partitions that it does not hold:
//
//   - Before the first deliveries of a source partition's owner, it makes one survey of the messages that any partition
//     has counted. Those are doubtful, and it has leave for the first deliveries of all others.
//   - For a doubtful message, and for any retry, it holds an inquest. It has leave if no partition has counted the message.
//
// A task that hears a question gives up the leave that conflicts with it, and stops waiting for any such leave. Suppose
// that two tasks apply a message. Each has asked the other, and has been answered before the other applied it, so the
// other asked after it had answered. Each has then asked after the other, which cannot be. A tuple is only ever
// skipped for an entry that exists, so none is lost.
//
// Nothing here is stored: a task that gains or loses a partition gives up all its leave. The caller must not send an answer
// until the store has what the answer counts on, and has confirmed that the partitions have no newer owner. For
// the same reason a task does not speak for its own partitions until the store has confirmed all that it holds.
//
// For tuples by value a gate asks nobody. It only knows which of them need a look at the record.
type Gate struct {
	partitions int
	own        holdings
	// confirmed says that the task has owned all its partitions at once.
	confirmed bool
	streams   map[Stream]*leaves

	// wanting says that some leave may be wanted that no question has asked for.
	wanting   bool
	inquiry   *inquiry
	questions uint64
}

// leave is how far a task has come in getting one.
type leave uint8

const (
	none leave = iota
	wanted
	asked
	granted
	// refused says that another partition has counted the message.
	refused
)

// leaves is what a task may do with the tuples of one stream.
type leaves struct {
	// survey is the leave for the first deliveries with one id.
	survey leave
	first  Delivery
	// The messages under below and those in doubtful are doubtful. None from reach on is.
	below, reach uint64
	doubtful     *roaring64.Bitmap

	inquests map[Message]leave
}

func (l *leaves) surveying() bool { return l.survey == wanted || l.survey == asked }

func (l *leaves) doubt(seq uint64) {
	l.doubtful.Add(seq)
	l.reach = max(l.reach, seq+1)
}

func (l *leaves) doubtAll(below uint64, messages *roaring64.Bitmap) {
	l.below = max(l.below, below)
	l.reach = max(l.reach, below)
	if !messages.IsEmpty() {
		l.doubtful.Or(messages)
		l.reach = max(l.reach, messages.Maximum()+1)
	}
}

// Verdict is what becomes of a tuple.
type Verdict uint8

// The verdicts.
const (
	Apply Verdict = iota
	// Skip is for a tuple that has been counted.
	Skip
	// Wait is for one that must come again, when a question has been answered.
	Wait
)

// NewGate returns the gate of a task that holds none of a bolt's partitions.
func NewGate(partitions int) *Gate {
	return &Gate{partitions: partitions, streams: map[Stream]*leaves{}}
}

// Hold says which partitions the task has, each time that changes. The gate keeps both slices.
// Confirmed is false if any of them may have a newer owner.
func (g *Gate) Hold(indexes []int, records []Holding, confirmed bool) {
	before := g.streams
	g.own = holdings{indexes, records}
	g.confirmed = confirmed
	g.streams = map[Stream]*leaves{}
	g.inquiry = nil
	for s, l := range before {
		if l.surveying() {
			g.Expect(Origin{s, l.first})
		}
	}
}

// Confirmed reports whether a question can do without [Gate.Confirm].
func (g *Gate) Confirmed() bool { return g.confirmed }

// Confirm says that each of the task's partitions has made a write since the last Hold.
func (g *Gate) Confirm() {
	g.confirmed = true
	g.conclude()
}

func (g *Gate) alone() bool { return g.confirmed && len(g.own.indexes) == g.partitions }

func (g *Gate) leavesOf(s Stream) *leaves {
	l := g.streams[s]
	if l == nil {
		l = &leaves{doubtful: roaring64.New(), inquests: map[Message]leave{}}
		g.streams[s] = l
	}
	return l
}

// Expect prepares for some first deliveries, and reports whether there is no survey to wait for.
// They need not wait for one, but without it each needs an inquest.
func (g *Gate) Expect(o Origin) (surveyed bool) {
	if len(g.own.indexes) == 0 {
		return true
	}
	l := g.leavesOf(o.Stream)
	if l.survey != none && l.first == o.Delivery {
		return l.survey == granted
	}
	*l = leaves{survey: granted, first: o.Delivery, doubtful: roaring64.New(), inquests: l.inquests}
	l.doubtAll(g.own.survey(o.Stream))
	if o.Path != ByValue && !g.alone() {
		l.survey = wanted
		g.wanting = true
	}
	return l.survey == granted
}

// Surveying reports whether a survey has yet to be answered. One that conflicts with another task's is given up.
func (g *Gate) Surveying() bool {
	for _, l := range g.streams {
		if l.surveying() {
			return true
		}
	}
	return false
}

// FreshFrom returns the number from which the tuples of an origin can be applied with no further look, if there is one.
func (g *Gate) FreshFrom(o Origin) (seq uint64, ok bool) {
	l := g.streams[o.Stream]
	if l == nil || l.survey != granted || l.first != o.Delivery {
		return 0, false
	}
	return l.reach, true
}

// Rule decides on a tuple whose message has not settled. A tuple that is to be applied must be on record
// before any other call, unless it fails. For a tuple by value, it is left to the record to recognise a repeat.
func (g *Gate) Rule(o Origin, m Message) Verdict {
	l := g.leavesOf(o.Stream)
	if l.survey == granted && l.first == o.Delivery && m.Seq >= l.below && !l.doubtful.Contains(m.Seq) {
		return Apply
	}
	l.doubt(m.Seq) // its first delivery may be yet to come
	if o.Path == ByValue {
		return Apply
	}
	finding, status := g.own.find(o.Stream, m), l.inquests[m]
	switch {
	case finding == Counted || status == refused:
		delete(l.inquests, m)
		return Skip
	case finding == Unknown:
		return Wait
	case status == granted || g.alone():
		delete(l.inquests, m)
		return Apply
	case status == none:
		l.inquests[m] = wanted
		g.wanting = true
	}
	return Wait
}

// Question returns what the task is waiting to be told, or nil. It is the same until all partitions have answered.
func (g *Gate) Question() *Question {
	if g.inquiry == nil && g.wanting {
		g.ask()
	}
	if g.inquiry == nil {
		return nil
	}
	return &g.inquiry.Question
}

func (g *Gate) ask() {
	var q Question
	room := maxInquestMessages
	for s, l := range g.streams {
		if l.survey == wanted {
			l.survey = asked
			q.Surveys = append(q.Surveys, Origin{s, l.first})
		}
		inquest := Inquest{Stream: s}
		for m, status := range l.inquests {
			if status == wanted && room > 0 {
				l.inquests[m] = asked
				inquest.Messages = append(inquest.Messages, m)
				room--
			}
		}
		if len(inquest.Messages) > 0 {
			q.Inquests = append(q.Inquests, inquest)
		}
	}
	g.wanting = room == 0
	if len(q.Surveys)+len(q.Inquests) > 0 {
		g.questions++
		q.Number = g.questions
		g.inquiry = newInquiry(q, g.partitions, g.own.indexes)
		g.conclude() // there may be nobody to ask
	}
}

// Hear answers another task's question, given floors that are at least as new as those of the last trim.
func (g *Gate) Hear(q *Question, floorOf FloorOf) Answer {
	for _, o := range q.Surveys {
		if l := g.streams[o.Stream]; l != nil {
			clear(l.inquests)
			if l.first != o.Delivery {
				l.survey = none
			}
		}
	}
	for _, inquest := range q.Inquests {
		l := g.streams[inquest.Stream]
		for i := 0; l != nil && i < len(inquest.Messages); i++ {
			l.doubt(inquest.Messages[i].Seq)
			delete(l.inquests, inquest.Messages[i])
		}
	}
	return g.own.answer(q, floorOf)
}

// Learn takes in an answer to the task's question. It ignores one to an earlier question.
func (g *Gate) Learn(a *Answer) {
	if g.inquiry != nil {
		g.inquiry.add(a)
		g.conclude()
	}
}

// conclude grants or refuses what has been asked for, once all have answered.
func (g *Gate) conclude() {
	in := g.inquiry
	if in == nil || len(in.silent) > 0 || !g.confirmed {
		return
	}
	g.inquiry = nil
	for i, o := range in.Surveys {
		if l := g.streams[o.Stream]; l != nil && l.survey == asked {
			l.survey = granted
			l.doubtAll(in.below[i], in.messages[i])
		}
	}
	for i, inquest := range in.Inquests {
		if l := g.streams[inquest.Stream]; l != nil {
			l.conclude(inquest.Messages, in.findings[i])
		}
	}
}

func (l *leaves) conclude(messages []Message, findings []Finding) {
	for i, m := range messages {
		switch {
		case l.inquests[m] != asked: // another task has asked meanwhile
		case findings[i] == NotCounted:
			l.inquests[m] = granted
		case findings[i] == Counted:
			l.inquests[m] = refused
		default:
			delete(l.inquests, m)
		}
	}
}

// Trim forgets the messages that have settled, and the streams of the sources that have no floor if all are known.
func (g *Gate) Trim(floorOf FloorOf, allKnown bool) {
	for s, l := range g.streams {
		floor, known := floorOf(s.Source)
		if !known && allKnown {
			delete(g.streams, s)
		}
		l.below = max(l.below, floor.Below)
		l.reach = max(l.reach, floor.Below)
		l.doubtful.RemoveRange(0, l.below)
		maps.DeleteFunc(l.inquests, func(m Message, _ leave) bool { return floor.Settled(m.Seq) })
	}
}
