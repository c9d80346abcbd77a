package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/simulator/plan"
)

// Guarantee is one of docs/guarantees.md, or the progress that they all count on.
type Guarantee string

// The guarantees.
const (
	NoLoss          Guarantee = "1 (no accepted message is lost)"
	WholeTree       Guarantee = "2 (an ack means the whole tree)"
	SlowIsNotLost   Guarantee = "3 (slow is not lost)"
	NamedFailures   Guarantee = "4 (every failure names its cause and its place)"
	PoisonAlone     Guarantee = "5 (a poison message is dead-lettered alone)"
	CountedOnce     Guarantee = "6 (state counts each message once)"
	StopRepeatsNone Guarantee = "7 (a stop that drains repeats nothing)"
	BoundedMemory   Guarantee = "8 (memory is bounded)"
	Progress        Guarantee = "of progress once the faults are over"
)

// Violation is one way in which a history breaks a guarantee.
type Violation struct {
	Guarantee Guarantee
	Detail    string
}

// String returns the violation as a sentence.
func (v Violation) String() string { return fmt.Sprintf("guarantee %s: %s", v.Guarantee, v.Detail) }

// judge holds a history against its plan.
type judge struct {
	plan       *plan.Plan
	history    *History
	violations []Violation
}

func (j *judge) reportf(guarantee Guarantee, format string, args ...any) {
	j.violations = append(j.violations, Violation{guarantee, fmt.Sprintf(format, args...)})
}

// Check returns all the violations in the history of a simulation that has ended.
func Check(p *plan.Plan, h *History) []Violation {
	j := &judge{plan: p, history: h}
	j.checkProcesses()
	j.checkAcks()
	j.checkPending()
	j.checkFailures()
	j.checkInnocents()
	if ExcuseOf(h) != NoExcuse {
		return j.violations
	}
	if h.Unsettled != "" {
		j.reportf(Progress, "%s", h.Unsettled)
	}
	j.checkResults()
	j.checkPoison()
	j.checkKills()
	j.checkFlow()
	return j.violations
}

// HasAllResults reports whether the sinks have all that they are owed so far.
func HasAllResults(p *plan.Plan, h *History) bool {
	j := &judge{plan: p, history: h}
	j.checkResults()
	return len(j.violations) == 0
}

// Excuse is a way in which the guarantees allow a loss: the store has lost writes, and their owner cannot make them again.
type Excuse string

// The excuses.
const (
	NoExcuse     Excuse = ""
	OwnerDied    Excuse = "their owner died"
	OwnerEvicted Excuse = "their owner was evicted, and named the loss"
)

// ExcuseOf returns the reason, if there is one, for which the results of a history may be incomplete.
func ExcuseOf(h *History) Excuse {
	switch {
	case h.LostWithItsOwner:
		return OwnerDied
	case h.EvictedInRollback && h.ended(NamedLoss):
		return OwnerEvicted
	}
	return NoExcuse
}

func (j *judge) checkProcesses() {
	for _, p := range j.history.Processes {
		switch {
		case p.ReadyAfterLoss:
			j.reportf(NoLoss, "%s ran on after a loss that nobody has accepted", p.Name)
		case p.Outcome == NamedLoss && ExcuseOf(j.history) == NoExcuse:
			j.reportf(NoLoss, "%s named a loss that it should have made up for: %s", p.Name, p.Error)
		case p.Outcome == GaveUp && j.plan.Calm():
			j.reportf(StopRepeatsNone, "%s gave up with no fault: %s", p.Name, p.Error)
		case p.Outcome == Broke:
			j.reportf(Progress, "%s ended with an error that no fault explains: %s", p.Name, p.Error)
		}
	}
}

// checkPending bounds how far a spout can run ahead of its verdicts. The limit on
// pending messages may be in the topology, and as many may gather before it.
func (j *judge) checkPending() {
	limit := 2*j.plan.Settings.MaxPending + 1
	readerOf := map[int]int{}
	pending := map[int]int{}
	emitted := map[int]bool{}
	for _, e := range failuresFirst(j.history.Events) {
		message := e.Tuple.Message
		reader, isPending := readerOf[message]
		switch {
		case e.Kind == Emitted && !emitted[message]:
			emitted[message] = true
			readerOf[message] = e.Reader
			pending[e.Reader]++
			if pending[e.Reader] > limit {
				j.reportf(BoundedMemory, "a partition of %s has over %d messages with no verdict", j.plan.Nodes[e.Node].Name, limit)
				return
			}
		case e.Kind == Acked || e.Kind == Failed:
			emitted[message] = true // A verdict can overtake the return of the emit.
			if isPending {
				pending[reader]--
				delete(readerOf, message)
			}
		}
	}
}

// failuresFirst puts each failure before the other events of its instant. A message that has failed
// counts toward another limit at once, so its spout may go on before the callback has had its turn.
func failuresFirst(events []Event) []Event {
	rank := func(e Event) int {
		if e.Kind == Failed {
			return 0
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(events), func(a, b Event) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(rank(a), rank(b)))
	})
}
