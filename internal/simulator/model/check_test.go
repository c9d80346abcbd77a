package model

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/simulator/plan"
)

const (
	spoutNode = iota
	sinkNode
	sumNode
	totalsNode
)

var (
	first  = plan.Tuple{Message: 1, Path: 10, Key: 7, Value: 100}
	second = plan.Tuple{Message: 2, Path: 20, Key: 7, Value: 23}
	unsent = plan.Tuple{Message: 3, Path: 30, Key: 7, Value: 5}
)

// soundRun is an inbox that feeds a sink and a sum. Of its three messages, the last was never accepted.
func soundRun() (*plan.Plan, *History) {
	p := &plan.Plan{
		Settings: plan.Settings{MaxPending: 1, Lease: time.Second},
		Nodes: []plan.Node{
			{Index: spoutNode, Name: "in", Form: plan.Inbox, Partitions: [][]plan.Message{{{Tuple: first}, {Tuple: second}, {Tuple: unsent}}}},
			{Index: sinkNode, Name: "sink", Form: plan.Sink, Inputs: []plan.Input{{Node: spoutNode}}},
			{Index: sumNode, Name: "sum", Form: plan.Sum, Inputs: []plan.Input{{Node: spoutNode}}},
			{Index: totalsNode, Name: "totals", Form: plan.Sink, Inputs: []plan.Input{{Node: sumNode}}},
		},
	}
	total := func(sum, version int64) plan.Tuple {
		t := p.Nodes[sumNode].Total(7, 0, 0, sum)
		t.Version = version
		return t
	}
	return p, &History{Struck: map[plan.FaultKind]bool{}, Events: []Event{
		{Kind: Arrived, Node: totalsNode, Tuple: total(123, 2)},
		{Kind: Arrived, Node: totalsNode, Tuple: total(100, 1)},
		{Kind: Confirmed, Tuple: first},
		{Kind: Delivered, Node: sinkNode, Tuple: second},
		{Kind: Arrived, Node: sinkNode, Tuple: second},
		{Kind: Arrived, Node: sinkNode, Tuple: first},
		{Kind: Acked, Tuple: first},
	}}
}

func TestEachPlantedFaultBreaksItsGuaranteeAlone(t *testing.T) {
	failure := Failure{Cause: "failed", Component: "sink", Worker: "w", Attempt: 1, Error: Injected("sink")}
	tests := []struct {
		name  string
		plant func(*History)
		want  []Guarantee
	}{
		{"nothing", func(*History) {}, nil},
		{"an injected error", func(h *History) { h.Failures = []Failure{failure} }, nil},
		{"a tuple that never arrives", func(h *History) { h.Events = slices.Delete(h.Events, 4, 5) }, []Guarantee{NoLoss}},
		{"an early ack", func(h *History) { slices.Reverse(h.Events) }, []Guarantee{WholeTree}},
		{"a lost tree with no fault", func(h *History) {
			h.Failures = []Failure{{Cause: "lost", Component: "in", Worker: "w", Attempt: 1}}
		}, []Guarantee{SlowIsNotLost}},
		{"a killer's crash that is laid on another message", func(h *History) {
			h.Processes = []Process{{Outcome: Crashed}}
			h.Failures = []Failure{{Tuple: first, Cause: "crashed", Component: "in", Worker: "w", Attempt: 1}}
		}, []Guarantee{SlowIsNotLost}},
		{"an error of another bolt", func(h *History) {
			h.Failures = []Failure{failure}
			h.Failures[0].Component = "totals"
		}, []Guarantee{NamedFailures}},
		{"an innocent dead letter", func(h *History) { h.Dead = []DeadLetter{{Tuple: first}} }, []Guarantee{PoisonAlone}},
		{"a message that is counted twice", func(h *History) { h.Events[0].Tuple.Value += second.Value }, []Guarantee{CountedOnce, NoLoss}},
		{"a repeat with no fault", func(h *History) { h.Events = append(h.Events, h.Events[4]) }, []Guarantee{StopRepeatsNone}},
		{"a spout that runs ahead", func(h *History) {
			for message := 10; message < 14; message++ {
				h.Events = append(h.Events, Event{Kind: Emitted, Tuple: plan.Tuple{Message: message}, Reader: 1})
			}
		}, []Guarantee{BoundedMemory}},
		{"failures that are heard just after the spout has gone on", func(h *History) {
			for _, kind := range []EventKind{Emitted, Failed} {
				for message := 10; message < 14; message++ {
					h.Events = append(h.Events, Event{Kind: kind, Tuple: plan.Tuple{Message: message}, Reader: 1})
				}
			}
		}, nil},
		{"a group that never rests", func(h *History) { h.Unsettled = "it is busy" }, []Guarantee{Progress}},
		{"a killer that is not found", func(h *History) {
			for i := range time.Duration(mostKills + 1) {
				h.Events = append(h.Events, Event{Kind: Killed, At: i * time.Second, Tuple: unsent})
			}
		}, []Guarantee{PoisonAlone}},
		{"a killer that is found too late", func(h *History) {
			h.Events = append(h.Events, Event{Kind: Killed, Tuple: unsent}, Event{Kind: Killed, At: 2 * foundWithin, Tuple: unsent})
		}, []Guarantee{PoisonAlone}},
		{"a partition that stands still", func(h *History) { h.Events[3].At = time.Minute }, []Guarantee{Progress}},
		{"a partition that waits for the end of a fault", func(h *History) {
			h.HealedAt = time.Minute
			h.Events[3].At = time.Minute + time.Second
		}, nil},
		{"a loss with no excuse", func(h *History) { h.Processes = []Process{{Outcome: NamedLoss}} }, []Guarantee{NoLoss}},
		{"a loss that an evicted owner names", func(h *History) {
			h.EvictedInRollback = true
			h.Processes = []Process{{Outcome: NamedLoss}}
			h.Events = slices.Delete(h.Events, 4, 5)
		}, nil},
		{"a loss that it keeps silent about", func(h *History) {
			h.EvictedInRollback = true
			h.Events = slices.Delete(h.Events, 4, 5)
		}, []Guarantee{NoLoss}},
		{"an innocent dead letter beside a loss that is allowed", func(h *History) {
			h.LostWithItsOwner = true
			h.Dead = []DeadLetter{{Tuple: first}}
		}, []Guarantee{PoisonAlone}},
		{"a start after a loss", func(h *History) { h.Processes = []Process{{Outcome: Clean, ReadyAfterLoss: true}} }, []Guarantee{NoLoss}},
	}
	for _, test := range tests {
		p, h := soundRun()
		test.plant(h)
		var got []Guarantee
		for _, violation := range Check(p, h) {
			got = append(got, violation.Guarantee)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s breaks %q, want %q", test.name, got, test.want)
		}
	}
}

func TestWindowsAreThoseOfTheManual(t *testing.T) {
	sliding := slidingWindows(plan.State{Size: 10, Slide: 5}, 12)
	if want := []window{{10, 20}, {5, 15}}; !slices.Equal(sliding, want) {
		t.Errorf("the sliding windows of 12 are %v, want %v", sliding, want)
	}
	tuples := []plan.Tuple{{At: 0}, {At: 16}, {At: 8}, {At: 40}, {At: 24, Key: 1}}
	if got, want := session(10, tuples[0], tuples), (window{0, 26}); got != want {
		t.Errorf("the first session is %v, want %v", got, want)
	}
}
