package applied

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"
)

const (
	modelPartitions = 3
	modelMessages   = 3
)

var modelStream = Stream{Path: 7}

// modelPartition is a partition as one owner has it.
type modelPartition struct {
	Record
	// applied counts how often each message has gone into the partition's state.
	applied [modelMessages]int
	// trimmed is the floor of the last trim, and inherited that of the last owner until this one has heard of it.
	trimmed, inherited uint64
}

func (p *modelPartition) Trimmed(uuid.UUID) uint64 { return p.trimmed }

func (p *modelPartition) MayHaveDropped(_ uuid.UUID, seq uint64) bool { return seq < p.inherited }

// modelStored is a partition as the store has it.
type modelStored struct {
	entries stored
	applied [modelMessages]int
	trimmed uint64
	owner   *modelPartition
}

type modelTask struct {
	gate *Gate
	// held may have a partition that has a newer owner, which the task finds out when it commits.
	held  map[int]*modelPartition
	floor Floor
	// acks and answers wait for the next commit.
	acks    []uint64
	answers []modelNote
}

func (t *modelTask) floorOf(uuid.UUID) (Floor, bool) { return t.floor, true }

func (t *modelTask) hold() {
	indexes := slices.Sorted(maps.Keys(t.held))
	var records []Holding
	for _, index := range indexes {
		records = append(records, t.held[index])
	}
	t.gate.Hold(indexes, records, false)
	t.answers = nil
}

// modelTuple has a key that its delivery has chosen at random.
type modelTuple struct {
	Origin
	seq       uint64
	partition int
}

type modelNote struct {
	from, to *modelTask
	question *Question
	answer   *Answer
}

// modelBolt is the tasks of a bolt, and a source that delivers its messages any number of times. Tuples and notes
// come in any order and however late. Notes are also lost and repeated.
type modelBolt struct {
	random *rand.Rand
	tasks  []*modelTask
	store  [modelPartitions]modelStored
	tuples []modelTuple
	notes  []modelNote

	first      Delivery
	sent       [modelMessages]bool
	deliveries uint64
	acked      [modelMessages]bool
}

func newModelBolt(seed uint64) *modelBolt {
	b := &modelBolt{random: rand.New(rand.NewPCG(seed, 0))}
	for range 3 {
		b.tasks = append(b.tasks, &modelTask{gate: NewGate(modelPartitions), held: map[int]*modelPartition{}})
	}
	for index := range b.store {
		b.store[index].entries = stored{}
		b.claim(index)
	}
	return b
}

func (b *modelBolt) anyTask() *modelTask { return b.tasks[b.random.IntN(len(b.tasks))] }

// claim gives a partition to any task, as it is in the store. Its last owner is not told.
func (b *modelBolt) claim(index int) {
	t, from := b.anyTask(), &b.store[index]
	p := &modelPartition{applied: from.applied, trimmed: from.trimmed}
	if t.floor.Below < p.trimmed {
		p.inherited = p.trimmed
	}
	for key, body := range from.entries {
		_ = p.Load(key, body) // the record has just made it
	}
	from.owner = p
	if t.held[index] != nil {
		t.acks = nil
	}
	t.held[index] = p
	t.hold()
}

func (b *modelBolt) floor() (f Floor) {
	for f.Below < modelMessages && b.acked[f.Below] {
		f.Below++
	}
	return f
}

func (b *modelBolt) deliver(seq uint64) {
	if b.floor().Settled(seq) {
		return
	}
	o := Origin{modelStream, b.first}
	if b.sent[seq] {
		b.deliveries++
		o.Delivery = b.first.Again(b.deliveries, false)
	}
	b.sent[seq] = true
	b.tuples = append(b.tuples, modelTuple{o, seq, b.random.IntN(modelPartitions)})
}

func (b *modelBolt) replaceSource() {
	b.first = FirstDelivery(b.random.Uint64())
	b.sent = [modelMessages]bool{}
}

// arrive gives a tuple to a task, which may hold its partition or believe that it does.
func (b *modelBolt) arrive(i int, t *modelTask) {
	in := b.tuples[i]
	p, m := t.held[in.partition], Message{Seq: in.seq}
	if p == nil || in.Delivery.First() && !t.gate.Expect(in.Origin) && b.random.IntN(4) > 0 {
		return
	}
	verdict := Apply
	from, fresh := t.gate.FreshFrom(in.Origin)
	switch {
	case t.floor.Settled(in.seq):
		verdict = Skip
	case !fresh || in.seq < from:
		verdict = t.gate.Rule(in.Origin, m)
	}
	if verdict == Apply {
		p.applied[in.seq]++
		p.AddNumber(&in.Origin, m)
	}
	if verdict != Wait {
		t.acks = append(t.acks, in.seq)
		b.tuples = slices.Delete(b.tuples, i, i+1)
	}
}

func (b *modelBolt) ask(t *modelTask) {
	q := t.gate.Question()
	for _, other := range b.tasks {
		if q != nil && other != t {
			b.notes = append(b.notes, modelNote{from: t, to: other, question: q})
		}
	}
}

func (b *modelBolt) pass(n modelNote) {
	if n.answer != nil {
		n.to.gate.Learn(n.answer)
		return
	}
	answer := n.to.gate.Hear(n.question, n.to.floorOf)
	n.to.answers = append(n.to.answers, modelNote{to: n.from, answer: &answer})
}

func (b *modelBolt) commit(t *modelTask) {
	held := len(t.held)
	for index, p := range t.held {
		if into := &b.store[index]; into.owner == p {
			into.entries.save(&p.Record)
			into.applied = p.applied
			into.trimmed = p.trimmed
			continue
		}
		delete(t.held, index)
		t.hold()
		t.acks = nil
	}
	if len(t.held) == held {
		t.gate.Confirm()
	}
	for _, seq := range t.acks {
		b.acked[seq] = true
	}
	b.notes = append(b.notes, t.answers...)
	t.acks = nil
	t.answers = nil
}

func (b *modelBolt) trim(t *modelTask) {
	t.floor = b.floor()
	for _, p := range t.held {
		p.Trim(t.floorOf)
		p.trimmed = t.floor.Below
		p.inherited = 0
	}
	t.gate.Trim(t.floorOf, true)
}

func (b *modelBolt) step() {
	switch n := b.random.IntN(100); {
	case n < 1:
		b.replaceSource()
	case n < 2:
		b.claim(b.random.IntN(modelPartitions))
	case n < 4:
		b.trim(b.anyTask())
	case n < 8:
		b.deliver(b.random.Uint64N(modelMessages))
	case n < 20:
		b.ask(b.anyTask())
	case n < 40:
		b.commit(b.anyTask())
	case n < 60 && len(b.tuples) > 0:
		b.arrive(b.random.IntN(len(b.tuples)), b.anyTask())
	case len(b.notes) > 0:
		i := b.random.IntN(len(b.notes))
		if n != 98 {
			b.pass(b.notes[i])
		}
		if n != 99 {
			b.notes = slices.Delete(b.notes, i, i+1)
		}
	}
}

// heal drops what is on its way, delivers each message once more, and lets all come to rest.
func (b *modelBolt) heal() {
	b.tuples = nil
	for seq := range uint64(modelMessages) {
		b.deliver(seq)
	}
	for range 20 {
		for _, t := range b.tasks {
			b.commit(t)
			b.trim(t)
			for i := len(b.tuples) - 1; i >= 0; i-- {
				b.arrive(i, t)
			}
			b.ask(t)
		}
		for _, n := range b.notes {
			b.pass(n)
		}
		b.notes = nil
	}
}

func (b *modelBolt) check(t *rapid.T) {
	for seq, acked := range b.acked {
		counted := 0
		for _, p := range b.store {
			counted += p.applied[seq]
		}
		if counted > 1 || acked && counted == 0 {
			t.Fatalf("message %d has been counted %d times, and acked: %v", seq, counted, acked)
		}
	}
}

func TestGuarantee6AMessageIsCountedInOnePartitionWhereverItsReplaysGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		for n := range uint64(25) {
			b := newModelBolt(seed + n)
			for range 500 {
				b.step()
				b.check(t)
			}
			b.heal()
			b.check(t)
			if len(b.tuples) > 0 || slices.Contains(b.acked[:], false) {
				t.Fatalf("%d tuples still wait, and the acks are %v", len(b.tuples), b.acked)
			}
		}
	})
}

func TestATaskThatMayHaveLostAPartitionDoesNotSpeakForIt(t *testing.T) {
	g, retry := NewGate(2), Origin{modelStream, FirstDelivery(1).Again(1, false)}
	g.Hold([]int{0, 1}, []Holding{new(modelPartition), new(modelPartition)}, false)
	if g.Rule(retry, Message{}) != Wait || g.Question() == nil || g.Rule(retry, Message{}) != Wait {
		t.Error("a retry does not wait for the confirmation")
	}
	g.Confirm()
	if g.Rule(retry, Message{}) != Apply || g.Question() != nil {
		t.Error("a retry still waits")
	}
}

func TestFirstDeliveriesCostOneQuestionAndNoneIfATaskHasAllPartitions(t *testing.T) {
	first := Origin{modelStream, FirstDelivery(1)}
	asker, other, alone := NewGate(2), NewGate(2), NewGate(1)
	counted := new(modelPartition)
	counted.AddNumber(&Origin{Stream: modelStream}, Message{Seq: 41})
	asker.Hold([]int{0}, []Holding{new(modelPartition)}, true)
	other.Hold([]int{1}, []Holding{counted}, true)
	alone.Hold([]int{0}, []Holding{counted}, true)

	if asker.Expect(first) || !asker.Surveying() {
		t.Fatal("there is no survey")
	}
	asker.Learn(new(other.Hear(asker.Question(), new(modelTask).floorOf)))
	for _, g := range []*Gate{asker, alone} {
		surveyed := g.Expect(first)
		from, fresh := g.FreshFrom(first)
		if !surveyed || !fresh || from != 42 || g.Rule(first, Message{Seq: 40}) != Apply || g.Question() != nil {
			t.Errorf("surveyed is %v, fresh is %v from %d, and the question is %v", surveyed, fresh, from, g.Question())
		}
	}
}
